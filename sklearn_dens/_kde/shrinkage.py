"""Draw the kernels toward the mean, so that the estimate is as spread as its rows.

A kernel estimate has the covariance of the rows plus that of the kernel, which in
several columns is nearly as large. Shrinking takes the excess away (Jones 1991), and
allows wider kernels, whose limit is the Gaussian of the rows' mean and covariance.

Only the part of the kernel above its floors shrinks. So an indicator or a constant
column stays where it is, and rounding stays hidden.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.weights import thin_out
from .._native.interrupts import product
from .._typing import FloatArray
from .leave_one_out import Kernel, LeaveOneOut
from .shape import with_factor

_WIDENINGS = 1.15, 1.5, 2.0, 3.0  # of the kernel, before it shrinks with the rest
_HARMLESS_EXCESS = 1 / 6  # of the variance; to remove so little gains under 0.01 nats
_FILLING = 0.5  # of the widest kernel, which is nearly the deviation of uniform rows
_MOST_ROWS = 4096  # that measure the covariance, to about 2%


class Shrinkage(NamedTuple):
    """A contraction toward `mean`, by its own factor along each of some axes.

    Attributes
    ----------
    mean : ndarray of shape (n_features,)
    excess : ndarray of shape (n_features,)
        The mean variance of the kernels along each axis, over that of the rows.
    mean_square : float
        Of the kernels' scales.
    axes : pair of ndarray of shape (n_features, n_features), or None
        What multiplies a row to give its coordinates, and what undoes that. None if
        the axes are the columns.
    """

    mean: FloatArray
    excess: FloatArray
    mean_square: float
    axes: tuple[FloatArray, FloatArray] | None = None

    def moves(self, rows: FloatArray, scales: FloatArray | None) -> FloatArray:
        """Return the step from each row to the centre of its kernel."""
        excess = self.excess
        if scales is not None:  # a narrow kernel would soon be moved off its row
            excess = np.outer(np.minimum(scales**2 / self.mean_square, 1), excess)
        pulls, gaps = 1 - 1 / np.sqrt(1 + excess), self.mean - rows
        if self.axes is None:
            return pulls * gaps
        return product(pulls * product(gaps, self.axes[0]), self.axes[1])


def best_widening(criterion: LeaveOneOut, kernel: Kernel) -> float | None:
    """Return the widening with which `shrunk` does best; None if it does not pay."""
    rows = criterion.rows
    if shrunk(criterion, kernel, 1.0)[1].excess.max() < _HARMLESS_EXCESS:
        return None
    best, best_score = None, criterion.score(kernel, rows)
    for widening in _WIDENINGS:
        wider, shrinkage = shrunk(criterion, kernel, widening)
        score = criterion.score(wider, rows + shrinkage.moves(rows, kernel.scales))
        if not score > best_score:
            break
        best, best_score = widening, score
    return best


def shrunk(
    criterion: LeaveOneOut, kernel: Kernel, widening: float
) -> tuple[Kernel, Shrinkage]:
    """Widen a kernel, and shrink the estimate back to the spread of the rows."""
    space, weights = criterion.space, criterion.observations.weights
    chosen, shares = thin_out(weights, _MOST_ROWS)
    rows = criterion.rows[chosen]
    mean, mean_square = shares @ rows, 1.0
    if kernel.scales is not None:
        mean_square = float(np.average(kernel.scales**2, weights=weights))

    # From here on lengths are in the kernel's widths, along its axes.
    gaps = kernel.along_axes(rows - mean) / kernel.widths
    floors = (kernel.floors / kernel.widths).clip(max=1)
    if space.domain.folded.size:
        # An angle has no mean to go to, and a kernel that fills the room between two
        # bounds adds no spread, as it is folded back.
        floors[space.domain.periodic | (kernel.widths > _FILLING * space.widest)] = 1
    free = widening * np.sqrt(1 - floors**2)
    # A few rows look thin in some direction by chance. So one more row for each column
    # is imagined, which has the kernel's spread.
    prior = len(mean) / criterion.size
    if not space.can_tilt:
        excess = mean_square * free**2 / (shares @ gaps**2 + floors**2 + prior)
        widths = kernel.widths * np.hypot(floors, free / np.sqrt(1 + excess))
        return kernel._replace(widths=widths), Shrinkage(mean, excess, mean_square)

    variances, vectors = np.linalg.eigh((gaps.T * shares) @ gaps + np.diag(floors**2))
    deviations = np.sqrt(np.maximum(variances, 0) + prior)
    whitening = vectors / deviations
    left, ratios, right = np.linalg.svd(free[:, None] * whitening)
    excess = mean_square * ratios**2
    parts = np.hstack([np.diag(floors), free[:, None] * left / np.sqrt(1 + excess)])
    root = np.linalg.qr(parts.T)[1].T
    axes = (
        np.linalg.solve(kernel.factor.T, whitening @ right.T),
        right @ (kernel.factor @ (vectors * deviations)).T,
    )
    return (
        with_factor(criterion, kernel, kernel.factor @ root),
        Shrinkage(mean, excess, mean_square, axes),
    )
