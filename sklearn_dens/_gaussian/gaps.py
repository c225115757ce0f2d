"""The Gaussian of highest likelihood for rows with missing values.

Rows with one pattern of gaps enter the likelihood only through their moments, so a few
weighted rows can stand for them all. Such summaries merge, and EM runs on them. When
the patterns are too many to keep, the rows are folded into their expected moments
under the fit so far, which is incremental EM.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypedDict

import numpy as np

from .._data.frames import Table
from .._data.source import Batch, Source
from .._native.distinct import find_distinct
from .._native.gaps import mixture_statistics
from .._native.moments import mean_and_covariance
from .._native.threads import Workers
from .._typing import FloatArray, Function
from ..distributions._covariance import cholesky
from .floor import floor_covariance
from .moments import (
    Moments,
    column_variances,
    merge,
    merged_shares,
    moments_of,
    row_shares,
    summarize,
)

_MOST_KEPT = 2**18  # values; every pattern of ten columns fits
_TOLERANCE = 1e-9  # of a step, in the fit's own standard deviations
_MOST_CYCLES = 300
_COUNTS = "n_rows", "weight", "duration"  # which both kinds of summary have

Pass = Callable[[FloatArray, FloatArray], tuple[float, FloatArray]]


class GappySummary(TypedDict):
    """Weighted rows with the likelihood of all the rows, and the counts of Moments."""

    n_rows: int
    weight: float
    duration: float
    diagonal: bool
    rows: FloatArray
    # Of the total weight. One column; or, if diagonal, one for each column of `rows`.
    shares: FloatArray
    is_exact: bool


def summarize_any(
    batch: Batch, diagonal: bool, workers: Workers, decay: float = 0.0
) -> Any:
    """Return the Moments of rows of positive weight; with gaps, a `GappySummary`."""
    X, given, before = batch.X, batch.weights.given, batch.before
    try:
        return summarize(
            X, given, workers, diagonal=diagonal, decay=decay, before=before
        )
    except ValueError:  # looking for gaps first would slow complete rows down
        if not np.isnan(X).any():
            raise
    n_rows, weight, _ = batch.weights
    shares, duration = row_shares(n_rows, given, decay, before)
    shares = np.ones(n_rows) if shares is None else shares
    counts = {"n_rows": n_rows, "weight": weight, "duration": duration}
    return _compress(X, shares[:, None] / shares.sum(), counts, diagonal, workers)


def _compress(
    X: FloatArray, shares: FloatArray, counts: Any, diagonal: bool, workers: Workers
) -> GappySummary:
    """Summarise rows; `counts` holds their `_COUNTS`."""
    rows, shares = (
        _by_column(X, shares) if diagonal else _by_pattern(X, shares, workers)
    )
    return _exact_summary(rows, shares, counts, diagonal)


def _exact_summary(
    rows: FloatArray, shares: FloatArray, counts: Any, diagonal: bool
) -> GappySummary:
    kept: Any = {name: counts[name] for name in _COUNTS}
    return kept | {
        "diagonal": diagonal,
        "rows": rows,
        "shares": shares,
        "is_exact": True,
    }


def merge_any(earlier: Any, later: Any, workers: Workers, decay: float = 0.0) -> Any:
    """Merge two results of `summarize_any`."""
    if not (is_gappy(earlier) or is_gappy(later)):
        return merge(earlier, later, decay=decay)
    parts = _as_rows(earlier), _as_rows(later)
    weights = merged_shares(earlier, later, decay)
    merged = _compress(
        np.vstack([part["rows"] for part in parts]),
        np.vstack([w * p["shares"] for w, p in zip(weights, parts, strict=True)]),
        {name: earlier[name] + later[name] for name in _COUNTS},
        parts[0]["diagonal"],
        workers,
    )
    merged["is_exact"] = parts[0]["is_exact"] and parts[1]["is_exact"]
    if is_large(merged) and not _unseen_columns(merged).any():
        return fold(maximize(merged, workers)[0])
    return merged


def is_gappy(summary: Any) -> bool:
    """Return whether this is a `GappySummary`, and not Moments."""
    return "rows" in summary


def has_only_variances(summary: Any) -> bool:
    """Return whether a summary of either kind is that of independent columns."""
    return summary["diagonal"] if is_gappy(summary) else summary["covariance"].ndim == 1


def is_large(summary: GappySummary) -> bool:
    """Return whether a summary holds too many rows to keep."""
    n_rows, d = summary["rows"].shape
    return n_rows * d > _MOST_KEPT and n_rows > 4 * d


def check_columns(summary: GappySummary, names: tuple[str, ...] | None) -> None:
    """Raise if a column has no value."""
    if (unseen := _unseen_columns(summary)).any():
        name = Table(None, names).name_of(int(unseen.argmax()))
        raise ValueError(f"Column {name} of X has only missing values. Drop it.")


def _unseen_columns(summary: GappySummary) -> np.ndarray:
    return np.asarray(np.isnan(summary["rows"]).all(axis=0))


def fold(moments: Moments) -> GappySummary:
    """Return complete rows that stand in for those to which `moments` were fitted."""
    return {**_as_rows(moments), "is_exact": False}


def maximize(
    summary: GappySummary, workers: Workers, source: Source | None = None
) -> tuple[Moments, bool]:
    """Return the moments of highest likelihood, and whether EM converged.

    With a `source`, the summary only gives a start, and each step is a pass over it.
    """
    rows, shares = summary["rows"], summary["shares"]
    mean, variances, _ = _column_moments(rows, shares)
    extent = np.nanmax(rows, axis=0) / 2 - np.nanmin(rows, axis=0) / 2
    counts = summary["n_rows"], summary["weight"], summary["duration"]
    moments = moments_of(*counts, mean, np.zeros_like(mean), variances, extent)
    if summary["diagonal"]:
        return moments, True
    varying, converged = np.flatnonzero(extent), True
    scales = np.sqrt(column_variances(moments, np.ones(len(mean))))[varying]
    origin, covariance = mean[varying], np.zeros((len(mean),) * 2)

    def standardized(X: FloatArray) -> FloatArray:
        return (X.take(varying, axis=1) - origin) / scales

    def over(data: Source, prepare: Function) -> Pass:
        return lambda centre, whitening: data.reduce(
            lambda batch: _statistics(
                prepare(batch.X), batch, centre, whitening, workers
            ),
            lambda a, b: (a[0] + b[0], a[1] + b[1]),
        )

    if varying.size:
        state = np.eye(len(varying) + 1, len(varying), -1)
        kept = Batch(standardized(rows), shares[:, 0])
        state, converged = _climb(over(kept, np.asarray), state)
        if source is not None:
            state, converged = _climb(over(source, standardized), state)
        mean[varying] += scales * state[0]
        covariance[np.ix_(varying, varying)] = state[1:] * scales * scales[:, None]
    return moments_of(*counts, mean, np.zeros_like(mean), covariance, extent), converged


def weigh_by_cells(moments: Moments, summary: GappySummary) -> Moments:
    """Scale the variances, so that their average counts each observed cell once."""
    seen = summary["shares"].sum(axis=0)
    return {**moments, "covariance": moments["covariance"] * (seen / seen.mean())}


def _statistics(
    X: FloatArray,
    batch: Batch,
    centre: FloatArray,
    whitening: FloatArray,
    workers: Workers,
) -> tuple[float, FloatArray]:
    constant = np.log(whitening.diagonal()).sum(keepdims=True)
    model = constant, centre[None], whitening[None]
    total, sums = mixture_statistics(X, batch.weights.given, *model, workers)
    return total, sums[0]


def _climb(one_pass: Pass, state: FloatArray) -> tuple[FloatArray, bool]:
    """Run EM on a mean stacked over a covariance, sped up by squared extrapolation."""

    def em_step(state: FloatArray) -> tuple[FloatArray, float, float]:
        shape = floor_covariance(state[1:], state[1:].diagonal())
        total, sums = one_pass(state[0], shape.whitening)
        moments = sums / sums[0, 0]
        shift = moments[0, 1:]
        scatter = shape.root @ (moments[1:, 1:] - np.outer(shift, shift)) @ shape.root.T
        new = np.vstack([state[0] + shape.root @ shift, (scatter + scatter.T) / 2])
        return new, total / sums[0, 0], np.abs(moments - np.eye(len(moments))).max()

    values = [-math.inf] * 3
    for _ in range(_MOST_CYCLES):
        first, _, _ = em_step(state)
        second, value, change = em_step(first)
        # Collinear columns end on the floor, where steps go on but gain nothing.
        if change < _TOLERANCE or value <= values[-3]:
            return second, True
        values.append(value)
        step, bend = first - state, second - 2 * first + state
        length = max(np.linalg.norm(step) / (np.linalg.norm(bend) + 1e-300), 1)
        leap, state = state + length * (2 * step + length * bend), second
        if cholesky(leap[1:]) is not None:
            landed, reached, _ = em_step(leap)
            state = landed if reached >= value - 1e-13 else second
    return state, False


def _column_moments(
    X: FloatArray, shares: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the mean, variance and total share of each column's own values."""
    seen = ~np.isnan(X)
    shares = shares * seen
    totals = shares.sum(axis=0)
    shares /= np.where(totals > 0, totals, 1)
    origin = X[shares.argmax(axis=0), np.arange(X.shape[1])]
    with np.errstate(over="ignore", invalid="ignore"):
        offsets = np.subtract(X, origin, out=np.zeros(X.shape), where=seen)
        shift = np.einsum("ij,ij->j", shares, offsets)
        offsets -= shift
        return (
            origin + shift,
            np.einsum("ij,ij,ij->j", shares, offsets, offsets),
            totals,
        )


def _by_column(X: FloatArray, shares: FloatArray) -> tuple[FloatArray, FloatArray]:
    mean, variances, totals = _column_moments(X, shares)
    return _sigma_points(mean, variances), np.array([totals, totals]) / 2


def _by_pattern(
    X: FloatArray, shares: FloatArray, workers: Workers
) -> tuple[FloatArray, FloatArray]:
    """Put a few rows in the place of each pattern's many."""
    bits = np.packbits(np.isnan(X), axis=1).astype(np.float64, order="C")
    if (copies := find_distinct(bits, workers)[1]) is None:
        return X.copy(), shares
    kept, all_points, all_shares = shares[:, 0] > 0, [], []
    for i in np.flatnonzero(np.diff(copies.starts) > 2 * X.shape[1]):
        rows = copies.rows[copies.starts[i] : copies.starts[i + 1]]
        seen, weights = ~np.isnan(X[rows[0]]), shares[rows, 0]
        kept[rows] = False
        if seen.any() and weights.any():
            block = X.take(rows, axis=0).compress(seen, axis=1)
            origin, offset, scatter = mean_and_covariance(
                block, weights, False, workers
            )
            points = np.full((2 * len(origin), X.shape[1]), np.nan)
            points[:, seen] = _sigma_points(origin + offset, scatter)
            all_points.append(points)
            all_shares.append(np.full((len(points), 1), weights.sum() / len(points)))
    return np.vstack([X[kept], *all_points]), np.vstack([shares[kept], *all_shares])


def _sigma_points(mean: FloatArray, covariance: FloatArray) -> FloatArray:
    """Return rows of equal weight that have this mean and covariance, or variances."""
    if not np.isfinite(covariance).all():
        raise ValueError(
            "X varies so much that a variance overflows. The limit is about 1e150: "
            "rescale its columns."
        )
    if covariance.ndim == 1:
        offsets = np.sqrt(covariance)[None]
    else:
        scales = np.sqrt(np.maximum(covariance.diagonal(), 0))
        units = np.where(scales > 0, scales, 1)
        variances, axes = np.linalg.eigh(covariance / units / units[:, None])
        offsets = (axes * np.sqrt(np.maximum(variances, 0))).T * scales
    return mean + math.sqrt(len(offsets)) * np.vstack([offsets, -offsets])


def _as_rows(summary: Any) -> GappySummary:
    if is_gappy(summary):
        return summary
    rows = _sigma_points(summary["mean"], summary["covariance"])
    diagonal = has_only_variances(summary)
    shares = np.full(rows.shape if diagonal else (len(rows), 1), 1 / len(rows))
    return _exact_summary(rows, shares, summary, diagonal)
