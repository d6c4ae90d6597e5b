"""A model in a C source or header converts as its .tflite file does."""

import textwrap
from pathlib import Path

import kernlet_tools
import pytest
from kernlet_tools.convert import convert
from kernlet_tools.errors import KernletError
from kernlet_tools.importers.tflite.c_source import model_in

DIGITS = Path(kernlet_tools.__file__).with_name("demo") / "digits.tflite"
MODEL = DIGITS.read_bytes()


def listed(form, separator=", "):
    return "\n".join(textwrap.wrap(separator.join(map(form, MODEL))))


XXD = f"unsigned char model[] = {{\n{listed('0x{:02x}'.format)}\n}};\nunsigned int model_len = {len(MODEL)};\n"
ARDUINO = f"""/* Made from {{0x1c, 0x00}} by Zoë's script */
#ifndef MODEL_H  // {{
#include "weights.h"
const char *url = "http://example.org/{{", *labels[] = {{"a}}", "b"}}, quote = '"';
const uint8_t gamma[] = {{1, 2, 3, 4, 5, 6, 7, 8, 9}};
namespace {{
alignas(16) const unsigned char model[{len(MODEL)}] PROGMEM = {{  // 0xFF }}
{listed("0X{:02X}".format).replace(chr(10), " /* 0x00, */" + chr(10))},
}};
}}
#endif
"""
PRINTABLE = "".join(chr(byte) if chr(byte).isalpha() and byte < 128 else f"\\{byte:03o}" for byte in MODEL)
ESCAPED = "".join(map("\\x{:02x}".format, MODEL))
SOURCES = {
    "xxd": XXD.encode(),
    "arduino": ARDUINO.encode(),
    "crlf and a mark": ARDUINO.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": XXD.encode("utf-16"),
    "decimal": f"char m[] = {{{listed(str)}}};".encode(),
    "signed": f"int8_t m[] = {{{listed(lambda byte: str((byte ^ 128) - 128))}}};".encode(),
    "casts": f"char m[] = {{{listed('(char){:#x}u'.format)}}};".encode(),
    "hex strings": "\n".join(f'"{line}"' for line in textwrap.wrap(ESCAPED, 80)).encode(),
    "octal string": f'const char m[] = "{PRINTABLE}";'.encode(),
    "twice": (XXD + XXD).encode(),
}


@pytest.mark.parametrize("form", SOURCES)
def test_forms(form):
    assert model_in(Path("model.h"), SOURCES[form]) == MODEL


def test_converting(tmp_path):
    (tmp_path / "Model.H").write_bytes(SOURCES["arduino"])
    assert convert(tmp_path / "Model.H").program == convert(DIGITS).program


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("extern const unsigned char model[];", "has no array that holds a TensorFlow Lite model"),
        (XXD[:9000], "ends inside the model's array"),
        (XXD + XXD.replace("\n};", ", 0};"), "holds 2 models"),
        (XXD.replace("\n};", ", 0x100};"), f"element {len(MODEL):,} .* is '0x100', which is no byte"),
        (XXD.replace("\n};", " 0x01};"), "which is no byte"),
        (XXD[:9000].rpartition(",")[0] + "};", "truncated or damaged"),
    ],
    ids=range(6),
)
def test_refusals(tmp_path, text, cause):
    (tmp_path / "model.cc").write_text(text)
    with pytest.raises(KernletError, match=cause):
        convert(tmp_path / "model.cc")
