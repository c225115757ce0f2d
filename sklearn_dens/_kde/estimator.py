"""The kernel density estimator."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base.density import HeldOutDensity, mean_log_likelihood
from .._checks import check_number, check_option
from .._data.nearest import borrow
from .._data.robust import median_and_scale
from .._data.schema import Schema
from .._data.source import Batch, PartitionedQuery, Source
from .._data.sphere import TURN
from .._data.weights import total_weight
from .._native.blas import serial_blas
from .._native.threads import Workers
from .._persistence import derived
from .._typing import FloatArray
from ..distributions import Distribution, KernelMixture, Mixture
from ..distributions._background import Background
from ..distributions._kernel_mixture import check_bandwidth
from ..distributions._kernels import KERNELS
from .default import choose_default, choose_fixed, kernels_of, widened
from .recipe import Recipe
from .rules import RULES, choose_bandwidth
from .selection import Sample
from .sphere import check_on_sphere, choose_on_sphere, on_sphere


class ParzenKDE(HeldOutDensity):
    r"""Kernel density estimate, with a relative error bound at every query.

    .. math:: p(x) = \frac{1}{N} \sum_n w_n K_h(x - x_n), \qquad N = \sum_n w_n

    Parameters
    ----------
    bandwidth : str, float or array-like, default="auto"
        The width of the kernel in the units of the data: one number, or one a
        column. A matrix is the kernel's covariance. Or a rule:

        - "auto": choose by leave-one-out the kernel's shape, its width at each row,
          how to treat the bounds, and whether to shrink the estimate to the covariance
          of the rows; and add a Student-t tail with the weight of one observation.
          For kernels other than the Gaussian, this is "loo".
        - "loo": choose by leave-one-out one width a column, for every row.
        - "scott": ``sd * n ** (-1 / (d + 4))``.
        - "silverman": ``0.9 * min(sd, IQR / 1.34) * n ** (-1 / (d + 4))``.
        - "sj": Sheather-Jones for each column, at Scott's rate in n, and no less
          than 0.7 of the step to which the column was rounded.

        A rule gives every kernel the same variance along each axis.
    kernel : str, default="gaussian"
        For "gaussian" the bandwidth is the standard deviation, and for "box" the
        side of a closed cube. For "tophat", "epanechnikov", "linear" and "cosine"
        it is the radius of the support, and for "exponential" the decay length.
    rtol : float, default=1e-10
        Every log density is within this of the exact one, plus a few roundings of
        its own size. 0 means to rounding.
    bounds : (low, high) or one such pair a column, default=None
        All mass stays inside these: the kernel is reflected, or "auto" may put it on
        the logarithm or logit of the columns. None is an open side.
    period : float or one a column, default=None
        The kernel wraps around with this period. None is an ordinary column.
    metric : {"euclidean", "haversine"}, default="euclidean"
        With "haversine" the columns are latitude and longitude, in radians or, with
        ``period=360``, in degrees. The kernel is von Mises-Fisher, `bandwidth` is
        "auto", "loo" or one angle, and the density is per steradian.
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
        One bandwidth a column, or the matrix if one was given. For "auto" it is the
        typical row's standard deviation along each column.
    distribution_ : Distribution
        A `~sklearn_dens.distributions.KernelMixture`; for "auto", a mixture of that
        and the tail; on the sphere, a
        `~sklearn_dens.distributions.SphericalKernelMixture`.
    resolution_ : ndarray of shape (n_features,) or None
        The step of each column; None if the fit had no use for it.
    unmapped_rows_ : ndarray of shape (n_samples, n_features) or None
        The training rows, if the kernels stand on a map of them.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had string names.

    See Also
    --------
    KNNDensity : An estimate from the distance to the K-th nearest row.
    HistogramDensity : An estimate that does not keep the training rows.

    Notes
    -----
    A compact kernel is zero in the gaps between rows. So for those kernels `score`
    mixes in a Cauchy background with the weight of one observation.

    References
    ----------
    - Parzen, E. (1962). On estimation of a probability density function and mode.
    - Breiman, L., Meisel, W. and Purcell, E. (1977). Variable kernel estimates of
      multivariate densities.
    - Silverman, B. W. (1986). *Density Estimation for Statistics and Data Analysis*.
    - Jones, M. C. (1991). On correcting for variance inflation in kernel density
      estimation.

    Examples
    --------
    >>> from sklearn_dens import ParzenKDE
    >>> kde = ParzenKDE(bandwidth=1.0).fit([[0], [1], [3]])
    >>> kde.score_samples([[2], [100]]).round(3).tolist()
    [-1.719, -4706.518]
    """

    resolution_: FloatArray | None
    unmapped_rows_: FloatArray | None = None

    def __init__(
        self,
        bandwidth: str | ArrayLike = "auto",
        kernel: str = "gaussian",
        rtol: float = 1e-10,
        bounds: Any = None,
        period: Any = None,
        *,
        metric: str = "euclidean",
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
        self.metric = metric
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
        return self._leave_one_out(self.distribution_)

    def leave_one_out_curve(self, factors: ArrayLike) -> FloatArray:
        """Compute the mean of `score_leave_one_out` with wider or narrower kernels.

        All else that `fit` chose stays as it is. The mean is by the rows' weights.

        Parameters
        ----------
        factors : array-like of shape (n_factors,)
            What multiplies the width of every kernel.

        Returns
        -------
        scores : ndarray of shape (n_factors,)
            The mean log density at each factor.
        """
        self._check_fitted()
        weights = kernels_of(self.distribution_).weights
        estimates = (
            widened(self.distribution_, check_number("factors", factor, 0, above=True))
            for factor in np.ravel(factors).tolist()
        )
        logs = map(self._leave_one_out, estimates)
        return np.array([mean_log_likelihood(each, weights) for each in logs])

    def _leave_one_out(self, estimate: Distribution) -> FloatArray:
        kernels = kernels_of(estimate)
        rows = self.unmapped_rows_
        if rows is None:
            rows = (
                kernels.rows if isinstance(kernels, KernelMixture) else kernels.points
            )
        if total_weight(kernels.weights, len(rows)) <= 1:
            raise ValueError("Leaving one out needs more than one observation, got 1.")
        weights = np.ones(len(rows)) if kernels.weights is None else kernels.weights
        return estimate._held_out(rows, weights.clip(max=1), self._workers())

    def _check_parameters(self) -> None:
        check_option("kernel", self.kernel, KERNELS)
        check_option("metric", self.metric, ("euclidean", "haversine"))
        check_number("rtol", self.rtol, 0, 1)
        if self.metric == "haversine":
            check_on_sphere(self.bandwidth, self.kernel, self.bounds, self.period)
        elif isinstance(self.bandwidth, str):
            check_option("bandwidth", self.bandwidth, ("auto", "loo", *RULES))

    def _fit(self, source: Source) -> None:
        has_rule = isinstance(self.bandwidth, str)
        # A sample holds each column's extremes, so it checks the bounds for all rows.
        sample = source.sample(None if has_rule else 1)
        self.constant_scale_, self.resolution_ = self._constant_scale(), None
        if has_rule:
            with serial_blas(self.n_features_in_):
                recipe = self._apply_rule(source, sample)
        else:
            recipe = self._fixed(self._by_position("bandwidth"))
        rows = source if isinstance(source, Batch) else sample
        scales = recipe.scales
        if scales is not None and len(scales) < len(rows.X):  # some have no weight
            scales = np.ones(len(rows.X))
            scales[rows.weights.each > 0] = recipe.scales
        self._store(
            recipe.build(rows.X, weights=rows.weights.frequencies, scales=scales)
        )
        self.bandwidth_ = recipe.bandwidth
        keeps_rows = rows is source and recipe.is_mapped
        self.unmapped_rows_ = rows.X.copy() if keeps_rows else None
        if rows is not source:
            del self.distribution_
            share = partial(_log_share, recipe, sample.X, source.weights.total)
            self._partitioned = PartitionedQuery(source, share, np.logaddexp, _as_it_is)

    def _apply_rule(self, source: Source, sample: Batch) -> Recipe:
        rule, workers = str(self.bandwidth), self._workers()
        share, weights = len(sample.X) / source.weights.n_rows, sample.weights.given
        if weights is not None:
            weights = source.weights.scale_up(weights) * share
        if self.metric == "haversine":
            schema = Schema(
                sample.X, weights, resolution=self._by_position("resolution", "auto")
            )
            self.resolution_ = schema.resolution
            data = Sample(sample.X, weights, schema, share, workers)
            return choose_on_sphere(
                data, rule == "auto", self.period or TURN, self.rtol
            )
        schema = self._schema(sample.X, weights)
        X = schema.domain.wrap(sample.X)
        schema.domain.check_inside(X)
        if rule in ("auto", "loo", "sj"):
            self.resolution_ = schema.resolution
        data = Sample(X, weights, schema, share, workers)
        if rule == "auto" and self.kernel == "gaussian":
            return choose_default(data, self.rtol)
        if rule in RULES:
            deviations = choose_bandwidth(rule, X, weights, schema, share)
        else:
            deviations = choose_fixed(data)
        with np.errstate(over="ignore"):
            return self._fixed(
                deviations / KERNELS[self.kernel].axis_deviation(X.shape[1])
            )

    def _fixed(self, bandwidth: Any) -> Recipe:
        """Return the textbook estimate with this bandwidth."""
        if self.metric == "haversine":
            return on_sphere(bandwidth, self.period or TURN, self.rtol)
        bandwidth = check_bandwidth(bandwidth, self.n_features_in_)
        build = partial(
            KernelMixture,
            bandwidth=bandwidth,
            kernel=self.kernel,
            bounds=self._by_position("bounds"),
            period=self._by_position("period"),
            rtol=self.rtol,
        )
        return Recipe(build, bandwidth.copy())

    @derived
    def _proper(self) -> Distribution:  # type: ignore[override]
        """The estimate, with a background if the kernel leaves gaps."""
        estimate = self.distribution_
        if not (
            isinstance(estimate, KernelMixture) and KERNELS[estimate.kernel].is_compact
        ):
            return estimate
        centre, scale = median_and_scale(estimate.points, estimate.weights)
        scale = np.where(scale > 0, scale, self.constant_scale_)
        total = total_weight(estimate.weights, len(estimate.points))
        return Mixture(
            [total, 1], [estimate, Background(centre, scale, estimate.domain)]
        )


def _log_share(
    recipe: Recipe, sample: FloatArray, total: float, batch: Batch, queries: FloatArray
) -> FloatArray:
    """Return the log of what one partition adds to the density."""
    if (scales := recipe.scales) is not None:
        scales = borrow(scales, sample, batch.X, recipe.bandwidth, Workers())
    part = recipe.build(batch.X, weights=batch.weights.frequencies, scales=scales)
    return part.logpdf(queries) + (math.log(batch.weights.total) - math.log(total))


def _as_it_is(method: str, log_density: FloatArray) -> FloatArray:
    return log_density
