"""Gaussian sums over all points, for queries with several images in each column."""

import math
from collections.abc import Callable

import numpy as np

from .._typing import FloatArray, IndexArray
from .dispatch import WIDEST_TILE, compiled
from .kernel_sum import KernelSum, Queries, Sums
from .threads import Workers

IMAGE_COST = 0.25  # nanoseconds for one point and one image in one column


def sum_products(
    source: KernelSum,
    queries: Queries,
    chosen: IndexArray,
    images_of: Callable[[int, FloatArray], FloatArray],
    bandwidth: FloatArray,
    nats: float,
    workers: Workers,
    sums: Sums,
) -> None:
    """Fill the chosen rows of `sums`, over every combination of images.

    ``images_of(j, x)`` gives a row of images for each value `x` of column j. One that
    is `nats` below the nearest in its column may be left out.
    """
    sum_row = compiled("product_sum").sum_products
    n_points, n_features = source.points.shape
    padding = 0, -n_points % WIDEST_TILE  # with points of no weight
    columns = np.pad(source.points.T.copy(), [(0, 0), padding])
    scales = np.ones(n_points) if source.scales is None else source.scales
    heights = -n_features * np.log2(scales)
    masses = heights if source.weights is None else heights + np.log2(source.weights)
    masses = np.pad(masses, padding, constant_values=-np.inf)
    factors = (
        math.sqrt(0.5 / math.log(2)) / bandwidth,
        np.pad(1 / scales, padding, "edge"),
    )
    counts = [images_of(j, x[:1]).size for j, x in enumerate(columns)]
    starts, cutoff = np.cumsum([0, *counts], dtype=np.intp), nats / math.log(2)

    def fill(part: slice) -> None:
        rows, seen = chosen[part], masses.copy()
        images = np.hstack(
            [images_of(j, x) for j, x in enumerate(queries.rows[rows].T)]
        )
        for i, row in zip(rows, np.ascontiguousarray(images), strict=True):
            own = 0
            if queries.own is not None and queries.own_weights is not None:
                own, weight = queries.own[i], queries.own_weights[i]
                seen[own] = heights[own] + math.log2(weight) if weight else -np.inf
            gradient = None if sums.gradients is None else sums.gradients[i]
            sums.logs[i] = sum_row(
                row, starts, columns, *factors, seen, cutoff, gradient
            )
            seen[own] = masses[own]

    cost = (IMAGE_COST * n_points + 100) * starts[-1] + 3000
    workers.map(fill, len(chosen), cost, label="Summing")
