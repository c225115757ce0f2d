"""The floor that lets constant and collinear columns have a density."""

import numpy as np
from scipy.linalg import lapack

from .._typing import FloatArray
from ..distributions._covariance import FullCovariance

# The least eigenvalue of a correlation matrix, as a share of their sum. Rounding
# moves an eigenvalue by about 1e-16 of that sum, so less would be mostly noise.
EIGENVALUE_FLOOR = 1e-12


def floor_covariance(covariance: FloatArray, variances: FloatArray) -> FullCovariance:
    """Return a positive-definite covariance with `variances` on its diagonal.

    These come from `column_variances`. Only directions in which the
    standardised rows hardly vary are widened, so the result does not depend on
    the columns' units or order, and a well-conditioned matrix stays as it is.
    """
    scales = np.sqrt(variances)
    floor = EIGENVALUE_FLOOR * len(scales)
    correlation = covariance / scales / scales[:, None]
    np.fill_diagonal(correlation, 1 - floor)
    _, singular = lapack.dpotrf(correlation, lower=True)
    np.fill_diagonal(correlation, 1)
    if not singular:
        matrix = covariance.copy()
        np.fill_diagonal(matrix, variances)
        root, _ = lapack.dpotrf(correlation, lower=True)
        return FullCovariance(matrix, np.multiply(root, scales[:, None], order="C"))
    # Going through a factor keeps the digits that the matrix would round away.
    eigenvalues, axes = np.linalg.eigh(correlation)
    factor = scales[:, None] * axes * np.sqrt(np.maximum(eigenvalues, floor))
    return FullCovariance.from_factor(factor)
