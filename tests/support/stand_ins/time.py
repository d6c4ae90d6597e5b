"""Takes the place of a board's `time`: its clock moves only in sleeps, which return at once."""

from utime import ticks_add, ticks_diff, ticks_us  # noqa: F401

now = 0


def ticks_ms():
    return now


def sleep_ms(milliseconds):
    global now
    now += milliseconds


def sleep(seconds):
    sleep_ms(1000 * seconds)
