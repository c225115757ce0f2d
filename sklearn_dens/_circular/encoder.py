"""The transformer that lets any model see angles as points on a circle."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from typing_extensions import Self

from .._base.estimator import Estimator, atomic
from .._data.sphere import TURN
from .._native import angles
from .._typing import FloatArray
from ..distributions._arrays import check_rows
from ..distributions._circular import check_period


class CircularEncoder(OneToOneFeatureMixin, TransformerMixin, Estimator):
    r"""Encode each angle as its cosine and sine.

    .. math:: x \mapsto \left(\cos(2\pi x / P), \sin(2\pi x / P)\right)

    Values on either side of the wrap, such as 23:59 and 00:01, become
    neighbours. Whole periods are removed exactly, so a timestamp in seconds with
    ``period=86400`` gives the time of day to full precision.

    Parameters
    ----------
    period : float or array-like of shape (n_features,), default=2π
        A full turn :math:`P`: 360 for degrees, 24 for hours.
    n_threads : int, default=None
        The most threads to use. None means every core that the process may use.

    Attributes
    ----------
    period_ : ndarray of shape (n_features,)
        The period of each column.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    See Also
    --------
    VonMisesFit : The density of angles.

    References
    ----------
    - Fisher, N. I. (1993). *Statistical Analysis of Circular Data*.

    Examples
    --------
    >>> from sklearn_dens import CircularEncoder
    >>> encoder = CircularEncoder(period=24)
    >>> encoder.fit_transform([[0], [6], [36]])
    array([[ 1.,  0.],
           [ 0.,  1.],
           [-1.,  0.]])
    >>> encoder.get_feature_names_out(["hour"])
    array(['hour_cos', 'hour_sin'], dtype=object)
    >>> encoder.inverse_transform([[0.0, -0.3]])
    array([[18.]])
    """

    def __init__(
        self, period: ArrayLike = TURN, *, n_threads: int | None = None
    ) -> None:
        self.period = period
        self.n_threads = n_threads

    @atomic
    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Check the period and record the columns.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Angles.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted encoder.
        """
        n_features = self._check_rows(X, reset=True).shape[1]
        self.period_ = check_period(self._by_position("period", TURN), n_features)
        return self

    def transform(self, X: ArrayLike) -> FloatArray:
        """Encode angles.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Angles, of any size or sign.

        Returns
        -------
        points : ndarray of shape (n_samples, 2 * n_features)
            The cosine and the sine of each column, side by side.
        """
        return angles.encode(self._check_rows(X), self.period_, self._workers())

    def inverse_transform(self, X: ArrayLike) -> FloatArray:
        """Recover angles from points, which need not lie on the circle.

        Parameters
        ----------
        X : array-like of shape (n_samples, 2 * n_features)
            Pairs as `transform` returns them, or a model's predictions of them.

        Returns
        -------
        angles : ndarray of shape (n_samples, n_features)
            The direction of each pair, in ``[0, period)``; 0 for the origin.
        """
        self._check_fitted()
        workers = self._workers()
        points = check_rows(X, 2 * self.n_features_in_, workers)
        return angles.decode(points, self.period_, workers)

    def get_feature_names_out(
        self, input_features: ArrayLike | None = None
    ) -> np.ndarray:
        """Name the columns that `transform` returns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The input's names. They default to, and must match, those seen in `fit`.

        Returns
        -------
        feature_names_out : ndarray of str objects
            ``<name>_cos`` and ``<name>_sin`` for each input column.
        """
        # The mixin is scikit-learn's public way to check and default the names.
        names = super().get_feature_names_out(input_features)
        encoded = [f"{name}_{part}" for name in names for part in ("cos", "sin")]
        return np.array(encoded, dtype=object)
