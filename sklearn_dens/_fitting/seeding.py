"""Where a mixture starts: a subsample of the rows, and k-means partitions of it."""

import math
from collections.abc import Iterator

import numpy as np

from .._kernels.kmeans import PointTiles
from .._kernels.threads import Workers
from .._typing import FloatArray, IndexArray

_LLOYD_ITERATIONS = 20


def subsample(
    points: FloatArray, weights: FloatArray, size: int, rng: np.random.Generator
) -> tuple[IndexArray, FloatArray]:
    """Return up to `size` indices, with weights that stand for all the points.

    A quarter of the draws go by squared distance from the origin, so that a small,
    far cluster is not missed; their weights are lower to match.
    """
    if len(points) <= size:
        return np.arange(len(points)), weights
    chances = weights / weights.sum()
    far = chances * np.einsum("ij,ij->i", points, points)
    chances = 3 * chances + (far / far.sum() if far.any() else chances)
    ends = np.cumsum(chances)
    strata = (np.arange(size) + rng.random(size)) * (ends[-1] / size)
    chosen, counts = np.unique(ends[:-1].searchsorted(strata), return_counts=True)
    kept = weights[chosen] / chances[chosen] * counts
    return chosen, kept * (weights.sum() / kept.sum())


def partitions(
    points: FloatArray,
    weights: FloatArray,
    n_clusters: int,
    n_runs: int,
    rng: np.random.Generator,
    workers: Workers,
) -> Iterator[IndexArray]:
    """Yield the different labellings that `n_runs` runs of k-means find.

    Labels count from 0 with no gaps. They stop short of `n_clusters` only if the
    points cannot be told apart into that many.
    """
    tiles = PointTiles(points, weights / weights.sum(), workers)
    seen = set()
    for _ in range(n_runs):
        labels = _lloyd(tiles, _spread_centres(tiles, points, n_clusters, rng))
        labels = labels[: len(points)]
        # Number the clusters by their first points, so equal partitions look equal.
        first = np.full(n_clusters, len(points))
        np.minimum.at(first, labels, np.arange(len(points)))
        labels = first.argsort().argsort()[labels]
        if (key := labels.tobytes()) not in seen:
            seen.add(key)
            yield labels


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
