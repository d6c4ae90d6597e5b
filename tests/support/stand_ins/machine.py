"""Takes the place of a board's `machine`: its sensors play back the file `recording`, and raise EOFError at its end."""

import io
import sys
import time

recording = open("recording", "rb")
reads = 0
stalls = {}  # After each of these numbers of reads, so many milliseconds pass


def stall():
    if reads in stalls:
        time.sleep_ms(stalls.pop(reads))


def play(buffer):
    global reads
    reads += 1
    if recording.readinto(buffer) < len(buffer):
        raise EOFError
    return len(buffer)


class Pin:
    OUT = 1
    changes = 0

    def __init__(self, *arguments):
        pass

    def value(self, level=None):
        Pin.changes += level is not None


class I2S(io.IOBase):
    RX = MONO = 0
    milliseconds = 0  # That the driver's buffer holds

    def __init__(self, id, *, sck, ws, sd, mode, bits, format, rate, ibuf):
        assert (bits, rate) == (32, 16000)
        piece = ibuf if sys.platform == "rp2" else 2048  # An ESP32's driver takes DMA buffers of 256 frames
        self._buffers = [bytearray(piece) for _ in range(ibuf // piece)]
        I2S.milliseconds = ibuf // 8 // 16  # The driver keeps both channels

    def readinto(self, buffer):
        stall()
        if hasattr(time, "now"):
            time.sleep_ms(len(buffer) // 4 // 16)
        return play(buffer)

    def ioctl(self, request, flags):
        return flags if request == 3 else -22


class I2C:
    """An MPU-6050, whose FIFO fills as time passes."""

    def __init__(self, id, *, sda, scl, freq):
        self._registers = {0x6A: 0}

    def writeto_mem(self, address, register, data):
        if register == 0x6A and data[0] & 0x04:
            assert not self._registers[0x6A] & 0x40, "the FIFO takes no reset while it is enabled"
            self._emptied, self._taken = time.ticks_ms(), 0
        self._registers[register] = data[0]

    def _waiting(self):
        assert self._registers[0x6A] & 0x40, "the FIFO is off"
        return (time.ticks_ms() - self._emptied) // (self._registers[0x19] + 1) * 6 - self._taken

    def readfrom_mem(self, address, register, count):
        stall()
        return min(self._waiting(), 1024).to_bytes(count, "big")

    def readfrom_mem_into(self, address, register, buffer):
        assert len(buffer) <= self._waiting() <= 1024, "the FIFO is too empty, or has overflowed"
        self._taken += len(buffer)
        play(buffer)
