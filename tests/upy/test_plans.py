"""The plan that `build` leaves beside a model, and the archive that holds the package."""

import ast

import pytest
from kernlet_sim.klm.program import Program
from kernlet_tools.convert import convert

from tests.compatibility import test_models, test_streamed
from tests.support.boards import BOARDS, planned, run_on, session

ONE = [0, 0, 0, 12, 16, 4, 0, 0] * 8
# Only a model that is planned on the spot loads a general kernel.
ATTEMPT = f"""
import sys, kernlet
def attempt(name):
    try:
        with kernlet.load(name) as model:
            return "kernlet._kernels.dense_i8" not in sys.modules, model.classify({ONE})[0]
    except ValueError as error:
        return str(error)
"""


def flipped(content, position):
    return content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :]


@pytest.mark.parametrize("board", BOARDS)
def test_stored_models_give_their_results_through_plans(board):
    files, cases = {}, [(stored, path) for stored in (test_models, test_streamed) for path in stored.MODELS]
    for _, path in cases:
        files |= planned(path.name, path.read_bytes(), board)
    with session(board, files) as connection:
        for stored, path in cases:
            for options in "", ", False", ", cores=2":
                script = stored.SCRIPT.replace("load(path", "load(path" + options)
                printed = connection.run(f"{script}print(run({path.name!r}, {stored.raw_runs(path)}))")
                stored.check(path, ast.literal_eval(printed))
            connection.reset()


def test_a_plan_is_used_only_if_it_is_whole_and_for_this_model_and_build(digits):
    model, program = digits.read_bytes(), Program.read(digits)
    program.labels = [label.upper() for label in program.labels]
    plan = planned("m", model, "esp32_c3")["m.plan"]
    cases = [
        (model, plan, (True, "one")),
        (program.to_bytes(), plan, (False, "ONE")),
        (model, planned("m", model, "esp32")["m.plan"], (False, "one")),
        *((model, flipped(plan, at), (False, "one")) for at in (0, 4, 8, 9, 12, 40, len(plan) // 2, len(plan) - 9)),
        *((model, plan[:size], (False, "one")) for size in (0, 7, 16, len(plan) - 1)),
        *((flipped(model, at), plan, "kernlet") for at in (0, 4)),
        *((flipped(model, at), plan, "copy it again") for at in (8, 12, len(model) // 2)),
        (model[:-4], plan, "truncated"),
    ]
    files = {}
    for number, (content, cache, _) in enumerate(cases):
        files |= {f"{number}.klm": content, f"{number}.klm.plan": cache}
    with session("esp32_c3", files) as board:
        for number, (_, _, expected) in enumerate(cases):
            board.reset()
            board.run(ATTEMPT)
            came = board.evaluate(f"attempt('{number}.klm')")
            assert expected in came if isinstance(expected, str) else came == expected, number


def test_models_that_take_turns_on_an_esp32_add_no_machine_code(digits):
    program = Program.read(digits)
    program.labels = None
    files = planned("a.klm", digits.read_bytes(), "esp32") | planned("b.klm", program.to_bytes(), "esp32")
    script = """
        import esp32, kernlet
        def free():
            return sum(region[1] for region in esp32.idf_heap_info(esp32.HEAP_EXEC))
        before = free()
        kernlet.load("a.klm").close()
        first = free()
        for name in ("b.klm", "a.klm") * 3:
            kernlet.load(name).close()
        print((before - first > 2000, first - free()))
    """
    assert ast.literal_eval(run_on("esp32", script, files)) == (True, 0)


@pytest.mark.parametrize(
    "script",
    [
        "import kernlet; relu = kernlet.f32.relu",
        "from kernlet import f32; relu = f32.relu",
        "import kernlet.f32; relu = kernlet.f32.relu",
        "import kernlet.f32 as f; relu = f.relu",
        "from kernlet.f32 import relu",
        "import kernlet; dir(kernlet); relu = kernlet.f32.relu",
        "import kernlet; dir(kernlet); from kernlet.f32 import relu",
    ],
)
def test_every_form_of_import_works_and_leaves_nothing_mounted(script):
    script += "\nimport os\nfrom kernlet import tensor\nprint(relu(tensor([3])).tolist(), os.listdir('/'))"
    assert run_on("esp32_c3", script) == "[3.0] ['lib']\n"


@pytest.mark.parametrize("board", ["esp32_c3", "rpi_pico"])
def test_listing_the_package_loads_none_of_its_parts(board, digits):
    script = f"""
        import gc, sys, kernlet
        gc.collect()
        before = gc.mem_free()
        names = [name for name in dir(kernlet) if name[0] != "_"]
        gc.collect()
        print((before - gc.mem_free(), names, list(sys.modules), kernlet.load("m.klm").classify({ONE})[0]))
    """
    taken, names, modules, label = ast.literal_eval(run_on(board, script, {"m.klm": digits}))
    assert {"load", "Model", "Tensor", "tensor", "f32", "int8", "nn", "learn", "audio", "image", "motion"} <= set(names)
    assert {name for name in modules if "kernlet." in name} <= {"kernlet._tensor", "kernlet._model", "kernlet._later"}
    assert taken < 4500 and label == "one"


@pytest.mark.parametrize("kernels", ["default", "viper"])
def test_a_run_that_a_callback_spoils_says_so(corpus, kernels):
    script = """
        import kernlet, machine
        model = kernlet.load("m.klm", False)
        model.invoke()
        alone = bytes(model.outputs[0].data)
        for period, use in (1, model.invoke), (9, model.invoke), (25, model.invoke), (9, model.reset), (9, model.close):
            model.invoke()
            assert alone == bytes(model.outputs[0].data)
            timer = machine.Timer(mode=machine.Timer.ONE_SHOT, period=period, callback=lambda _: use())
            try:
                model.invoke()
            except RuntimeError:
                print("refused")
    """
    content = convert(corpus / "public/mnist_cnn/model.tflite", logits=True).program.to_bytes()
    assert run_on("rpi_pico", script, planned("m.klm", content, "rpi_pico", kernels), kernels) == "refused\n" * 5
