"""Lets variables share a word of the frame, if they are never alive together or one is a copy of the other."""

from collections import defaultdict

from kernlet_native.compiler.ir import Op, Variable, live_after


def share_words(ops: list[Op], reserved: int) -> tuple[list[Op], int]:
    """The first `reserved` words stay as they are. Returns the new operations, and the size of the frame in words."""
    homes: dict[int, Variable] = defaultdict(Variable)

    def on_words(op: Op) -> Op:
        word = (homes[op.detail],) if op.name in ("spill", "reload") and op.detail >= reserved else ()
        return op.on(word, ()) if op.name == "spill" else op.on((), word)

    views = [on_words(op) for op in ops]
    rivals: dict[Variable, set[Variable]] = defaultdict(set)
    copies: dict[Variable, list[Variable]] = defaultdict(list)
    for index, (view, live) in enumerate(zip(views, live_after(views), strict=True)):
        for home in view.outs:
            copied = views[index - 1].reads if ops[index - 1].outs == ops[index].ins else []
            for other in live - {home, *copied}:
                rivals[home].add(other)
                rivals[other].add(home)
            for other in copied:
                copies[home].append(other)
                copies[other].append(home)
    words: dict[Variable, int] = {}
    for home in sorted(homes.values(), key=lambda home: home not in copies):
        taken = {words.get(rival) for rival in rivals[home]}
        wanted = [
            *(words[other] for other in copies.get(home, ()) if other in words),
            *range(reserved, reserved + len(homes)),
        ]
        words[home] = next(word for word in wanted if word not in taken)
    shared = [
        op.like(op.name, op.outs, op.ins, words[homes[op.detail]]) if view.outs or view.ins else op
        for op, view in zip(ops, views, strict=True)
    ]
    return shared, max(words.values(), default=reserved - 1) + 1
