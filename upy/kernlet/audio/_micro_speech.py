"""The preset micro_speech. Frontend drives this and Mel alike."""

from array import array

from kernlet import _unload, _use
from kernlet._frontend import choice, plan, zeros
from kernlet._frontend.stream import cosines
from kernlet._kernels import micro_speech
from kernlet._tensor import Tensor, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlet._types import Settings

# A feature's real value is the kernels' result / 25.6, and TensorFlow Lite Micro spreads 0 to 666 over int8.
_INT8_SCALE = 666 / 256 / 25.6


class MicroSpeech:
    bands = columns = 40
    silence = 0

    def __init__(self, settings: "Settings") -> None:
        for name, value in (("rate", 16000), ("window", 480), ("bands", 40)):
            choice("micro_speech's " + name, settings[name], (value,))
        tables = _use("audio._micro_speech_tables")
        self.weights = array("h", tables.WEIGHTS)
        self.gains = array("h", tables.GAINS)
        self.logs = array("h", tables.LOGS)
        _unload("audio._micro_speech_tables")  # The tuples are twice the size of these arrays.
        self.hann = cosines(960, 480, 2048, 1, 2, 2048)
        self.cosines = cosines(512, 512, 32767)
        self.values = zeros("i", 512)
        self._noises = zeros("i", 40)

    def tensor(self, shape: "tuple[int, int]") -> Tensor:
        return wrap(shape, "int8", None, "ND", _INT8_SCALE, -128)

    def plan(self, tensor: Tensor) -> "array[int]":
        """How finished values are stored. Models trained on this preset expect its own int8, whatever their scale."""
        if tensor.dtype == "int8" and tensor.zero_point == -128 and 0.0995 < tensor.scale < 0.1037:
            return plan(wrap((1,), "int8", zero_point=-128), [(256, 666)])
        return plan(tensor, [(10, 256)])

    def reset(self) -> None:
        for band in range(40):
            self._noises[band] = 0

    def analyse(self, rows: "array[int]", at: int) -> None:
        """Turns the samples in `values` into a row."""
        values = self.values
        gained = micro_speech.prepare(values, self.hann)
        micro_speech.transform(values, self.cosines)
        micro_speech.energies(values, self.cosines)
        micro_speech.bands(values, self.weights, gained)
        micro_speech.compress(rows, values, self._noises, self.gains, self.logs, at)

    def begin(self, peaks: "array[int]") -> None:
        """Comes before the rows of a window are finished."""

    def finish(self, values: "array[int]") -> int:
        """Finishes the row in `values`, and returns where in them the result starts."""
        return 0
