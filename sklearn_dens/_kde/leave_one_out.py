"""The leave-one-out likelihood of a Gaussian kernel, and the climb to its maximum.

The tail lies under each held-out density, as it does in the fitted model, so an outlier
does not widen every kernel. With many columns the tail would outdo the kernels at
nearly every row, and leave them to fit the closest pair. So here it sinks until it
explains no more than a set share of the rows, which makes the criterion a trimmed mean.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from .._data.weights import thin_out
from .._native.interrupts import product
from .._native.kernel_sum import KernelSum, Queries
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray
from ..distributions._images import folded_sums
from .ascent import climb_each, climb_together
from .observations import Observations
from .space import Space

_MOST_FORGIVEN = 0.1  # of the weight, and one row more
_DEEPEST = 1e6  # nats by which the tail may sink
_RTOL = 1e-3  # a worst case; the usual error is far smaller
# Priors, in nats for the whole sample: for each e-fold of width, as the likelihood is
# flat and errs toward narrow kernels; and against each e-fold between the columns.
_WIDTH_PRIOR, _SHAPE_PRIOR = 2.0, 2.0
_SCALES_PRIOR = 1.0  # against widths that vary, as for one more parameter


class Kernel(NamedTuple):
    """A Gaussian kernel in a `Space`.

    Attributes
    ----------
    widths : ndarray of shape (n_features,)
        The typical row's deviation along each axis.
    floors : ndarray of shape (n_features,)
        The least that the space allows.
    axes : ndarray of shape (n_features, n_features) or None
        Each axis as a column; None if they are the columns of the space.
    power : float
        Of the distance to a row's neighbours, which gave the `scales`.
    scales : ndarray of shape (n_rows,) or None
        What multiplies the widths at each row.
    optimism : callable or None
        Takes the mean log width. Returns what the criterion gains because the held-out
        rows helped to set the scales, and the derivative of that.
    score : float
        The criterion, a mean log density in the units of the data.
    """

    widths: FloatArray
    floors: FloatArray
    axes: FloatArray | None = None
    power: float = 0.0
    scales: FloatArray | None = None
    optimism: Callable[[float], tuple[float, float]] | None = None
    score: float = -math.inf

    @property
    def factor(self) -> FloatArray:
        """A matrix whose product with its transpose is the covariance."""
        return np.diag(self.widths) if self.axes is None else self.axes * self.widths

    @property
    def deviations(self) -> FloatArray:
        """The typical row's deviation along each column."""
        return self.widths if self.axes is None else np.linalg.norm(self.factor, axis=1)

    @property
    def log_axes_volume(self) -> float:
        """The log of the volume that the axes span."""
        return 0.0 if self.axes is None else float(np.linalg.slogdet(self.axes)[1])

    @property
    def is_floored(self) -> np.ndarray:
        """Which axes would be narrower if they could."""
        return self.widths <= self.floors * (1 + 1e-6)

    def least_widths(self, space: Space) -> FloatArray:
        """Return how far the widths may fall, with the scales as they are."""
        least = space.smooth / (1 if self.scales is None else self.scales.min())
        if self.axes is not None:
            squares = np.square(self.factor)
            held, free = squares @ self.is_floored, squares @ ~self.is_floored
            shares = (least**2 - held)[free > 0] / free[free > 0]
            least = self.widths * math.sqrt(shares.max(initial=0))
        return np.minimum(np.maximum(self.floors, least), self.widths)

    def along_axes(self, rows: FloatArray) -> FloatArray:
        """Return the coordinates of rows."""
        return rows if self.axes is None else product(rows, np.linalg.inv(self.axes).T)


class LeaveOneOut:
    """The criterion on some observations, of which at most `n_held_out` are scored.

    ``log_tail(places)`` is the tail's log density at some of the distinct rows.
    """

    def __init__(
        self,
        space: Space,
        observations: Observations,
        log_tail: Callable[[IndexArray], FloatArray],
        n_held_out: int,
        workers: Workers,
    ) -> None:
        self.space, self.observations, self.workers = space, observations, workers
        places, weights, _, kept = observations
        self.rows = space.rows_of(observations)
        self.size = observations.size
        self.held_out, self.shares = thin_out(weights, n_held_out)
        self.n_scored = (
            self.size if len(places) <= n_held_out else min(self.size, n_held_out)
        )
        own, places = self.held_out, places[self.held_out]
        # A row that outweighs the others beyond float64's digits leaves their least.
        others = np.maximum(weights.sum() - weights[own], weights.min())
        self._offsets = space.log_jacobian[places] - np.log(others + kept[own])
        self._offsets -= space.n_dimensions * math.log(2 * math.pi) / 2
        self._log_tail = log_tail(places) - math.log(self.size)
        self._forgiven = _MOST_FORGIVEN + 1 / (len(weights) + 1)
        self._tail_has_sunk = False

    def climb(self, kernel: Kernel, *, keep_shape: bool) -> Kernel:
        """Return the nearest maximum over the widths, or over a factor on them all."""
        start = np.log(kernel.widths)
        ceilings = self.space.widest if kernel.axes is None else start + np.inf
        limits = np.log([kernel.least_widths(self.space), ceilings]) - start
        limits[np.abs(limits) < 1e-9] = 0  # rounding must not set a width free
        evaluate = self._objective(kernel)
        if keep_shape and not kernel.is_floored.all():
            limits[:, kernel.is_floored] = 0

        def total(move: FloatArray) -> tuple[float, FloatArray]:
            value, gradient = evaluate(start + move)
            return value * self.n_scored, gradient * self.n_scored

        move, score = (climb_together if keep_shape else climb_each)(total, limits)
        return kernel._replace(widths=np.exp(start + move), score=score / self.n_scored)

    def score(self, kernel: Kernel, centres: FloatArray) -> float:
        """Return the criterion, with each row's kernel at its place in `centres`."""
        objective = self._objective(kernel._replace(optimism=None), centres)
        return objective(np.log(kernel.widths))[0]

    def log_volume(self, kernel: Kernel) -> float:
        """Return the log of the product of the typical kernel's deviations."""
        mean_log_width = float(np.log(kernel.widths).mean())
        return kernel.log_axes_volume + self.space.n_dimensions * mean_log_width

    def mix(self, log_sums: FloatArray, log_volume: float) -> tuple[float, FloatArray]:
        """Return the criterion, and the share of it that each row's kernels explain."""
        logs = log_sums + self._offsets - log_volume
        drop = self._drop(logs - self._log_tail)
        self._tail_has_sunk |= drop > 0
        mixed = np.logaddexp(logs, self._log_tail - drop)
        value = float(np.sum(self.shares * mixed)) + self._forgiven * drop
        return value, self.shares * np.exp(logs - mixed)

    def _objective(
        self, kernel: Kernel, centres: FloatArray | None = None
    ) -> Callable[[FloatArray], tuple[float, FloatArray]]:
        """Return the criterion and its gradient, as a function of the log widths."""
        space, own = self.space, self.held_out
        points = kernel.along_axes(self.rows if centres is None else centres)
        _, weights, _, kept = self.observations
        if space.on_sphere and kernel.scales is not None:  # it has one dimension less
            weights, kept = weights * kernel.scales, kept * kernel.scales
        given = None if weights.min() == weights.max() == 1 else weights
        source = KernelSum(points, given, "gaussian", kernel.widths, kernel.scales)
        queries = Queries(kernel.along_axes(self.rows[own]), None, own, kept[own])
        axes_volume = kernel.log_axes_volume

        def evaluate(log_widths: FloatArray) -> tuple[float, FloatArray]:
            log_volume = axes_volume + space.n_dimensions * log_widths.mean()
            value, trust, squares = self._sum(
                source, queries, np.exp(log_widths), log_volume
            )
            gradient = np.einsum("i,ij->j", trust, squares)
            gradient -= trust.sum() * space.n_dimensions / len(log_widths)
            if kernel.optimism is not None:
                gain, rate = kernel.optimism(log_widths.mean())
                value, gradient = value - gain, gradient - rate / len(gradient)
            prior, slope = _log_prior(log_widths, axes_volume, kernel.axes is None)
            prior -= _SCALES_PRIOR * (kernel.power > 0)
            return value + prior / self.n_scored, gradient + slope / self.n_scored

        return evaluate

    def _sum(
        self, source: KernelSum, queries: Queries, widths: FloatArray, log_volume: float
    ) -> tuple[float, FloatArray, FloatArray]:
        """Return what `mix` does, and each row's mean squared gap along each axis."""
        is_exact = self._tail_has_sunk  # else sums below the tail need no digits
        floors = None if is_exact else self._log_tail - self._offsets + log_volume
        logs, squares = folded_sums(
            source,
            self.space.domain,
            queries._replace(log_floors=floors),
            widths,
            _RTOL,
            self.workers,
            with_gradient=True,
        )
        assert squares is not None
        value, trust = self.mix(logs, log_volume)
        if self._tail_has_sunk and not is_exact:
            return self._sum(source, queries, widths, log_volume)
        return value, trust, squares

    def _drop(self, leads: FloatArray) -> float:
        """Return how far the tail must sink to explain few enough rows.

        `leads` are the log ratios of the kernel estimate to it. The criterion is
        least at this drop, which therefore adds nothing to its gradient.
        """

        def excess(drop: float) -> float:
            return float(np.sum(self.shares * expit(-leads - drop))) - self._forgiven

        if excess(0) <= 0:
            return 0.0
        return _DEEPEST if excess(_DEEPEST) > 0 else brentq(excess, 0, _DEEPEST)


def _log_prior(
    log_widths: FloatArray, axes_volume: float, is_diagonal: bool
) -> tuple[float, FloatArray]:
    """Return the log prior of the widths, and its gradient."""
    d = len(log_widths)
    gaps = (log_widths - log_widths.mean()) * is_diagonal
    costs = np.hypot(1, gaps)  # linear far out, where the data must be insisting
    slopes = gaps / costs
    value = _WIDTH_PRIOR * (log_widths.sum() + axes_volume) / d
    value -= _SHAPE_PRIOR * (costs - 1).sum()
    return value, _WIDTH_PRIOR / d - _SHAPE_PRIOR * (slopes - slopes.mean())
