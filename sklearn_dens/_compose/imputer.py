"""Fill gaps from their conditional distribution."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from typing_extensions import Self

from .._base.estimator import atomic
from .._checks import check_option
from .._data.frames import as_frame
from .._typing import RandomStateLike
from ..distributions._base import STRATEGIES
from .conditioning import ConditioningWrapper
from .filling import fill_table
from .gaps import missing_cells


class DensityImputer(OneToOneFeatureMixin, TransformerMixin, ConditioningWrapper):
    """Fill each gap from its distribution given the rest of its row.

    Parameters
    ----------
    estimator : estimator, default=None
        A density of this package that has conditionals. By default, `TableDensity`.
        One that takes no missing values is fitted to the complete rows.
    strategy : {"mean", "median", "draw"}, default="mean"
        The mean (the likeliest label, for a category), the median, or a joint draw of
        the row's gaps. Draws with several seeds give multiple imputation.
    random_state : int, RandomState, Generator or None, default=None
        Decides the draws, and the fit of the default density.

    Attributes
    ----------
    estimator_ : estimator
        The fitted density.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had string names.

    References
    ----------
    - Ghahramani, Z. and Jordan, M. I. (1994). Supervised learning from incomplete data
      via an EM approach.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_dens import DensityImputer, GaussianDensity
    >>> X = [[0, 0], [1, 2], [2, 1], [3, 3]]
    >>> DensityImputer(GaussianDensity()).fit(X).transform([[4, np.nan]])
    array([[4. , 3.5]])
    """

    def __init__(
        self,
        estimator: Any = None,
        strategy: str = "mean",
        random_state: RandomStateLike = None,
    ) -> None:
        self.estimator = estimator
        self.strategy = strategy
        self.random_state = random_state

    @atomic
    def fit(
        self,
        X: ArrayLike,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Estimate the joint density of the columns.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows, which may have gaps.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row was seen.
        **params : dict
            Metadata for the density's `fit`.

        Returns
        -------
        self : object
            The fitted estimator. If the fit fails, it is left as it was.
        """
        check_option("strategy", self.strategy, STRATEGIES)
        density = self._new_density(X)
        data = self._check_training(X, density, sample_weight, params)
        self._fit_joint(density, data)
        return self

    def transform(self, X: ArrayLike) -> Any:
        """Fill the gaps, and leave every other cell as it is.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with gaps.

        Returns
        -------
        filled : array or frame of shape (n_samples, n_features)
            A frame of the same kind if `X` is one. A column of integers becomes one of
            floats if a gap is filled with a fraction.
        """
        table = self._queries(X)
        missing = missing_cells(table)
        completed = np.empty((0, missing.shape[1]))
        if missing.any():
            rows = table.take(np.flatnonzero(missing.any(axis=1))).values
            completed = self._joint.impute(rows, self.strategy, self.random_state)
        kinds = getattr(self.estimator_, "feature_kinds_in_", None)
        given = table.values if as_frame(X) is None and kinds is None else X
        return fill_table(given, missing, completed, kinds)
