"""The rows. Each module's `rows` yields names, and functions that build a Case."""

from . import (
    bandwidths,
    catalogue,
    kernel_sums,
    kernels,
    limit,
    methods,
    metrics,
    neighbors,
    one_row,
    parametric,
    real_tables,
    scaling,
    untuned,
    wide,
    wide_algebra,
    wide_distributions,
)

MODULES = [
    *(kernel_sums, bandwidths, neighbors, parametric, one_row, limit),
    *(real_tables, metrics, methods),
    *(untuned, kernels, scaling, catalogue, wide, wide_distributions, wide_algebra),
]


def place(row):
    """Put S1 to S9 first, then R1 to R9, and leave the other rows in their order."""
    group = row[0].partition("/")[0]
    return ("SR".index(group[0]), group) if group[0] in "SR" else (2, "")


def all_rows():
    rows = [row for module in MODULES for row in module.rows()]
    return dict(sorted(rows, key=place))
