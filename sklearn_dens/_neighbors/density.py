"""The K-nearest-neighbour density estimate."""

import math

import numpy as np
from numpy.typing import ArrayLike

from .._base.estimator import DensityEstimator
from .._checks import check_integer, check_option, check_per_column
from .._data.weights import as_frequencies, total_weight
from .._persistence import derived, public
from .._typing import FloatArray
from ..distributions._nearest_neighbor import TaperedDensity
from .estimator import NeighborsEstimator


@public("sklearn_dens")
class KNNDensity(DensityEstimator, NeighborsEstimator):
    r"""Density from the distance to the K-th nearest training row.

    `score_samples` is the logarithm of the textbook estimate

    .. math:: p(x) = \frac{K}{N V(r)},

    where :math:`V(r)` is the volume of the Euclidean ball around x that reaches K
    of the N training rows. If those K > 1 rows are copies of one point, or r is 0,
    the ball grows to the next distinct row, and K counts every row in it.

    That estimate has no finite integral, and its likelihood always prefers K = 1.
    So `score` and `sample` use a proper version of it; see the notes.

    Parameters
    ----------
    n_neighbors : int or "auto", default="auto"
        K, in units of sample weight. "auto" is :math:`N^{4 / (d + 4)}` for d
        columns, but at most :math:`\sqrt{N}`, and at least 5 if N is 10 or more.
    constant_scale : float or array-like of shape (n_features,), default=1.0
        Used only if all training rows are equal: a ball that finds no next row
        grows to the length of this vector.
    n_threads : int, default=None
        The most threads to use. None means all that the process may use.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    n_neighbors_ : int
        The K in use.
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
    row to the next distinct one.

    The integral comes from importance sampling with a fixed seed, on first use.
    Its error shifts the log density of all rows alike: by about 0.01 with a few
    columns, and 0.1 with 64. Draws come from rejection sampling. Both are rough for
    K from 2 to about 10 in 64 or more columns of unstructured noise.

    Distances mix the columns, so give them comparable units.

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
        constant_scale: ArrayLike = 1.0,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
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
        removed = self._left_out()
        return self._log_density(self._rows, removed)

    def _fit(self, X: FloatArray, weights: FloatArray | None) -> None:
        weights = as_frequencies(weights)
        n_rows, n_features = X.shape
        if isinstance(self.n_neighbors, str):
            check_option("n_neighbors, if not an integer,", self.n_neighbors, ["auto"])
            k = _automatic_k(total_weight(weights, n_rows), n_features)
        else:
            k = check_integer("n_neighbors", self.n_neighbors)
        scales = check_per_column("constant_scale", self.constant_scale, n_features)
        self._lone_radius = math.hypot(*scales)
        self._remember(X, weights, k, stacklevel=5)

    def _log_density(
        self, X: FloatArray, removed: FloatArray | None = None
    ) -> FloatArray:
        balls = self._neighborhood.balls(
            X, self.n_neighbors_, self._lone_radius, self._workers(), removed
        )
        return self._neighborhood.log_density(balls, removed)

    def _proper_log_density(self, X: FloatArray) -> FloatArray:
        return self._tapered.log_density(X, self._workers())

    def _proper_leave_one_out(self) -> FloatArray:
        """Return `score_leave_one_out` on the scale of `_proper_log_density`."""
        removed = self._left_out()
        return self._tapered.log_density(self._rows, self._workers(), removed)

    def _draw(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        return self._tapered.draw(n_samples, rng, self._workers())

    def _left_out(self) -> FloatArray:
        """Return the weight that leaving each row out removes."""
        self._check_fitted()
        if (total := self._neighborhood.total) <= 1:
            raise ValueError(
                "Leaving one out needs more than one training row, got "
                f"n_samples = {total:g}."
            )
        if self._weights is None:
            return np.ones(len(self._rows))
        return np.minimum(self._weights, 1)

    @derived
    def _tapered(self) -> TaperedDensity:
        return TaperedDensity(
            self._neighborhood, self.n_neighbors_, self._lone_radius, self._workers()
        )


def _automatic_k(total: float, n_features: int) -> int:
    """Follow the rate of least squared error, as far as a search stays quick."""
    total = round(total)
    k = round(min(total, 1e30) ** min(4 / (n_features + 4), 0.5))
    return max(k, min(5, total // 2), 1)
