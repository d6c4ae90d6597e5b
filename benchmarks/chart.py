"""The README's chart: time on two boards, and RAM, each beside a C runtime's."""

from benchmarks.figures import PEERS, Counts

_WIDTH, _HEIGHT, _TOP, _ROW, _LONGEST_BAR = 900, 500, 80, 44, 205
_OURS, _TWO_CORES, _THEIRS = "#0969da", "#54aeff", "#afb8c1"

Series = tuple[str, str, dict[str, float]]  # a name, a colour, and a value for each model


def chart(counts: Counts) -> str:
    def ours(setup: str) -> dict[str, int]:
        return {model: count for model, count in counts.get(setup, {}).items() if model in PEERS}

    def theirs(figure: str) -> dict[str, int]:
        return {model: peer[figure] for model, peer in PEERS.items()}

    panels = {
        "RP2040: cycles a MAC": [
            ("kernlet", _OURS, _per_mac(ours("rpi_pico/default"))),
            ("kernlet on two cores", _TWO_CORES, _per_mac(ours("rpi_pico/two_cores"))),
            ("TFLM + CMSIS-NN", _THEIRS, _per_mac(theirs("tflm_rp2040_cycles"))),
        ],
        "ESP32-C3: instructions a MAC": [
            ("kernlet", _OURS, _per_mac(ours("esp32_c3/default"))),
            ("ESP-NN", _THEIRS, _per_mac(theirs("esp_nn_rv32_instructions"))),
        ],
        "RP2040: RAM in KB": [
            ("kernlet's heap, with its code", _OURS, _kilobytes(ours("rpi_pico/streamed/heap"))),
            ("TFLM's arena alone", _THEIRS, _kilobytes(theirs("tflm_arena_bytes"))),
        ],
    }
    note = "Shorter is better. Emulated, not measured on hardware. The C runtimes were counted apart, on one core."
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" font-family="sans-serif" '
        'font-size="12">',
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" rx="6" fill="#fff"/>',
        *(_text(110, _TOP + _ROW * row + 27, model, 'text-anchor="end"') for row, model in enumerate(PEERS)),
    ]
    for place, (title, series) in enumerate(panels.items()):
        lines += _panel(120 + 260 * place, title, [each for each in series if each[2]])
    return "\n".join([*lines, _text(120, _HEIGHT - 8, note, 'fill="#57606a"'), "</svg>\n"])


def _per_mac(counts: dict[str, int]) -> dict[str, float]:
    return {model: count / PEERS[model]["macs"] for model, count in counts.items()}


def _kilobytes(counts: dict[str, int]) -> dict[str, float]:
    return {model: count / 1000 for model, count in counts.items()}


def _panel(left: int, title: str, series: list[Series]) -> list[str]:
    lines = [_text(left, 22, title, 'font-size="14" font-weight="bold"')]
    scale = _LONGEST_BAR / max(max(values.values()) for _, _, values in series)
    for place, (name, colour, values) in enumerate(series):
        lines += [_bar(left, 31 + 15 * place, 11, colour), _text(left + 16, 41 + 15 * place, name)]
        for row, model in enumerate(PEERS):
            if model in values:
                y, width = _TOP + _ROW * row + 23 + 12 * place - 6 * len(series), values[model] * scale
                lines += [_bar(left, y, width, colour), _text(left + width + 4, y + 10, f"{values[model]:.1f}")]
    return lines


def _bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="11" fill="{colour}"/>'


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{" " * bool(style)}{style}>{text}</text>'
