"""Local maxima of a density, from its logarithm alone."""

from __future__ import annotations

import numpy as np

from .._data.domain import Domain
from .._native.threads import blocks
from .._typing import FloatArray, Function, IndexArray

_PROMINENCE = 1e-8  # nats; a lesser bump may be the rounding of a kernel sum
_FLOOR = -1e300  # stands for a log of 0, so that differences are numbers
# Each zoom narrows a peak's bracket 16 times, so 7 pass the digits that a top has.
_ZOOM, _N_ZOOMS = np.linspace(0, 1, 33), 7
# These are in units of the local spread.
_DIFFERENCE = 1e-4  # of a numerical slope
_LONGEST_STEP, _SHORTEST_STEP = 1.0, 1e-7
_SAME_MODE = 0.02
_FARTHEST_CROSSING = 6.0  # bumps that are further apart make no peak between them
_MOST_STEPS = 300


def peak_places(logs: FloatArray) -> tuple[IndexArray, IndexArray]:
    """Return the first and last place of each peak in a sequence, its ends included."""
    from scipy.signal import find_peaks  # which is slow to import

    padded = np.pad(np.nan_to_num(logs, nan=_FLOOR), 1, constant_values=_FLOOR)
    padded = padded.clip(_FLOOR)
    found = find_peaks(padded, prominence=_PROMINENCE, plateau_size=1)[1]
    first, last = found["left_edges"], found["right_edges"]
    # Peaks of exactly one height are all prominent, however slight the dip between.
    dips = np.minimum.reduceat(padded, first)[:-1] if len(first) else padded[:0]
    apart = dips < padded[first[1:]] - _PROMINENCE
    keep_first, keep_last = np.append(True, apart), np.append(apart, True)
    return first[keep_first[: len(first)]] - 1, last[keep_last[: len(last)]] - 1


def peaks(
    log_density: Function, x: FloatArray, logs: FloatArray, period: float
) -> FloatArray:
    """Return one column's local maxima, which the increasing x all show."""
    if period:  # cut the circle at its lowest point
        cut = logs.argmin()
        x, logs = np.append(x[cut:], x[:cut] + period), np.roll(logs, -cut)
    first, last = peak_places(logs)
    best, heights = x[(first + last) // 2], logs[(first + last) // 2]
    for places, step, end in ((first, -1, 0), (last, 1, len(x) - 1)):
        while (level := (places != end) & (logs[places] > heights - _PROMINENCE)).any():
            places += step * level
    low, high = x[first], x[last]
    rows, n = np.arange(len(best)), len(_ZOOM)
    for _ in range(_N_ZOOMS):
        grid = low[:, None] * (1 - _ZOOM) + high[:, None] * _ZOOM
        found = np.fmax(log_density(grid.ravel()).reshape(grid.shape), -np.inf)
        # The middle of what ties for the top is nearer the peak than any one point.
        ties = found >= found.max(axis=1, keepdims=True) - 1e-13
        first, last = ties.argmax(axis=1), n - 1 - ties[:, ::-1].argmax(axis=1)
        middle = (first + last) // 2
        middle = np.where(ties[rows, middle], middle, first)
        better = found[rows, middle] > heights - 1e-13
        best = np.where(better, grid[rows, middle], best)
        heights = np.maximum(heights, found[rows, middle])
        low = grid[rows, np.maximum(first - 1, 0)]
        high = grid[rows, np.minimum(last + 1, n - 1)]
    return best


def climb_counts(
    log_mass: Function, points: FloatArray, moves: FloatArray
) -> FloatArray:
    """Return the distinct points at which no one of the moves gains any more."""
    points = np.unique(points.round(), axis=0)
    moves = np.vstack([np.zeros(points.shape[1]), moves])
    for block in blocks(len(points), moves.size):
        rows = np.arange(block.start, block.stop)
        while len(rows):
            tried = points[rows, None] + moves
            logs = log_mass(tried.reshape(-1, points.shape[1])).reshape(len(rows), -1)
            logs[:, 0] += 1e-12  # so that rounding breaks no tie
            choices = logs.argmax(axis=1)
            points[rows] += moves[choices]
            rows = rows[choices > 0]
    return np.unique(points, axis=0)


def with_crossings(
    points: FloatArray, roots: FloatArray, domain: Domain
) -> tuple[FloatArray, FloatArray]:
    """Add a start where each two bumps overlap, as ridges that cross make a peak."""
    i, j = np.triu_indices(len(points), 1)
    # The least-squares steps from both centres that meet, each in its own spread.
    joined = np.concatenate([roots[i], roots[j]], axis=2)
    units = np.hypot.reduce(joined, axis=2, keepdims=True).clip(1e-300)
    gaps = domain.wrap(points[j] - points[i])[..., None]
    with np.errstate(all="ignore"):
        steps = np.linalg.pinv(joined / units) @ (gaps / units)
        near = np.sum(steps**2, axis=(1, 2)) < _FARTHEST_CROSSING**2
    i, steps = i[near], steps[near, : points.shape[1]]
    crossings = points[i] + (roots[i] @ steps)[..., 0]
    return np.vstack([points, crossings]), np.vstack([roots, roots[i] / 4])


def climb(
    log_density: Function, points: FloatArray, roots: FloatArray, domain: Domain
) -> FloatArray:
    """Return the distinct maxima above some points, whose local spreads are `roots`."""
    d = points.shape[1]
    # A nudge leaves no start on a saddle or a line of symmetry.
    nudges = 0.01 * np.random.default_rng(0).standard_normal((d, 1))
    points = points + (roots @ nudges)[..., 0]
    for rows in blocks(len(points), 8 * d * d):
        _ascend(lambda X: log_density(domain.fold(X)), points[rows], roots[rows])
    logs = log_density(domain.fold(points))
    # A start on a flat background stays there, but has found nothing.
    aside = log_density(domain.fold(points + 10 * (roots @ nudges)[..., 0]))
    is_flat = np.isclose(aside, logs, rtol=0, atol=_PROMINENCE) & roots.any(axis=(1, 2))
    is_flat[logs.argmax()] = False
    order = np.argsort(-logs)
    order = order[((logs > -np.inf) & ~is_flat)[order]]
    points, spreads = points[order], np.hypot.reduce(roots[order], axis=2, initial=0)
    modes = []
    while len(points):
        modes.append(points[0])
        reach = _SAME_MODE * np.minimum(spreads, spreads[0])
        others = (np.abs(domain.wrap(points - points[0])) > reach).any(axis=1)
        points, spreads = points[others], spreads[others]
    return np.reshape(modes, (-1, d))


def _ascend(log_density: Function, points: FloatArray, roots: FloatArray) -> None:
    """Move the points uphill in place, by BFGS in steps too short to cross a valley."""
    m, d = points.shape
    stencil = _DIFFERENCE * np.vstack([np.zeros(d), np.eye(d), -np.eye(d)])

    def evaluate(X: FloatArray, roots: FloatArray) -> tuple[FloatArray, FloatArray]:
        near = X[:, None] + stencil @ roots.swapaxes(1, 2)
        logs = log_density(near.reshape(-1, d)).reshape(len(X), -1)
        with np.errstate(invalid="ignore"):
            slopes = (logs[:, 1 : d + 1] - logs[:, d + 1 :]) / (2 * _DIFFERENCE)
        return logs[:, 0], np.nan_to_num(slopes, posinf=0, neginf=0)

    rows, (logs, slopes) = np.arange(m), evaluate(points, roots)
    inverses, radii = np.tile(np.eye(d), (m, 1, 1)), np.full(m, _LONGEST_STEP / 2)
    for _ in range(_MOST_STEPS):
        steps = (inverses[rows] @ slopes[rows, :, None])[..., 0]
        lengths = np.hypot.reduce(steps, axis=1, initial=0)
        going = np.minimum(lengths, radii[rows]) > _SHORTEST_STEP
        if not len(rows := rows[going]):
            return
        steps = steps[going] * np.minimum(radii[rows] / lengths[going], 1)[:, None]
        tried = points[rows] + (roots[rows] @ steps[..., None])[..., 0]
        new_logs, new_slopes = evaluate(tried, roots[rows])
        inverses[rows] = _update(inverses[rows], steps, slopes[rows] - new_slopes)
        better = new_logs > logs[rows]
        shorter = np.minimum(lengths[going], radii[rows]) / 4
        radii[rows] = np.where(
            better, np.minimum(2 * radii[rows], _LONGEST_STEP), shorter
        )
        moved = rows[better]
        points[moved], logs[moved] = tried[better], new_logs[better]
        slopes[moved] = new_slopes[better]


def _update(inverses: FloatArray, steps: FloatArray, falls: FloatArray) -> FloatArray:
    """Return the inverse curvatures after steps over which the slopes fell so."""
    curvature = np.einsum("ij,ij->i", steps, falls)[:, None, None]
    is_concave = curvature > 1e-8 * np.einsum("ij,ij->i", steps, steps)[:, None, None]
    scaled = steps[..., None] / np.where(is_concave, curvature, 1)
    mixing = np.eye(steps.shape[1]) - scaled * falls[:, None]
    updated = mixing @ inverses @ mixing.swapaxes(1, 2) + scaled * steps[:, None]
    return np.where(is_concave, updated, 2 * inverses)
