"""A first pass over a .klm: checks what it declares, and notes what the schedule and the Model need to know."""

from array import array

from micropython import const

from kernlet._format import HEADER_SIZE, chunks
from kernlet._tensor import ITEMSIZE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, BinaryIO

    Fields = dict[str, Any]
    # For a step's number and fields: its kernel's key, then what kernlet_native's Choice calls least_work, ample_work,
    # group, prepared, prepare_work and halves.
    Choose = Callable[[int, Fields], tuple[Any, int, int, int, int, int, bool]]

_ONE = const(0x3F800000)  # as a float32
_SMALL_BLOCK = const(16384)  # cutting the arena finer would cost more spare memory than it saves


class Contents:
    """`starts` are the offsets of the arena's blocks. `groups` are the loops and chains, by their first steps."""

    tile = 10240  # the most bytes of weights for one call

    def __init__(self, file: "BinaryIO", choose: "Choose") -> None:
        self.file, self.choose = file, choose
        self.offsets, self.sizes, self.steps = array("i"), array("i"), array("i")
        self.groups: dict[int, tuple[bytes, int, int, int]] = {}
        self._grouped = self.chains = 0
        self._plan: Fields = {}
        self._edges: dict[int, list[Any]] = {}
        self._fills: list[tuple[int, ...]] = []
        self.kernels: list[list[Any]] = []
        start = HEADER_SIZE
        for tag, fields, position, size in chunks(file):
            if not self._plan:
                if tag != b"PLAN":
                    break
                self._plan, self.arena, self._ends = fields, fields["arena"], fields["inputs"] + fields["outputs"]
            elif tag in (b"TENS", b"ROWS"):
                self._add_tensor(fields, position, size)
            elif tag == b"STEP":
                self._add_step(fields, position, size)
                self.steps.append(start)
            elif tag in (b"LOOP", b"BAND"):
                self._add_group(tag, fields, position, size)
            elif tag[0] < ord("a"):
                raise lacking("chunk", repr(tag)[2:-1])
            start = position + size + (-size & 3)
        if not self._plan.get("outputs"):
            raise ValueError("the file holds no model")
        require(all(index in self._edges for index in self._ends), "an input or output")
        self.starts = self._cut()

    def facts(self) -> "list[Any]":
        """The parts of a plan that hold for both layouts."""
        plan, order = self._plan, list(self._edges)
        sides = [[order.index(index) for index in plan[side]] for side in ("inputs", "outputs")]
        edges = [self._edges[index] for index in order]
        return [plan.get("labels"), plan.get("frontend"), edges, sides, self.starts, self._fills, self.kernels]

    def step(self, index: int) -> "tuple[Fields, int, int]":
        """A step's fields, and the position and size of its records."""
        return next(chunks(self.file, self.steps[index]))[1:]

    def kernel(self, key: "Any", function: str = "run") -> int:
        """The number of a kernel's function in `kernels`."""
        if [function, key] not in self.kernels:
            self.kernels.append([function, key])
        return self.kernels.index([function, key])

    def _add_tensor(self, tensor: "Fields", position: int, data_size: int) -> None:
        if tensor["dtype"] not in ITEMSIZE:
            raise lacking("dtype", tensor["dtype"])
        size = ITEMSIZE[tensor["dtype"]]
        for extent in tensor["shape"]:
            size *= max(extent, 0)
        size = tensor.get("held", size)
        self._in_arena(tensor["offset"], size, "a tensor")
        require(size > 0 and size % (data_size or 1) == 0, "a tensor's data")
        if len(self.sizes) in self._ends:
            place = [tensor["offset"], size * ("held" not in tensor), tensor["shape"], tensor["dtype"]]
            meaning = [tensor.get("layout", "ND"), tensor.get("scale", _ONE), tensor.get("zero_point", 0)]
            self._edges[len(self.sizes)] = place + meaning + [tensor.get("name")]
        if data_size:
            self._fills.append((tensor["offset"], size, position, data_size, bool(tensor.get("state"))))
        self.offsets.append(tensor["offset"])
        self.sizes.append(size)

    def _add_step(self, step: "Fields", position: int, data_size: int) -> None:
        for operand in "out", "a", "b":
            require(0 <= step.get(operand, step["out"]) < len(self.sizes), "a step's tensor")
        offset, spare = step.get("spare", (0, 0))
        self._in_arena(offset, spare, "a step's spare memory")
        channels = step.get("channels", 0)
        require(step["rows"] > 0 and step.get("cost", 0) >= 0 and 0 <= channels <= data_size, "a step's size")
        if step["op"] != "read_rows":
            key, _, _, _, prepared, _, _ = self.choose(len(self.steps), step)
            self.kernel(key)
            if prepared:
                self.kernel(key, "prepare")
        if channels:
            stored, record = data_size // channels, step["record"]
            fits = stored <= record if "packing" in step else stored == record
            whole = stored * channels == data_size and (position | stored | record) % 4 == 0
            require(fits and whole, "a step's weights")
            if "packing" in step:
                self.kernel("expand_" + step["packing"])

    def _add_group(self, tag: bytes, fields: "Fields", position: int, size: int) -> None:
        first, end = len(self.steps) - fields["steps"], len(self.steps)
        count = fields["times"] if tag == b"LOOP" else size // 24
        require(self._grouped <= first < end and count > 0, "a loop's or a chain's steps")
        self.chains += tag == b"BAND"
        self.groups[first], self._grouped = (tag, end, count, position), end

    def _in_arena(self, offset: int, size: int, what: str) -> None:
        if offset & 3 or not 0 <= offset <= offset + size <= self.arena:
            raise ValueError("the file is damaged: %s lies outside the arena" % what)

    def _cut(self) -> "list[int]":
        """Where blocks start: where no tensor crosses, after the inputs and between all but small parts."""
        inputs = max([0] + [self.offsets[index] + self.sizes[index] for index in self._plan["inputs"]])
        starts, cut, reach, small = [0], 0, 0, max(_SMALL_BLOCK, self.arena >> 6)
        for offset, size in sorted(set(zip(self.offsets, self.sizes))):  # noqa: B905
            if offset >= reach > 0:
                cut = offset
            reach = max(reach, offset + size)
            if (reach - starts[-1] > small or len(starts) == 1 and cut >= inputs) and cut > starts[-1]:
                starts.append(cut)
        return starts


def require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError("the file is damaged: %s is out of range" % what)


def lacking(kind: str, name: str) -> ValueError:
    return ValueError("this kernlet lacks the %s '%s': update kernlet" % (kind, name))
