"""Says whether a person is in each 160 x 120 RGB565 frame.

Wiring: none. Stock firmware has no camera driver, so the rows come from a file, where a camera's FIFO would give them.
For a driver that gives whole frames, set ROWS to 120, which takes 35 KB more.
"""

import kernlet
from kernlet import image

WIDTH, HEIGHT, ROWS = 160, 120, 10

rows = bytearray(WIDTH * ROWS * 2)  # Before the model, which sizes itself to the RAM that is left
model = kernlet.load("person.klm")
frontend = image.Frontend(model, WIDTH, HEIGHT, "rgb565_be")
camera = open("frames.rgb565", "rb")

while camera.readinto(rows) == len(rows):
    if frontend.feed(rows):
        print("saw %s (%.2f)" % model.classify())
