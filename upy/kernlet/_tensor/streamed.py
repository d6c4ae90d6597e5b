"""The input of a model that was converted with --stream-input."""

from kernlet._tensor import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlet._types import Shape


class Streamed(Tensor):
    """Has all that describes a Tensor, but no data: the model takes a few rows at a time from a source."""

    def __init__(
        self, shape: "Shape", dtype: str, layout: str, scale: float, zero_point: int, name: "str | None"
    ) -> None:
        size = 1
        for extent in shape:
            size *= extent
        self._set(
            shape=shape, dtype=dtype, layout=layout, scale=scale, zero_point=zero_point, size=size, name=name,
            _held=True,
        )  # fmt: skip

    @property
    def data(self) -> memoryview:  # type: ignore[override]
        raise ValueError(
            "this input is streamed, and has no data: call model.invoke(source) with a file of raw values, "
            "or with an image.Frontend that has a source"
        )

    def __repr__(self) -> str:
        form = "Tensor(streamed, shape=%s, dtype=%r, layout=%r, scale=%g, zero_point=%d)"
        return form % (self.shape, self.dtype, self.layout, self.scale, self.zero_point)
