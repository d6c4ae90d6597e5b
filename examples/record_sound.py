"""Prints an I2S microphone's sound, for `kernlet record record_sound.py --label NAME -o FOLDER`.

Wiring: see keyword_spotting.py. The samples are those that its front end makes with `gain=8, remove_dc=True`.
"""

import time
from array import array
from binascii import b2a_base64

import micropython
from machine import I2S, Pin

RATE, GAIN, SAMPLES = 16000, 8, 320
HOLD_SECONDS = 0  # A UART at 115200 baud is too slow for live sound. Set 1 or 2 there, to send one clip from RAM.


@micropython.viper
def convert(pcm: ptr16, raw: ptr8, offset: ptr32, samples: int, gain: int):
    """From 24 bits to 16, less the microphone's offset, which is followed in 64ths."""
    for i in range(samples):
        x = raw[4 * i + 1] + raw[4 * i + 2] * 256 + ((raw[4 * i + 3] ^ 128) - 128) * 65536
        offset[0] = offset[0] + ((x * 64 - offset[0] + 128) >> 8)
        x = ((x - (offset[0] >> 6)) * gain + 128) >> 8
        pcm[i] = 32767 if x > 32767 else -32768 if x < -32768 else x


def capture():
    microphone.readinto(raw)
    convert(pcm, raw, offset, SAMPLES, GAIN)
    return time.ticks_diff(time.ticks_ms(), began), bytes(pcm)


def send(milliseconds, chunk):
    print("pcm", RATE, milliseconds, b2a_base64(chunk).decode(), end="")


raw, pcm, offset = bytearray(4 * SAMPLES), bytearray(2 * SAMPLES), array("i", [0])
pins = dict(sck=Pin(16), ws=Pin(17), sd=Pin(18))
microphone = I2S(0, mode=I2S.RX, bits=32, format=I2S.MONO, rate=RATE, ibuf=32000, **pins)
began = time.ticks_ms()

for _ in range(15):  # The microphone and the offset settle
    capture()

if HOLD_SECONDS:
    print("speak now")
    for held in [capture() for _ in range(HOLD_SECONDS * RATE // SAMPLES)]:
        send(*held)
else:
    while True:
        send(*capture())
