"""Threaded sums of kernels' masses: below a value, or within a box."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import cache, cached_property, partial

import numpy as np
from numpy.polynomial import chebyshev, legendre
from scipy.stats import qmc

from .._typing import FloatArray, IndexArray
from .dispatch import compiled
from .sorting import sorting_order
from .threads import Workers

SHAPES = "gaussian", "exponential", "tophat", "epanechnikov", "linear", "cosine"
_N_PATHS = 2**14  # for each box, in four or more correlated columns
_BLOCK, _MOST_LANES = 64, 8  # as in masses.pyx and simd.h
# With this many nodes, interpolation over one bandwidth errs by 2e-14.
_N_NODES = 14
_LEAST_CONDENSED = 1e-3  # a smaller mass needs more than that absolute accuracy
_FARTHEST_CONDENSED = 1e4  # bandwidths from the median; beyond, nodes would round
_PAIRS_TO_CONDENSE = 2e6  # of a point and a query


def _padded(*rows: FloatArray, multiple: int = _MOST_LANES) -> FloatArray:
    """Stack rows, and repeat their last point with no weight up to a multiple."""
    n = len(rows[0])
    table = np.empty((len(rows), n + -n % multiple))
    for padded, row in zip(table, rows, strict=True):
        padded[:n], padded[n:] = row, row[-1]
    table[-1, n:] = 0
    return table


def _fill(
    loop: Callable[..., None], cost: float, workers: Workers, *queries: np.ndarray
) -> FloatArray:
    """Run ``loop(*queries, out)`` on chunks of the queries."""
    arrays, out = list(map(np.ascontiguousarray, queries)), np.empty(len(queries[0]))
    workers.map(lambda i: loop(*(x[i] for x in arrays), out[i]), len(out), cost)
    return out


class MassBelow:
    """Kernels in one column, whose shares sum to 1, and their mass below any value."""

    def __init__(
        self, shape: str, points: FloatArray, widths: FloatArray, shares: FloatArray
    ) -> None:
        self._shape, self._is_even = shape, widths.min() == widths.max()
        if self._is_even and shares.min() == shares.max():
            points = np.sort(points)
        else:
            order = sorting_order(points)
            points, widths, shares = points[order], widths[order], shares[order]
        self._table = table = _padded(points, 1 / widths, shares, multiple=_BLOCK)
        points, inverses, shares = table.reshape(3, -1, _BLOCK)
        self._blocks = np.column_stack(
            [points[:, 0], points[:, -1], inverses.min(axis=1), shares.sum(axis=1)]
        )

    def __call__(self, x: FloatArray, workers: Workers) -> FloatArray:
        """Return the mass below each value, to a relative error of 1e-10."""
        many = len(x) * self._table.shape[1] > _PAIRS_TO_CONDENSE
        if not (many and self._is_even and self._shape == "gaussian"):
            return self._sum(x, workers)
        median, condensed = self._condensed
        with np.errstate(over="ignore"):
            masses = condensed._sum((x - median) * self._table[1, 0], workers)
        slight = masses < _LEAST_CONDENSED
        masses[slight] = self._sum(x[slight], workers)
        return masses

    def _sum(self, x: FloatArray, workers: Workers) -> FloatArray:
        loop, shape = compiled("masses").sum_below, SHAPES.index(self._shape)
        cost = 50 + self._table.shape[1] / 2
        return _fill(
            lambda *part: loop(shape, self._table, self._blocks, *part),
            cost,
            workers,
            x,
        )

    @cached_property
    def _condensed(self) -> tuple[float, MassBelow]:
        """The median, and fewer kernels of width 1 about it, with the same sums.

        A kernel's mass is smooth in its centre. So the points of a crowded bin can
        give their weights to its Chebyshev nodes, as interpolation would.
        """
        points, inverses, shares = self._table
        median = points[len(points) // 2]
        with np.errstate(over="ignore"):
            z = np.nan_to_num((points - median) * inverses)
        bins = np.floor(z)
        starts = np.flatnonzero(np.append(True, bins[1:] != bins[:-1]))
        counts, middles = np.diff(starts, append=len(z)), bins[starts] + 0.5
        crowded = (counts > _N_NODES) & (np.abs(middles) < _FARTHEST_CONDENSED)
        twice = 4 * (z - bins) - 2
        term, following = shares, shares * twice / 2
        moments = np.empty((_N_NODES, len(starts)))
        for moment in moments:
            moment[:] = np.add.reduceat(term, starts)
            term, following = following, twice * following - term
        nodes = chebyshev.chebpts1(_N_NODES)
        basis = chebyshev.chebvander(nodes, _N_NODES - 1)
        weights = np.linalg.solve(basis.T, moments[:, crowded])
        kept = np.repeat(~crowded, counts)
        z = np.append(z[kept], middles[crowded] + nodes[:, None] / 2)
        shares = np.append(shares[kept], weights)
        return median, MassBelow(self._shape, z, np.ones(len(z)), shares)


def product_masses(
    shape: str,
    points: FloatArray,
    scales: FloatArray,
    shares: FloatArray,
    widths: FloatArray,
    ends: FloatArray,
    workers: Workers,
) -> FloatArray:
    """Return the mass of kernels with independent columns, in unions of boxes.

    `ends` has the shape (n_boxes, n_features, n_intervals, 2).
    """
    loop, index = compiled("masses").sum_boxes, SHAPES.index(shape)
    table, inverses = _padded(*points.T, 1 / scales, shares), 1 / widths
    cost = 2.0 * table.size * ends.shape[2]
    return _fill(lambda *part: loop(index, table, inverses, *part), cost, workers, ends)


def gaussian_masses(
    points: FloatArray,
    scales: FloatArray,
    shares: FloatArray,
    root: FloatArray,
    low: FloatArray,
    high: FloatArray,
    workers: Workers,
) -> FloatArray:
    """Return the mass in each box of Gaussians whose factor is `root` times a scale."""
    is_tilted = root.ndim == 2 and np.tril(root, -1).any()
    if is_tilted and len(root) > 3:
        return _path_masses(points, scales, shares, root, low, high, workers)
    widths = np.hypot.reduce(root.reshape(len(root), -1), axis=1, initial=0)
    ends = np.stack([low, high], axis=2)[:, :, None]
    masses = product_masses("gaussian", points, scales, shares, widths, ends, workers)
    if not is_tilted:
        return masses
    d, unit = len(root), root / widths[:, None]
    sides = np.array(list(itertools.product([0, 1], repeat=d)))
    corners = ends[:, np.arange(d), 0, sides].reshape(-1, d)
    loop, signs = compiled("masses").sum_corners, np.prod(2 * sides - 1, axis=1)
    for order in [[0, 1]] if d == 2 else [[0, 1, 2], [1, 2, 0], [2, 0, 1]]:
        # A negative correlation is a positive one, with the second column mirrored.
        mirror = np.ones(d)
        mirror[1] = np.copysign(1, unit[order[0]] @ unit[order[1]])
        nodes = _correlation_nodes(unit[order] * mirror[:, None])
        table = _padded(*points.T[order], 1 / scales, shares)
        task = partial(loop, table, mirror / widths[order], nodes)
        excess = _fill(task, table.shape[1] * len(nodes), workers, corners[:, order])
        masses += mirror[1] * (excess.reshape(len(low), -1) @ signs)
    return masses


@cache
def gauss_legendre(n_nodes: int) -> tuple[FloatArray, FloatArray]:
    """Return the nodes and weights of the rule on the interval from 0 to 1."""
    nodes, weights = legendre.leggauss(n_nodes)
    return (1 + nodes) / 2, weights / 2


def _correlation_nodes(root: FloatArray) -> FloatArray:
    """Return the nodes of `sum_corners`, as all correlations grow from 0 to their own.

    `root` is a factor of the correlation matrix, whose entry (0, 1) is not negative.
    """
    # The panels shrink towards where the growing matrix would be singular.
    margin = min(max(np.linalg.svd(root, compute_uv=False)[-1] ** 2, 1e-15), 0.5)
    n_panels = math.ceil(math.log(1 + 1 / margin, 3))
    edges = np.geomspace(margin, 1 + margin, n_panels + 1)[:, None] - margin
    (nodes, weights), lengths = gauss_legendre(10), np.diff(edges, axis=0)
    left, weights = (edges[:-1] + lengths * nodes).ravel(), (lengths * weights).ravel()
    rho = root[0] @ root[1]
    r, gap = (1 - left) * rho, np.sum((root[0] - root[1]) ** 2) / 2 + left * rho
    unexplained = np.maximum(gap * (1 + r), 1e-30)
    weights = weights * rho / (2 * math.pi * np.sqrt(unexplained))
    columns = [weights, -0.5 / unexplained, -1 / (1 + r)]
    if len(root) == 3:
        # The third column's regression on the sum and the difference of the others.
        first, second = (1 - left) * (root[:2] @ root[2])[:, None]
        even, odd = (first + second) / (2 + 2 * r), (first - second) / (2 * gap)
        variance = 1 - even * (first + second) - odd * (first - second)
        inverse = np.maximum(variance, 1e-16) ** -0.5
        columns += [-(even + odd) * inverse, (odd - even) * inverse, inverse]
    return np.column_stack(columns)


def _path_masses(
    points: FloatArray,
    scales: FloatArray,
    shares: FloatArray,
    root: FloatArray,
    low: FloatArray,
    high: FloatArray,
    workers: Workers,
) -> FloatArray:
    # Each point takes a run of Sobol's sequence, by its share. A run is balanced if
    # its length is a power of 2, and the longer runs come first.
    counts = 2 ** np.ceil(np.log2(np.maximum(shares * _N_PATHS, 1))).astype(np.intp)
    order = np.argsort(-counts, kind="stable")
    chosen = np.repeat(order, counts[order])
    table = _padded(*points[chosen].T, 1 / scales[chosen], (shares / counts)[chosen])
    sobol = qmc.Sobol(len(root) - 1, seed=0)
    levels = np.ascontiguousarray(
        sobol.random_base2((table.shape[1] - 1).bit_length()).T
    )
    loop, root = compiled("masses").sum_paths, np.ascontiguousarray(root)
    cost = 4.0 * table.size
    return _fill(
        lambda *part: loop(table, levels, root, *part), cost, workers, low, high
    )


def mixture_tails(
    shares: FloatArray,
    means: FloatArray,
    deviations: FloatArray,
    rows: IndexArray,
    x: FloatArray,
    upper: bool,
    workers: Workers,
) -> FloatArray:
    """Return the mass below or above each x, of the Gaussian mixture in its row."""
    loop, sign = compiled("masses").mixture_tails, -1.0 if upper else 1.0

    def tails(rows: IndexArray, x: FloatArray, out: FloatArray) -> None:
        loop(shares, means, deviations, rows, x, sign, out)

    return _fill(tails, 10 + 1.5 * shares.shape[1], workers, rows, x)
