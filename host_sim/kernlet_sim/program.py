"""The first release's name for klm.program, by which its tests of stored files import it."""

from kernlet_sim.klm.program import Program, operator_fields

__all__ = ["Program", "operator_fields"]
