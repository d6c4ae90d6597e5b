"""From a camera's frame to a model's input: colour conversion, crop and resize in one pass."""

from array import array

from kernlet import _use
from kernlet._frontend import choice, fixed, hold, plan, ratios, settle, whole, zeros
from kernlet._frontend.buffers import Chunks
from kernlet._kernels.resize import resize
from kernlet._tensor import ITEMSIZE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlet._tensor import Tensor
    from kernlet._types import Buffer, Setting, Settings, Source, Target

__all__ = ["Frontend"]

_FORMATS = ("grey", "rgb565_le", "rgb565_be", "rgb888")


class Frontend:
    """Writes frames of `width` x `height` pixels into a model's input, or into a Tensor.

    With a `source` of frames, it is itself a source of the input's rows, for model.invoke().
    """

    def __init__(
        self,
        target: "Target",
        width: int,
        height: int,
        format: str,
        *,
        crop: "tuple[int, int, int, int] | None" = None,
        source: "Source | None" = None,
        **settings: "Setting",
    ) -> None:
        if target is None:
            raise TypeError("expected a model or a Tensor to fill, got None")
        tensor, self.settings = settle(target, settings, ("image",))
        kind = _FORMATS.index(choice("format", format, _FORMATS))
        pixel = (1, 2, 2, 3)[kind]
        self._pitch = whole("width", width, 1, 32768) * pixel
        self._height = whole("height", height, 1, 32768)
        out_width, out_height, channels, planar = _geometry(tensor, self.settings["size"])
        fit = choice("fit", self.settings["fit"], ("crop", "stretch"))
        if crop is None:
            crop = _centre(width, height, out_width, out_height) if fit == "crop" else (0, 0, width, height)
        left, top, width, height = self._crop = _check_crop(crop, width, height)
        planes = channels if kind else 1
        filter = choice("filter", self.settings["filter"], ("bilinear", "box", "nearest"))
        self._across, taps_across = _weights(width, out_width, filter, False)
        self._down, taps_down = _weights(height, out_height, filter, True)
        self._levels = _levels(tensor, self.settings, channels)
        self._line = bytearray(max(width, out_width) * planes)
        self._ring = bytearray(taps_down * out_width * planes)
        self._chunks = Chunks(2 if pixel == 2 else 1)
        # The kernel names these words.
        words = [0, 0, 0, kind, self._pitch, left * pixel, width, out_width, out_height, planes, channels]
        words += (taps_across, taps_down, ITEMSIZE[tensor.dtype])
        words += (1, out_width * out_height, out_width) if planar else (channels, 1, channels * out_width)
        self._state = array("i", words + [out_height])
        self._reader = None
        if source is None:
            self._data = hold(tensor)
        elif planar and channels > 1:
            raise ValueError("the input's shape is %s: from a source, channels must come last" % (tensor.shape,))
        else:
            self._reader = _use("_frontend.rows").Reader(self, source, channels * out_width * ITEMSIZE[tensor.dtype])
        self.reset()

    def reset(self) -> None:
        """Drop a frame that was begun: the next row is the top of a new one."""
        self._state[0] = -self._crop[1]
        self._state[1] = self._state[2] = 0
        if self._reader:
            self._reader.reset()

    _rewind = reset  # A model calls this before it reads.

    def readinto(self, buffer: "Buffer") -> "int | None":
        """Give the input's next bytes, from the source's frames. Returns how many, or 0 if the source has ended."""
        if not self._reader:
            raise ValueError("this front end has nothing to read from: make it with source=camera")
        return self._reader.readinto(buffer)

    def feed(self, chunk: "Buffer", nbytes: "int | None" = None) -> bool:
        """Take a whole frame, or its next rows. Returns whether they finished it, and so the input."""
        if self._reader:
            raise ValueError("this front end reads from its source: give it to model.invoke()")
        size = self._chunks.size(chunk, nbytes)
        rows = size // self._pitch
        left = self._height - self._state[0] - self._crop[1]
        if rows * self._pitch != size or rows > left:
            raise ValueError(
                "got %d bytes: expected whole rows of %d bytes, of which the frame has %d left"
                % (size, self._pitch, left)
            )
        resize(self._data, chunk, self._state, self._line, self._ring, self._across, self._down, self._levels, rows)
        if rows < left:
            return False
        self.reset()
        return True


def _geometry(tensor: "Tensor", size: "Setting") -> "tuple[int, int, int, bool]":
    """The input's width, height and channels, and whether each channel is a plane of its own."""
    shape = list(tensor.shape)
    if len(shape) > 1 and shape[0] == 1:
        shape.pop(0)
    found = None
    if len(shape) == 3 and shape[2] in (1, 3) and tensor.layout != "NCHW":
        found = shape[1], shape[0], shape[2], False
    elif len(shape) == 3 and shape[0] in (1, 3) and tensor.layout != "NHWC":
        found = shape[2], shape[1], shape[0], True
    elif len(shape) == 2:
        found = shape[1], shape[0], 1, False
    elif len(shape) == 1:
        width = height = round(shape[0] ** 0.5)
        if isinstance(size, list) and len(size) == 2:
            width, height = (whole("size", extent, 1, 32768) for extent in size)
        if shape[0] in (width * height, 3 * width * height):
            found = width, height, shape[0] // (width * height), False
    if found is None or size not in (None, list(found[:2])):
        raise ValueError(
            "the input's shape is %s: expected a picture with 1 or 3 channels%s"
            % (tensor.shape, " and size %s" % size if size else ". For a flat input, set size to its width and height")
        )
    return found


def _centre(width: int, height: int, out_width: int, out_height: int) -> "tuple[int, int, int, int]":
    """The largest box in the middle that has the input's proportions."""
    across = max(1, min(width, fixed((height * out_width, out_height), 0)))
    down = max(1, min(height, fixed((width * out_height, out_width), 0)))
    return (width - across) // 2, (height - down) // 2, across, down


def _check_crop(crop: "Setting", width: int, height: int) -> "tuple[int, int, int, int]":
    if not isinstance(crop, (tuple, list)) or len(crop) != 4:
        raise ValueError("crop is %r: expected (left, top, width, height)" % (crop,))
    left, top = whole("the crop's left", crop[0], 0, width - 1), whole("the crop's top", crop[1], 0, height - 1)
    across = whole("the crop's width", crop[2], 1, width - left)
    return left, top, across, whole("the crop's height", crop[3], 1, height - top)


def _taps(source: int, count: int, filter: str, index: int) -> "tuple[int, list[int]]":
    """The first source pixel of one output pixel, and the weights from there on."""
    centre = (2 * index + 1) * source  # Places are counted in 1 / (2 count) of a source pixel
    if filter == "nearest":
        return centre // (2 * count), [1]
    reach = max(source, count) * (2 if filter == "bilinear" else 1)
    first = max(0, (centre - reach + count) // (2 * count))
    end = min(source, (centre + reach + count - (filter == "bilinear")) // (2 * count))
    if filter == "box":
        return first, [1] * (end - first)
    return first, [reach - abs((2 * pixel + 1) * count - centre) for pixel in range(first, end)]


def _weights(source: int, count: int, filter: str, down: bool) -> "tuple[array[int], int]":
    """The kernel's table for one direction, and the number of weights in each entry."""
    taps = max(len(_taps(source, count, filter, index)[1]) for index in range(count))
    table = zeros("H", count * (taps + 1))
    for index in range(count):
        first, weights = _taps(source, count, filter, index)
        at = index * (taps + 1)
        start = 0 if down else min(first, source - taps)
        table[at] = first + len(weights) - 1 if down else start
        # Rounding the running sum makes the weights add up to exactly 1.
        total = sum(weights)
        so_far = given = 0
        for pixel, weight in enumerate(weights, first):
            so_far += weight
            share = (so_far * 32768 + total // 2) // total - given
            table[at + 1 + (pixel - start) % taps] = share
            given += share
    return table, taps


def _levels(tensor: "Tensor", settings: "Settings", channels: int) -> bytearray:
    """For each channel, the elements that the 256 levels become."""
    if settings["mean"] is None and settings["std"] is None:
        if not _spans_pixels(tensor):
            raise ValueError(
                "the input is %s and does not show how pixels were scaled in training: "
                "set mean and std, for (pixel - mean) / std. 0 and 255 give 0 to 1" % tensor.dtype
            )
        return bytearray(level & 255 ^ (128 if tensor.dtype == "int8" else 0) for level in range(256 * channels))
    for name, default in (("mean", 0), ("std", 1)):
        if settings[name] is None:
            settings[name] = default
    means = ratios(settings, "mean", channels, -1000, 1000)
    stds = ratios(settings, "std", channels, 1e-6, 1e6)
    gains = plan(tensor, [(bottom, top) for top, bottom in stds])
    levels = bytearray(256 * channels * ITEMSIZE[tensor.dtype])
    for channel in range(channels):
        mean = fixed(means[channel], 16)
        values = array("i", ((level << 16) - mean for level in range(256)))
        _use("_kernels.store").store(levels, gains, values, 0, 256, -16, channel, 256 * channel, 1)
    return levels


def _spans_pixels(tensor: "Tensor") -> bool:
    """Whether the range of an 8-bit input is one to which pixels are usually scaled: then it holds them as they are."""
    if tensor.dtype not in ("int8", "uint8"):
        return False
    below = tensor.zero_point + (128 if tensor.dtype == "int8" else 0)
    if below != 0 and below not in (127, 128):
        return False
    return any(abs(tensor.scale * 255 / span - 1) < 0.01 for span in ((1, 2, 255) if below else (1, 255)))
