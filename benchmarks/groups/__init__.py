"""The rows. Each module's `rows` yields names, and functions that build a Case."""

from . import (
    bandwidths,
    catalogue,
    kernel_sums,
    kernels,
    limit,
    neighbors,
    one_row,
    parametric,
    scaling,
    untuned,
    wide,
    wide_algebra,
    wide_distributions,
)

MODULES = [
    *(kernel_sums, bandwidths, neighbors, parametric, one_row, limit),
    *(untuned, kernels, scaling, catalogue, wide, wide_distributions, wide_algebra),
]


def all_rows():
    rows = [row for module in MODULES for row in module.rows()]
    return dict(sorted(rows, key=lambda row: not row[0].startswith("S")))  # S1-S9 first
