"""Prints the words that an I2S microphone hears.

Wiring, for an INMP441: SCK to GPIO 16, WS to 17, SD to 18, L/R to ground, VDD to 3.3 V.
"""

import kernlet
from kernlet import audio
from machine import I2S, Pin

model = kernlet.load("speech.klm")
frontend = audio.Frontend(model, bits=32, gain=8, remove_dc=True)
detector = audio.Detector(model, frontend)

# ibuf holds a quarter of a second, for what comes in while the model runs. A sample takes 8 bytes there, even in mono.
pins = dict(sck=Pin(16), ws=Pin(17), sd=Pin(18))
microphone = I2S(0, mode=I2S.RX, bits=32, format=I2S.MONO, rate=frontend.settings["rate"], ibuf=32000, **pins)
chunk = bytearray(1280)
overruns = 0

while True:
    word = detector.feed(chunk, microphone.readinto(chunk))
    if word is not None:
        print("heard %s (%.2f)" % (word, detector.score))
    if detector.overruns > overruns:
        overruns = detector.overruns
        print("too slow, so sound was lost: raise interval_ms or ibuf")
