"""Says whether a person is in each 160 x 120 RGB565 frame.

Wiring: none. Stock firmware has no camera driver, so the rows come from a file, where a camera's FIFO would give them.
feed() also takes a whole frame, but an ESP32 without PSRAM has no block of 38 KB left beside this model.
"""

import kernlet
from kernlet import image

WIDTH, HEIGHT, ROWS = 160, 120, 10

model = kernlet.load("person.klm")
frontend = image.Frontend(model, WIDTH, HEIGHT, "rgb565_be")
rows = bytearray(WIDTH * ROWS * 2)
camera = open("frames.rgb565", "rb")

while camera.readinto(rows) == len(rows):
    if frontend.feed(rows):
        print("saw %s (%.2f)" % model.classify())
