"""Flag rows whose density is low."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin
from typing_extensions import Self

from .._base.estimator import atomic
from .._checks import check_number
from .._data.frames import Table, columns_of
from .._persistence import derived
from .._typing import FloatArray, IndexArray
from ..distributions import Distribution
from .any_density import fit_density
from .gaps import GapScale, missing_cells
from .held_out import (
    HeldOutRows,
    find_rows,
    held_out_scores,
    leave_out,
    threshold,
    unseen_by,
)
from .units import conditionable
from .wrapper import DensityWrapper


class DensityOutlierDetector(OutlierMixin, DensityWrapper):
    r"""Flag rows that lie where the density of the training rows is low.

    A row is an outlier if :math:`\log p(x)` is below `offset_`. A density overrates
    the rows that it was fitted to, so a training row is scored without itself, and
    `offset_` is a quantile of those held-out scores. Training rows and fresh ones are
    then both flagged at the rate `contamination`.

    Parameters
    ----------
    estimator : estimator, default=None
        Any density with `fit` and `score_samples`, or a pipeline or parameter search
        that ends in one. By default ``ParzenKDE()``, or `TableDensity` if `X` has
        gaps or categories. A ``FrozenEstimator`` is not refitted: `fit` then sets the
        threshold, from rows that the density must not have seen.
    contamination : float, default=0.05
        The share of normal rows to flag, in (0, 0.5]. From N rows, no rate below
        1 / (N + 1) can be set.

    Attributes
    ----------
    estimator_ : estimator
        The density, fitted to all training rows.
    offset_ : float
        The threshold on `score_samples`, for a row without gaps.
    held_out_ : dict
        A 64-bit hash of each distinct training row, and what scores and explains it
        without itself.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if `X` had string names.

    Notes
    -----
    The held-out scores are leave-one-out scores for labels, or if the density has them
    and there are at least 100 distinct rows a column. Otherwise they come from
    cross-validation: 3 to 10 more fits, or up to 100 if there are about as many rows
    as columns. Leave-one-out scores can only flatter, so they are still used if they
    give the lower threshold. Copies and near copies of a row are held out together,
    unless the columns take so few values that fresh rows will coincide too.

    A row with gaps is scored by the density of its other cells, against a threshold
    for just those columns. So it is not an outlier for having gaps.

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
    >>> detector = DensityOutlierDetector().fit(X)
    >>> detector.predict([[0, 0], [4, -4]])
    array([ 1, -1])
    >>> detector.explain([[0.5, 5.0]]).argmax(axis=1)
    array([1])
    """

    held_out_: HeldOutRows | None

    def __init__(self, estimator: Any = None, contamination: float = 0.05) -> None:
        self.estimator = estimator
        self.contamination = contamination

    @atomic
    def fit(
        self,
        X: ArrayLike,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Estimate the density of the rows, and the threshold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows, nearly all of them normal.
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
        density = self._new_density(X)
        data, _ = self._check_training(X, density, sample_weight, params).with_weight()
        self.estimator_ = fit_density(density, data)
        self._record_units(self.estimator_, data.table)
        self.held_out_, rows, scores, weights = held_out_scores(
            density, self.estimator_, data, rate, self._log_likelihoods
        )
        self.contamination_ = rate
        self.offset_ = threshold(self._on_one_scale(scores, rows), weights, rate)
        return self

    def fit_predict(self, X: ArrayLike, y: None = None, **params: Any) -> IndexArray:
        """Fit, and tell the outliers among the training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : None
            Ignored.
        **params : dict
            The other arguments of `fit`.

        Returns
        -------
        is_inlier : ndarray of shape (n_samples,)
            The same as ``fit(X).predict(X)``.
        """
        return self.fit(X, **params).predict(X)

    def _scores(self, table: Table) -> FloatArray:
        known = self.held_out_
        if known is None:
            return self._log_likelihoods(self.estimator_, table)
        places, is_known = find_rows(known, table)
        if not is_known.any():
            return self._log_likelihoods(self.estimator_, table)
        scores = known["scores"][places]
        if (rows := np.flatnonzero(np.isnan(scores) & is_known)).size:
            removed = known["removed"][places[rows]]
            scores[rows] = leave_out(self.estimator_, table.take(rows), removed)
        if (rows := np.flatnonzero(~is_known)).size:
            scores[rows] = self._log_likelihoods(self.estimator_, table.take(rows))
        return scores

    @derived
    def _gap_scale(self) -> GapScale:
        return GapScale(self._joint, self.contamination_)

    def _on_one_scale(self, scores: FloatArray, table: Table) -> FloatArray:
        """Return the scores that rows with gaps would have, as unusual whole rows."""
        if not self._scores_marginals(self.estimator_):
            return scores
        missing = missing_cells(table)
        return self._gap_scale.as_whole(scores, missing) if missing.any() else scores

    def score_samples(self, X: ArrayLike) -> FloatArray:
        """Compute the log density of each row; the lower, the more abnormal.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to judge. One that equals a training row gets its held-out score.

        Returns
        -------
        log_density : ndarray of shape (n_samples,)
            For this package's densities, of the proper version that `score` uses.
        """
        return self._scores(self._queries(X))

    def decision_function(self, X: ArrayLike) -> FloatArray:
        """Compute each row's log density minus its threshold.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to judge.

        Returns
        -------
        margin : ndarray of shape (n_samples,)
            Negative for an outlier. Without gaps it is ``score_samples - offset_``.
        """
        table = self._queries(X)
        margins = self._on_one_scale(self._scores(table), table) - self.offset_
        return np.nan_to_num(margins, posinf=0, neginf=-np.inf)  # nothing was seen

    def predict(self, X: ArrayLike) -> IndexArray:
        """Tell outliers from normal rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to judge.

        Returns
        -------
        is_inlier : ndarray of shape (n_samples,)
            -1 for an outlier and 1 for a normal row.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def explain(self, X: ArrayLike) -> FloatArray:
        """Measure how surprising each cell is, given the rest of its row.

        It needs a density of this package that has conditionals. A training row is
        judged by a fit to two thirds of the rows or more, which has not seen it.
        `ParzenKDE` makes its three such fits at the first call that needs them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to explain.

        Returns
        -------
        surprise : ndarray of shape (n_samples, n_features)
            Minus the log of each cell's two-sided tail probability, and 0 for a gap.
            The largest in a row is the cell to blame.
        """
        table = self._queries(X)
        joints, judges = [self._joint], np.zeros(len(table.values), np.intp)
        if self.held_out_ is not None:
            places, is_known = find_rows(self.held_out_, table)
            if is_known.any():
                others, folds = self._fold_joints
                joints += others
                judges[is_known] = 1 + folds[places[is_known]]
        surprise = np.empty(table.values.shape)
        for judge in np.unique(judges):
            rows = np.flatnonzero(judges == judge)
            surprise[rows] = _surprise(joints[judge], table.take(rows).values)
        return surprise

    @derived
    def _fold_joints(self) -> tuple[list[Distribution], IndexArray]:
        """A few distributions, and for each training row one that has not seen it."""
        assert self.held_out_ is not None
        fits, folds = unseen_by(self.held_out_, self.estimator_, self._feature_names())
        return list(map(conditionable, fits)), folds


def _surprise(joint: Distribution, rows: Any) -> FloatArray:
    """Return minus the log of each cell's tail probability, given its row."""
    tails = [
        joint.conditionals(rows, j).tail_probability(cells)
        for j, cells in enumerate(columns_of(rows))
    ]
    least = np.finfo(np.float64).tiny
    return 0.0 - np.log(np.nan_to_num(np.column_stack(tails), nan=1.0).clip(least))
