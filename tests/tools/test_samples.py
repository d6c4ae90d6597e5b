import contextlib
import io
import json
import tracemalloc
import unicodedata

import numpy as np
import pytest
from kernlet import Tensor
from kernlet_tools import samples
from kernlet_tools.cli import output
from kernlet_tools.errors import KernletError
from rich.console import Console

FLOAT = Tensor((1, 3))
INT8 = Tensor((1, 3), "int8", scale=0.5, zero_point=10)
IDS = Tensor((1, 3), "int32")
ROWS = [[1.5, -2, 30], [4, 0.5, -6]]


@pytest.fixture
def read(tmp_path):
    def read(content, *inputs, name=None, **options):
        if isinstance(content, dict):
            np.savez(path := tmp_path / "s.npz", **content)
        elif isinstance(content, np.ndarray):
            np.save(path := tmp_path / "s.npy", content)
        else:
            (path := tmp_path / (name or "s.csv")).write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        return samples.read(path, inputs or [FLOAT], **options)

    return read


def named(tensor, name):
    tensor.name = name
    return tensor


def test_floats_are_real_and_the_inputs_own_dtype_is_raw(read):
    assert read(np.array(ROWS), INT8).batches[0].tolist() == [[[13, 6, 70]], [[18, 11, -2]]]
    assert read(np.array(ROWS, ">f4", order="F")).batches[0][:, 0].tolist() == ROWS
    assert read(np.int8([1, 2, 3]), INT8).batches[0].tolist() == [[[1, 2, 3]]]
    assert read("1,2,3", INT8).batches[0].tolist() == [[[12, 14, 16]]]
    assert read(np.array([1, 2, 3])).batches[0].dtype == np.float32


def test_ids_are_exact_beyond_float32(read):
    ids = [-(2**31), 2**24 + 1, 2**31 - 1]
    for content in np.int64(ids), np.float64(ids), ",".join(map(str, ids)):
        assert read(content, IDS).batches[0].tolist() == [[ids]]


@pytest.mark.parametrize(
    ("array", "tensor", "message"),
    [
        (np.uint8([1, 2, 3]), INT8, "uint8 and the model's input is int8"),
        (np.int64([1, 2, 3]), INT8, "raw values as int8, or real numbers as float32"),
        (np.int8([1, 2, 3]), FLOAT, "int8 and the model's input is float32"),
        (np.array([0, 900.0, 5]), INT8, "from 0 to 900, and the model's input from -69 to 58.5"),
        (np.array([[0, 0, 0], [0, np.nan, 5]]), INT8, "sample 1 holds nan"),
        (np.array([0, 1e39, 5]), FLOAT, r"holds 1e\+39"),
        (np.array([1, 2.7, 3]), IDS, "sample 0 holds 2.7"),
        (np.int64([1, 2**32 + 5, 3]), IDS, "sample 0 holds 4294967301"),
        (np.zeros((2, 4)), FLOAT, r"\(2, 4\): expected \(1, 3\)"),
        (np.zeros((5, 3, 4, 4)), Tensor((1, 4, 4, 3)), r"\(5, 3, 4, 4\): expected \(1, 4, 4, 3\)"),
        (np.zeros((3, 2)), Tensor((1, 2, 3)), "expected"),
        (np.zeros((0, 3)), FLOAT, "expected numbers"),
        (np.array(["a", "b", "c"]), FLOAT, "expected numbers"),
        (np.array([{}, 1, 2]), FLOAT, "Python objects"),
    ],
)
def test_doubtful_arrays_are_refused(read, array, tensor, message):
    with pytest.raises(KernletError, match=f"s.npy: .*{message}"):
        read(array, tensor)


def test_values_on_another_scale_earn_a_note(read):
    assert read(np.array(ROWS), INT8).notes == []
    assert "33% of the values" in read(np.array([0, 100.0, 5]), INT8).notes[0]
    assert "hardly tells them apart" in read(np.linspace(0, 1, 30).reshape(10, 3), INT8).notes[0]


@pytest.mark.parametrize(
    ("shape", "wanted", "count"),
    [
        ((4, 2), (1, 4, 2, 1), 1),
        ((5, 4, 2), (1, 4, 2, 1), 5),
        ((5, 1, 4, 2, 1), (1, 4, 2, 1), 5),
        ((5, 8), (1, 4, 2), 5),
        ((5, 4, 2), (1, 8), 5),
        ((5,), (1, 1), 5),
    ],
)
def test_shapes_that_leave_no_doubt(read, shape, wanted, count):
    array = np.arange(np.prod(shape), dtype=float).reshape(shape)
    found = read(array, Tensor(wanted))
    assert np.array_equal(found.batches[0], array.reshape(count, *wanted))
    assert found.names[-1].endswith("s.npy[4]" if count > 1 else "s.npy")


@pytest.mark.parametrize("keys", [("left", "right"), ("inputs0", "inputs1"), ("arr_0", "arr_1"), ("x0", "x1")])
def test_several_inputs_are_matched_by_name_or_number(read, keys):
    inputs = named(Tensor((1, 3)), "left"), named(Tensor((1, 3)), "right")
    found = read({keys[1]: np.ones((2, 3)), keys[0]: np.array(ROWS)}, *inputs)
    assert [batch.sum() for batch in found.batches] == [28, 6]
    with pytest.raises(KernletError, match="same number of samples"):
        read({keys[0]: np.ones((2, 3)), keys[1]: np.ones((4, 3))}, *inputs)
    with pytest.raises(KernletError, match=r"holds a, b: name the inputs x0, x1 .*\(left, right\)"):
        read({"a": np.ones(3), "b": np.ones(3)}, *inputs)
    with pytest.raises(KernletError, match="2 inputs: give a .npz"):
        read(np.ones(3), *inputs)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([2, -1], ["2", None]),
        ([[2.0], [0.0]], ["2", "0"]),
        (["é", "b"], ["é", "b"]),
        ([[0, 0, 1], [1, 0, 0]], ["2", "0"]),
        ([0.5, 0.25], [None, None]),
    ],
)
def test_labels_beside_the_array(read, labels, expected):
    assert read({"anything": np.array(ROWS), "y": np.array(labels)}).labels == expected


def test_labels_must_match_the_samples_in_number(read):
    with pytest.raises(KernletError, match="2 samples but 3 labels"):
        read({"x": np.array(ROWS), "labels": np.arange(3)})


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c,label\n1.5,-2,30,café\n4,0.5,-6,no\n",
        "\ufeffa,b,c,label\r\n1.5,-2,30,café\r\n\r\n,,,\r\n4,0.5,-6,no",
        "Label;é;b;c\rcafé;1,5;-2;30\rno;4;0,5;-6\r;;;\r",
        "a\tb\tc\tclass\n1.5\t-2\t3e1\tcafé\n+4\t.5\t-6.\tno\n",
        'My samples\n\n"a","b","c","y"\n"1.5", "-2", "30", "café"\n4, 0.5 , -6,no \n',
        "Samples of 2024,,,\n,,,\na,b,c,label\n1.5,-2,30,café\n4,0.5,-6,no\n",
        "1.5,-2,30,café,\n4,0.5,-6,no,\n",
        ",0,1,2,label\n0,1.5,-2,30,café\n1,4,0.5,-6,no\n",
        "time (s),x,y,z,label\n10:00:01,1.5,-2,30,café\n10:00:02,4,0.5,-6,no\n",
        "sep=;\na;b;c;label\n1.5;-2;30;café\n4;0.5;-6;no\n",
        "# a,b,c,label\n1.5,-2,30,café\n4,0.5,-6,no\n",
    ],
)
def test_csv_as_people_save_it(read, text):
    found = read(text)
    assert (found.batches[0][:, 0].tolist(), found.labels) == (ROWS, ["café", "no"])


def test_a_first_row_that_counts_up_is_no_header_to_drop_in_silence(read):
    with pytest.raises(KernletError, match="line 1 .* header"):
        read("0,1,2,3\n4,5,6,7\n", Tensor((1, 4)))
    assert len(read("a,b,c,d\n0,1,2,3\n4,5,6,7\n", Tensor((1, 4)))) == 2


def test_columns_in_another_order_do_not_pass_in_silence(read, tmp_path):
    assert "file's order, az, ay, ax" in read("az,ay,ax\n1,2,3").notes[0]
    assert read("ax,ay,az\n1,2,3", name="t.csv").notes == []
    with pytest.raises(KernletError, match="t.csv: its columns are ax, ay, az, but an earlier file's are az, ay, ax"):
        samples.read(tmp_path, [FLOAT])
    assert "file's order, p1, p10, p2" in read("p1,p10,p2\n1,2,3").notes[0]
    assert read("p1,p2,p10\n1,2,3").notes == []


def test_a_sample_may_take_several_rows(read):
    found = read("1,2,3,a\n4,5,6,a\n7,8,9,b\n1,1,1,b\n", Tensor((1, 2, 3)))
    assert (found.batches[0][1, 0].tolist(), found.labels) == ([[7, 8, 9], [1, 1, 1]], ["a", "b"])
    with pytest.raises(KernletError, match="takes 2 such rows"):
        read("1,2,3\n", Tensor((1, 2, 3)))
    with pytest.raises(KernletError, match="line 2: the label changes"):
        read("1,2,3,a\n4,5,6,b\n", Tensor((1, 2, 3)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b,c\n", "no row holds numbers"),
        ("1,2,3,4\n", '4 values: expected 3.*"label"'),
        ("1,2,3\n1,2\n", "line 2 has 2 columns"),
        ("1,2,3\n1,,3\n", "line 2, column 2: expected a number, got ''"),
        ("1,2o,3\n1,2,3\n", "line 1, column 2: expected a number, got '2o'"),
        ("a,b,c\nn/a,n/a,n/a\n1,2,3\n", "line 2"),
        ("1,2,3\n1,NaN,3\n", "got 'NaN'"),
        ("1;2.500;3\n", "line 1: the mark in '2.500'"),
        ('1,"2,500",3\n', "the mark in '2,500'"),
        ("1.5;2,5;3\n", "the mark in '2,5'"),
        ('1,2,"3\n', "not valid CSV"),
        ("é,b,c\n1,2,3\n".encode("cp1252"), "not UTF-8"),
        ("1,2,3\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_doubtful_csv_is_refused(read, text, message):
    with pytest.raises(KernletError, match=f"s.csv: .*{message}"):
        read(text)


@pytest.mark.parametrize(
    ("name", "message"),
    [("s.npy", "not a NumPy file"), ("s.npz", "not a NumPy file"), ("s.mp3", "not read: expected one of .npy")],
)
@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 cut short", b"\x93NUMPY\x01\x00\x10\x00{'descr': '<f4', "])
def test_damaged_files_are_named(read, name, message, content):
    with pytest.raises(KernletError, match=message):
        read(content, name=name)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_no_damaged_byte_gives_a_traceback(read, save):
    save(file := io.BytesIO(), np.float32(ROWS))
    whole, refused = file.getvalue(), 0
    for at in range(len(whole)):
        for byte in (whole[at] ^ 1, ord("(")):
            try:
                read(whole[:at] + bytes([byte]) + whole[at + 1 :], name="s.npz")
            except KernletError:
                refused += 1
    assert refused > 100


@pytest.mark.parametrize("shape", ["(99999999999999999999999, 3)", "(-1, 3)", "('a',)", "(2, 3), []: 1"])
def test_absurd_shapes_are_damage(read, shape):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}".ljust(117).encode() + b"\n"
    with pytest.raises(KernletError, match="damaged"):
        read(b"\x93NUMPY\x01\x00v\x00" + header + bytes(20), name="s.npy")


def test_a_large_array_is_quantised_in_pieces(tmp_path):
    real = np.random.default_rng(0).uniform(-60, 50, (2000, 4096)).astype(np.float32)
    np.save(tmp_path / "s.npy", real)
    tracemalloc.start()
    found = samples.read(tmp_path / "s.npy", [Tensor((1, 4096), "int8", scale=0.5, zero_point=10)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * real.nbytes
    assert np.abs((found.batches[0][:, 0] - np.float32(10)) * 0.5 - real).max() <= 0.25


def test_long_reports_are_written_as_they_are_made():
    def rows(written):
        for index in range(2500):
            yield [f"s[{index}]", index]
        assert "s[2400]" in written.getvalue()

    with contextlib.redirect_stdout(table := io.StringIO()):
        output.table(["Sample", ">Value"], rows(table))
    lines = table.getvalue().splitlines()
    assert (lines[0].split(), len(lines), lines[-1].split()) == (["Sample", "Value"], 2502, ["s[2499]", "2,499"])
    with contextlib.redirect_stdout(report := io.StringIO()):
        output.as_json({"samples": rows(report), "score": {"a": [np.nan]}})
    expected = {"samples": [[f"s[{index}]", index] for index in range(2500)], "score": {"a": [None]}}
    assert report.getvalue() == json.dumps(expected, indent=1) + "\n"


@pytest.fixture
def folder(tmp_path):
    for name in ("no/b.csv", "no/old/c.CSV", "yes/a.csv", "yes/._a.csv", "loose.csv", "notes.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("1,2,3")
    return tmp_path


def test_folders_name_their_samples(folder):
    found = samples.read(folder, [FLOAT])
    assert found.names == [str(folder / name) for name in ("loose.csv", "no/b.csv", "no/old/c.CSV", "yes/a.csv")]
    assert found.labels == [None, "no", "no", "yes"]
    assert found.notes == [f"{folder}: left out 1 file(s) of other kinds, such as notes.txt"]
    with pytest.raises(KernletError, match="does not exist"):
        samples.read(folder / "missing", [FLOAT])
    (folder / "empty").mkdir()
    with pytest.raises(KernletError, match="holds no samples"):
        samples.read(folder / "empty", [FLOAT])


def test_links_bring_each_file_once(folder, tmp_path_factory):
    expected = samples.read(folder, [FLOAT]).names
    for link, target in {"no/back": "..", "no/old/back": "../..", "no/alias": "../yes", "a.csv": "yes/a.csv"}.items():
        (folder / link).symlink_to(target)
    assert samples.read(folder, [FLOAT]).names == expected
    assert len(samples.read(folder / "no/old", [FLOAT])) == 1
    linked = tmp_path_factory.mktemp("linked")
    (linked / "maybe").symlink_to(folder / "yes")
    assert samples.read(linked, [FLOAT]).labels == ["maybe"]


@pytest.mark.parametrize(
    "text",
    [
        "p\nq\nr\ns",
        "class,by,path\ns,x,a.csv\nq,x,b.csv\nr,x,c.CSV\np,x,loose.csv",
        "\ufefflabel\r\np\r\nq\r\n\r\nr\r\ns\r\n",
        "file;label\na.csv;s\nno\\b.csv;q\nc.CSV;r\nloose.csv;p",
    ],
)
def test_a_file_of_true_labels(folder, text):
    (folder / "truth.csv").write_bytes(text.encode())
    assert samples.read(folder, [FLOAT], truth=folder / "truth.csv").labels == list("pqrs")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p\nq", "2 labels for 4 samples"),
        ("label\np\nq\nr", "3 labels for 4 samples"),
        ("a.csv,p", "no row names .*loose.csv"),
        ("a.csv,p\na.csv,q", "line 2 gives a.csv a second label"),
    ],
)
def test_a_wrong_file_of_true_labels(folder, text, message):
    (folder / "truth.txt").write_text(text)
    with pytest.raises(KernletError, match=f"truth.txt: .*{message}"):
        samples.read(folder, [FLOAT], truth=folder / "truth.txt")


def scored(labels, predicted, classes):
    return samples.score(samples.Samples([""] * len(labels), [], labels), predicted, classes)


def shown(score):
    console = Console(file=io.StringIO(), width=80)
    console.print(score)
    return [line.split() for line in console.file.getvalue().splitlines()]


def test_accuracy_and_the_confusion_matrix():
    labels = ["[b]no", "Café", unicodedata.normalize("NFD", "café"), "1.0", None, "cow"]
    score = scored(labels, [0, 1, 0, 1, 1, 1], ["[b]no", "café"])
    assert (score.accuracy, score.matrix, score.to_json()["unknown_labels"]) == (0.75, [[1, 0], [1, 2]], {"cow": 1})
    assert shown(score)[0] == ["Accuracy:", "75.0%", "(3", "of", "4)"]
    assert shown(score)[2:4] == [["[b]no", "1", "0"], ["café", "1", "2"]]
    assert "'cow'." in shown(score)[4]
    assert shown(scored(["0"], [0], ["\x1b[2J"]))[2] == ["'\\x1b[2J'", "1"]
    assert scored([None], [0], 2) is None
    assert scored(["cat"], [0], 2).accuracy is None


def test_a_number_is_a_name_before_it_is_a_position():
    assert scored(["1", "0"], [0, 0], ["1", "2", "5"]).to_json()["unknown_labels"] == {"0": 1}
    assert scored(["1"], [0], ["1", "2", "5"]).accuracy == 1


def test_many_classes_are_shown_as_their_mistakes():
    assert shown(scored([str(index) for index in range(40)], [*range(39), 7], 40))[-1] == ["39", "7", "1"]
