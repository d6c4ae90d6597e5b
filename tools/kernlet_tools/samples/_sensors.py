"""Reads sound, pictures and motion, and passes them through the model's front end."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from kernlet_tools import frontends
from kernlet_tools.errors import KernletError
from kernlet_tools.samples._batch import Reading, Samples


def read_wav(path: Path, reading: Reading) -> Samples:
    if reading.kind not in frontends.AUDIO:
        raise KernletError(
            "sound needs the audio front end that the model was trained with: "
            f"give --frontend {', '.join(frontends.AUDIO)} to `kernlet convert` or to this command"
        )
    frontend = reading.frontend
    batch = frontend.windows(frontends.read_pcm(path, frontend.settings["rate"]))
    names = [f"@{index * frontend.seconds:.2f}s" for index in range(len(batch))] if len(batch) > 1 else [""]
    return Samples(names, [batch], [None] * len(batch))


def read_image(path: Path, reading: Reading) -> Samples:
    if reading.kind not in (None, "image"):
        raise KernletError(f"it is a picture, but the model's front end is {reading.kind}")
    return Samples.numbered([reading.frontend.resize(read_pixels(path))[None]])


def read_pixels(path: Path) -> np.ndarray:
    """[height, width, 1 or 3] bytes, the right way up."""
    with path.open("rb") as file:
        try:
            image = ImageOps.exif_transpose(Image.open(file))
        except UnidentifiedImageError as error:
            raise KernletError("it is not a picture that can be read") from error
        except Exception as error:  # Each of Pillow's decoders has its own
            raise KernletError(f"it is not a picture that can be read ({error})") from error
    if image.mode.startswith("I;16"):  # Pillow's own conversion would clip these
        return np.rint(np.asarray(image) / 257).astype(np.uint8)[..., None]
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if np.asarray(image)[..., 3].min() < 255:
            raise KernletError(
                "it has transparent pixels (an alpha channel), and the result would depend on what is behind them: "
                "flatten it onto the background that the model expects"
            )
    return np.asarray(image)[..., None] if image.mode == "L" else np.asarray(image.convert("RGB"))


def from_array(array: np.ndarray, reading: Reading) -> np.ndarray | None:
    """The batch for an array of the sensor's own type, or None for any other."""
    dtype = array.dtype.name
    if reading.kind == "image" and dtype == "uint8":
        return np.stack([reading.frontend.resize(pixels) for pixels in _pictures(array, reading)])
    if reading.kind in frontends.AUDIO and dtype == "int16":
        if array.ndim not in (1, 2) or array.shape[-1] < reading.frontend.settings["window"]:
            raise KernletError(f"int16 is read as sound, but its shape is {array.shape}: expected [clips,] samples")
        return np.concatenate([reading.frontend.windows(clip) for clip in np.atleast_2d(array)])
    if reading.kind == "motion" and dtype == "int16":
        window, axes = (reading.frontend.settings[name] for name in ("window", "axes"))
        readings = array[..., None] if axes == 1 and array.shape[-1:] != (1,) else array
        if readings.ndim not in (2, 3) or readings.shape[-1] != axes or readings.shape[-2] < window:
            raise KernletError(f"the array's shape is {array.shape}: expected [recordings,] {window} or more, {axes}")
        return np.concatenate([reading.frontend.windows(each) for each in readings.reshape(-1, *readings.shape[-2:])])
    return None


def _pictures(array: np.ndarray, reading: Reading) -> np.ndarray:
    """[picture, height, width, 1 or 3] from an array with its channels last, first or left out."""
    width, height, channels, planar = reading.frontend.geometry
    shape = array.shape
    if (
        array.ndim == 4
        and shape[1] in (1, 3)
        and (shape[3] not in (1, 3) or planar and shape[1:] == (channels, height, width))
    ):
        return np.moveaxis(array, 1, 3)
    if array.ndim in (3, 4) and shape[-1] in (1, 3):
        return array.reshape(-1, *shape[-3:])
    expected = "[pictures,] height, width[, 1 or 3]"
    if array.ndim not in (2, 3) or shape[-1] in (2, 4) and shape[-1] != width:
        raise KernletError(f"the array's shape is {shape}: expected {expected}, with no alpha channel")
    if array.ndim == 3 and shape[0] == 3:
        if not (planar and channels == 3):
            taken = "one colour picture with its channels first" if channels == 3 else "three grey pictures"
            reading.note(f"the array's shape, {shape}, was read as {taken}. Save it as {expected} to leave no doubt")
        if channels == 3:
            return np.moveaxis(array, 0, 2)[None]
    if array.ndim == 2 and shape[1] == width * height * channels:
        reading.note(f"the array's shape, {shape}, was read as one grey picture. Save flat pictures as {expected}")
    return array.reshape(-1, *shape[-2:], 1)
