"""Prints an accelerometer's readings, for `kernlet record record_motion.py --label NAME -o FOLDER`.

Wiring: see mpu6050.py.
"""

import struct
import time

from mpu6050 import READING_BYTES, Accelerometer

RATE = 50

sensor = Accelerometer(RATE)
reading = bytearray(READING_BYTES)
began = time.ticks_ms()

print("time_ms,ax,ay,az")
while True:
    waiting = sensor.read(reading)
    # The time of the measurement, which is earlier than now if printing has fallen behind
    measured = time.ticks_diff(time.ticks_ms(), began) - waiting * 1000 // RATE
    print("%d,%d,%d,%d" % ((measured,) + struct.unpack(">hhh", reading)))
