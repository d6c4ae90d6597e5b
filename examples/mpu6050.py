"""The accelerometer of an MPU-6050, for the examples that use motion.

Wiring: SDA to GPIO 4, SCL to 5, AD0 to ground, VCC to 3.3 V.
"""

import time

from machine import I2C, Pin

COUNTS_PER_G = 4096
READING_BYTES = 6  # x, y and z as big-endian int16

_ADDRESS = 0x68
_RATE_DIVIDER, _FILTER, _RANGE, _FIFO_SOURCES = 0x19, 0x1A, 0x1C, 0x23
_CONTROL, _POWER, _FIFO_COUNT, _FIFO = 0x6A, 0x6B, 0x72, 0x74
_NEARLY_FULL = 160  # readings; the FIFO's 1,024 bytes hold 170, and after that its axes are out of step


class Accelerometer:
    def __init__(self, rate):
        """`rate` is in Hz, and must divide 1000."""
        self._i2c = I2C(0, sda=Pin(4), scl=Pin(5), freq=400_000)
        self._period = 1000 // rate
        self._chunk = bytearray(16 * READING_BYTES)
        self._write(_POWER, 1)
        self._write(_FILTER, 1 if rate >= 400 else 4)  # 184 Hz or 21 Hz
        self._write(_RATE_DIVIDER, self._period - 1)
        self._write(_RANGE, 0x10)  # 8 g
        self._write(_FIFO_SOURCES, 0x08)
        self.restart()

    def restart(self):
        """Empties the FIFO, which takes a reset only while it is switched off."""
        for value in (0x00, 0x04, 0x40):
            self._write(_CONTROL, value)

    def read(self, buffer):
        """Waits for the oldest readings that fill `buffer`. Returns how many newer ones are waiting."""
        wanted = len(buffer) // READING_BYTES
        while True:
            waiting = int.from_bytes(self._i2c.readfrom_mem(_ADDRESS, _FIFO_COUNT, 2), "big") // READING_BYTES
            if waiting >= _NEARLY_FULL:
                self.restart()
            elif waiting >= wanted:
                self._i2c.readfrom_mem_into(_ADDRESS, _FIFO, buffer)
                return waiting - wanted
            time.sleep_ms(max(1, (wanted - waiting - 1) * self._period))

    def window(self, frontend):
        """Records from now until the front end has a window, and returns its tensor."""
        frontend.reset()
        self.restart()
        while True:
            self.read(self._chunk)
            if frontend.feed(self._chunk):
                return frontend.fill()

    def _write(self, register, value):
        self._i2c.writeto_mem(_ADDRESS, register, bytes([value]))
