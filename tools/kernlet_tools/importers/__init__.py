"""Each importer reads one file format into a Graph."""

from kernlet_tools.errors import KernletError
from kernlet_tools.graph import Graph, Value


class Incomplete(KernletError):
    """Some operators are refused. `graph` ends in what they read, and `unknown` stands in for their results."""

    def __init__(self, message: str, graph: Graph, unknown: set[Value]) -> None:
        super().__init__(message)
        self.graph, self.unknown = graph, unknown
