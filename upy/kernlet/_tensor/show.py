"""A Tensor's repr: its values in aligned rows, with the middle of a large one left out."""

from kernlet._tensor import Tensor
from kernlet._tensor.values import decode

TYPE_CHECKING = False
if TYPE_CHECKING:
    Cells = str | list["Cells"]

_INDENT = len("Tensor(")


def show(t: Tensor) -> str:
    # A board has little memory for text, so the more axes there are, the fewer places of each are shown.
    long_axes = sum(extent > 1 for extent in t.shape)
    edge = t.size if t.size <= 64 else 3 if long_axes < 3 else 2 if long_axes < 4 else 1
    cells = _cells(t, 0, t.size, t.shape, edge)
    parts = [_text(cells, _width(cells) if long_axes > 1 else 0, _INDENT), "shape=%s" % (t.shape,)]
    parts.append("dtype=%r" % t.dtype)
    if t.layout != "ND":
        parts.append("layout=%r" % t.layout)
    if isinstance(t.scale, tuple):
        shown = ["%g" % scale for scale in t.scale[:3]] + ["..."] * (len(t.scale) > 3)
        parts.append("scale=(%s), zero_point=%d" % (", ".join(shown), t.zero_point))
    elif t.scale != 1 or t.zero_point:
        parts.append("scale=%g, zero_point=%d" % (t.scale, t.zero_point))
    if t.name:
        parts.append("name=%r" % t.name)
    return "Tensor(%s)" % ", ".join(parts)


def _cells(t: Tensor, start: int, count: int, shape: "tuple[int, ...]", edge: int) -> "Cells":
    """Nested lists of the text of each element shown."""
    if not shape:
        return ("%g" if t.dtype.startswith("float") else "%d") % decode(t, start, 1)
    extent = shape[0]
    count //= extent
    places = (
        list(range(extent)) if extent <= 2 * edge else list(range(edge)) + [-1] + list(range(extent - edge, extent))
    )
    return ["..." if place < 0 else _cells(t, start + place * count, count, shape[1:], edge) for place in places]


def _width(cells: "Cells") -> int:
    if isinstance(cells, list):
        return max(_width(cell) for cell in cells)
    return 0 if cells == "..." else len(cells)


def _text(cells: "Cells", width: int, indent: int) -> str:
    if isinstance(cells, str):
        return cells if cells == "..." else " " * (width - len(cells)) + cells
    separator = ", " if isinstance(cells[0], str) else ",\n" + " " * (indent + 1)
    return "[%s]" % separator.join(_text(cell, width, indent + 1) for cell in cells)
