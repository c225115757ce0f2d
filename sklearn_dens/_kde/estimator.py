"""The kernel density estimator."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base.density import HeldOutDensity
from .._checks import check_number, check_option
from .._data.robust import median_and_scale
from .._data.source import Batch, PartitionedQuery, Source
from .._data.weights import total_weight
from .._persistence import derived
from .._typing import FloatArray
from ..distributions import Distribution, KernelMixture, Mixture
from ..distributions._background import Background
from ..distributions._kernels import KERNELS
from .rules import RULES, choose_bandwidth


class ParzenKDE(HeldOutDensity):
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
    resolution : "auto", float or one a column, default="auto"
        The step to which each column was recorded; 0 is exact.
    constant_scale : "auto", float or one a column, default="auto"
        The standard deviation that a rule assumes for a constant column: 1 if "auto",
        and at most half of its period, or of the distance between its bounds.
    n_threads : int, default=None
        None uses every core, within ``OMP_NUM_THREADS`` and threadpoolctl's limits.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    bandwidth_ : ndarray of shape (n_features,) or (n_features, n_features)
        One bandwidth a column, or the matrix if one was given.
    distribution_ : KernelMixture
        The fitted distribution.
    resolution_ : ndarray of shape (n_features,) or None
        The step of each column; None if the fit had no use for it.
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

    References
    ----------
    - Parzen, E. (1962). On estimation of a probability density function and mode.
    - Silverman, B. W. (1986). *Density Estimation for Statistics and Data Analysis*.

    Examples
    --------
    >>> from sklearn_dens import ParzenKDE
    >>> kde = ParzenKDE(bandwidth=1.0).fit([[0], [1], [3]])
    >>> kde.score_samples([[2], [100]]).round(3).tolist()
    [-1.719, -4706.518]
    """

    resolution_: FloatArray | None

    def __init__(
        self,
        bandwidth: str | ArrayLike = "loo",
        kernel: str = "gaussian",
        rtol: float = 1e-10,
        bounds: Any = None,
        period: Any = None,
        *,
        resolution: Any = "auto",
        constant_scale: Any = "auto",
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.rtol = rtol
        self.bounds = bounds
        self.period = period
        self.resolution = resolution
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
        estimate, weights = self.distribution_, self.distribution_.weights
        n_rows = len(estimate.points)
        if total_weight(weights, n_rows) <= 1:
            raise ValueError("Leaving one out needs more than one observation, got 1.")
        removed = np.ones(n_rows) if weights is None else np.minimum(weights, 1)
        return estimate._held_out(estimate.points, removed, self._workers())

    def _check_parameters(self) -> None:
        if isinstance(self.bandwidth, str):
            check_option("bandwidth", self.bandwidth, RULES)
        check_option("kernel", self.kernel, KERNELS)
        check_number("rtol", self.rtol, 0, 1)

    def _fit(self, source: Source) -> None:
        bandwidth, self.resolution_ = self._by_position("bandwidth"), None
        # A sample holds each column's extremes, so it checks the bounds for all rows.
        sample = source.sample(None if isinstance(bandwidth, str) else 1)
        if isinstance(bandwidth, str):
            bandwidth = self._apply_rule(bandwidth, source, sample)
        estimate = partial(
            KernelMixture,
            bandwidth=bandwidth,
            kernel=self.kernel,
            bounds=self._by_position("bounds"),
            period=self._by_position("period"),
            rtol=self.rtol,
        )
        rows = source if isinstance(source, Batch) else sample
        self._store(estimate(rows.X, weights=rows.weights.frequencies))
        self.bandwidth_ = self.distribution_.bandwidth.copy()
        self.constant_scale_ = self._constant_scale()
        if rows is not source:
            arguments = self.__dict__.pop("distribution_")._arguments()
            share = partial(_log_share, arguments, source.weights.total)
            self._partitioned = PartitionedQuery(source, share, np.logaddexp, _as_it_is)

    def _apply_rule(self, rule: str, source: Source, sample: Batch) -> FloatArray:
        share, weights = len(sample.X) / source.weights.n_rows, sample.weights.given
        if weights is not None:
            weights = source.weights.scale_up(weights) * share
        schema = self._schema(sample.X, weights)
        X = schema.domain.wrap(sample.X)
        schema.domain.check_inside(X)
        deviations = choose_bandwidth(rule, X, weights, schema, share, self._workers())
        if rule in ("loo", "sj"):
            self.resolution_ = schema.resolution
        with np.errstate(over="ignore"):
            return deviations / KERNELS[self.kernel].axis_deviation(X.shape[1])

    @derived
    def _proper(self) -> Distribution:  # type: ignore[override]
        """The estimate, with a background if the kernel leaves gaps."""
        estimate = self.distribution_
        if not KERNELS[estimate.kernel].is_compact:
            return estimate
        centre, scale = median_and_scale(estimate.points, estimate.weights)
        scale = np.where(scale > 0, scale, self.constant_scale_)
        total = total_weight(estimate.weights, len(estimate.points))
        return Mixture(
            [total, 1], [estimate, Background(centre, scale, estimate.domain)]
        )


def _log_share(
    arguments: dict[str, Any], total: float, batch: Batch, queries: FloatArray
) -> FloatArray:
    """Return the log of what one partition adds to the density."""
    rows: dict[str, Any] = {"points": batch.X, "weights": batch.weights.frequencies}
    part = KernelMixture(**arguments | rows)
    return part.logpdf(queries) + (math.log(batch.weights.total) - math.log(total))


def _as_it_is(method: str, log_density: FloatArray) -> FloatArray:
    return log_density
