"""`run --draw`: pictures with their detections on them."""

import re
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from kernlet_tools import frontends
from kernlet_tools.errors import KernletError
from kernlet_tools.frontends.image import geometry
from kernlet_tools.frontends.target import Target
from kernlet_tools.samples import Samples, read_picture

_LEAST_SIDE = 320  # pixels; a smaller picture is enlarged, so that the labels leave it visible


def draw(
    folder: Path, given: Samples, found: list[list[dict[str, Any]]], target: Target, settings: dict[str, Any] | None
) -> list[Path]:
    """Saves a PNG file for each sample, and overwrites none."""
    shape = geometry(target, settings)
    if shape is None:
        raise KernletError(f"--draw needs a model that takes pictures, and this input's shape is {target.shape}")
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for name, elements, detections in zip(given.names, given.batches[0], found, strict=True):
        if (pixels := read_picture(Path(name))) is not None:
            crop = frontends.build(settings or {"kind": "image"}, target).crop(pixels)
        else:
            pixels, crop = _from_input(elements, *shape), (0, 0, *shape[:2])
        stem = re.sub(r"[^\w-]+", "-", re.sub(r"\.\w+", "", Path(name).name)).strip("-")
        paths.append(_save(_marked(pixels, crop, detections), folder, stem))
    return paths


def _from_input(elements: np.ndarray, width: int, height: int, channels: int, planar: bool) -> np.ndarray:
    """An array has no picture behind it, so show what the model saw, from its lowest value to its highest."""
    values = elements.astype(float)
    values = np.moveaxis(values.reshape(-1, height, width), 0, 2) if planar else values.reshape(height, width, -1)
    return np.rint((values - values.min()) * 255 / (np.ptp(values) or 1)).astype(np.uint8)


def _marked(pixels: np.ndarray, crop: tuple[int, ...], detections: list[dict[str, Any]]) -> Image.Image:
    """`crop` is the part of the picture that the model saw: left, top, width and height."""
    zoom = -(-_LEAST_SIDE // max(pixels.shape[:2]))
    picture = Image.fromarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)).repeat(zoom, 0).repeat(zoom, 1))
    left, top, width, height = (zoom * number for number in crop)
    line = max(2, max(picture.size) // 300)
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(6 * line)
    if (width, height) != picture.size:
        pen.rectangle((left, top, left + width - 1, top + height - 1), outline="grey", width=line // 2)
    for each in reversed(detections):  # The best comes last, on top
        colour = ImageColor.getrgb(f"hsv({each['index'] * 137 % 360},80%,100%)")
        if "x" in each:
            x, y = left + each["x"] * width - 4 * line, top + each["y"] * height - 4 * line
            pen.ellipse((x, y, x + 8 * line, y + 8 * line), outline=colour, width=line)
        else:
            x, right = sorted(left + each[edge] * width for edge in ("left", "right"))
            y, bottom = sorted(top + each[edge] * height for edge in ("top", "bottom"))
            pen.rectangle((x, y, right, bottom), outline=colour, width=line)
        text = f"{each['label']} {each['score']:.2f}"
        corner = max(0, min(x, picture.width - font.getlength(text))), max(0, y - 8 * line)
        pen.rectangle(pen.textbbox(corner, text, font), fill=colour)
        pen.text(corner, text, "black", font)
    return picture


def _save(picture: Image.Image, folder: Path, stem: str) -> Path:
    names = (folder / (f"{stem}-{number}.png" if number > 1 else f"{stem}.png") for number in count(1))
    path = next(name for name in names if not name.exists())
    picture.save(path)
    return path
