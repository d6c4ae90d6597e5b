"""Saved networks and learners: round trips, power cuts, and damaged files."""

import io
import os
import random

import kernlet
import pytest
from kernlet import _format, _saving, _writer, learn, nn

from tests.support.boards import run_on

X = [[0, 1, 2, 3], [1, 1, 0, 2], [3, 0, 1, 1], [2, 2, 2, 0], [0, 3, 1, 2], [1, 2, 3, 3]]


def network():
    net = nn.Network("reshape(4, 1)\nh = conv1d(4, 1, groups=2)\nbatch_norm()\nflatten()\nlinear(2)  # é", ("B", 4))
    net.fit(X, [0, 1] * 3, "crossentropy", nn.SGD(0.1))
    net.freeze("h")
    net.labels = ["no", 'sí "🙂"']
    return net


def classifier():
    learner = learn.Classifier()
    learner.add("é", X[:3])
    learner.add("b", X[3:])
    learner.threshold = 0.7
    return learner


def detector():
    learner = learn.AnomalyDetector(capacity=5)
    learner.add(X)
    return learner


# How to make, load and use each kind.
KINDS = {
    "network": (network, nn.load, lambda net: net.predict(X[0]).tolist()),
    "classifier": (classifier, learn.load, lambda learner: learner.classify([1, 1, 1, 1])),
    "detector": (detector, learn.load, lambda learner: learner.score([1, 1, 1, 1])),
}


@pytest.mark.parametrize("kind", KINDS)
def test_round_trip(kind, tmp_path):
    make, load, use = KINDS[kind]
    make().save(tmp_path / "first")
    loaded = load(tmp_path / "first")
    loaded.save(tmp_path / "second")
    assert use(loaded) == use(make())
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert sorted(os.listdir(tmp_path)) == ["first", "second"]


def test_what_is_loaded_learns_on_as_the_original(tmp_path):
    net, learner, path = network(), detector(), tmp_path / "saved"
    net.save(path)
    assert kernlet.load(path).labels == net.labels
    losses = [each.fit(X, [1, 0] * 3, "crossentropy", epochs=2, shuffle=False) for each in (net, nn.load(path))]
    assert losses[0] == losses[1]
    learner.save(path)
    again = learn.load(path)
    for each in learner, again:
        each.add([[n, 2, 1, n] for n in range(9)])
    assert again.threshold == learner.threshold != detector().threshold


def test_an_empty_learner_saves(tmp_path):
    for learner in learn.Classifier(), learn.AnomalyDetector():
        learner.save(tmp_path / "empty")
        assert type(learn.load(tmp_path / "empty")) is type(learner)


def test_a_file_of_another_kind_is_named(tmp_path):
    network().save(tmp_path / "net")
    classifier().save(tmp_path / "learner")
    for load, name, message in [
        (learn.load, "net", "holds no learner"),
        (nn.load, "learner", r"only a file from Network.save\(\)"),
        (kernlet.load, "learner", "holds no model"),
    ]:
        with pytest.raises(ValueError, match=message):
            load(tmp_path / name)
    with pytest.raises(ValueError, match="3 labels do not fit"):
        network().save(tmp_path / "net", ["a", "b", "c"])
    with pytest.raises(OSError):
        learn.load(tmp_path / "missing")


@pytest.mark.parametrize("kind", KINDS)
def test_truncated_files_and_flipped_bits_are_refused(kind, tmp_path):
    make, load, _ = KINDS[kind]
    path = tmp_path / "saved"
    make().save(path)
    whole = path.read_bytes()
    for at in [*range(16), *range(16, len(whole), 7)]:
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]:
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match="empty|truncated|damaged|not a kernlet file|update kernlet"):
                load(path)


def read_chunks(path):
    file = io.BytesIO(path.read_bytes())
    return [[tag, fields, [file.read(size)]] for tag, fields, _, size in _format.chunks(file)]


@pytest.mark.parametrize("kind", KINDS)
def test_fuzzed_chunks_with_a_right_checksum(kind, tmp_path):
    """Each is refused with a ValueError or works. The simulator would catch a kernel that strayed."""
    make, load, use = KINDS[kind]
    make().save(tmp_path / "saved")
    generator, refused = random.Random(0), 0
    for _ in range(200):
        chunks = read_chunks(tmp_path / "saved")
        chunk = generator.choice([chunk for chunk in chunks if chunk[0] != b"TENS"] + chunks[-1:] * 4)
        change = generator.randrange(8)
        if change == 0:
            chunks.remove(chunk)
        elif change == 1:
            chunks.insert(generator.randrange(len(chunks)), chunk)
        elif change == 2:
            chunk[2] = [(chunk[2][0] * 2)[: generator.randrange(100)]]
        elif change == 3:
            chunk[1] = generator.choice([None, [], {}, 3])
        elif chunk[1]:
            wrong = [None, -1, 0, 1, 2, 2**40, 1.5, "", "x", [], [0], [3], ["x"], {}, True]
            chunk[1][generator.choice(sorted(chunk[1]))] = generator.choice(wrong)
        with open(tmp_path / "fuzzed", "wb") as file:
            _writer.write(file, chunks)
        try:
            loaded = load(tmp_path / "fuzzed")
        except ValueError:
            refused += 1
            continue
        try:
            use(loaded)
        except ValueError as error:
            assert "features, but the examples have" in str(error) or "at least 5" in str(error)
        loaded.save(tmp_path / "again")
    assert 50 < refused < 200


def test_later_additions_are_skipped_or_named(tmp_path):
    path = tmp_path / "saved"
    classifier().save(path)
    chunks = read_chunks(path)
    chunks[0][1]["later"] = 1
    _saving.save(path, chunks + [(b"note", {}, [b"abc"])])
    assert learn.load(path).labels == ["é", "b"]
    for changed in chunks + [(b"MORE", {}, [])], [(b"LERN", {"kind": "forest"}, [])]:
        _saving.save(path, changed)
        with pytest.raises(ValueError, match="lacks the .*(MORE|forest).*update kernlet"):
            learn.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    def full_disk():
        yield b"LERN", {}, [bytes(100)]
        raise OSError(28, "No space left on device")

    classifier().save(tmp_path / "saved")
    with pytest.raises(OSError, match="No space"):
        _saving.save(tmp_path / "saved", full_disk())
    assert os.listdir(tmp_path) == ["saved"] and learn.load(tmp_path / "saved").labels == ["é", "b"]


def test_a_save_that_cannot_take_its_name_leaves_nothing(tmp_path):
    (tmp_path / "out").mkdir()
    for saved in classifier(), network(), kernlet.Tensor(3):
        with pytest.raises(OSError):
            saved.save(tmp_path / "out")
        assert os.listdir(tmp_path) == ["out"]


def test_a_full_flash_keeps_the_files_as_they_were():
    script = """
        import os, vfs, kernlet
        class Flash:
            data = bytearray(16 * 512)
            def readblocks(self, block, buffer, offset=0):
                buffer[:] = self.data[block * 512 + offset : block * 512 + offset + len(buffer)]
            def writeblocks(self, block, buffer, offset=0):
                self.data[block * 512 + offset : block * 512 + offset + len(buffer)] = buffer
            def ioctl(self, request, block):
                return {4: 16, 5: 512}.get(request, 0)
        vfs.VfsLfs2.mkfs(Flash())
        vfs.mount(vfs.VfsLfs2(Flash()), "/disk")
        kernlet.tensor([7]).save("/disk/old")
        for name in "/disk/old", "/disk/new":
            try:
                kernlet.Tensor(3000).save(name)
            except OSError as error:
                print(error.errno, os.listdir("/disk"), kernlet.Tensor.load("/disk/old").tolist())
    """
    assert run_on("esp32_c3", script).splitlines() == ["28 ['old'] [7.0]"] * 2


def test_a_cut_between_fats_remove_and_rename(tmp_path):
    path, draft = tmp_path / "saved", tmp_path / "saved.saving"
    for make, load in (network, nn.load), (network, kernlet.load), (classifier, learn.load):
        make().save(path)
        path.rename(draft)
        assert load(path).labels == make().labels
    path.rename(draft)
    with pytest.raises(TypeError):  # the next save fails too
        _saving.save(path, [None])
    assert learn.load(path).labels == ["é", "b"]
    draft.write_bytes(path.read_bytes()[:-4])
    path.unlink()
    with pytest.raises(OSError):
        learn.load(path)


_POWER_CUTS = """
import os, vfs
from kernlet import learn

class Flash:
    "Loses every write after the first `left`, and tears the one that the cut falls in."
    def __init__(self, data, left):
        self.data, self.left = data, left
    def readblocks(self, block, buffer, offset=0):
        start = block * 512 + offset
        buffer[:] = memoryview(self.data)[start : start + len(buffer)]
    def writeblocks(self, block, buffer, offset=0):
        self.left -= 1
        start, size = block * 512 + offset, len(buffer) if self.left >= 0 else len(buffer) // 2 * (self.left == -1)
        self.data[start : start + size] = buffer[:size]
    def ioctl(self, request, block):
        if request == 6:
            self.writeblocks(block, b"\\xff" * 512)
        return {4: 24, 5: 512}.get(request, 0)

def learner(label):
    made = learn.Classifier()
    made.add(label, [[n] * 50 for n in range(5)])
    return made

first, old, new, seen = Flash(bytearray(24 * 512), 1000), learner("old"), learner("new"), []
vfs.VfsLfs2.mkfs(first)
vfs.mount(vfs.VfsLfs2(first), "/disk")
old.save("/disk/saved")
vfs.umount("/disk")
data = bytearray(first.data)
for cut in range(1000):
    data[:] = first.data
    flash = Flash(data, cut)
    vfs.mount(vfs.VfsLfs2(flash), "/disk")
    try:
        new.save("/disk/saved")
    except OSError:
        pass
    vfs.umount("/disk")
    vfs.mount(vfs.VfsLfs2(Flash(data, 1000)), "/disk")
    seen.append(learn.load("/disk/saved").labels[0])
    vfs.umount("/disk")
    if flash.left >= 0:
        break
print(*seen)
"""


def test_a_power_cut_at_every_write_to_littlefs():
    seen = run_on("esp32_c3", _POWER_CUTS).split()
    assert len(seen) > 10 and seen[0] == "old" and seen[-1] == "new" and seen == sorted(seen, reverse=True)
