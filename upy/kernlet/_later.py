"""Keeps dir(kernlet) and Tab from loading every module."""

from kernlet import _use


class Later:
    """Stands in for a module that may only be being listed, and loads it when it is used."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> object:
        return getattr(_use(self._name), name)
