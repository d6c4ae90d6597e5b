"""What the benchmark measures: each setup is a board, a way to build and load, and the models that run so."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from benchmarks.figures import PEERS, RAM_BOUNDS, RELEASED

RECURRENT = ("streaming_vad", "mnist_lstm")
STREAMS = ("streaming_vad",)  # whose cases are consecutive steps
FLASH_MISS = 56  # cycles


def _plainly(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    return {name: {} for name in names}


@dataclass(frozen=True)
class Setup:
    board: str
    kernels: str = "default"
    models: dict[str, dict[str, Any]] = field(default_factory=lambda: _plainly(PEERS))  # with convert()'s options
    load: dict[str, Any] = field(default_factory=dict)  # kernlet.load()'s options
    flash_miss: int = 0
    also: tuple[str, ...] = ()  # which of inference.measure's figures to record beside the count

    @property
    def emulation(self) -> dict[str, int]:
        """Every setting is given, so that the environment changes no figure."""
        return {"KERNLET_ONE_PIECE_HEAP": 1, "PICO_FLASH_MISS": self.flash_miss, "PICO_PACE_SEED": 0}


_STREAMED: dict[str, Any] = {"load": {"resident": False}, "also": ("heap", "beyond_arena")}

SETUPS = {
    "rpi_pico/viper": Setup("rpi_pico", "viper"),
    "rpi_pico/default": Setup("rpi_pico", also=("load",)),
    "rpi_pico/misses": Setup("rpi_pico", flash_miss=FLASH_MISS),
    "rpi_pico/two_cores": Setup("rpi_pico", load={"cores": 2}),
    "rpi_pico/two_cores_misses": Setup("rpi_pico", load={"cores": 2}, flash_miss=FLASH_MISS),
    "rpi_pico/streamed": Setup("rpi_pico", **_STREAMED),
    "rpi_pico/ram": Setup("rpi_pico", models={name: {"ram": ram} for name, ram in RAM_BOUNDS.items()}, **_STREAMED),
    "rpi_pico/stream_input": Setup("rpi_pico", models={"vww": {"stream_input": True}}, **_STREAMED),
    "rpi_pico/small": Setup("rpi_pico", models=_plainly(RELEASED)),
    **{
        f"{board}/{kernels}": Setup(board, kernels)
        for board in ("esp32_c3", "esp32", "rpi_pico2")
        for kernels in ("default", "viper")
    },
    "esp32_s3/default": Setup("esp32_s3"),
    "esp32_s3/vector": Setup("esp32_s3", "vector"),
}
