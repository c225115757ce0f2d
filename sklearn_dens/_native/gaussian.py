"""Threaded passes over the rows for a Gaussian, or a mixture of Gaussians.

A mixture is ``sum_k exp(log_constants[k] - |W_k (x - means[k])|^2 / 2)``.
`whitening` holds the W_k: lower triangular with shape (K, d, d), or diagonal
with shape (K, d).
"""

from collections.abc import Callable

import numpy as np

from .._typing import FloatArray
from .dispatch import compiled
from .threads import Workers

_BLOCK = 160  # as in gaussian.pyx
_LONGEST_WAVE = 1e9  # nanoseconds
_MOST_BYTES_HELD = 64e6
_SHRINK = 2.0**-256


def log_mixture_density(
    X: FloatArray,
    log_constants: FloatArray,
    means: FloatArray,
    whitening: FloatArray,
    workers: Workers,
) -> FloatArray:
    """Return the log density of each row: -inf below float64's range, never NaN."""
    return _evaluate(X, log_constants, means, whitening, None, workers)


def responsibilities(
    X: FloatArray,
    log_constants: FloatArray,
    means: FloatArray,
    whitening: FloatArray,
    workers: Workers,
) -> FloatArray:
    """Return each component's share of the density at each row."""

    def evaluate(rows: FloatArray, means: FloatArray, out: FloatArray) -> FloatArray:
        return _evaluate(rows, log_constants, means, whitening, out, workers)

    return find_shares(evaluate, X, means)


def find_shares(
    evaluate: Callable[..., FloatArray], X: FloatArray, means: FloatArray
) -> FloatArray:
    """Return what ``evaluate(X, means, out)``, a log density, writes to `out`."""
    result = np.empty((len(X), len(means)))
    log_density = evaluate(X, means, result)
    # Where every distance overflows, the nearest component takes all. Shrinking
    # the space keeps it nearest, and six times bring any distance into range.
    far = np.flatnonzero(log_density == -np.inf)
    for _ in range(6):
        if not far.size:
            break
        X, means = X[log_density == -np.inf] * _SHRINK, means * _SHRINK
        shares = np.empty((len(X), len(means)))
        log_density = evaluate(X, means, shares)
        result[far] = shares
        far = far[log_density == -np.inf]
    return result


def mixture_statistics(
    X: FloatArray,
    weights: FloatArray | None,
    log_constants: FloatArray,
    means: FloatArray,
    whitening: FloatArray,
    workers: Workers,
) -> tuple[float, FloatArray]:
    """Return the log-likelihood, and the sums that give its gradient.

    With r a row's weight times its responsibility and ``z = W_k (x - means[k])``,
    component k has the sum of ``r [1, z] [1, z]'``, of shape (d + 1, d + 1); or,
    if diagonal, of ``r [1, z, z^2]``, of length 2 d + 1.
    """
    module = compiled("gaussian")
    diagonal = whitening.ndim == 2
    kernel = module.diagonal_statistics if diagonal else module.triangular_statistics
    model = _flatten(X, log_constants, means, whitening)

    def add_up(rows: slice) -> tuple[float, FloatArray]:
        rows = slice(start + rows.start, start + rows.stop)
        return kernel(X[rows], None if weights is None else weights[rows], *model)

    # Each chunk returns its own sums, so only a wave of chunks is held at once.
    cost = 2 * _row_cost(means, whitening)
    n_blocks = min(_LONGEST_WAVE / cost / _BLOCK, 2**14)
    if whitening.nbytes > _MOST_BYTES_HELD / 32:
        n_blocks = min(n_blocks, _MOST_BYTES_HELD / whitening.nbytes)
    wave = _BLOCK * max(int(n_blocks), 4)
    log_likelihood, sums = 0.0, np.zeros(())
    for start in range(0, len(X), wave):
        n_rows = min(wave, len(X) - start)
        for part, part_sums in workers.map(add_up, n_rows, cost, multiple=_BLOCK):
            log_likelihood += part
            sums = sums + part_sums
    return log_likelihood, sums


def cholesky_and_inverse(matrices: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the lower Cholesky factor of each matrix in a stack, and its inverse.

    A pivot that rounding has cancelled becomes the size of that rounding.
    """
    matrices = np.ascontiguousarray(matrices)
    roots, inverses = np.zeros(matrices.shape), np.zeros(matrices.shape)
    compiled("gaussian").factor(matrices, roots, inverses)
    return roots, inverses


def _evaluate(
    X: FloatArray,
    log_constants: FloatArray,
    means: FloatArray,
    whitening: FloatArray,
    shares: FloatArray | None,
    workers: Workers,
) -> FloatArray:
    evaluate = compiled("gaussian").evaluate
    X = np.ascontiguousarray(X)
    model = _flatten(X, log_constants, means, whitening)
    log_density = np.empty(len(X))

    def fill(rows: slice) -> None:
        part = None if shares is None else shares[rows]
        evaluate(X[rows], *model, log_density[rows], part)

    workers.map(fill, len(X), _row_cost(means, whitening), multiple=32, label="Scoring")
    return log_density


def _flatten(
    X: FloatArray, log_constants: FloatArray, means: FloatArray, whitening: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the parameters as the loops take them, which trust the shapes."""
    shape = len(log_constants), X.shape[1]
    if means.shape != shape or whitening.shape not in (shape, (*shape, shape[1])):
        raise ValueError(
            f"means and whitening must describe {shape[0]} components in {shape[1]} "
            f"dimensions, got shapes {means.shape} and {whitening.shape}."
        )
    return (
        np.ascontiguousarray(log_constants),
        np.ascontiguousarray(means),
        np.ascontiguousarray(whitening).reshape(shape[0], -1),
    )


def _row_cost(means: FloatArray, whitening: FloatArray) -> float:
    return 0.3 * means.shape[1] + len(means) + 0.025 * whitening.size + 0.1 * means.size
