"""Says what memory was short, and what to do about it."""

from kernlet._loader.memory import heap

_SMALLER = "or convert it with --board, which plans it for less RAM"


def of_heap(needed: int, largest: int, resident: "bool | None", reserve: "int | None") -> MemoryError:
    free = heap()[0]
    cause = "the model needs %d bytes of RAM and %d are free" % (needed, free)
    advice = "close other models and drop their inputs and outputs, " + _SMALLER
    if needed <= free and reserve:
        cause += ", which does not leave the reserve of %d in one piece" % reserve
        advice = "reserve less, " + advice
    elif needed <= free:
        cause += ", but not in large enough pieces (its largest block is %d bytes)" % largest
        advice = "load it earlier after a reset, drop closed models' inputs and outputs, " + _SMALLER
    return MemoryError("%s: %s" % (cause, "load it with resident=False" if resident else advice))


def of_code(error: MemoryError) -> MemoryError:
    """For an error before the buffers were taken. On an ESP32 the heap's own memory cannot hold machine code."""
    free, largest, outside = heap()
    if outside and free - largest > 16384:
        cause = "no room for the model's machine code, which an ESP32 frees only at a soft reset"
        return MemoryError(
            "%s (%s): reset the board, and load each model once before taking large buffers" % (cause, error)
        )
    return MemoryError(
        "the heap is short, with %d bytes free (%s): close other models, or free some data" % (free, error)
    )
