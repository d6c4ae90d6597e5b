from benchmarks import figures, report


def test_a_rise_of_more_than_three_percent_is_reported():
    before = {"esp32/default": {"kws": 1000, "vww": 1000}}
    lines = figures.rises({"esp32/default": {"kws": 1030, "vww": 1031, "new": 1}}, before)
    assert lines == [
        "vww on esp32/default rose 3.1%, from 1,000 to 1,031",
        "new on esp32/default has no recorded figure",
    ]


def test_the_docs_show_the_recorded_figures():
    for path, text in report.documents(figures.recorded()).items():
        assert path.read_text(encoding="utf-8") == text, f"run `make benchmark` to update {path.name}"
    page = report.PAGE.read_text(encoding="utf-8")
    assert all(table in page for table in report.tables(figures.recorded()).values())


def test_the_ceilings_hold_whatever_is_recorded():
    peer = figures.PEERS["kws"]
    at = {"rpi_pico/viper": 28 * peer["macs"], "rpi_pico/streamed/heap": peer["tflm_arena_bytes"] + 48_000}
    assert not figures.over_ceilings({setup: {"kws": count} for setup, count in at.items()})
    assert len(figures.over_ceilings({setup: {"kws": count + 1} for setup, count in at.items()})) == 2
