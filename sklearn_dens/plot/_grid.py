"""A grid that follows a density, and the levels that enclose given probabilities."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from .._typing import FloatArray
from ._view import View

_TRIAL_NODES = {1: 256, 2: 40}
_MAX_WIDENINGS = 14
_REFINEMENTS = 3
_FAINT = 0.01  # of the peak, where a curve may end


def fit_grid(
    view: View, rows: FloatArray, periods: FloatArray, n_nodes: int, outermost: float
) -> tuple[list[FloatArray], FloatArray]:
    """Return the nodes of each axis, and the density on them.

    The grid holds the rows and the contour of probability `outermost`. Half of
    its nodes go where the mass is, so a far outlier does not blur the rest.
    """
    bounds = view.bounds()
    window = np.column_stack([rows.min(axis=0), rows.max(axis=0)])
    for j in np.flatnonzero(periods):
        start = period_start(rows[:, j], periods[j])
        bounds[j] = window[j] = start, start + periods[j]
    spans = np.ptp(window, axis=1)
    margins = 0.05 * np.where(spans > 0, spans, np.maximum(1, 1e-9 * abs(window[:, 0])))
    n_trial = _TRIAL_NODES[rows.shape[1]]
    landmarks = list(np.quantile(rows, np.linspace(0, 1, n_trial // 2), axis=0).T)
    too_close = np.ones(window.shape, dtype=bool)
    for widening in range(_MAX_WIDENINGS):
        window += too_close * margins[:, None] * [-1, 1] * 1.4**widening
        window = window.clip(bounds[:, :1], bounds[:, 1:])
        axes, density = _evaluate(view, window, landmarks, n_trial)
        if len(axes) == 1:
            faint = _FAINT * density.max()
        else:
            masses = density * _cell_sizes(axes)
            faint = 0.4 * _level(density, masses / (masses.sum() or 1), outermost)
        edges = [
            [density.take(end, axis=j).max() for end in (0, -1)]
            for j in range(len(axes))
        ]
        too_close = (np.array(edges) > faint) & (window != bounds)
        if not too_close.any():
            break
    if not 0 < density.max() < np.inf:
        raise ValueError(
            "estimator must have a continuous density that is positive near X, "
            f"got a largest value of {density.max():g}."
        )
    for n in [n_trial] * _REFINEMENTS + [n_nodes]:
        axes, density = _evaluate(
            view, window, _where_mass_is(axes, density, n // 2), n
        )
    return axes, density


def period_start(values: FloatArray, period: float) -> float:
    """Return where one period is drawn from: 0, or minus a half for signed angles."""
    signed = -period / 2 <= values.min() < 0 and values.max() <= period / 2
    return -period / 2 if signed else 0.0


def enclosing_levels(
    axes: Sequence[FloatArray], density: FloatArray, probabilities: FloatArray
) -> dict[float, float]:
    """Return contour levels, in increasing order, with the probability above each.

    On a plateau no level encloses the probability asked for; it gets its own.
    """
    masses = density * _cell_sizes(axes)
    masses /= max(masses.sum(), 1)
    levels = {}
    for asked in probabilities[::-1]:
        level = _level(density, masses, asked) * (1 - 1e-9)
        enclosed = masses[density > level].sum()
        levels[level] = asked if abs(enclosed - asked) < 0.005 else round(enclosed, 2)
    return levels


def _level(density: FloatArray, masses: FloatArray, probability: float) -> float:
    """Return the highest positive level with `probability` at or above it, or 0."""
    order = np.argsort(-density, axis=None)[: np.count_nonzero(density)]
    if not order.size:
        return 0.0
    totals = np.cumsum(masses.flat[order])
    return float(density.flat[order[totals[:-1].searchsorted(probability)]])


def _cell_sizes(axes: Sequence[FloatArray]) -> FloatArray:
    """Return the trapezoidal rule's weight for each node."""
    padded = (np.pad(nodes, 1, mode="edge") for nodes in axes)
    return reduce(np.multiply.outer, ((x[2:] - x[:-2]) / 2 for x in padded))


def _where_mass_is(
    axes: Sequence[FloatArray], density: FloatArray, n_nodes: int
) -> list[FloatArray]:
    """Space nodes by the square root of each marginal, which keeps some for tails."""
    masses, result = density * _cell_sizes(axes), []
    for j, nodes in enumerate(axes):
        marginal = np.moveaxis(masses, j, 0).reshape(len(nodes), -1).sum(axis=1)
        roots = np.sqrt(marginal / _cell_sizes([nodes]))
        totals = np.r_[0, np.cumsum(np.diff(nodes) * (roots[1:] + roots[:-1]))]
        result.append(np.interp(np.linspace(0, totals[-1], n_nodes), totals, nodes))
    return result


def _evaluate(
    view: View, window: FloatArray, landmarks: Sequence[FloatArray], n_nodes: int
) -> tuple[list[FloatArray], FloatArray]:
    """Return axes of even steps and `landmarks`, and the density on their grid."""
    axes = [
        np.union1d(np.linspace(low, high, n_nodes - len(marks)), marks.clip(low, high))
        for (low, high), marks in zip(window, landmarks, strict=True)
    ]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    # Just inside the window: undoing a scaler must not round a node past a bound.
    inset = 1e-12 * np.diff(window)[:, 0] + 2 * np.spacing(np.abs(window).max(axis=1))
    flat = points.reshape(-1, len(axes)).clip(
        window[:, 0] + inset, window[:, 1] - inset
    )
    return axes, view.density(flat).reshape(points.shape[:-1])
