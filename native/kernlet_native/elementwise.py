"""The loops of an operator on two tensors, with broadcasting."""

from collections.abc import Callable

from kernlet_native.compiler.builder import Value
from kernlet_native.int8.step import Step
from kernlet_native.layers import Layer

# element(operands) gives a result. Each call of operands() loads the two afresh, which a rare path may prefer.
Operands = Callable[[], tuple[Value, Value]]


def paths(layer: Layer) -> dict[str, bool]:
    return {"strides": (layer.params["a_inner"], layer.params["b_inner"]) != (1, 1)}


def each_element(step: Step, size: int, element: Callable[[Operands], Value]) -> None:
    """For signed elements of `size` bytes."""
    f, p, kind = step.f, step.p, f"i{8 * size}"
    run_bytes = p.inner * size
    out = step.first_row * p.middle * run_bytes + step.out
    with f.weighted(1 / 16), f.count(step.first_row, step.end_row) as row, f.count(0, p.middle) as line:
        a = (row * p.a_row + line * p.a_middle) * size + step.input
        b = (row * p.b_row + line * p.b_middle) * size + step.records
        if f.takes("strides") or not f.target.indexes:
            a_step, b_step = (stride * size if f.takes("strides") else size for stride in (p.a_inner, p.b_inner))
            end = out + run_bytes
            with f.weighted(4), f.do_while(lambda: out.differs(end)):
                f.store(kind, element(lambda: (f.load(kind, a), f.load(kind, b))), out)
                a += a_step
                b += b_step
                out += size
        else:
            for pointer in a, b, out:
                pointer += run_bytes
            at = -run_bytes
            with f.weighted(4), f.do_while(lambda: at.differs(0)):
                f.store(kind, element(lambda: (f.load(kind, a, at), f.load(kind, b, at))), out, at)
                at += size
