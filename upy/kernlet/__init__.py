"""Neural networks on stock MicroPython."""

import sys

if sys.implementation.name != "micropython":
    import kernlet_sim.install  # noqa: F401

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from kernlet._model import Model


def _use(name: str) -> "Any":
    """One of the package's modules, which is loaded on first use."""
    name = "kernlet." + name
    if name not in sys.modules:
        __import__(name)
    return sys.modules[name]


from kernlet._tensor import Tensor, tensor  # noqa: E402

__all__ = ["Model", "Tensor", "load", "tensor"]
__version__ = "0.1.0"


def load(path: str, resident: "bool | None" = None) -> "Model":
    """Open a .klm model, with its weights in RAM (resident=True), in the file (False), or as RAM allows."""
    from kernlet._briefly import Briefly

    with Briefly("kernlet", "_loader"):
        from kernlet import _loader

        return _loader.load(str(path), resident)


def __getattr__(name: str) -> object:
    # MicroPython asks here first for `from kernlet import f32`, and takes an AttributeError as final.
    module = "kernlet." + ("_model" if name == "Model" else name)
    try:
        __import__(module)
    except ImportError as error:
        if not str(error).endswith("'%s'" % module):
            raise
        raise AttributeError("module 'kernlet' has no attribute '%s'" % name) from None
    return sys.modules[module].Model if name == "Model" else sys.modules[module]
