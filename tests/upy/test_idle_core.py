from tests.support.boards import planned, session

# The first core counts in viper meanwhile, since the firmware's own locks wake the second for a moment.
_SCRIPT = """
import kernlet, machine, micropython

@micropython.viper
def count(turns: int):
    while turns:
        turns -= 1

def second_cores_cycles(action, *arguments):
    before = machine.mem32[0xd0001000]
    action(*arguments)
    return machine.mem32[0xd0001000] - before

model = kernlet.load("digits.klm", cores=2)
"""


def test_the_second_core_works_in_a_run_and_sleeps_after_it(digits):
    with session("rpi_pico", planned("digits.klm", digits.read_bytes(), "rpi_pico")) as connection:
        connection.run(_SCRIPT)
        assert connection.evaluate("second_cores_cycles(model.invoke)") > 10_000
        assert connection.evaluate("second_cores_cycles(count, 1_000_000)") < 500
