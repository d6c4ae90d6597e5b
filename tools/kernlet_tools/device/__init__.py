"""Everything that builds for a board or talks to one. It knows models as programs, and nothing of the converter."""
