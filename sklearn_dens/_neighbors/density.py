"""The K-nearest-neighbour density estimate."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._base.density import HeldOutDensity
from .._checks import check_option
from .._data.source import Batch, Source
from .._native.neighbors import Goal
from .._native.threads import Workers
from .._persistence import derived
from .._typing import FloatArray
from ..distributions import NearestNeighbor
from ..distributions._effective_steps import effective_steps
from ..distributions._metrics import LEARNED
from ..distributions._neighborhood import Neighborhood
from .automatic_k import automatic_k
from .estimator import NeighborsEstimator
from .partitions import Offer, neighbor_query


class KNNDensity(HeldOutDensity, NeighborsEstimator):
    r"""Density from the distance to the K-th nearest training row.

    `score_samples` is the logarithm of the textbook estimate

    .. math:: p(x) = \frac{K}{N V(r)},

    where :math:`V(r)` is the volume of the metric's ball around x that reaches K
    of the N training rows. If those K > 1 rows are copies of one point, or r is 0,
    the ball grows to the next distinct row, and K counts every row in it. No ball is
    narrower than the step to which a column was recorded.

    That estimate has no finite integral, and its likelihood always prefers K = 1.
    So `score` and `sample` use a proper version of it; see the notes.

    Parameters
    ----------
    n_neighbors : int or "auto", default="auto"
        K, in units of sample weight. "auto" is :math:`N^{4 / (d + 4)}` for d
        columns, but at most :math:`\sqrt{N}`, and at least 5 if N is 10 or more. It
        counts independent observations, so it grows with survey weights and
        duplicates.
    metric : str, default="minkowski"
        "euclidean", "manhattan", "chebyshev" or "minkowski"; "seuclidean" or
        "mahalanobis", which `fit` learns; "haversine", for (latitude, longitude) in
        radians; or "cosine". With the last two, the density is per unit area of the
        sphere.
    p : float, default=2
        The power of "minkowski", from 1 to infinity. At 2 it is Euclidean.
    resolution : "auto", float or one a column, default="auto"
        The step to which each column was recorded; 0 is exact. Where many rows are
        heaped on round numbers, "auto" is the interval that a heap stands for.
    constant_scale : "auto", float or one a column, default="auto"
        The standard deviation of a constant column, for a metric that is learned. If
        all training rows are equal, a ball grows to the length of this vector. "auto"
        is 1 for each column.
    n_threads : int, default=None
        The most threads to use. None means all that the process may use.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    n_neighbors_ : int
        The K in use.
    effective_metric_ : str
        The metric in use.
    effective_metric_params_ : dict
        Its ``p``, or the ``center`` and ``scale`` that it learned.
    resolution_ : ndarray of shape (n_features,)
        The step of each column.
    distribution_ : NearestNeighbor
        The proper version.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had names that are all strings.

    See Also
    --------
    ParzenKDE : Fixes the volume, and counts the rows in it.

    Notes
    -----
    The proper version multiplies the estimate by :math:`(R / r)^{d + 4}` where r
    exceeds R, the 95% quantile of the training rows' own radii, and divides it by
    its integral. At K = 1, r is also kept above half the distance from the nearest
    row to the next distinct one. Where a column's steps are longer than the balls,
    it is level across each step. Except on a sphere, a point mass such as many rows of
    zeros keeps its share for every K, in a cell that is one step wide. In an exact
    column, the usual gap between values stands for the step.

    The integral comes from importance sampling with a fixed seed, on first use.
    Its error shifts the log density of all rows alike: by about 0.01 with a few
    columns, and 0.1 with 64. Draws come from rejection sampling. Both are rough for
    K from 2 to about 10 in 64 or more columns of unstructured noise.

    Distances mix the columns, so give them comparable units, or use "seuclidean".

    References
    ----------
    - Loftsgaarden, D. O. and Quesenberry, C. P. (1965). A nonparametric estimate of a
      multivariate density function.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_dens import KNNDensity
    >>> model = KNNDensity(n_neighbors=2).fit([[0.0], [3.0], [5.0], [9.0]])
    >>> model.kneighbors([[8.0]])
    (array([[1., 3.]]), array([[3, 2]]))
    >>> np.exp(model.score_samples([[8.0]])).round(4)  # 2 / (4 * 6)
    array([0.0833])
    """

    def __init__(
        self,
        n_neighbors: int | str = "auto",
        *,
        metric: str = "minkowski",
        p: float = 2,
        resolution: Any = "auto",
        constant_scale: Any = "auto",
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.p = p
        self.resolution = resolution
        self.constant_scale = constant_scale
        self.n_threads = n_threads
        self.verbose = verbose

    def score_leave_one_out(self) -> FloatArray:
        """Compute the log density of each training row, without that observation.

        Returns
        -------
        log_density : ndarray of shape (n_samples,)
            `score_samples` of each fitted row, in order, after a weight of 1 (or
            all of its weight, if less) is taken from it.
        """
        self._check_fitted()
        near = self._neighborhood
        if near.total <= 1:
            raise ValueError(
                "Leaving one out needs more than one training row, got "
                f"n_samples = {near.total:g}."
            )
        return self.distribution_._textbook(near.rows, self._workers(), near.left_out())

    def _fit(self, source: Source) -> None:
        self.__dict__.pop("resolution_", None)
        self.__dict__.pop("distribution_", None)
        k: Any = self.n_neighbors
        steps = self._by_position("resolution", "auto")
        if isinstance(k, str) or not isinstance(source, Batch):
            sample = source.sample()
            X, weights = sample.X, sample.weights.frequencies
            schema = self._schema(X, weights)
            steps = effective_steps(schema, X, weights, steps)
            self.resolution_ = steps
        if isinstance(k, str):
            check_option("n_neighbors, if not an integer,", k, ["auto"])
            k = automatic_k(source.weights, sample, schema)
        self._check_k(k, source)
        self._learn_metric(source)
        scales = self._constant_scale()
        if self.metric in LEARNED:
            scales = np.ones(len(scales))
        estimate: Callable[..., NearestNeighbor] = partial(
            NearestNeighbor,
            n_neighbors=k,
            metric=self.metric,
            resolution=steps,
            lone_radius=math.hypot(*scales.tolist()),
            point_masses=True,
            **self.effective_metric_params_,
        )
        if isinstance(source, Batch):
            self._store(estimate(source.X, weights=source.weights.frequencies))
            self._neighborhood  # noqa: B018 (made now, so that its errors come from fit)
            return
        total = source.weights.n_observations

        def decide(method: str, offer: Offer) -> FloatArray:
            near = estimate(offer.rows, weights=offer.frequencies)
            log_share = math.log(offer.frequencies.sum()) - math.log(total)
            return near._textbook(offer.queries, Workers()) + log_share

        metric = self._metric()
        # Two points at least, as a ball that holds only one grows to the next.
        goal = Goal(k, n_points=2, radius=metric.cell_radii(steps).min())
        self._partitioned = neighbor_query(source, goal, metric, len(scales), decide)

    @derived
    def resolution_(self) -> FloatArray:
        """The step to which each column was recorded; found when it is first needed."""
        return self.distribution_.resolution

    @derived
    def _neighborhood(self) -> Neighborhood:  # type: ignore[override]
        with self._workers().as_default():
            return self.distribution_._neighborhood

    def _log_density(self, X: FloatArray) -> FloatArray:
        return self.distribution_._textbook(X, self._workers())
