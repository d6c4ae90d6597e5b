import os
import re
from pathlib import Path

import kernlet_tools
import pytest
from kernlet_tools.convert import convert

from tests.support.boards import unavailable

# Third-party models and ready firmware are not part of the repository. By default they are looked for beside it.
_BESIDE = Path(__file__).parents[2] / "shared"
if (_BESIDE / "emulators/images").is_dir():
    os.environ.setdefault("KERNLET_FIRMWARE", str(_BESIDE / "emulators/images"))


def pytest_collection_modifyitems(items):
    """The Pico's slow tests come first, so that no worker starts a long one when the others have finished."""
    items.sort(key=lambda item: not (item.get_closest_marker("slow") and re.search(r"pico(?!2)", item.name)))


@pytest.fixture(scope="session")
def reference_data():
    """The folder that holds models/ and specs/."""
    folder = Path(os.environ.get("KERNLET_TEST_DATA") or _BESIDE)
    if not (folder / "models").is_dir():
        unavailable(f"{folder} has no models/: set KERNLET_TEST_DATA to the folder that holds the model corpus")
    return folder


@pytest.fixture(scope="session")
def corpus(reference_data):
    """Holds public/NAME/ and exports/NAME/, each with a model and its cases.npz."""
    return reference_data / "models"


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    """The demo's model, converted. Copy it before changing it."""
    path = tmp_path_factory.mktemp("demo") / "digits.klm"
    demo = Path(kernlet_tools.__file__).with_name("demo")
    path.write_bytes(convert(demo / "digits.tflite", labels=demo / "labels.txt").program.to_bytes())
    return path
