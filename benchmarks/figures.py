"""The recorded figures, kernlet's own and its peers', and the checks on new ones."""

import json
import tomllib
from pathlib import Path
from typing import Any

Counts = dict[str, dict[str, int]]  # by a setup's name, or "setup/figure" for other figures than time; then by model

HERE = Path(__file__).parent
RECORD = HERE / "recorded.json"
PEERS: dict[str, dict[str, Any]] = tomllib.loads((HERE / "peers.toml").read_text(encoding="utf-8"))
RELEASED: dict[str, int] = tomllib.loads((HERE / "released.toml").read_text(encoding="utf-8"))
LARGE = ("kws", "resnet8", "vww", "person_detect", "mnist_cnn")
RAM_BOUNDS = {"resnet8": 60_000, "vww": 72_000, "person_detect": 56_000}  # for convert --ram
HEAP = "rpi_pico/streamed/heap"
ALLOWED_RISE = 0.03

# These hold whatever is recorded.
CEILINGS: Counts = {
    "rpi_pico/viper": {model: 28 * PEERS[model]["macs"] for model in LARGE},
    HEAP: {model: peer["tflm_arena_bytes"] + 48_000 for model, peer in PEERS.items()},
    "rpi_pico/ram/heap": RAM_BOUNDS,
}


def recorded() -> Counts:
    return json.loads(RECORD.read_text(encoding="utf-8"))


def record(measured: Counts) -> Counts:
    """Save these figures, and keep those that were not measured again."""
    counts = recorded()
    for setup, row in measured.items():
        counts.setdefault(setup, {}).update(row)
    RECORD.write_text(json.dumps(dict(sorted(counts.items())), indent=1) + "\n", encoding="utf-8")
    return counts


def rises(measured: Counts, before: Counts) -> list[str]:
    """A line for each figure that has risen too far, or was never recorded."""
    lines = []
    for setup, counts in measured.items():
        for model, count in counts.items():
            old = before.get(setup, {}).get(model)
            if old is None:
                lines.append(f"{model} on {setup} has no recorded figure")
            elif count > old * (1 + ALLOWED_RISE):
                lines.append(f"{model} on {setup} rose {count / old - 1:.1%}, from {old:,} to {count:,}")
    return lines


def over_ceilings(measured: Counts) -> list[str]:
    return [
        f"{model} on {setup} takes {count:,}, and may never take more than {ceiling:,}"
        for setup, ceilings in CEILINGS.items()
        for model, ceiling in ceilings.items()
        if (count := measured.get(setup, {}).get(model, 0)) > ceiling
    ]
