"""Every public name, argument, flag and JSON key in interface.toml keeps working. Add to it, and never cut it."""

import dataclasses
import inspect
import pkgutil
import tomllib
from pathlib import Path

import kernlet
import pytest
from kernlet_sim import boards, emulator
from kernlet_tools.cli import main
from kernlet_tools.convert import convert

from tests.support.boards import start
from tests.support.commands import DEMO, report

PROMISED = tomllib.loads(Path(__file__).with_name("interface.toml").read_text(encoding="utf-8"))
POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def breaks(old, new):
    """Why a call that suits the signature `old` may not suit `new`, or mean something else to it."""
    old, new = old.parameters, new.parameters
    places = [name for name, parameter in new.items() if parameter.kind in POSITIONAL]
    for place, (name, was) in enumerate(old.items()):
        if was.kind in (was.VAR_POSITIONAL, was.VAR_KEYWORD):
            if was.kind not in [parameter.kind for parameter in new.values()]:
                yield f"{was} is gone"
            elif was.kind == was.VAR_POSITIONAL and len(places) != place:
                yield f"{was} has moved"
        elif name not in new:
            yield f"{name} is gone"
        elif was.kind in POSITIONAL and places[place : place + 1] != [name]:
            yield f"{name} has moved"
        elif was.default is not was.empty and new[name].default != was.default:
            yield f"{name} has another default"
    for name, now in new.items():
        if name not in old and now.default is now.empty and now.kind not in (now.VAR_POSITIONAL, now.VAR_KEYWORD):
            yield f"{name} is new and required"


def signature(parameters):
    return inspect.signature(eval(f"lambda {parameters}: None"))


@pytest.mark.parametrize(
    ("new", "broken"),
    [("a, b=1, c=2", 0), ("a=0, b=1, *, c=2", 0), ("a", 1), ("a, c=2, b=1", 1), ("a, b=2", 1), ("a, b=1, *, c", 1)],
)
def test_a_changed_signature_is_noticed(new, broken):
    assert len(list(breaks(signature("a, b=1"), signature(new)))) == broken


@pytest.mark.parametrize("module", PROMISED["calls"])
def test_functions_and_classes_take_their_arguments(module):
    assert not [
        f"{name}: {why}"
        for name, parameters in PROMISED["calls"][module].items()
        for why in breaks(signature(parameters), inspect.signature(pkgutil.resolve_name(f"{module}:{name}")))
    ]


def test_attributes_and_fields(digits):
    with kernlet.load(digits) as model:
        instances = {"kernlet:Model": model, "kernlet:Tensor": model.inputs[0]}
        for name, promised in PROMISED["attributes"].items():
            owner = instances[name] if name in instances else pkgutil.resolve_name(name)
            fields = [field.name for field in dataclasses.fields(owner)] if dataclasses.is_dataclass(owner) else []
            assert {*promised} <= {*dir(owner), *fields}, name
    assert convert(DEMO / "digits.tflite").program.to_bytes()[:4] == digits.read_bytes()[:4]


def test_the_folders_follow_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("KERNLET_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("KERNLET_FIRMWARE", str(tmp_path / "images"))
    assert (boards.cache(), emulator.firmware_folder()) == (tmp_path / "cache", tmp_path / "images")


def flags(command):
    """Each flag, and each flag or argument with each of its choices."""
    for parameter in command.params:
        names = [*parameter.opts, *parameter.secondary_opts]
        yield from (name for name in names if name.startswith("-"))
        yield from (f"{names[-1]} {choice}" for choice in getattr(parameter.type, "choices", ()))


@pytest.mark.parametrize("verb", PROMISED["flags"])
def test_commands_take_their_flags(verb):
    command = pkgutil.resolve_name(f"{verb}:main") if "." in verb else main.get_command(None, verb)
    assert {*PROMISED["flags"][verb]} <= {*flags(command)}


def keys(value, prefix=""):
    """The paths of a report's keys, in which a list stands for each of its items."""
    if isinstance(value, list):
        return {key for item in value for key in keys(item, prefix)}
    if isinstance(value, dict):
        return {path for key, item in value.items() for path in (prefix + key, *keys(item, f"{prefix}{key}."))}
    return set()


def report_of(verb, model, folder):
    if verb == "deploy":
        with start("esp32_c3") as running:
            return report(verb, model, "--port", running.port)
    quantising = (DEMO / "digits_float.tflite", "--calibrate", DEMO / "digits.csv", "-o", folder / "out.klm")
    arguments = {
        "demo": (),
        "convert": quantising,
        "info": (model, "--board", "esp32_c3"),
        "run": (model, DEMO / "digits.csv"),
        "verify": (model,),
        "bench": (model, "--on", "sim"),
        "build": (model, "--board", "esp32_c3", "-o", folder),
    }
    return report(verb, *arguments[verb])


@pytest.mark.parametrize("verb", PROMISED["json"])
def test_reports_have_their_keys(verb, digits, tmp_path):
    assert {*PROMISED["json"][verb]} <= keys(report_of(verb, digits, tmp_path))
