"""Kernel estimates of the classes that share one kernel, chosen to tell them apart.

A class's own estimate must learn its shape from its own rows. The covariance within
all classes is known far better, and a wide kernel of that shape tends to linear
discriminant analysis.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import solve_triangular

from .._data.schema import Schema
from .._data.weights import thin_out
from .._kde.estimator import ParzenKDE
from .._typing import FloatArray, IndexArray
from ..distributions import KernelMixture
from .exponents import compress, fit_exponents

# What is taken off the correlations, and the kernel's widths in deviations. A finer
# grid gained nothing on 21 real tables.
_SHRINKAGES = (0.0, 0.3, 1.0)
_WIDTHS = (0.25, 0.5, 1.0, 2.0)
# The least that is taken off, and what is added for each column per row.
_LEAST_SHRINKAGE, _SHRINKAGE_RATE = 1e-4, 0.02
_LEAST_SPREAD = 1e-3  # of a column's own, where it is constant within every class
_MOST_CORRELATED = 1000  # columns
_MOST_POINTS = 8192  # of a class; such wide kernels need no more
_RTOL = 1e-6
_NEAR_TIE = 1e-6  # in the loss; the earlier kernel wins it, so rounding does not decide
_LARGEST_SCALE = 1e150  # whose square is finite


def fit_pooled_kernel(
    X: FloatArray,
    codes: IndexArray,
    weights: FloatArray,
    tested: IndexArray,
    removed: FloatArray,
) -> tuple[list[KernelMixture], FloatArray] | None:
    """Return each class's estimate, and the held-out log densities of `tested` rows.

    The rows are distinct within a class, and in an order that is free of that of the
    data. `removed` is the weight that each tested row gives up. None means that their
    scale is beyond the range of a covariance.
    """
    totals = np.bincount(codes, weights)
    classes = [np.flatnonzero(codes == code) for code in range(len(totals))]
    scale, correlation = _within_classes(X, classes, weights)
    if not 1 / _LARGEST_SCALE < scale.min() <= scale.max() < _LARGEST_SCALE:
        return None
    chosen = [thin_out(weights[rows], _MOST_POINTS) for rows in classes]
    points = [rows[kept] for rows, (kept, _) in zip(classes, chosen, strict=True)]
    masses = [total * shares for total, (_, shares) in zip(totals, chosen, strict=True)]
    standard, d = (X - X[0]) / scale, len(scale)
    least = min(_LEAST_SHRINKAGE + _SHRINKAGE_RATE * d / len(X), 0.5)
    best_loss, best = np.inf, None
    for shrinkage in _SHRINKAGES if correlation is not None else (1.0,):
        white, shape = standard, None
        if correlation is not None and shrinkage < 1:
            shape = (1 - max(shrinkage, least)) * correlation
            np.fill_diagonal(shape, 1)
            white = solve_triangular(
                np.linalg.cholesky(shape), standard.T, lower=True
            ).T
        for width in _WIDTHS:
            scores = np.empty((len(classes), len(tested)))
            for code, (rows, mass) in enumerate(zip(points, masses, strict=True)):
                kde = ParzenKDE(width, rtol=_RTOL).fit(white[rows], sample_weight=mass)
                # A point that stands for thinned rows gives up all of them.
                own = np.inf if len(rows) < len(classes[code]) else removed
                own = np.where(codes[tested] == code, np.minimum(own, totals[code]), 0)
                scores[code] = kde.held_out_log_likelihood(white[tested], own)
            evidence, shares = compress(scores)[None], totals / totals.sum()
            loss = fit_exponents(evidence, codes[tested], weights[tested], shares)[1]
            if best is None or loss < best_loss - _NEAR_TIE:
                widths = width * scale
                kernel = widths if shape is None else widths * shape * widths[:, None]
                best_loss, best = loss, (kernel, scores)
    assert best is not None
    kernel, scores = best
    pairs = zip(points, masses, strict=True)
    return [KernelMixture(X[rows], kernel, mass) for rows, mass in pairs], scores


def _within_classes(
    X: FloatArray, classes: list[IndexArray], weights: FloatArray
) -> tuple[FloatArray, FloatArray | None]:
    """Return the deviations and correlations within classes, with rounding's width."""
    shares, d = weights / weights.sum(), X.shape[1]
    span = np.ptp(X / 2, axis=0)
    span[span == 0] = 1
    residuals = (X / 2 - X[0] / 2) / span
    overall = np.sqrt(shares @ (residuals - shares @ residuals) ** 2)
    for rows in classes:
        residuals[rows] -= np.average(residuals[rows], axis=0, weights=weights[rows])
    residuals *= np.sqrt(shares)[:, None]
    rounding = Schema(X, weights).narrowest_kernel / 2 / span
    spread = np.hypot(np.linalg.norm(residuals, axis=0), rounding)
    spread = np.where(overall > 0, np.maximum(spread, _LEAST_SPREAD * overall), 1.0)
    residuals /= spread
    with np.errstate(over="ignore"):
        scale = 2 * span * spread
    return scale, residuals.T @ residuals if 1 < d <= _MOST_CORRELATED else None
