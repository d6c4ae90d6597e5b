"""The benchmark's figures as the Markdown tables of docs/performance.md. A figure that was not measured is a dash."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import geometric_mean

from benchmarks import linear, package
from benchmarks.chart import chart
from benchmarks.figures import HERE, LARGE, PEERS, RAM_BOUNDS, RELEASED, Counts
from benchmarks.setups import RECURRENT

PAGE, CHART = HERE.parent / "docs/performance.md", HERE.parent / "docs/speed.svg"
_GENERATED = re.compile(r"(<!-- `make benchmark` writes: (.*?) -->\n).*?(?=<!-- to here -->)", re.DOTALL)
_CYCLES_A_MS = 125_000
_EXPORTS = [model for model in RELEASED if model not in RECURRENT]
_MEANS = {"geometric mean of the first five": LARGE, "geometric mean of all nine": tuple(PEERS)}

Column = dict[str, str]  # cells, by their rows' names


def documents(counts: Counts) -> dict[Path, str]:
    made = tables(counts)
    page = _GENERATED.sub(lambda found: f"{found[1]}\n{made[found[2]]}\n", PAGE.read_text("utf-8"))
    return {PAGE: page, CHART: chart(counts)}


def tables(counts: Counts) -> dict[str, str]:
    """By their titles. A table is empty if none of kernlet's figures in it was measured."""

    def of(setup: str) -> dict[str, int]:
        return {model: count for model, count in counts.get(setup, {}).items() if model != linear.NAME}

    tflm, costs = _peer("tflm_rp2040_cycles"), of("rpi_pico/package")
    return {
        "Pico, in cycles a MAC": _table(
            {
                "kernlet": _per_mac(of("rpi_pico/default")),
                "kernlet, viper": _per_mac(of("rpi_pico/viper")),
                "TFLM / kernlet": _ratios(tflm, of("rpi_pico/default")),
            },
            {
                "TFLM + CMSIS-NN": _per_mac(tflm),
                "TinyMaix (inexact)": _per_mac(_peer("tinymaix_rp2040_cycles")),
                "MACs": _whole(_peer("macs")),
            },
        ),
        "Pico, on one core and two, in ms": _table(
            {
                "One core": _ms(of("rpi_pico/default")),
                "With misses": _ms(of("rpi_pico/misses")),
                "Two cores": _ms(of("rpi_pico/two_cores")),
                "Two, with misses": _ms(of("rpi_pico/two_cores_misses")),
                "TFLM / two cores": _ratios(tflm, of("rpi_pico/two_cores")),
                "TFLM / two, with misses": _ratios(tflm, of("rpi_pico/two_cores_misses")),
            },
            {"TFLM, one core": _ms(tflm), "TFLM, two cores, on hardware": _whole(_peer("tflm_rp2040_two_cores_ms"))},
        ),
        "Small models on the Pico, in ms": _table(
            {
                "kernlet": _ms(of("rpi_pico/small"), digits=2),
                "First release / kernlet": _ratios(
                    RELEASED, of("rpi_pico/small"), {"geometric mean of the exports": _EXPORTS}
                ),
            },
            {"First release": _ms(RELEASED, digits=2)},
        ),
        "ESP32-C3, in instructions a MAC": _table(
            {
                "kernlet": _per_mac(of("esp32_c3/default")),
                "kernlet, viper": _per_mac(of("esp32_c3/viper")),
                "ESP-NN / kernlet": _ratios(_peer("esp_nn_rv32_instructions"), of("esp32_c3/default")),
            },
            {"ESP-NN": _per_mac(_peer("esp_nn_rv32_instructions"))},
        ),
        "ESP32 and Pico 2, in instructions a MAC": _table(
            {
                board + suffix: _per_mac(of(f"{board}/{kernels}"))
                for board in ("esp32", "rpi_pico2")
                for kernels, suffix in (("default", ""), ("viper", ", viper"))
            }
        ),
        "ESP32-S3, for each MAC": _table(
            {
                "Instructions, by default": _per_mac(of("esp32_s3/default")),
                "Instructions, `--kernels vector`": _per_mac(of("esp32_s3/vector")),
            },
            {"Cycles of ESP-NN on hardware": _whole(_peer("esp_nn_s3_cycles_a_mac"))},
        ),
        "RAM on the Pico": _table(
            {
                "Heap, with the code": _whole(of("rpi_pico/streamed/heap")),
                "Beyond the arena": _whole(of("rpi_pico/streamed/beyond_arena")),
                "ms": _ms(of("rpi_pico/streamed")),
            },
            {"TFLM's arena alone": _whole(_peer("tflm_arena_bytes"))},
        ),
        "Less RAM on the Pico": _table(
            {
                title: {
                    f"{model} {option.format(RAM_BOUNDS.get(model))}": cell
                    for setup, option in (("ram", "`--ram {}`"), ("stream_input", "`--stream-input`"))
                    for model, cell in shown(of(f"rpi_pico/{setup}{figure}")).items()
                }
                for title, figure, shown in (("Heap, with the code", "/heap", _whole), ("ms", "", _ms))
            }
        ),
        "Loading on the Pico": _table({"`import kernlet` and `load`, ms": _ms(of("rpi_pico/default/load"), digits=0)}),
        "The package on the Pico": _table({"Takes": _package(costs)}, rows="What"),
        "f32.linear, in cycles or instructions a MAC": _table(
            {
                title: {
                    board: f"{count / linear.MACS:.1f}"
                    for board in linear.BOARDS
                    if (count := counts.get(f"{board}/{kernels}", {}).get(linear.NAME))
                }
                for kernels, title in (("default", "kernlet"), ("viper", "kernlet, viper"))
            },
            {"AIfES": {"rpi_pico": str(linear.AIFES_RP2040_CYCLES_A_MAC)}},
            rows="Board",
        ),
    }


def _package(costs: dict[str, int]) -> Column:
    flash = {"flash": "The whole package", "minimal_flash": "`--minimal` with `kws`, less the model"}
    cells = {title: f"{costs[key] // 1024} KB of flash" for key, title in flash.items() if key in costs}
    return cells | {
        f"A first `audio.features` of one second, `{preset}`": f"{count / _CYCLES_A_MS:.0f} ms"
        for preset in package.PRESETS
        if (count := costs.get(f"audio.{preset}"))
    }


def _peer(figure: str) -> dict[str, int]:
    return {model: peer[figure] for model, peer in PEERS.items() if figure in peer}


def _whole(counts: dict[str, int]) -> Column:
    return {model: f"{count:,}" for model, count in counts.items()}


def _ms(counts: dict[str, int], digits: int = 1) -> Column:
    return {model: f"{count / _CYCLES_A_MS:,.{digits}f}" for model, count in counts.items()}


def _per_mac(counts: dict[str, int]) -> Column:
    return {model: f"{count / PEERS[model]['macs']:.2f}" for model, count in counts.items()}


def _ratios(theirs: dict[str, int], ours: dict[str, int], means: Mapping[str, Iterable[str]] = _MEANS) -> Column:
    ratios = {model: theirs[model] / count for model, count in ours.items()}
    for title, models in means.items():
        if set(models) <= set(ours):
            ratios[title] = geometric_mean([ratios[model] for model in models])
    return {row: f"**{ratio:.2f}**" for row, ratio in ratios.items()}


def _table(ours: dict[str, Column], beside: dict[str, Column] | None = None, rows: str = "Model") -> str:
    """A row for each that `ours` has."""
    ours = {title: column for title, column in ours.items() if column}
    names = list(dict.fromkeys(name for column in ours.values() for name in column))
    names.sort(key=lambda name: name in _MEANS)
    columns = [[rows, *names]]
    for title, column in (ours | (beside or {})).items():
        columns.append([title, *(column.get(name, "" if "geometric mean" in name else "-") for name in names)])
    lines = []
    for place, (title, *cells) in enumerate(columns):
        width, align = max(map(len, [title, *cells])), str.rjust if place else str.ljust
        lines.append([align(cell, width) for cell in (title, "-" * (width - 1) + (":" if place else "-"), *cells)])
    return "".join(f"| {' | '.join(row)} |\n" for row in zip(*lines, strict=True)) if names else ""
