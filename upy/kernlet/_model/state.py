"""Gives constants and states their first values. Only a model that has some loads this."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlet._model import Model


def start(model: "Model", offset: int, size: int, position: int, count: int, state: bool) -> None:
    """From `count` bytes at `position` in the file, which a state keeps for reset()."""
    view = model._bytes(offset, size)
    model._files[0].seek(position)
    if count == size and not state:
        model._files[0].readinto(view)
    else:
        pattern = model._files[0].read(count)
        fill(view, pattern)
        model._states += [(view, pattern)] * state


def fill(view: memoryview, pattern: bytes) -> None:
    filled = len(pattern)
    view[:filled] = pattern
    while filled < len(view):
        count = min(filled, len(view) - filled)
        view[filled : filled + count] = view[:count]
        filled += count
