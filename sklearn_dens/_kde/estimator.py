"""The kernel density estimator."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cholesky, solve_triangular

from .._base.estimator import DensityEstimator
from .._checks import check_number, check_option, check_per_column
from .._data.domain import Domain
from .._data.weights import as_frequencies, drop_weightless, total_weight
from .._native.discrete import draw_from_tables
from .._native.kernel_sum import KernelSum, Queries
from .._native.threads import Workers
from .._persistence import derived, public
from .._typing import FloatArray
from ..distributions import _kernels as kernel_shapes
from ..distributions._background import (
    Background,
    background_cdf,
    fit_background,
    mix_in,
)
from ..distributions._images import check_image_count, folded_sums
from .parameters import check_bandwidth, check_domain, check_whitened, check_widths
from .rules import RULES, choose_bandwidth

_VALUES_PER_DRAW = 2**22  # at once; Ctrl-C is seen between blocks
_HARMLESS_WIDTH = 1e280  # narrower kernels cannot carry a draw out of float64's range


@public("sklearn_dens")
class ParzenKDE(DensityEstimator):
    r"""Kernel density estimate, with a relative error bound at every query.

    .. math:: p(x) = \frac{1}{N} \sum_n w_n K_h(x - x_n), \qquad N = \sum_n w_n

    Parameters
    ----------
    bandwidth : str, float or array-like, default="loo"
        The width of the kernel in the units of the data: one number, or one a
        column. A matrix is the kernel's covariance. Or a rule, which gives every
        kernel the same variance along each axis:

        - "loo": maximise a leave-one-out likelihood that is robust to outliers,
          ties and rounding.
        - "scott": ``sd * n ** (-1 / (d + 4))``.
        - "silverman": ``0.9 * min(sd, IQR / 1.34) * n ** (-1 / (d + 4))``.
        - "sj": Sheather-Jones for each column, at Scott's rate in n, and no less
          than 0.7 of the step to which the column was rounded.

    kernel : str, default="gaussian"
        For "gaussian" the bandwidth is the standard deviation, and for "box" the
        side of a closed cube. For "tophat", "epanechnikov", "linear" and "cosine"
        it is the radius of the support, and for "exponential" the decay length.
    rtol : float, default=1e-10
        Every log density is within this of the exact one, plus a few roundings of
        its own size. 0 means to rounding.
    bounds : (low, high) or one such pair a column, default=None
        The kernel is reflected at these, so all mass stays inside. None is an open
        side.
    period : float or one a column, default=None
        The kernel wraps around with this period. None is an ordinary column.
    constant_scale : float or array-like of shape (n_features,), default=1.0
        The standard deviation that a rule assumes for a constant column; at most
        half of the column's period, or of the distance between its bounds.
    n_threads : int, default=None
        None uses every core, within ``OMP_NUM_THREADS`` and threadpoolctl's limits.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    bandwidth_ : ndarray of shape (n_features,) or (n_features, n_features)
        One bandwidth a column, or the matrix if one was given.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had string names.

    See Also
    --------
    KNNDensity : An estimate whose width adapts to the data.
    HistogramDensity : An estimate that does not keep the training rows.

    Notes
    -----
    A compact kernel is zero in the gaps between rows. So for those kernels `score`
    mixes in a Cauchy background with the weight of one observation.

    Examples
    --------
    >>> from sklearn_dens import ParzenKDE
    >>> kde = ParzenKDE(bandwidth=1.0).fit([[0], [1], [3]])
    >>> kde.score_samples([[2], [100]]).round(3).tolist()
    [-1.719, -4706.518]
    """

    def __init__(
        self,
        bandwidth: str | ArrayLike = "loo",
        kernel: str = "gaussian",
        rtol: float = 1e-10,
        bounds: Any = None,
        period: Any = None,
        *,
        constant_scale: ArrayLike = 1.0,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.rtol = rtol
        self.bounds = bounds
        self.period = period
        self.constant_scale = constant_scale
        self.n_threads = n_threads
        self.verbose = verbose

    def score_leave_one_out(self) -> FloatArray:
        """Compute each training row's log density with that observation removed.

        A row gives up a weight of 1, or all of its weight if that is less.

        Returns
        -------
        log_density : ndarray of shape (n_samples,)
            One value for each row given to `fit`, in the same order.
        """
        self._check_fitted()
        if self._total_weight <= 1:
            raise ValueError("Leaving one out needs more than one observation, got 1.")
        return self._leave_one_out()[0]

    def _check_parameters(self) -> None:
        if isinstance(self.bandwidth, str):
            check_option("bandwidth", self.bandwidth, RULES)
        check_option("kernel", self.kernel, kernel_shapes.KERNELS)
        check_number("rtol", self.rtol, 0, 1)

    def _fit(self, X: FloatArray, weights: FloatArray | None) -> None:
        n_features = X.shape[1]
        self._kernel, self._rtol = self.kernel, float(self.rtol)
        self._constant_scale = check_per_column(
            "constant_scale", self.constant_scale, n_features
        )
        self._ends = tuple(check_domain(self.bounds, self.period, n_features))
        rows = np.empty(X.shape)  # copied in parts, so that Ctrl-C need not wait
        Workers(1).map(lambda part: np.copyto(rows[part], X[part]), len(X), n_features)
        self._rows, self._weights = self._domain.wrap(rows), as_frequencies(weights)
        rows, weights = drop_weightless(self._rows, self._weights)
        is_folded = self._domain.folded.size > 0
        if is_folded and not (inside := self._domain.contains(rows)).all():
            raise ValueError(
                f"X must lie within bounds={self.bounds!r}, got {rows[~inside][0]}."
            )

        if isinstance(self.bandwidth, str):
            deviations = choose_bandwidth(
                self.bandwidth,
                rows,
                weights,
                self._domain,
                self._constant_scale,
                self._workers(),
            )
            with np.errstate(over="ignore"):
                self.bandwidth_ = check_widths(deviations / self._axis_deviation)
        else:
            self.bandwidth_ = check_bandwidth(self.bandwidth, n_features)
        if is_folded:
            if self.bandwidth_.ndim == 2:
                raise ValueError(
                    "A bandwidth matrix cannot be combined with bounds or period, as a "
                    "tilted kernel is not its own mirror image. Give one bandwidth a "
                    "column."
                )
            check_image_count(self._source, self._domain, self._widths, self._rtol)
        elif self.bandwidth_.ndim == 2:
            check_whitened(self._source.box)

    def _log_density(self, X: FloatArray) -> FloatArray:
        X = self._domain.wrap(X)
        return self._log_sums(Queries(X)) - math.log(self._total_weight)

    def _proper_log_density(self, X: FloatArray) -> FloatArray:
        return self._made_proper(self._log_density(X), X, self._total_weight)

    def _leave_one_out(self) -> tuple[FloatArray, FloatArray | float]:
        """Return each training row's held-out log density, and the weight behind it."""
        weights, n_rows = self._weights, len(self._rows)
        if weights is None:
            queries = Queries(self._rows, None, np.arange(n_rows), np.zeros(n_rows))
            return self._log_sums(queries) - math.log(n_rows - 1), n_rows - 1
        # A weightless row is not among the points, so it changes no point's weight.
        own = np.maximum(np.cumsum(weights > 0) - 1, 0)
        removed = np.minimum(weights, 1)
        kept = weights[weights > 0][own] - removed
        remaining = self._total_weight - removed
        log_sums = self._log_sums(Queries(self._rows, None, own, kept))
        return log_sums - np.log(np.where(remaining > 0, remaining, 1)), remaining

    def _proper_leave_one_out(self) -> FloatArray:
        log_density, remaining = self._leave_one_out()
        return self._made_proper(log_density, self._rows, remaining)

    def _draw(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        step = 1 + _VALUES_PER_DRAW // self.n_features_in_
        if n_samples <= step:
            return self._draw_block(n_samples, rng)
        draws = np.empty((n_samples, self.n_features_in_))
        for start in range(0, n_samples, step):
            block = draws[start : start + step]
            block[:] = self._draw_block(len(block), rng)
        return draws

    def _draw_block(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        if self._weights is None:
            chosen = rng.integers(len(self._rows), size=n_samples)
        else:
            ends = np.array([0, len(self._rows)])
            chosen = draw_from_tables(self._cumulative, ends, n_samples, rng)[:, 0]
        centres = self._rows.take(chosen, axis=0)
        noise = kernel_shapes.draw_noise(
            self._kernel, n_samples, self.n_features_in_, rng
        )
        noise *= self._widths
        if self.bandwidth_.ndim == 2:
            noise = noise @ self._factor.T
        with np.errstate(over="ignore"):
            centres += noise
        if self._widths.max() > _HARMLESS_WIDTH:
            np.nan_to_num(centres, copy=False)
        return self._domain.fold(centres) if self._is_folded else centres

    def _log_sums(self, queries: Queries) -> FloatArray:
        """Return the log of the weighted sum of normalised kernels."""
        if (
            self._is_folded
            and not (inside := self._domain.contains(queries.rows)).all()
        ):
            log_sums = np.full(len(inside), -np.inf)
            log_sums[inside] = self._log_sums(queries.take(np.flatnonzero(inside)))
            return log_sums
        queries = queries._replace(rows=self._whiten(queries.rows))
        sums = folded_sums(
            self._source,
            self._domain,
            queries,
            self._widths,
            self._rtol,
            self._workers(),
        )
        return sums.logs - self._log_volume

    def _made_proper(
        self, log_density: FloatArray, X: FloatArray, weight: float | FloatArray
    ) -> FloatArray:
        """Mix in the background, cut to the domain, if the kernel leaves gaps."""
        if not kernel_shapes.is_compact(self._kernel):
            return log_density
        domain, X, workers = self._domain, self._domain.wrap(X), self._workers()
        below, above = background_cdf(self._background, np.array(domain[:2]))
        # An angle's background is uniform, so that it has no place for a cut.
        lines = ~domain.periodic
        along_lines = Background(
            centre=self._background["centre"][lines],
            scale=self._background["scale"][lines],
        )
        log_mass = np.log(
            np.where(lines, above - below, domain.high - domain.low)
        ).sum()
        mixed = mix_in(log_density, weight, along_lines, X[:, lines], workers, log_mass)
        mixed[~domain.contains(X)] = -np.inf
        return mixed

    def _whiten(self, X: FloatArray) -> FloatArray:
        """Map rows to where the kernel of a bandwidth matrix is round."""
        if self.bandwidth_.ndim == 1:
            return X
        white = np.empty(X.shape)
        centre, factor = self._background["centre"], self._factor

        def solve(rows: slice) -> None:
            with np.errstate(over="ignore"):
                centred = (X[rows] - centre).T
            part = solve_triangular(factor, centred, lower=True, check_finite=False)
            white[rows] = np.nan_to_num(part.T, copy=False, nan=1e308)

        Workers(1).map(solve, len(X), X.shape[1] * (5 + X.shape[1] / 10))
        return white

    @property
    def _axis_deviation(self) -> float:
        return kernel_shapes.axis_deviation(self._kernel, self.n_features_in_)

    @derived
    def _domain(self) -> Domain:
        return Domain(*self._ends)

    @derived
    def _is_folded(self) -> bool:
        return self._domain.folded.size > 0

    @derived
    def _total_weight(self) -> float:
        return total_weight(self._weights, len(self._rows))

    @derived
    def _cumulative(self) -> FloatArray:
        ends = np.cumsum(np.asarray(self._weights))
        return ends / ends[-1]

    @derived
    def _factor(self) -> FloatArray:
        return cholesky(self.bandwidth_, lower=True)

    @derived
    def _widths(self) -> FloatArray:
        """The bandwidth of each column that the compiled loops see."""
        if self.bandwidth_.ndim == 2:
            return np.full(self.n_features_in_, 1 / self._axis_deviation)
        return self._domain.effective_bandwidth(self._kernel, self.bandwidth_)

    @derived
    def _log_volume(self) -> float:
        log_lengths = np.log(self._widths).sum()
        if self.bandwidth_.ndim == 2:
            log_lengths += np.log(np.diag(self._factor)).sum()
        return log_lengths + kernel_shapes.log_volume(self._kernel, self.n_features_in_)

    @derived
    def _source(self) -> KernelSum:
        rows, weights = drop_weightless(self._rows, self._weights)
        return KernelSum(self._whiten(rows), weights, self._kernel, self._widths)

    @derived
    def _background(self) -> Background:
        background = fit_background(self._rows, self._weights, self._constant_scale)
        # A far broader one would have its mass within the bounds lost to rounding.
        widths = self._domain.high - self._domain.low
        background["scale"] = np.minimum(background["scale"], widths)
        return background
