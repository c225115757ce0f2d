"""Gaussian sums over all points, for queries with several images in each column."""

from collections.abc import Callable

import numpy as np

from .._typing import FloatArray, IndexArray
from .dispatch import compiled
from .kernel_sum import KernelSum, Queries, Sums
from .threads import Workers

_TERMS_PER_BLOCK = 2**15
_PADDING = 8  # to whole vectors, with points of no weight


def sum_products(
    source: KernelSum,
    queries: Queries,
    chosen: IndexArray,
    images_of: Callable[[int, FloatArray], FloatArray],
    bandwidth: FloatArray,
    workers: Workers,
    sums: Sums,
) -> None:
    """Fill the chosen rows of `sums`, over every combination of images.

    ``images_of(j, x)`` gives a row of images for each value `x` of column j.
    """
    add_column = compiled("product_sum").add_column
    n_points, n_features = source.points.shape
    columns = np.zeros((n_features, n_points + -n_points % _PADDING))
    columns[:, :n_points] = source.points.T
    log_weights = np.full(columns.shape[1], -np.inf)
    log_weights[:n_points] = 0 if source.weights is None else np.log(source.weights)

    def fill(rows: IndexArray) -> None:
        terms = np.tile(log_weights, (len(rows), 1))
        if queries.own is not None and queries.own_weights is not None:
            own = np.arange(len(rows)), queries.own[rows]
            terms[own] = np.log(queries.own_weights[rows])
        squares = (
            None if sums.gradients is None else np.empty((n_features, *terms.shape))
        )
        for j, column in enumerate(columns):
            images = images_of(j, queries.rows[rows, j])
            part = None if squares is None else squares[j]
            add_column(images, column, 1 / bandwidth[j], terms, part)
        peaks = np.nan_to_num(terms.max(axis=1), neginf=0)
        heights = np.exp(terms - peaks[:, None])
        totals = heights.sum(axis=1)
        sums.logs[rows] = peaks + np.log(totals)
        if sums.gradients is not None and squares is not None:
            moments = np.einsum("ip,jip->ij", heights, squares)
            sums.gradients[rows] = moments / np.maximum(totals, 1)[:, None]

    def fill_blocks(part: slice) -> None:
        step = 1 + _TERMS_PER_BLOCK // n_points
        with np.errstate(divide="ignore"):
            for start in range(part.start, part.stop, step):
                fill(chosen[start : min(start + step, part.stop)])

    workers.map(fill_blocks, len(chosen), 12.0 * columns.size, label="Summing")
