"""The weighted mean and covariance of rows, nearly always in one pass.

Sums of products are taken about an origin, and lose digits by the factor
``1 + (mean - origin)**2 / variance``. A few rows give an origin that makes this
small; if they mislead, the sums are taken again about the mean itself.
"""

import numpy as np

from .._typing import FloatArray
from .dispatch import compiled
from .interrupts import product
from .threads import Workers

_PILOT_ROWS = 32
_MAX_LOSS = 8
# Up to here all the products come quicker than the squares alone, row by row.
_FEW_COLUMNS = 5
# From here on BLAS is quicker, and one matrix for each chunk would fill the memory.
_MANY_COLUMNS = 128
_BLAS_ROWS = 1024


def mean_and_covariance(
    X: FloatArray, weights: FloatArray | None, diagonal: bool, workers: Workers
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return an origin, the mean's offset from it, and the covariance.

    `X` is one or more finite, C-ordered rows, whose weights are not all zero. Apart,
    the origin and the offset hold more digits of the mean than one float.

    The covariance, or if `diagonal` the variances, is divided by the total weight. It
    is exactly 0 for a constant column, and not finite if it overflows.
    """
    heaviest = 0 if weights is None else weights.argmax()
    # In this unit the sums stay within range, as they do without weights.
    unit = 1.0 if weights is None else weights[heaviest]
    with np.errstate(over="ignore", invalid="ignore"):
        # With the heaviest row in it, the pilot loses at most a factor len(X).
        pilot = slice(None, None, len(X) // _PILOT_ROWS + 1)
        gaps = X[pilot] - X[heaviest]
        shares = np.ones(len(gaps)) if weights is None else weights[pilot] / unit
        origin = X[heaviest] + shares @ gaps / (shares.sum() + 1)

        offset, covariance = _about(origin, X, weights, unit, diagonal, workers)
        variances = covariance if diagonal else covariance.diagonal()
        if (offset * offset > _MAX_LOSS * variances).any():
            origin = origin + offset
            offset, covariance = _about(origin, X, weights, unit, diagonal, workers)
    return origin, offset, covariance


def _about(
    origin: FloatArray,
    X: FloatArray,
    weights: FloatArray | None,
    unit: float,
    diagonal: bool,
    workers: Workers,
) -> tuple[FloatArray, FloatArray]:
    """Return the mean's offset from `origin`, and the covariance."""
    n_rows, d = X.shape
    total = n_rows if weights is None else weights.sum() / unit

    def average(loop: str, shape: tuple[int, int], row_cost: float) -> FloatArray:
        def add_up(rows: slice) -> FloatArray:
            sums = np.zeros(shape)
            chunk_weights = None if weights is None else weights[rows] / unit
            getattr(compiled("moments"), loop)(X[rows], chunk_weights, origin, sums)
            return sums

        first, *others = workers.map(add_up, n_rows, row_cost)
        return sum((sums / total for sums in others), first / total)

    if diagonal and d > _FEW_COLUMNS:
        offset, squares = average("square_sums", (2, d), 2 + d / 3)
        return offset, squares - offset * offset
    if d < _MANY_COLUMNS:
        products = average("product_sums", (d + 1, d + 1), d / 2 + d * d / 30)
    else:
        roots = None if weights is None else np.sqrt(weights / unit)
        products = _blas_products(origin, X, roots) / total
    offset = products[d, :d]
    covariance = products[:d, :d] - offset[:, None] * offset
    return offset, covariance.diagonal().copy() if diagonal else covariance


def _blas_products(
    origin: FloatArray, X: FloatArray, roots: FloatArray | None
) -> FloatArray:
    """Return the sum of z z^T, where z = root * (x - origin, 1)."""
    n_rows, d = X.shape
    products = np.zeros((d + 1, d + 1))
    buffer = np.empty((min(n_rows, _BLAS_ROWS), d + 1))
    for start in range(0, n_rows, _BLAS_ROWS):
        rows = slice(start, start + _BLAS_ROWS)
        z = buffer[: n_rows - start]
        np.subtract(X[rows], origin, out=z[:, :d])
        z[:, d] = 1
        if roots is not None:
            z *= roots[rows, None]
        products += product(z.T, z)
    return products
