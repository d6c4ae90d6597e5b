"""The instruction sets, by mpy-cross's names for them."""

from kernlet_native.armv6m.target import CortexM0
from kernlet_native.armv7emsp.target import CortexM33
from kernlet_native.rv32imc.target import Rv32
from kernlet_native.xtensawin.target import XtensaLx

TARGETS = {target.name: target for target in (CortexM0(), CortexM33(), XtensaLx(), Rv32())}
