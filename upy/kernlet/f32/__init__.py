"""float32 mathematics on Tensors: see docs/f32.md. Each group of functions loads when one of them is first used."""

from kernlet import _use

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from kernlet.f32._elementwise import *  # noqa: F403
    from kernlet.f32._fills import *  # noqa: F403
    from kernlet.f32._losses import *  # noqa: F403
    from kernlet.f32._matrix import *  # noqa: F403
    from kernlet.f32._reductions import *  # noqa: F403
    from kernlet.f32._window import *  # noqa: F403

_GROUPS = {
    "_elementwise": (
        "tensor_add", "tensor_sub", "multiply", "divide", "scalar_add", "scalar_mul", "scale_by_batch_size",
        "copy_tensor", "exponential_moving_average", "expf_fast", "softmax", "relu", "sqrt", "leaky_relu", "elu",
        "sigmoid", "tanh", "softsign", "d_relu", "d_leaky_relu", "d_elu", "d_softsign", "d_sigmoid", "d_tanh",
    ),
    "_fills": (
        "seed", "zero_tensor", "init_zeros", "init_ones", "tensor_init_uniform", "init_glorot_uniform",
        "init_glorot_uniform_cdim", "init_he_uniform", "init_he_uniform_cdim",
    ),
    "_losses": (
        "binary_crossentropy_sum", "binary_crossentropy_mean", "categorical_crossentropy_sum",
        "categorical_crossentropy_mean", "mse_loss_sum", "mse_loss_mean", "mse_gradients_sum", "mse_gradients_mean",
        "categorical_crossentropy_sum_sparse8", "categorical_crossentropy_mean_sparse8", "tensor_sub_sparse8",
    ),
    "_matrix": (
        "mat_mul", "mat_mul_at", "mat_mul_bt", "mat_mul_atrt", "linear", "linear_at", "linear_bt", "linear_atrt",
        "transpose_vector", "transpose_matrix",
    ),
    "_reductions": (
        "sum", "norm_squared", "min", "max", "sum_channelwise", "mean_channelwise", "variance_channelwise",
    ),
    "_window": (
        "conv1d", "conv2d", "depthwise_conv1d", "depthwise_conv2d", "max_pool", "average_pool",
    ),
}  # fmt: skip


# dir() and Tab find only the names that MicroPython has interned, and asking for one does that.
for _names in _GROUPS.values():
    for _name in _names:
        hasattr(_name, _name)
_listed = False


def __getattr__(name: str) -> object:
    # For dir() and Tab, MicroPython asks for every string that it knows, a newline among the first.
    global _listed
    _listed = _listed or name == "\n"
    for group, names in _GROUPS.items():
        if name in names:
            if _listed:  # It may only be being listed, so its group waits for a call.
                return _later(group, name)
            return _load(group, name)
    if name == "__all__":
        return __dir__()
    raise AttributeError("module 'kernlet.f32' has no attribute '%s'" % name)


def _load(group: str, name: str) -> "Callable[..., object]":
    function = globals()[name] = getattr(_use("f32." + group), name)
    return function


def _later(group: str, name: str) -> "Callable[..., object]":
    return lambda *arguments, **options: _load(group, name)(*arguments, **options)


def __dir__() -> "list[str]":
    return [name for names in _GROUPS.values() for name in names]
