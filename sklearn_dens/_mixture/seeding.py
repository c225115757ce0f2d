"""Where a mixture starts: a subsample of the rows, and k-means partitions of it."""

import math
from collections.abc import Iterator
from itertools import chain

import numpy as np

from .._data.weights import evenly_spaced
from .._native.kmeans import PointTiles
from .._native.threads import Workers
from .._typing import FloatArray, Function, IndexArray
from .objective import Rows

_LLOYD_ITERATIONS = 12  # a start needs no more: the ascent moves the centres on
_SAMPLE_SIZE = 1000  # rows, whose quantiles show a column's clumps
_MOST_SPHERED = 100  # columns; among more, sphered clusters are lost in noise
_CLUMPY = 1.35  # the `_clumpiness` above which a column earns extra starts


class Sampler:
    """Weighted subsamples that stand for all the rows.

    A quarter of the draws go by squared distance from the centre, so that a small,
    far cluster is not missed; their weights are lower to match.
    """

    def __init__(self, rows: Rows, embed: Function) -> None:
        def squared_distances(part: slice) -> FloatArray:
            points = embed(rows.X[part])
            return np.einsum("ij,ij->i", points, points)

        n_rows, d = rows.X.shape
        far = np.concatenate(rows.workers.map(squared_distances, n_rows, 10 + 2 * d))
        far /= np.einsum("i,i", rows.weights, far) / rows.weights.sum() or 1.0
        far += 3
        self._rows, self._boosts, self._ends = rows, far, rows.weights * far
        np.cumsum(self._ends, out=self._ends)

    def draw(self, size: int, rng: np.random.Generator) -> Rows:
        """Return up to `size` rows, one from each equal stretch of the sorted data."""
        strata = (np.arange(size) + rng.random(size)) * (self._ends[-1] / size)
        draws = self._ends[:-1].searchsorted(strata)
        firsts = np.flatnonzero(np.diff(draws, prepend=-1))
        chosen = draws[firsts]
        weights = np.diff(firsts, append=size) / self._boosts[chosen]
        X = self._rows.X.take(chosen, axis=0)
        return Rows(X, weights / weights.sum(), 1.0, self._rows.workers)


def partitions(
    points: FloatArray,
    weights: FloatArray,
    n_clusters: int,
    n_runs: int,
    rng: np.random.Generator,
    workers: Workers,
    *,
    sphere: bool = False,
) -> Iterator[IndexArray]:
    """Yield the different labellings that `n_runs` runs of k-means find.

    Labels count from 0 with no gaps. They stop short of `n_clusters` only if the
    points cannot be told apart into that many.

    Dividing a column by its deviation shrinks it most if it has clusters. So where
    some columns are much clumpier than others, half as many runs again favour those.
    With `sphere`, half as many again take out the correlations, which hide clusters
    that lie side by side along a common trend.
    """
    shares, seen = weights / weights.sum(), set()

    def runs(points: FloatArray, count: int) -> Iterator[IndexArray]:
        tiles = PointTiles(points, shares, workers)
        for _ in range(count):
            centres = _spread_centres(tiles, points, n_clusters, rng)
            yield _lloyd(tiles, centres)[: len(points)]

    found = runs(points, n_runs)
    if n_runs > 1 and (clumpiness := _clumpiness(points, shares)).max() > _CLUMPY:
        found = chain(found, runs(points * clumpiness**2, n_runs // 2))
    if sphere and 1 < points.shape[1] <= _MOST_SPHERED:
        found = chain(found, runs(sphered(points, shares), (n_runs + 1) // 2))
    for labels in found:
        # Number the clusters by their first points, so equal partitions look equal.
        first = np.full(n_clusters, len(points))
        np.minimum.at(first, labels, np.arange(len(points)))
        labels = first.argsort().argsort()[labels]
        if (key := labels.tobytes()) not in seen:
            seen.add(key)
            yield labels


def nearest_labels(
    points: FloatArray, centres: FloatArray, workers: Workers
) -> IndexArray:
    """Return the index of each point's nearest centre."""
    tiles = PointTiles(points, np.ones(len(points)), workers)
    labels = np.full(tiles.size, -1, dtype=np.intp)
    tiles.assign(centres, labels)
    return labels[: len(points)]


def sphered(points: FloatArray, shares: FloatArray) -> FloatArray:
    """Return the principal components that vary, each with a variance of 1.

    Too many columns are only centred.
    """
    centred = points - shares @ points
    if points.shape[1] > _MOST_SPHERED:
        return centred
    variances, axes = np.linalg.eigh((centred.T * shares) @ centred)
    variances = np.maximum(variances, 1e-9 * variances[-1] + 1e-300)
    return centred @ (axes / np.sqrt(variances))


def _clumpiness(points: FloatArray, shares: FloatArray) -> FloatArray:
    """Return how much closer each column's quantiles lie than those of the evenest."""
    sample = np.sort(points[evenly_spaced(shares, _SAMPLE_SIZE)], axis=0)
    gaps = np.diff(sample[_SAMPLE_SIZE // 40 :: _SAMPLE_SIZE // 20], axis=0)
    is_smooth = gaps.min(axis=0) > 1e-9  # ties say nothing of clusters
    widths = np.exp(np.log(gaps[:, is_smooth]).mean(axis=0))
    clumpiness = np.ones(points.shape[1])
    clumpiness[is_smooth] = widths.max(initial=0) / widths
    return clumpiness


def _spread_centres(
    tiles: PointTiles, points: FloatArray, n_clusters: int, rng: np.random.Generator
) -> FloatArray:
    """Return greedy k-means++ centres: each is the best of a few far points."""
    chosen: list[int] = []
    nearest = np.full(tiles.size, np.inf)
    chances = tiles.weights
    while len(chosen) < n_clusters and (ends := chances.cumsum())[-1] > 0:
        n_trials = 2 + int(2 * math.log(n_clusters)) if chosen else 1
        draws = rng.random(n_trials) * ends[-1]
        candidates = ends[: len(points) - 1].searchsorted(draws, side="right")
        inertia, nearer = tiles.try_centres(points[candidates], nearest)
        best = np.argmax(inertia <= inertia.min() * (1 + 1e-9))  # ties: the first
        chosen.append(candidates[best])
        nearest = nearer[best]
        chances = tiles.weights * nearest
    return points[chosen]


def _lloyd(tiles: PointTiles, centres: FloatArray) -> IndexArray:
    """Return labels after Lloyd's iterations, stopping before a cluster empties."""
    labels = np.full(tiles.size, -1, dtype=np.intp)
    sums = tiles.assign(centres, labels)
    if not sums[:, -1].all():
        return labels
    for _ in range(_LLOYD_ITERATIONS):
        relabelled = labels.copy()
        changes = tiles.assign(sums[:, :-1] / sums[:, -1:], relabelled)
        sums += changes
        if not changes.any() or sums[:, -1].min() < 1e-12:
            break
        labels = relabelled
    return labels
