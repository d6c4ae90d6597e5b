"""A step with its kernel, and how it is best cut: into tiles of channels, and into pieces for two cores."""

from array import array

from micropython import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from kernlet._loader.contents import Contents
    from kernlet._loader.layout import Place

CONVERTS = const(1 << 29)  # in a share: the kernel turns a tile in `a` into end_row bytes for each channel in `out`

_ROW_TILE = const(13000)  # for a step of one row, which spends its time on reading: larger reads gain little
_ROOMY_WORK = const(12288)  # what ample work memory may cost
_LEAN_WORK = const(4096)
_EXTRA_WORK = const(1536)  # beyond the least, in a model with chains, which was planned for little RAM
_SHORT_LIST = const(1280)
_WHOLE_GROUP = const(12288)  # what a lean schedule pays rather than take half a group of channels


class Step:
    """`lean` is 0 in a roomy schedule, and in a lean one the bytes that a tile may cost."""

    def __init__(self, contents: "Contents", index: int, lean: int) -> None:
        self.fields, self.position, size = contents.step(index)
        self._contents, self._lean, get = contents, lean, self.fields.get
        self.op, self.rows, self.params = self.fields["op"], self.fields["rows"], array("i", self.fields["params"])
        self.channels, self.record, self.packing = get("channels", 0), get("record", 0), get("packing")
        self.stored, self.serial = size // (self.channels or 1), get("serial")
        choice: Any = (0, 0, 0, 1, 0, 0, False) if self.op == "read_rows" else contents.choose(index, self.fields)
        self.key, self.least, self.ample, self.group, self.prepared, self.preparing, self.halves = choice
        self.cost = get("cost", 0)
        self.raw = self.stored * bool(lean) + self.record * bool(self.packing)  # scratch for a channel, unprepared
        self.weights: Any = None  # in a chain: their place, and their tile's number

    def operand(self, name: str) -> int:
        return self.fields.get(name, self.fields["out"])

    def size(self, channels: int) -> int:
        """Of so many channels' weights, as the kernel takes them."""
        if self.halves and channels <= self.group // 2:
            return self.prepared // 2
        return -(-channels // self.group) * self.prepared or channels * self.record

    def tile(self, most: int, free: int) -> int:
        """Channels for one call: whole groups where those cost little more, and tiles of much the same size."""
        channels, group, prepared = self.channels, self.group, self.prepared
        most = min(most, (self._contents.tile if self.rows > 1 else _ROW_TILE) // self.record)
        if self._lean:
            room, each = max(free - self.ample, self._lean), prepared // group
            most = min(most, room // (each or self.raw), (room + self.ample) // (each + self.raw))
            dear = 0 if self._contents.chains else _WHOLE_GROUP  # the planner of chains leaves room where it pays
            if self.halves and prepared + max(group * self.raw, self.least) > free + dear:
                return min(group // 2, channels)
        while not prepared and group > max(most, 1):
            group = 4 if group > 4 else 1
        tiles = -(-channels // max(most // group * group, group))
        return min(-(-channels // (tiles * group)) * group, channels)

    def work(self, free: int) -> int:
        """As much work memory as serves the kernel, if that is free or costs little."""
        if isinstance(self.key, str):  # a general kernel, whose least is a good amount already
            allowed = 0
        elif not self._lean:
            allowed = _ROOMY_WORK
        elif self.op.startswith("dense"):  # which gains only if its list of inputs fits whole
            allowed = self.ample * (self.ample < _SHORT_LIST)
        else:
            allowed = self.least + _EXTRA_WORK if self._contents.chains else _LEAN_WORK
        return max(self.least, min(self.ample, max(free, allowed)))

    def share(self, out: "Place", a: "Place", rows: int, channels: int) -> int:
        """0 if one core must run a call, 1 to halve its rows, or else a piece's channels << 16 | their bytes in `b`."""
        if self.serial or self.op == "copy" and a[0] == out[0] and -a[2] < a[1] - out[1] < out[2]:
            return 0
        # Halving the rows repeats no work, but is uneven if they are few and odd.
        if rows & 1 and rows < (6 if self.prepared else 24) and channels > self.group:
            piece = self._piece(channels, 2 if self.prepared or rows > 1 else 4)
            if piece < 8192 and self.size(piece) < 65536:
                return piece << 16 | self.size(piece)
        return int(rows > 1)

    def converting_share(self, channels: int, record: int) -> int:
        """The same for a call that expands or prepares records of this size."""
        piece = self._piece(channels, 2)
        even = piece < min(channels, 8192) and not self.prepared % self.group and 512 < piece * record < 65536
        return CONVERTS | (piece << 16 | piece * record) * even

    def _piece(self, channels: int, pieces: int) -> int:
        return -(-channels // (pieces * self.group)) * self.group
