"""Keyword spotting that shares the processor: the microphone is read, and an LED blinks, while the model runs.

Wiring: the microphone as in keyword_spotting.py, and an LED on GPIO 25, which a Pico has on board.
"""

import asyncio

import kernlet
from kernlet import audio
from machine import I2S, Pin

model = kernlet.load("speech.klm")
frontend = audio.Frontend(model, bits=32, gain=8, remove_dc=True)
detector = audio.Detector(model, frontend)
due = asyncio.Event()


async def listen():
    # ibuf holds 80 ms, at 8 bytes a sample.
    pins = dict(sck=Pin(16), ws=Pin(17), sd=Pin(18))
    microphone = I2S(0, mode=I2S.RX, bits=32, format=I2S.MONO, rate=frontend.settings["rate"], ibuf=10240, **pins)
    stream = asyncio.StreamReader(microphone)
    chunk = bytearray(1280)
    while True:
        if detector.listen(chunk, await stream.readinto(chunk)):
            due.set()


async def infer():
    while True:
        await due.wait()
        due.clear()
        frontend.fill()  # Only this writes the model's input, so listen() may go on meanwhile.
        for _ in model.steps():
            await asyncio.sleep_ms(0)
        word = detector.decide()
        if word is not None:
            print("heard %s (%.2f)" % (word, detector.score))


async def blink():
    led = Pin(25, Pin.OUT)
    while True:
        led.value(not led.value())
        await asyncio.sleep_ms(100)


async def main():
    await asyncio.gather(listen(), infer(), blink())


asyncio.run(main())
