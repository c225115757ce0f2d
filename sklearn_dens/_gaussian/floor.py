"""The floor that lets constant and collinear columns have a density."""

import numpy as np

from .._native.interrupts import interruptible
from .._typing import FloatArray
from ..distributions._covariance import FullCovariance, cholesky

# The least eigenvalue of a correlation matrix, as a share of their sum. Rounding
# moves an eigenvalue by about 1e-16 of that sum, so less would be mostly noise.
EIGENVALUE_FLOOR = 1e-12


@interruptible
def floor_covariance(covariance: FloatArray, variances: FloatArray) -> FullCovariance:
    """Return a positive-definite covariance with `variances` on its diagonal.

    These come from `column_variances`. Only directions in which the
    standardised rows hardly vary are widened, so the result does not depend on
    the columns' units or order, and a well-conditioned matrix stays as it is.
    """
    scales = np.sqrt(variances)
    floor = EIGENVALUE_FLOOR * len(scales)
    correlation = covariance / scales
    correlation /= scales[:, None]
    np.fill_diagonal(correlation, 1 - floor)
    is_regular = cholesky(correlation) is not None
    np.fill_diagonal(correlation, 1)
    if is_regular and (root := cholesky(correlation)) is not None:
        root *= scales[:, None]
        correlation[:] = covariance
        np.fill_diagonal(correlation, variances)
        return FullCovariance(correlation, root)
    # Going through a factor keeps the digits that the matrix would round away.
    eigenvalues, factor = np.linalg.eigh(correlation)
    del correlation
    factor *= scales[:, None]
    factor *= np.sqrt(np.maximum(eigenvalues, floor))
    return FullCovariance.from_factor(factor)
