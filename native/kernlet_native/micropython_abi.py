"""How MicroPython calls machine code, and the .mpy file (version 6.3) that carries it.

A kernel is stored as a viper function, since stock ESP32 firmware has no inline assembler. It finds the runtime's table
of functions by the same three loads as every viper function that mpy-cross writes, so it holds wherever those do.
"""

from collections.abc import Callable
from functools import partial

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.compiler.target import Target

# py/emitnative.c, py/nativeglue.h and py/runtime0.h
_CONTEXT, _OBJECTS = 4, 12
_NONE, _FROM_OBJECT, _TO_OBJECT, _CALL, _CHECK_ARGUMENTS = 0, 3, 4, 27, 44
_TYPE_CODES = {"bool": 1, "int": 2, "uint": 3, "ptr": 4}

_KERNEL_ARGUMENTS = 10
_RAW = 255  # given as the number of arguments, it says that they are plain words and not objects

# py/bc0.h and py/persistentcode.h
_MAKE_FUNCTION, _STORE_NAME, _LOAD_NONE, _RETURN = 0x32, 0x16, 0x51, 0x63
_BYTECODE, _VIPER, _HAS_CHILDREN = 0, 2, 4
_FUNCTION_TABLE = 0


def viper_function(
    target: Target, count: int, result: str | None, body: Callable[..., Value | int], calls: bool = False
) -> Function:
    """Wrap body(f, *arguments) in the convention (self, n_args, n_kw, args). A buffer arrives as its address.

    A body that `calls` kernels gets one more argument, first: a function of a kernel and the address of its words.
    """
    f = Function(target)
    entry = [f.variable(pin=register) for register in target.arguments]
    f.emit("enter", entry)
    this, given, keywords, objects = (f.variable(register) for register in entry)
    table = f.load("i32", f.load("i32", f.load("i32", this, _CONTEXT), _OBJECTS))
    f.frame_words, slot, end, unpacked = count, f.compute("frame"), objects + 4 * count, Label()
    if count == _KERNEL_ARGUMENTS:
        with f.when(given.equals(_RAW)):
            with f.do_while(lambda: objects.differs(end)):
                f.put(slot, *f.take(objects, 2))
            f.jump(unpacked)
    with f.when((given - count | keywords).differs(0)):
        _call(f, table, _CHECK_ARGUMENTS, given, keywords, count << 17 | count << 1)
    if count:
        with f.do_while(lambda: objects.differs(end)):
            (value,) = f.take(objects)
            f.either(
                (value << 31).equals(0),
                lambda: value.set(_call(f, table, _FROM_OBJECT, value, _TYPE_CODES["ptr"])),
                lambda: value.set(value >> 1),  # a small int
            )
            f.put(slot, value)
    f.place(unpacked)
    arguments = [f.compute("reload", detail=index) for index in range(count)]
    for index, argument in enumerate(arguments):
        argument.variable.home = index
    # Copies, since a body may change its arguments, and a home in the frame is for one value only.
    call = [partial(_call_kernel, f, this, table)] * calls
    returned = body(f, *call, *(f.variable(argument) for argument in arguments))
    answer = _call(f, table, _TO_OBJECT, returned, _TYPE_CODES[result]) if result else f.load("i32", table, 4 * _NONE)
    f.emit("leave", [], [f.variable(answer, pin=target.arguments[0])])
    return f


def _call_kernel(f: Function, this: Value, table: Value, kernel: Value, words: Value) -> None:
    """A kernel is its function's object, or on the RP2040 the address of its code in the heap, with the Thumb bit."""
    if f.target.name != "armv6m":
        _call(f, table, _CALL, kernel, _RAW, words)
    else:
        f.either(
            (kernel << 31).equals(0),
            lambda: _call(f, table, _CALL, kernel, _RAW, words),
            lambda: _call_address(f, kernel, this, _RAW, 0, words),
        )


def _call(f: Function, table: Value, entry: int, *arguments: Value | int) -> Value:
    return _call_address(f, f.load("i32", table, 4 * entry), *arguments)


def _call_address(f: Function, address: Value, *arguments: Value | int) -> Value:
    registers = f.target.call_arguments
    address = f.variable(address)
    spare = next(each for each in (*registers, *f.target.call_clobbers) if each not in registers[: len(arguments)])
    pinned = [f.variable(value, pin=register) for value, register in zip(arguments, registers, strict=False)]
    clobbered = {register: f.variable(pin=register) for register in f.target.call_clobbers}
    f.emit("call", list(clobbered.values()), [*pinned, f.variable(address, pin=spare)])
    return f.variable(clobbered[registers[0]])


def mpy_file(target: Target, module: str, functions: dict[str, bytes]) -> bytes:
    """A module that defines these functions and nothing else."""
    names = [module, "<module>", *functions]
    file = bytes([ord("M"), 6, target.mpy_arch << 2 | 3, 31]) + _number(len(names)) + _number(1)
    for name in names:
        file += _number(len(name) << 1) + name.encode() + b"\0"
    file += bytes([_FUNCTION_TABLE])
    code = bytes([0, 2, 1])  # one word of stack, no arguments; one byte of source information, which is its name
    for index in range(len(functions)):
        code += bytes([_MAKE_FUNCTION, index, _STORE_NAME, index + 2])
    code += bytes([_LOAD_NONE, _RETURN])
    file += _number(len(code) << 3 | _HAS_CHILDREN | _BYTECODE) + code + _number(len(functions))
    for machine_code in functions.values():
        file += _number(len(machine_code) << 3 | _VIPER) + machine_code + _number(0)  # no flags
    return file


def _number(value: int, more: int = 0) -> bytes:
    """Seven bits to a byte, the highest first."""
    return (_number(value >> 7, 0x80) if value > 127 else b"") + bytes([value & 127 | more])
