"""One Gaussian, fitted by its moments."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from .._base.criteria import ParametricDensity
from .._base.streaming import SummaryDensity
from .._checks import caller_level, check_integer, check_number, check_option
from .._data.source import Batch, Source
from .._data.weights import Weights
from .._typing import FloatArray
from ..distributions._covariance import COVARIANCE_TYPES, Covariance, check_covariance
from ..distributions._gaussian import Gaussian
from . import gaps
from .floor import floor_covariance
from .moments import Moments, column_variances, is_diagonal


class GaussianDensity(SummaryDensity, ParametricDensity):
    r"""A single Gaussian, fitted by maximum likelihood.

    .. math::
        \mu = \frac{1}{N} \sum_i w_i x_i, \qquad
        \Sigma = \frac{1}{N - \mathrm{ddof}} \sum_i w_i (x_i - \mu)(x_i - \mu)^T,
        \qquad N = \sum_i w_i

    `partial_fit` in any batches gives the same model as one `fit`.

    Cells may be missing. The fit then maximises the likelihood of the observed cells,
    and a row scores the marginal density of its own.

    Parameters
    ----------
    covariance_type : {"full", "diag", "spherical"}, default="full"
        A whole matrix (for at most 10,000 columns), a variance for each column,
        or one variance for all. The last two never build a matrix.
    ddof : {0, 1}, default=0
        0 for the maximum likelihood, 1 for the unbiased covariance.
    shrinkage : float, default=0.0
        The share, from 0 to 1, that is taken off every correlation. It helps when
        there are few rows for the number of columns.
    step_size : float, default=None
        The share of the past, between 0 and 1, that each new row makes the model
        forget: a row followed by k others has weight ``(1 - step_size)**k``, in
        `fit` as in `partial_fit`. A row of weight w counts as w rows in a run.
        None forgets nothing.
    constant_scale : "auto", float or one a column, default="auto"
        The standard deviation of a column that is constant; "auto" is 1. A
        spherical covariance needs it only if every column is.
    n_threads : int, default=None
        The most threads that the compiled loops use. None means every core that
        the process may use.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean.
    covariance_ : ndarray or float
        Of shape (n_features, n_features), of shape (n_features,) or a number,
        according to `covariance_type`.
    n_parameters_ : int
        The number of free parameters in the mean and the covariance.
    distribution_ : sklearn_dens.distributions.Gaussian
        The fitted distribution, for marginals, conditionals and the like.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if `X` had names that are all strings.

    Notes
    -----
    Collinear columns, or fewer rows than columns, make the covariance singular.
    Eigenvalues of the correlation matrix below ``1e-12 * n_features`` are raised
    to that, which leaves every other fit exact, in any units.

    With missing values and a full covariance, `partial_fit` keeps a few rows for each
    pattern of gaps, up to 262,144 numbers. Beyond that, and after `fit`, only their
    expected moments are kept, so later batches give nearly the model of one `fit`.

    References
    ----------
    - Bishop, C. M. (2006). *Pattern Recognition and Machine Learning*, section 2.3.
    - Little, R. J. A. and Rubin, D. B. (2019). *Statistical Analysis with Missing
      Data*.

    Examples
    --------
    >>> from sklearn_dens import GaussianDensity
    >>> model = GaussianDensity().fit([[0, 0], [1, 2], [2, 1], [3, 3]])
    >>> model.mean_
    array([1.5, 1.5])
    >>> model.covariance_
    array([[1.25, 1.  ],
           [1.  , 1.25]])
    >>> model.score_samples([[1, 1]]).round(3)
    array([-1.661])
    """

    def __init__(
        self,
        covariance_type: str = "full",
        ddof: int = 0,
        shrinkage: float = 0.0,
        step_size: float | None = None,
        *,
        constant_scale: Any = "auto",
        n_threads: int | None = None,
    ) -> None:
        self.covariance_type = covariance_type
        self.ddof = ddof
        self.shrinkage = shrinkage
        self.step_size = step_size
        self.constant_scale = constant_scale
        self.n_threads = n_threads

    def _check_parameters(self) -> None:
        check_option("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        check_integer("ddof", self.ddof, 0, 1)
        check_number("shrinkage", self.shrinkage, 0, 1)
        if self.step_size is not None:
            check_number("step_size", self.step_size, 0, 1, above=True, below=True)

    def _decay(self) -> float:
        return -math.log1p(-(self.step_size or 0.0))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit(self, source: Source) -> None:
        ordered = self.step_size is not None
        summary = source.reduce(self._summarize, self._merge, ordered=ordered)
        is_rough = not (summary.get("is_exact", True) or ordered)
        self._fit_summary(summary, source if is_rough else None, is_stream=False)

    def _start(self, batch: Batch) -> None:
        self._fit_summary(self._summarize(batch))

    def _update(self, batch: Batch) -> None:
        batch.before = Weights(self.stream_["n_rows"], self.stream_["weight"])
        super()._update(batch)

    def _summarize(self, batch: Batch) -> Any:
        diagonal = is_diagonal(self.covariance_type, batch.X.shape[1])
        return gaps.summarize_any(batch, diagonal, self._workers(), self._decay())

    def _merge(self, earlier: Any, later: Any) -> Any:
        if gaps.has_only_variances(earlier) != gaps.has_only_variances(later):
            raise ValueError(
                "covariance_type cannot change to or from 'full' between calls of "
                f"partial_fit, got {self.covariance_type!r}. Call fit to start again."
            )
        return gaps.merge_any(earlier, later, self._workers(), self._decay())

    def _fit_gaps(self, summary: gaps.GappySummary, source: Source | None) -> Moments:
        gaps.check_columns(summary, self._feature_names())
        moments, converged = gaps.maximize(summary, self._workers(), source)
        if not converged:
            warnings.warn(
                "The likelihood of the observed cells was still rising when the fit "
                "stopped. Too few rows have some of the columns together.",
                ConvergenceWarning,
                stacklevel=caller_level(),
            )
        if self.covariance_type == "spherical":
            moments = gaps.weigh_by_cells(moments, summary)
        return moments

    def _fit_summary(
        self, summary: Any, source: Source | None = None, is_stream: bool = True
    ) -> None:
        self.stream_ = summary
        if gaps.is_gappy(summary):
            is_kept = not gaps.is_large(summary) and (is_stream or summary["diagonal"])
            summary = self._fit_gaps(summary, source)
            if not is_kept:  # it holds the very rows whose pattern of gaps is rare
                self.stream_ = gaps.fold(summary)
        shape = self._covariance(summary)
        self._store(Gaussian._from_shape(summary["mean"], shape))
        self.mean_ = summary["mean"].copy()
        self.covariance_ = shape.values[()]
        d = len(self.mean_)
        n_free = d * (d + 1) // 2 if shape.kind == "full" else shape.values.size
        self.n_parameters_ = d + n_free

    def _covariance(self, summary: Moments) -> Covariance:
        d = len(summary["mean"])
        covariance = summary["covariance"] * self._bias_correction(summary)
        variances = column_variances(
            {**summary, "covariance": covariance}, self._constant_scale()
        )
        if self.covariance_type == "full":
            covariance *= 1 - float(self.shrinkage)
            return floor_covariance(covariance, variances)
        if self.covariance_type == "diag":
            return check_covariance("the variance of X", variances, d)
        # One variance for all is exact as it stands, unless no column varies.
        varying = summary["extent"] > 0
        shared = np.sum(variances[varying if varying.any() else ~varying] / d)
        return check_covariance("the variance of X", shared, d)

    def _bias_correction(self, summary: Moments) -> float:
        """Return N / (N - ddof), where N is the effective number of observations."""
        n = Weights(summary["n_rows"], summary["weight"]).n_observations
        if half_decay := self._decay() / 2:
            # The squared sum of the geometric weights, over the sum of their squares.
            n = math.tanh(half_decay * summary["duration"]) / math.tanh(half_decay)
        return n / (n - self.ddof) if n > 1 else 1.0  # one row has no spread to correct

    def mahalanobis(self, X: ArrayLike) -> FloatArray:
        """Compute the squared Mahalanobis distance of each row from the mean.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to evaluate.

        Returns
        -------
        distances : ndarray of shape (n_samples,)
            Squared distances, as in :mod:`sklearn.covariance`, in the columns that
            each row has.
        """
        rows = self._check_rows(X)
        distances = self.distribution_._mahalanobis(rows, self._workers())
        suspects = np.flatnonzero(~np.isfinite(distances))
        if (gappy := suspects[np.isnan(rows[suspects]).any(axis=1)]).size:
            rows = rows[gappy]
            peaks = self._log_density(np.where(np.isnan(rows), np.nan, self.mean_))
            distances[gappy] = 2 * np.maximum(peaks - self._log_density(rows), 0)
        return distances
