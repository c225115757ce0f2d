"""Flag new rows whose density is low."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, get_tags
from typing_extensions import Self

from .._base.estimator import atomic
from .._checks import check_number
from .._data.robust import sort_column, sorted_quantiles
from .._typing import FloatArray, IndexArray
from .any_density import Training, fit_density, given_to, log_likelihoods
from .chain import Chain
from .folds import N_FOLDS, Folds
from .wrapper import DensityWrapper

# With fewer rows a column, bandwidths tuned on them flatter leave-one-out scores.
_LEAVE_ONE_OUT_ROWS = 100
# This many held-out rows below the threshold fix its rate to 3% of itself.
_ENOUGH_FLAGGED = 1000
_MOST_FOLDS = 100
_TIE = 1e-8  # a score that equals the threshold but for rounding is not below it
_LOWEST_SCORE = -1e300


class DensityOutlierDetector(DensityWrapper):
    r"""Flag new rows that lie where the density of the training rows is low.

    A row is an outlier if :math:`\log p(x)` is below `offset_`, which is set so that
    fresh rows from the training distribution are flagged at the rate
    `contamination`. It is a quantile of held-out scores, since a density overrates
    the rows that it was fitted to. For the same reason, `predict` is meant for new
    rows, as with ``LocalOutlierFactor(novelty=True)``.

    Parameters
    ----------
    estimator : estimator, default=None
        Any density with `fit` and `score_samples`, or a pipeline or parameter search
        that ends in one. By default, ``ParzenKDE()``. A ``FrozenEstimator`` is not
        refitted: `fit` then sets the threshold, from rows that it must not have seen.
    contamination : float, default=0.05
        The share of normal rows to flag, in (0, 0.5]. From N rows, no rate below
        1 / (N + 1) can be set.

    Attributes
    ----------
    estimator_ : estimator
        The density, fitted to all training rows.
    offset_ : float
        The threshold on `score_samples`.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if `X` had string names.

    Notes
    -----
    The held-out scores are leave-one-out scores for labels, or if the density has them
    and there are at least 100 distinct rows a column. Otherwise they come from
    cross-validation: up to ten more fits, or a hundred if there are about as many rows
    as columns. Copies of a row are held out together, unless the columns take so few
    values that fresh rows will coincide too.

    Rows that tie with the threshold are not flagged. So if new labels are more common
    than `contamination`, they count as normal. Transformers before a density of
    labels are not refitted for the held-out scores, which can shift the rate a little.

    References
    ----------
    - Bishop, C. M. (1994). Novelty detection and neural network validation.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_dens import DensityOutlierDetector
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> DensityOutlierDetector().fit(X).predict([[0, 0], [4, -4]])
    array([ 1, -1])
    """

    novelty = True

    def __init__(self, estimator: Any = None, contamination: float = 0.05) -> None:
        self.estimator = estimator
        self.contamination = contamination

    def __sklearn_tags__(self) -> Tags:
        # OutlierMixin would set this too, but brings a fit_predict.
        tags = super().__sklearn_tags__()
        tags.estimator_type = "outlier_detector"
        return tags

    @atomic
    def fit(
        self,
        X: ArrayLike,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Estimate the density of normal rows, and the threshold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Normal rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row was seen; 0 removes a row. A density that takes no
            weights gets repeated rows, and so needs whole numbers.
        **params : dict
            Metadata for the density's `fit`, such as the ``groups`` of a search.

        Returns
        -------
        self : object
            The fitted estimator. If the fit fails, it is left as it was.
        """
        rate = check_number("contamination", self.contamination, 0, 0.5, above=True)
        density = self._new_density()
        data, _ = self._check_training(X, density, sample_weight, params)
        self.estimator_ = fit_density(density, data)
        table, chain = data.table, Chain(self.estimator_)

        folds = Folds(table.values, data.weights)
        if folds.n_parts.sum() < 2:
            raise ValueError(
                "X must hold at least 2 observations, so that one can be held out, "
                "got n_samples=1."
            )
        distinct, tested = table.take(folds.rows), np.arange(len(folds.rows))
        if chain.is_frozen:
            scores, score_weights = (
                log_likelihoods(self.estimator_, distinct),
                folds.weights,
            )
        elif _can_hold_out(chain, folds, self.n_features_in_):
            rows = chain.transform(given_to(self.estimator_, distinct))
            scores = chain.model.held_out_log_likelihood(
                rows, folds.weights / folds.n_parts
            )
            score_weights = folds.weights
        else:
            scores, score_weights, tested = _cross_validate(density, data, folds, rate)
        # Fresh copies of a recurring row share one score. A held-out score a
        # shade above it would flag them all, however common they are.
        recurring = np.flatnonzero(folds.n_parts[tested] > 1)
        if recurring.size:
            final = log_likelihoods(self.estimator_, distinct.take(tested[recurring]))
            scores[recurring] = np.minimum(scores[recurring], final)
        self.offset_ = _threshold(scores, score_weights, rate)
        return self

    def score_samples(self, X: ArrayLike) -> FloatArray:
        """Compute the log density of each row; the lower, the more abnormal.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows.

        Returns
        -------
        log_density : ndarray of shape (n_samples,)
            For this package's densities, of the proper version that `score` uses.
        """
        self._check_fitted()
        table = self._check_table(X, self.estimator_)
        return log_likelihoods(self.estimator_, table)

    def decision_function(self, X: ArrayLike) -> FloatArray:
        """Compute each row's log density minus `offset_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows.

        Returns
        -------
        margin : ndarray of shape (n_samples,)
            Negative for an outlier.
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> IndexArray:
        """Tell outliers from normal rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows.

        Returns
        -------
        is_inlier : ndarray of shape (n_samples,)
            -1 for an outlier and 1 for a normal row.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)


def _can_hold_out(chain: Chain, folds: Folds, n_features: int) -> bool:
    """Return whether a row with one observation removed is as good as a fresh one."""
    if not hasattr(chain.model, "held_out_log_likelihood"):
        return False
    if get_tags(chain.model).input_tags.string:
        return True  # fits to folds would each put a new label at a level of their own
    enough_rows = len(folds.rows) >= _LEAVE_ONE_OUT_ROWS * n_features
    is_bare = not (chain.transformers or chain.searches)
    return is_bare and enough_rows and bool(np.all(folds.weights <= folds.n_parts))


def _n_folds(density: Any, n_rows: int, n_features: int) -> int:
    """Return enough folds for each fit to be nearly as good as the one on all rows.

    Every row matters to a covariance when there are about as many as columns.
    """
    if hasattr(Chain(density).model, "held_out_log_likelihood"):  # it has no covariance
        return N_FOLDS
    wanted = _MOST_FOLDS * min(n_rows, n_features) // max(abs(n_rows - n_features), 1)
    return min(max(wanted, N_FOLDS), _MOST_FOLDS)


def _cross_validate(
    density: Any, data: Training, folds: Folds, rate: float
) -> tuple[FloatArray, FloatArray, IndexArray]:
    """Return held-out scores, their weights and their places in `folds`."""
    scores, weights, places = [], [], []
    n_folds = _n_folds(density, len(folds.rows), data.table.values.shape[1])
    for training, held_out in folds.deal(n_folds):
        if data.weights is None:
            part = data.take(folds.rows.repeat(training.round().astype(np.intp)))
        else:
            part = data.take(folds.rows[training > 0])._replace(
                weights=training[training > 0]
            )
        tested = np.flatnonzero(held_out)
        places.append(tested)
        rows = data.table.take(folds.rows[tested])
        scores.append(log_likelihoods(fit_density(density, part), rows))
        weights.append(held_out[tested])
        if rate * sum(map(len, scores)) >= _ENOUGH_FLAGGED:
            break
    return np.concatenate(scores), np.concatenate(weights), np.concatenate(places)


def _threshold(scores: FloatArray, weights: FloatArray, rate: float) -> float:
    """Return the score that a fresh one falls below at the given rate.

    It falls below the k-th lowest of N with probability k / (N + 1).
    """
    total = float(weights.sum())
    level = max(rate * (total + 1) - 1, 0) / max(total - 1, 1)
    ascending = sort_column(np.maximum(scores, _LOWEST_SCORE), weights)
    return float(sorted_quantiles(*ascending, [level])[0]) - _TIE
