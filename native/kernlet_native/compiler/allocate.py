"""Gives each variable a register, by colouring the graph of variables that are alive together.

A variable that gets none gives way in stages: loops that only read it get copies of their own; then it moves to a
register that few instructions can use, such as Thumb's high ones; then it lives in the frame.
"""

import heapq
from collections import defaultdict
from dataclasses import replace

from kernlet_native.compiler.ir import COMMUTATIVE, Label, Op, Variable, live_after
from kernlet_native.compiler.target import Target


class Allocator:
    def __init__(self, target: Target, ops: list[Op], frame_words: int) -> None:
        self.target = target
        self.ops = ops
        self.frame_words = frame_words
        self.registers: dict[Variable, int] = {}
        self._brief: set[Variable] = set()  # they last for one instruction, so spilling them would gain nothing
        self._original: dict[Variable, Variable] = {}  # of a loop's copy
        self._split: set[Variable] = set()

    def run(self) -> None:
        while True:
            self._survey()
            losers = self._colour()
            if not losers:
                return
            for variable in losers:
                self._give_way(variable)
            read = {variable for op in self.ops for variable in op.reads}
            self.ops = [op for op in self.ops if op.name not in ("reload", "mov") or op.outs[0] in read]

    def _survey(self) -> None:
        self._allowed: dict[Variable, tuple[int, ...]] = {}
        self._cost: dict[Variable, float] = defaultdict(float)
        self._rivals: dict[Variable, set[Variable]] = defaultdict(set)
        self._partners: dict[Variable, list[tuple[float, Variable]]] = defaultdict(list)
        for op, live in zip(self.ops, live_after(self.ops), strict=True):
            usable = self.target.registers_for(op)
            for variable in (*op.outs, *op.reads):
                allowed = usable if variable.pin is None else (variable.pin,)
                self._allowed[variable] = min(self._allowed.get(variable, allowed), allowed, key=len)
                self._cost[variable] += op.weight * (0.7 if variable.constant is not None else 1)
            for out in op.outs:
                rivals = {*live, *op.outs, *self.target.apart(op)} - {out, *(op.reads if op.name == "mov" else ())}
                self._rivals[out] |= rivals
                for rival in rivals:
                    self._rivals[rival].add(out)
            if op.name == "mov" or self.target.overwrites_operand(op):
                for operand in op.reads if op.name in COMMUTATIVE else op.reads[:1]:
                    self._partners[op.outs[0]].append((op.weight, operand))
                    self._partners[operand].append((op.weight, op.outs[0]))

    def _colour(self) -> list[Variable]:
        """Returns the variables that must give way."""
        self.registers = {variable: variable.pin for variable in self._allowed if variable.pin is not None}
        if any(self.registers.get(rival) == pin for v, pin in self.registers.items() for rival in self._rivals[v]):
            raise ValueError("two variables that are alive together are pinned to one register")
        losers: list[Variable] = []
        for variable in reversed(self._order()):
            free = self._free(variable)
            if free:
                self.registers[variable] = self._best(variable, free)
            elif variable not in self._brief:
                losers.append(variable)
            elif not any(loser in self._rivals[variable] for loser in losers):
                in_the_way = [v for v in self.registers if v in self._rivals[variable] and self._can_give_way(v)]
                in_the_way = [v for v in in_the_way if self.registers[v] in self._allowed[variable]]
                losers.append(min(in_the_way, key=self._cost.__getitem__))
        return losers

    def _order(self) -> list[Variable]:
        """First those that are sure of a register or matter least; they will choose last."""
        waiting = [variable for variable in self._allowed if variable.pin is None]
        waiting.sort(key=lambda v: (v in self._brief, self._cost[v] / (len(self._rivals[v]) + 1) ** 0.5))
        rank = {variable: index for index, variable in enumerate(waiting)}
        excess = {variable: len(self._rivals[variable]) - len(self._allowed[variable]) for variable in waiting}
        queue = sorted((excess[variable] >= 0, index) for variable, index in rank.items())
        order = []
        while queue:
            chosen = waiting[heapq.heappop(queue)[1]]
            if excess.pop(chosen, None) is not None:
                order.append(chosen)
                for rival in self._rivals[chosen] & excess.keys():
                    excess[rival] -= 1
                    if excess[rival] == -1:
                        heapq.heappush(queue, (False, rank[rival]))
        return order

    def _free(self, variable: Variable) -> list[int]:
        taken = set(map(self.registers.get, self._rivals[variable]))
        return [register for register in self._allowed[variable] if register not in taken]

    def _best(self, variable: Variable, free: list[int]) -> int:
        """The register that saves the most moves, now or when a partner gets its own."""
        gain: dict[int, float] = dict.fromkeys(free, 0)
        for weight, partner in self._partners[variable]:
            if partner not in self._rivals[variable]:
                settled = partner in self.registers
                for register in [self.registers[partner]] if settled else self._free(partner):
                    if register in gain:
                        gain[register] += weight if settled else weight / 2
        scarce = [register for register in free if register not in self.target.general]
        if scarce and any(len(self._allowed[rival]) < len(self._allowed[variable]) for rival in self._rivals[variable]):
            if not self._is_local(variable):
                free = scarce
        return max(free, key=gain.__getitem__)

    def _is_local(self, variable: Variable) -> bool:
        return variable in self._brief or len(self._rivals[variable]) < 2 * len(self.target.general)

    def _can_give_way(self, variable: Variable) -> bool:
        return variable.pin is None and variable not in self._brief

    def _give_way(self, variable: Variable) -> None:
        if variable not in self._split and self._copy_for_loops(variable):
            return
        self._reach_through_brief(variable, in_frame=self._allowed[variable] == self.target.registers)

    def _copy_for_loops(self, variable: Variable) -> bool:
        self._split.add(variable)
        if variable.constant is not None:
            return False
        if not any(op.loops and variable in op.reads for op in self.ops):
            return False
        writing = {head for op in self.ops if variable in op.outs for head in op.loops}
        outer = {head for op in self.ops for head in op.loops[:-1]}
        heads = {op.detail for op in self.ops if op.name == "label"} - writing - outer
        copies: dict[Label, Variable] = {}
        for index, op in enumerate(self.ops):
            if variable in op.ins and op.loops and op.loops[-1] in heads:
                copy = copies.setdefault(op.loops[-1], Variable())
                self.ops[index] = op.on(op.outs, tuple(copy if operand is variable else operand for operand in op.ins))
        for head, copy in copies.items():
            self._original[copy] = variable
            self._split.add(copy)
            before_loop(self.ops, head, Op("mov", (copy,), (variable,)))
        return bool(copies)

    def _reach_through_brief(self, variable: Variable, in_frame: bool) -> None:
        """Let operations use a brief stand-in: all of them, or only those that cannot use every register."""
        owner = self._original.get(variable)
        # A loop's copy can share the original's word, which nothing changes during the loop.
        shares = in_frame and owner is not None and owner.home is not None and owner not in self._allowed
        if in_frame and variable.constant is None and variable.home is None:
            variable.home = owner.home if owner and shares else self.frame_words
            self.frame_words += not shares
        rewritten = []
        for op in self.ops:
            reads, writes = variable in op.ins, variable in op.outs
            if not (reads or writes) or (not in_frame and self.target.registers_for(op) == self.target.registers):
                rewritten.append(op)
                continue
            if in_frame and writes and (variable.constant is not None or shares):
                continue
            if in_frame and op.name == "reload" and op.detail == variable.home:
                continue
            other = op.outs[0] if op.name == "mov" and not writes else op.reads[0] if op.reads else None
            if in_frame and op.name == "mov" and other and self._allowed.get(other, ()) == self.target.general:
                stand_in, between = other, []
            else:
                stand_in = Variable()
                self._brief.add(stand_in)
                self._allowed[stand_in] = self.target.general
                outs = tuple(stand_in if x is variable else x for x in op.outs)
                between = [op.on(outs, tuple(stand_in if x is variable else x for x in op.ins))]
            if reads and not in_frame:
                rewritten.append(op.like("mov", (stand_in,), (variable,)))
            elif reads and variable.constant is not None:
                rewritten.append(op.like("mov", (stand_in,), (variable.constant,)))
            elif reads:
                rewritten.append(op.like("reload", (stand_in,), (), variable.home))
            rewritten += between
            if writes and in_frame:
                rewritten.append(op.like("spill", (), (stand_in,), variable.home))
            elif writes:
                rewritten.append(op.like("mov", (variable,), (stand_in,)))
        self.ops = rewritten
        if in_frame:
            del self._allowed[variable]


def before_loop(ops: list[Op], head: Label, op: Op) -> None:
    """A loop is entered only by falling into its head."""
    index = next(index for index, other in enumerate(ops) if other.name == "label" and other.detail is head)
    ops.insert(index, replace(op, weight=ops[index].weight / 8, loops=ops[index].loops[:-1]))
