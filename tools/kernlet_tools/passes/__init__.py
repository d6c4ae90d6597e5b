"""Rewrites of a graph, in place. Each pass is a function of the graph that leaves its results as they were."""

from kernlet_tools.graph import Graph
from kernlet_tools.passes import flatten, fusion, shapes, tables, tidy, types, variables


def simplify(graph: Graph) -> None:
    """Remove what a model does not need, before it is quantised or lowered."""
    for rewrite in (
        tidy.merge_moves,
        flatten.fold_transposes,
        fusion.fold_padding,
        tidy.merge_moves,
        fusion.fold_padding,  # A causal convolution with dilation is padded twice.
        shapes.trim_windows,
        tidy.merge_moves,
        fusion.fold_scaling,
        fusion.fold_clamps,
    ):
        rewrite(graph)
        tidy.drop_unused(graph)


def legalize(graph: Graph) -> None:
    """Leave only nodes that the kernels can run."""
    for rewrite in (
        types.split_off_clamps,
        types.match_types,
        types.fall_back_to_float,
        tables.tabulate,
        shapes.split_groups,
        shapes.split_wide_padding,
        shapes.split_batches,
        shapes.flatten_reductions,
        shapes.spell_out_broadcasts,
        variables.read_in_place,
        variables.separate_outputs,
    ):
        rewrite(graph)
        tidy.drop_unused(graph)
