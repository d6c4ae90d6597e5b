"""A model's `test` chunk: a short pattern for each input, and what a run on them must leave in a few tensors."""

from dataclasses import dataclass, replace

import numpy as np
from kernlet_sim.klm.program import Program, Tensor
from kernlet_sim.klm.reach import RUNNING
from kernlet_sim.oracle import Oracle

_PERIOD = 61  # elements in a pattern; a prime, so that it does not line up with an image's rows or channels
_SAMPLES = 64  # elements kept of a tensor, at most
_WHOLE_NUMBERS = 100  # the reach of an integer input, if the model has no table
_INEXACT_STEPS = 2  # after float sums, whose order differs between boards
_FLOAT_TOLERANCE = 1e-3

# Prints an empty line for each slice of the run, and then the bytes of the checked elements.
_SCRIPT = """
def _known_answer(path, patterns, streamed, checks):
    import kernlet

    class Repeating:
        def __init__(self, pattern):
            self.pattern, self.at = memoryview(pattern * (1 + 256 // len(pattern))), 0

        def readinto(self, buffer):
            count = min(len(buffer), len(self.pattern) - self.at)
            buffer[:count] = self.pattern[self.at:self.at + count]
            self.at = (self.at + count) % len(self.pattern)
            return count

    with kernlet.load(path, resident=False) as model:
        for tensor, pattern in zip(model.inputs, () if streamed else patterns):
            source, unfilled = Repeating(pattern), tensor.data
            while len(unfilled):
                unfilled = unfilled[source.readinto(unfilled):]
        for _ in model.steps(Repeating(patterns[0]) if streamed else None):
            print()
        print(repr(b"".join(bytes(model._bytes(at, size)) for start, end, step, size in checks
                            for at in range(start, end, step))))
"""


@dataclass
class KnownAnswer:
    program: Program
    patterns: list[bytes]
    expected: dict[int, np.ndarray]  # By tensor: every `stride`th element

    def script(self, path: str) -> str:
        """Code that runs the case on a board, whose last line of output is a bytes literal for differences()."""
        tensors = [self.program.tensors[index] for index in self.expected]
        sizes = [np.dtype(tensor.dtype).itemsize for tensor in tensors]
        checks = [(t.offset, t.offset + t.nbytes, _stride(t) * n, n) for t, n in zip(tensors, sizes, strict=True)]
        arguments = path, self.patterns, self.program.streams_input, checks
        return f"{_SCRIPT}_known_answer{arguments!r}\ndel _known_answer\n"

    def on_oracle(self) -> bytes:
        """The bytes that the script should print."""
        inputs = [self.program.tensors[index] for index in self.program.inputs]
        patterns = [np.frombuffer(data, t.dtype)[None] for data, t in zip(self.patterns, inputs, strict=True)]
        return b"".join(rows.tobytes() for rows in _results(self.program, patterns, list(self.expected)))

    def differences(self, found: bytes) -> list[str]:
        """A line for each tensor that is wrong."""
        exact = not any(step.op.endswith("_f32") for step in self.program.steps)
        lines = []
        for index, expected in self.expected.items():
            got, found = np.frombuffer(found, expected.dtype, expected.size), found[expected.nbytes :]
            if expected.dtype.kind == "f":
                tolerance = _FLOAT_TOLERANCE * max(1, np.abs(expected[np.isfinite(expected)]).max(initial=0))
            else:
                tolerance = _INEXACT_STEPS
            wrong = np.flatnonzero(~np.isclose(got, expected, 0, 0 if exact else tolerance, equal_nan=True))
            if wrong.size:
                tensor, first = self.program.tensors[index], wrong[0]
                name = f"the output {tensor.name!r}" if index in self.program.outputs else "an inner tensor"
                lines.append(f"{name} has {got[first]} at index {first * _stride(tensor)}, not {expected[first]}")
        return lines


def attach(program: Program) -> None:
    """Give the program a case: of a few inputs, the one whose results are the most varied."""
    random = np.random.default_rng(0)
    entries = min((step.named["count"] for step in program.steps if step.op == "gather"), default=_WHOLE_NUMBERS)
    patterns = [_patterns(program.tensors[index], random, entries) for index in program.inputs]
    checked = list(dict.fromkeys(program.outputs + survivors(program)))
    samples = _results(program, patterns, checked)
    best = max(range(len(samples[0])), key=lambda case: sum(_variety(rows[case]) for rows in samples))
    fields = {"patterns": [rows[best].nbytes for rows in patterns], "tensors": checked}
    data = b"".join(rows[best].tobytes() for rows in patterns + samples)
    program.extras = [chunk for chunk in program.extras if chunk[0] != b"test"] + [(b"test", fields, data)]


def read(program: Program) -> KnownAnswer | None:
    """None for a model without a case, such as one saved on a board. Raises ValueError for a damaged one."""
    chunk = next((chunk for chunk in program.extras if chunk[0] == b"test"), None)
    if chunk is None:
        return None
    _, fields, data = chunk
    case = KnownAnswer(program, [], {})
    try:
        for size, index in zip(fields["patterns"], program.inputs, strict=True):
            tensor = program.tensors[index]
            if not 0 < size <= min(tensor.nbytes, len(data)) or size % np.dtype(tensor.dtype).itemsize:
                raise ValueError("a pattern does not fit its input")
            case.patterns.append(data[:size])
            data = data[size:]
        for index in fields["tensors"]:
            tensor = program.tensors[index]
            case.expected[index] = np.frombuffer(data, tensor.dtype, len(range(0, tensor.size, _stride(tensor))))
            data = data[case.expected[index].nbytes :]
        if data or not case.expected:
            raise ValueError("its data has the wrong size")
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"the file's known-answer case is damaged ({error}): convert the model again") from None
    return case


def _results(program: Program, patterns: list[np.ndarray], checked: list[int]) -> list[np.ndarray]:
    """For [case, element] patterns, the [case, element] samples of each checked tensor."""
    sizes = [program.tensors[index].size for index in program.inputs]
    batches = [rows[:, np.arange(size) % rows.shape[1]] for rows, size in zip(patterns, sizes, strict=True)]
    results = zip(checked, Oracle(replace(program, outputs=checked)).invoke(*batches), strict=True)
    return [rows.reshape(len(rows), -1)[:, :: _stride(program.tensors[index])] for index, rows in results]


def _stride(tensor: Tensor) -> int:
    return -(-tensor.size // _SAMPLES)


def _patterns(tensor: Tensor, random: np.random.Generator, entries: int) -> np.ndarray:
    """[case, element]: noise about zero that is loud, faint and positive. Ids stay within a table of `entries`."""
    noise = random.uniform(-1, 1, (3, min(tensor.size, _PERIOD)))
    noise = np.stack([noise[0], noise[1] / 8, np.abs(noise[2])])
    if tensor.dtype.startswith("float"):
        return noise.astype(tensor.dtype)
    if tensor.dtype == "int32" and tensor.scale is None:
        return (np.abs(noise) * entries).astype(tensor.dtype)
    bounds = np.iinfo(tensor.dtype)
    reach = np.where(noise > 0, bounds.max - tensor.zero_point, tensor.zero_point - bounds.min)
    return (np.round(noise * reach) + tensor.zero_point).astype(tensor.dtype)


def survivors(program: Program) -> list[int]:
    """The results of the last few steps that no later step or its scratch memory can have overwritten."""
    intact: list[int] = []
    written: list[tuple[int, int]] = []
    for step in reversed(program.steps[max([len(program.steps) - 6, *(loop.end for loop in program.loops), 0]) :]):
        out = program.tensors[step.out]
        covered = any(start < out.offset + out.nbytes and out.offset < start + size for start, size in written)
        if not covered and out.held is None:
            # A running step's integer result is a view of its sums.
            views = [index for index, tensor in enumerate(program.tensors) if tensor.view_of == step.out]
            intact.append(views[0] if step.op in RUNNING and views else step.out)
        written += [(out.offset, out.room), step.spare or (0, 0)]
    owners = [program.tensors[index].view_of for index in program.outputs]
    return [index for index in intact if index not in owners][:2]


def _variety(elements: np.ndarray) -> int:
    return len(np.unique(elements)) if np.isfinite(elements).all() else -elements.size
