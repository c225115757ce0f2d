"""A kernel on each of many points."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks import check_number, check_option, check_per_column
from .._data.domain import Domain, check_domain
from .._data.weights import check_sample_weight, drop_weightless, total_weight
from .._native.discrete import draw_from_tables
from .._native.distinct import find_distinct
from .._native.kernel_sum import Queries
from .._native.threads import Workers
from .._persistence import derived
from .._typing import FloatArray, IndexArray
from ._arrays import check_rows, check_vector
from ._base import draw_in_blocks
from ._covariance import check_covariance
from ._draws import cumulative_tables
from ._kernel_questions import KernelQuestions
from ._kernel_sums import KernelSums, merge_copies
from ._kernels import KERNELS

# Their reciprocals, and small multiples of them, are still finite.
SMALLEST_BANDWIDTH, LARGEST_BANDWIDTH = 1e-300, 1e300
_LARGEST_SCALE = 1e20
_HARMLESS_WIDTH = 1e280  # narrower kernels cannot carry a draw out of float64's range


class KernelMixture(KernelQuestions):
    r"""A mixture of one kernel on each point: the distribution of a kernel estimate.

    .. math:: p(x) = \frac{1}{N} \sum_n w_n K_h(x - x_n), \qquad N = \sum_n w_n

    Parameters
    ----------
    points : array-like of shape (n_points, n_features)
        The centres of the kernels.
    bandwidth : float or array-like
        One width, one a column, or the kernel's covariance matrix.
    weights : array-like of shape (n_points,), default=None
        How often each point was seen.
    scales : array-like of shape (n_points,), default=None
        How many times wider than `bandwidth` each point's kernel is. The kernel must
        be Gaussian.
    origins : array-like of shape (n_points, n_features), default=None
        The row that each kernel stands for, if that is not its centre. They leave the
        density as it is, and tell which kernel goes when a row is held out.
    kernel, bounds, period, rtol
        As in `~sklearn_dens.ParzenKDE`. Each is also an attribute, as are the above.

    Examples
    --------
    >>> from sklearn_dens.distributions import KernelMixture
    >>> KernelMixture([0, 1, 3], 1.0).logpdf([2, 100]).round(3).tolist()
    [-1.719, -4706.518]
    """

    def __init__(
        self,
        points: ArrayLike,
        bandwidth: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        scales: ArrayLike | None = None,
        origins: ArrayLike | None = None,
        kernel: str = "gaussian",
        bounds: Any = None,
        period: Any = None,
        rtol: float = 1e-10,
    ) -> None:
        rows = check_rows(points, name="points")
        if not len(rows):
            raise ValueError("points must hold at least one row, got none.")
        self.n_features = d = rows.shape[1]
        self.bandwidth = check_bandwidth(bandwidth, d)
        self.weights = check_sample_weight(weights, len(rows))
        self.kernel = check_option("kernel", kernel, KERNELS)
        self.scales = _check_scales(scales, len(rows), kernel)
        self.rtol = check_number("rtol", rtol, 0, 1)
        self._domain = domain = check_domain(bounds, period, d)
        self.bounds, self.period = domain.arguments().values()
        self.points = domain.wrap(rows)
        self.origins = _check_origins(origins, rows.shape, domain)
        self._total = total_weight(self.weights, len(rows))
        if domain.folded.size:
            domain.check_inside(drop_weightless(self.points, self.weights)[0])
            if self.bandwidth.ndim == 2:
                raise ValueError(
                    "A bandwidth matrix cannot be combined with bounds or period, as a "
                    "tilted kernel is not its own mirror image. Give one bandwidth a "
                    "column."
                )
        self._sums.check_limits()

    @property
    def domain(self) -> Domain:
        """Where the columns lie: see `bounds` and `period`."""
        return self._domain

    @property
    def rows(self) -> FloatArray:
        """The row that each kernel stands for: its origin, or else its centre."""
        return self.points if self.origins is None else self.origins

    def _sums_on(
        self, points: FloatArray, weights: FloatArray | None, scales: FloatArray | None
    ) -> KernelSums:
        return KernelSums(
            points,
            weights,
            self.kernel,
            self.bandwidth,
            self._domain,
            self.rtol,
            scales,
        )

    @derived
    def _weighty(self) -> tuple[FloatArray, FloatArray | None, FloatArray | None]:
        """The points of positive weight, with their weights and scales."""
        scales = self.scales
        if scales is not None:
            scales = drop_weightless(scales, self.weights)[0]
        return *drop_weightless(self.points, self.weights), scales

    @derived
    def _sums(self) -> KernelSums:
        return self._sums_on(*merge_copies(*self._weighty))

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        X, copies = self._domain.wrap(X), None
        if self._sums.n_points < self._n_terms:  # then queries tend to repeat too
            X, copies = find_distinct(X, workers)
        logs = self._sums.logs(Queries(X), workers) - math.log(self._total)
        return logs if copies is None else logs[copies.labels]

    def _held_out(
        self, X: FloatArray, removed: FloatArray, workers: Workers
    ) -> FloatArray:
        # Copies are merged, so that one point can give up the weight of them all.
        points, weights, scales = self._weighty
        rows = drop_weightless(self.rows, self.weights)[0]
        X, n = self._domain.wrap(X), len(rows)
        copies = find_distinct(np.vstack([rows, X]), workers)[1]
        places = np.arange(n + len(X)) if copies is None else copies.labels
        totals = np.bincount(places[:n], weights).astype(np.float64)
        sums = self._sums
        if min(len(totals), sums.n_points) < n:
            firsts = np.unique(places[:n], return_index=True)[1]
            scales = None if scales is None else scales[firsts]
            sums = self._sums_on(points[firsts], totals, scales)
        own = np.minimum(places[n:], len(totals) - 1)
        removed = np.minimum(removed, totals[own]) * (places[n:] == own)
        logs = sums.logs(Queries(X, None, own, totals[own] - removed), workers)
        remaining = self._total - removed
        return logs - np.log(np.where(remaining > 0, remaining, 1))

    @derived
    def _tables(self) -> tuple[FloatArray, IndexArray]:
        return cumulative_tables([np.asarray(self.weights)])

    def _draw(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        return draw_in_blocks(self._draw_block, n_samples, self.n_features, rng)

    def _draw_block(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        if self.weights is None:
            chosen = rng.integers(len(self.points), size=n_samples)
        else:
            chosen = draw_from_tables(*self._tables, n_samples, rng)[:, 0]
        draws, sums = self.points.take(chosen, axis=0), self._sums
        noise = KERNELS[self.kernel].draw(n_samples, self.n_features, rng)
        noise *= sums.widths
        if self.scales is not None:
            noise *= self.scales.take(chosen)[:, None]
        with np.errstate(over="ignore"):
            draws += noise if sums.factor is None else noise @ sums.factor.T
        if sums.widths.max() > _HARMLESS_WIDTH:
            np.nan_to_num(draws, copy=False)
        return self._domain.fold(draws)


def _check_origins(
    origins: Any, shape: tuple[int, ...], domain: Domain
) -> FloatArray | None:
    if origins is None:
        return None
    rows = check_rows(origins, shape[1], name="origins")
    if rows.shape != shape:
        raise ValueError(
            f"origins must have the shape of points, {shape}, got {rows.shape}."
        )
    return domain.wrap(rows)


def _check_scales(scales: Any, n_points: int, kernel: str) -> FloatArray | None:
    if scales is None:
        return None
    if kernel != "gaussian":
        raise ValueError(f"scales need kernel='gaussian', got {kernel!r}.")
    factors = check_vector("scales", scales, n_points)
    if not 1 / _LARGEST_SCALE <= factors.min() <= factors.max() <= _LARGEST_SCALE:
        raise ValueError(
            f"scales must be from {1 / _LARGEST_SCALE:g} to {_LARGEST_SCALE:g}, got "
            f"values from {factors.min():g} to {factors.max():g}."
        )
    return factors


def check_bandwidth(bandwidth: Any, n_features: int) -> FloatArray:
    """Return one width a column, or the kernel's covariance."""
    if np.ndim(bandwidth) >= 2:
        return check_covariance("A bandwidth matrix", bandwidth, n_features).values
    widths = check_per_column("bandwidth", bandwidth, n_features)
    if not SMALLEST_BANDWIDTH <= widths.min() <= widths.max() <= LARGEST_BANDWIDTH:
        raise ValueError(
            f"bandwidth must be from {SMALLEST_BANDWIDTH:g} to {LARGEST_BANDWIDTH:g}, "
            f"got {widths}. Rescale the data."
        )
    return widths
