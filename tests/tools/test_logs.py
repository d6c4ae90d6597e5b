"""Motion logs as people keep them give the clean log's windows, or a message that names the cause."""

import json

import numpy as np
import pytest
from kernlet import Tensor
from kernlet_tools import frontends, samples
from kernlet_tools.errors import KernletError

from tests.support.commands import report
from tests.support.signals import shaking

WINDOW = Tensor((1, 16, 3))
COUNTS = shaking(160).astype(int)
STEPS = np.arange(len(COUNTS))
JITTER = np.random.default_rng(0).uniform(-0.45, 0.45, len(COUNTS))


def log(header, *columns, between=","):
    rows = zip(*(np.reshape(column, (len(column), -1)).tolist() for column in columns), strict=True)
    lines = [between.join(str(cell) for part in row for cell in part) for row in rows]
    return "\n".join([header] * bool(header) + lines) + "\n"


def clock(seconds, form):
    return [form.format(*divmod(int(second) // 60 % 1440, 60), second % 60) for second in seconds]


@pytest.fixture
def read(tmp_path):
    def read(text, settings="", target=WINDOW):
        (tmp_path / "a.csv").write_text(text, encoding="utf-8")
        found = samples.read(tmp_path / "a.csv", [target], frontend=f"motion,hop=16,rate=100{settings}")
        found.readings = found.batches[0].reshape(-1, target.shape[-1])
        return found

    return read


CLEAN = {
    "g": (log("ax,ay,az", (COUNTS / 16384).round(5)), ",units=g,per_g=16384"),
    "m/s2": (log("ax,ay,az", (COUNTS / 16384 * 9.80665).round(4)), ",units=m/s2,per_g=16384"),
    "mg": (log("", (COUNTS / 16.384).round(2)), ",units=mg,per_g=16384"),
    "units in the header": (log("X (m/s^2),Y (m/s²),z_g", COUNTS / 16384 * [9.80665, 9.80665, 1]), ",per_g=16384"),
    "a unit for each": (log("a,b,gz", COUNTS / [16384, 1, 131]), ",units=g:counts:131,per_g=16384"),
    "gyroscope": (log("gx,gy,gz,ax,ay,az", -COUNTS, COUNTS), ",columns=ax+ay+az"),
    "another order": (log("t,AZ (counts),AY,AX,note", STEPS * 10, COUNTS[:, ::-1], ["ok"] * 160), ",columns=ax:ay:az"),
    "numbered columns": (log("", STEPS * 10, COUNTS, COUNTS), ",columns=2+3+4"),
    "spaces": (log("t x y z", STEPS / 100, COUNTS, between=" "), ""),
    "decimal commas": (log("Zeit;x;y;z", STEPS / 100, COUNTS, between=";").replace(".", ","), ""),
    "remarks": ("rate: 100, range: 2 g, by: me\n" + log("t,x,y,z", STEPS * 10, COUNTS) + "# stopped; ok\n", ""),
    "minus signs": (log("x,y,z", COUNTS).replace("-", "\N{MINUS SIGN}"), ""),
    "columns of text": (log("x,y,,z,label,by", COUNTS[:, :2], [""] * 160, COUNTS[:, 2], [["a", "me"]] * 160), ""),
    "no final newline": (log("x,y,z", COUNTS).strip(), ""),
    **{name: (log(f"{name},x,y,z", STEPS * 10 + 7, COUNTS), "") for name in ("millis", "Zeit", "czas", "Time (ms)")},
    "no header": (log("", STEPS * 10_000, COUNTS), ""),
    "time last": (log("x,y,z,ticks_us", COUNTS, STEPS * 10_000), ""),
    "nanoseconds": (log("timestamp,x,y,z", STEPS * 10**7 + 17 * 10**17, COUNTS), ""),
    "numbered rows": (log("n,uptime,x,y,z", STEPS, STEPS / 100, COUNTS), ""),
    "dates": (log("when,x,y,z", clock(STEPS / 100 + 59, "2025-03-01T{:02}:{:02}:{:06.3f}+01:00"), COUNTS), ""),
    "midnight": (log("date,time,x,y,z", ["1/3/25"] * 160, clock(STEPS / 100 + 86399, "{}:{:02}:{:05.2f}"), COUNTS), ""),
    "jitter": (log("time,x,y,z", (STEPS + JITTER) / 100, COUNTS), ""),
    "a late reading": (log("time,x,y,z", np.where((STEPS > 49) & (STEPS < 56), 56, STEPS) * 10, COUNTS), ""),
    "bursts": (log("time,x,y,z", STEPS // 8 * 80 + STEPS % 8 * 0.2, COUNTS), ""),
    "a coarse clock": (log("time,x,y,z", STEPS // 10 / 10, COUNTS), ""),
    "104 Hz": (log("time,x,y,z", (STEPS * 1000 / 104).astype(int), COUNTS), ""),
}


@pytest.mark.parametrize("name", CLEAN)
def test_the_same_readings_give_the_same_windows(read, name):
    found = read(*CLEAN[name])
    assert (found.readings.tolist(), found.notes) == (COUNTS.tolist(), [])


@pytest.mark.parametrize("end", ["-2303", "-2303,-9", "-2303,-950,", "-2303,-950,16", "-2303,-9\0\0\0"])
@pytest.mark.parametrize("between", ",; ")
def test_a_line_that_power_cut_short_is_left_out(read, end, between):
    found = read((log("x,y,z", COUNTS[:31]) + end).replace(",", between))
    assert found.readings.tolist() == COUNTS[:16].tolist()
    assert "a.csv: line 33 is cut short" in found.notes[0]


def test_other_cuts_do_not_pass_in_silence(read):
    assert "line 33 has no end" in read(log("", [[0, 0, 5]] * 31 + [[0, 0, 512]]) + "0,0,5").notes[0]
    found = read("84,16300\n" + log("", COUNTS))
    assert found.readings.tolist() == COUNTS.tolist() and "line 1 lacks its start" in found.notes[0]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (STEPS / 100 + 5 * (STEPS >= 20), "its times have a gap before line 22"),
        ((STEPS + JITTER / 2 + 4 * (STEPS >= 20)) * 10, "its times have a gap before line 22"),
        ((STEPS + 9 * (STEPS >= 20)) * 10_000, "its times have a gap before line 22"),
        (STEPS // 4 * 40 + 900 * (STEPS >= 20), "its times have a gap before line 22"),
        ((STEPS * 10 - 200) % 2**30, "the log starts again before line 22"),
    ],
)
def test_windows_start_afresh_after_a_gap(read, times, message):
    found = read(log("time,x,y,z", times, COUNTS))
    assert found.readings.tolist() == [*COUNTS[:16].tolist(), *COUNTS[20:148].tolist()]
    assert found.names[1].endswith(":22")
    assert len(found.notes) == 1 and message in found.notes[0]


@pytest.mark.parametrize("rate", ["", ",rate=100", ",rate=50"])
def test_many_gaps_are_not_taken_for_bursts(tmp_path, rate):
    (tmp_path / "a.csv").write_text(log("time,x,y,z", STEPS * 10 + STEPS // 35 * 400, COUNTS))
    found = samples.read(tmp_path, [WINDOW], frontend=f"motion,hop=35{rate}")
    assert [int(name.rpartition(":")[2]) for name in found.names[:4]] == [2, 37, 72, 107]
    assert any("a gap before line 37 and at 3 more" in note for note in found.notes)


def test_a_header_that_comes_again_starts_afresh(read):
    found = read(log("x,y,z", COUNTS[:20]) + log("x,y,z", COUNTS[20:40]))
    assert found.readings.tolist() == [*COUNTS[:16].tolist(), *COUNTS[20:36].tolist()]


def test_single_lost_readings_are_interpolated(read):
    ramp = np.outer(STEPS, [10, -20, 0])
    kept = STEPS % 10 != 5
    found = read(log("time,x,y,z", STEPS[kept] * 10, ramp[kept]))
    assert found.readings.tolist() == ramp.tolist()
    assert len(found.notes) == 1 and "missing before line 7 and at 15 more" in found.notes[0]


@pytest.mark.parametrize("rate", [50, 62.5, 119, 400, 800])
def test_another_rate_is_resampled_without_aliasing(read, rate):
    def swing(time):
        return np.outer(np.sin(2 * np.pi * 6 * time), [8000, -3000, 0]) + [0, 0, 16384]

    time = np.arange(int(rate)) / rate
    whine = 4000 * np.sin(2 * np.pi * 130 * time)[:, None] * (rate > 260)
    # Whole milliseconds blur the rate by a thousandth, and the swing moves 300 counts in a millisecond.
    for ticks, error in ((10**6, 80), (1000, 380)):
        found = read(log("time,x,y,z", np.rint(time * ticks), np.rint(swing(time) + whine)))
        assert np.abs(found.readings - swing(np.arange(96) / 100))[8:-8].max() < error
        assert len(found.notes) == 1 and "the model takes 100 Hz, so it was resampled" in found.notes[0]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (log("", STEPS * 20, COUNTS), "", "if the rising column holds times, its times give a rate of 50 Hz"),
        (log("time,x,y,z", STEPS, COUNTS), "", "taken for row numbers"),
        (log("time,x,y,z", ["1.7E+12"] * 160, COUNTS), "", "no usable times, since they do not rise"),
        (log("millis,x,y,z", [0, "", *STEPS[2:] * 10], COUNTS), "", "no usable times, since line 3 has ''"),
        (log("t,x,y,z\nms,-,-,-", STEPS * 10, COUNTS), "", "line 2 has 'ms' for a time, and was left out"),
        (log("t,x,y,z", STEPS * 10, COUNTS) + "Total,1,2,3\n", "", "line 162 has 'Total' for a time"),
        (log("x,y,z,by", COUNTS, ["me"] * 160), "", "the column 'by' was taken for true labels"),
        (log("", COUNTS), ",columns=ax+ay+az", "no header"),
        (log("", COUNTS / 16384 * 9.8), ",units=g,per_g=1024", "gravity comes to 9.8 g"),
        (log("", COUNTS / 16384), ",units=m/s2,per_g=16384", "gravity comes to 0.1 g"),
        (log("", COUNTS / 16384 * [4, 1, 1]), ",units=g,per_g=16384", "were clipped"),
        (log("x_mg,y_mg,z_mg", COUNTS), "", "taken for counts, though its header says mg"),
    ],
    ids=lambda value: value[:20],
)
def test_doubts_earn_a_note(read, text, settings, message):
    (note,) = read(text, settings).notes
    assert message in note


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (CLEAN["g"][0], "", "units=g,per_g=16384"),
        (CLEAN["m/s2"][0], ",units=g,per_g=16384", "beyond the sensor's range"),
        (CLEAN["units in the header"][0], "", "its header says m/s2: set per_g"),
        (log("ax,ay,gz", COUNTS / 16384), ",units=g,per_g=16384", "'gz' looks like a gyroscope's"),
        (log("t,ax,ay,az,gx,gy,gz", STEPS, COUNTS, COUNTS), "", r"6 values .* columns=ax\+ay\+az"),
        (log("x,y,z", COUNTS), ",columns=x+y+w", "asks for 'w', but its columns are x, y, z"),
        (log("x,y,z,x", COUNTS, -STEPS), ",columns=x+y+z", "several columns are named 'x'"),
        (log("time,x,y", STEPS * 10, COUNTS[:, :2]), "", r"2 values \(x, y\): expected 3"),
        (log("time,x,y,z", -STEPS * 10, COUNTS), "", "oldest reading first"),
        (log("time_s,x,y,z", STEPS / 10, COUNTS), "", "a rate of 10 Hz, and the model takes 100"),
        (log("time_ms,x,y,z", STEPS / 100, COUNTS), "", "true unit"),
        (log("x,y,z", COUNTS[:15]), "", "a window takes 16 rows"),
        (CLEAN["g"][0], ",units=g", "per_g is None"),
        (CLEAN["g"][0], ",units=g,per_g=-1", "per_g is -1"),
        (CLEAN["g"][0], ",units=furlongs", "units is 'furlongs'"),
        (CLEAN["g"][0], ",columns=ax+ax+az", "3 different columns"),
        (CLEAN["g"][0], ",unit=g", "no setting 'unit'.* units, per_g, columns"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_are_named(read, text, settings, message):
    with pytest.raises(KernletError, match=message):
        read(text, settings)


def test_among_other_logs_a_short_one_or_another_rate_earns_a_note(tmp_path):
    for name, count, step in (("a", 20, 10), ("b", 5, 10), ("c", 20, 20)):
        (tmp_path / f"{name}.csv").write_text(log("time,x,y,z", STEPS[:count] * step, COUNTS[:count]))
    found = samples.read(tmp_path, [WINDOW], frontend="motion")
    assert len(found) == 2
    assert "b.csv: left out" in found.notes[0] and "c.csv: its rate is 50 Hz and an earlier log's 100" in found.notes[1]


def test_settings_are_stored_only_if_given_and_a_run_may_add_to_them():
    assert not {"units", "per_g", "columns"} & frontends.check("motion", [WINDOW]).keys()
    stored = frontends.check("motion,std=4096,units=g,per_g=4096,columns=ax+ay+az", [WINDOW])
    assert stored["columns"] == ["ax", "ay", "az"]
    assert frontends.check(json.loads(json.dumps(stored)), [WINDOW]) == stored
    notes = []
    assert frontends.for_one_run("motion,units=mg", stored, [WINDOW], notes) == stored | {"units": "mg"}
    assert not notes
    assert frontends.for_one_run("motion,hop=4", stored, [WINDOW], notes) == {"kind": "motion", "hop": 4}
    assert "leaves out its std=4096" in notes[0]


def test_the_command_line_reads_other_peoples_logs(reference_data, tmp_path):
    faults = reference_data / "faults"

    def outputs(name, settings=""):
        model = tmp_path / "motion.klm"
        report("convert", faults / "motion.onnx", "-o", model, "--frontend", f"motion,rate=100,std=16384{settings}")
        return [sample["outputs"] for sample in report("run", model, faults / name)["samples"]]

    assert (
        outputs("counts.csv")
        == outputs("in_g.csv", ",units=g,per_g=16384")
        == outputs("in_ms2.csv", ",units=m/s2,per_g=16384")
        == outputs("with_gyro.csv", ",columns=ax+ay+az")
        == outputs("millis.csv")
        == outputs("cut.csv")
    )
