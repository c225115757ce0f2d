"""The base class of the mixture estimators."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from .._base.criteria import ParametricDensity
from .._base.streaming import StreamingDensity
from .._checks import as_generator, check_integer, check_number
from .._data.weights import (
    as_frequencies,
    drop_weightless,
    merge_duplicates,
    total_weight,
)
from .._typing import FloatArray, IndexArray, RandomStateLike
from .ascent import Ascent
from .objective import Family, Objective, Parameters, Rows
from .search import MixtureSearch, Settings, n_parameters
from .stream import take_batch

MAX_COMPONENTS = 10_000

# A stream is refitted from its first rows until there are this many a component.
_EARLY_ROWS = 100
# A search in mid-stream works on draws, whose noise is well above this.
_STREAM_TOL = 1e-4
_BLOCK_VALUES = 2**23  # the responsibilities that `predict` holds at once


class MixtureDensity(StreamingDensity, ParametricDensity):
    """A mixture fitted by gradient ascent. A subclass supplies the family."""

    n_components: int | str
    random_state: RandomStateLike
    tol: float
    max_iter: int
    n_init: int
    max_components: int
    distribution_: Any
    n_components_: int
    n_iter_: int
    _parameters: Parameters
    _n_rows_seen: int
    _weight_seen: float
    _early_rows: tuple[FloatArray, FloatArray] | None

    @abstractmethod
    def _choose_family(self, rows: Rows) -> Family:
        """Return the family for a new fit, and store what `_fitted_family` needs."""

    @abstractmethod
    def _fitted_family(self) -> Family:
        """Return the family of the fitted model."""

    @abstractmethod
    def _publish(self, parameters: Parameters) -> None:
        """Set ``distribution_`` and the attributes that describe the components."""

    def _settings(self) -> Settings:
        """Return the checked parameters of the optimiser."""
        return Settings(
            check_number("tol", self.tol, 0),
            check_integer("max_iter", self.max_iter),
            check_integer("n_init", self.n_init),
            check_integer("max_components", self.max_components, 1, MAX_COMPONENTS),
        )

    def _given_start(self, objective: Objective) -> Parameters | None:
        """Return the start that the user asks for, if any."""
        return None

    def _check_parameters(self) -> None:
        self._settings()
        if not isinstance(self.n_components, str):
            check_integer("n_components", self.n_components, 1, MAX_COMPONENTS)
        elif self.n_components != "auto":
            raise ValueError(
                "n_components must be a positive integer or 'auto', "
                f"got {self.n_components!r}."
            )

    def _fit(self, X: np.ndarray, weights: FloatArray | None) -> None:
        X, weights = drop_weightless(X, weights)
        n_samples = max(len(X), total_weight(weights, len(X)))
        if not isinstance(self.n_components, str) and n_samples < self.n_components:
            raise ValueError(
                f"n_components must be at most n_samples={n_samples:g}, "
                f"got {self.n_components}."
            )
        self._fit_rows(X, weights)

    def _start(self, X: np.ndarray, weights: FloatArray | None) -> None:
        self._fit_rows(X, weights)
        n_components = self.n_components_ + 3 * (self.n_components == "auto")
        if len(X) < _EARLY_ROWS * n_components:
            self._early_rows = X.copy(), np.ones(len(X)) if weights is None else weights

    def _update(self, X: np.ndarray, weights: FloatArray | None) -> None:
        weights = np.ones(len(X)) if weights is None else weights
        if self._early_rows is not None:
            early, early_weights = self._early_rows
            self._start(np.vstack([early, X]), np.concatenate([early_weights, weights]))
            return
        weight = float(weights.sum())
        self._weight_seen += weight
        self._n_rows_seen += len(X)
        batch = Rows(X, weights / weight, 1.0, self._workers())
        n_observations = max(self._weight_seen, self._n_rows_seen)
        objective = Objective(self._fitted_family(), batch, n_observations)
        share = max(weight / self._weight_seen, 1e-100)
        rng = partial(as_generator, self.random_state)

        def search(whole: Objective) -> Ascent:
            settings = self._settings()._replace(tol=_STREAM_TOL, batch_size=None)
            search = MixtureSearch(whole, settings, rng())
            if "bic_path_" in vars(self):
                return search.select()[0]
            return search.fit(self.n_components_)

        self._adopt(take_batch(objective, self._parameters, share, search, rng))
        self.n_parameters_ = n_parameters(objective, self.n_components_)
        self.n_iter_ += 1

    def _fit_rows(self, X: FloatArray, weights: FloatArray | None) -> None:
        """Fit rows of positive weight."""
        self._n_rows_seen = len(X)
        self._weight_seen = total_weight(weights, len(X))
        # Merged and sorted, the rows give a fit that ignores order and repeats.
        X, shares = merge_duplicates(X, as_frequencies(weights))[:2]
        n_observations = float(shares.sum())
        # A lighter row could lie so many deviations away that its square overflows.
        np.maximum(shares / n_observations, 1e-100, out=shares)
        workers = self._workers()
        with workers.held():
            self._optimize(Rows(X, shares, 1.0, workers), n_observations)

    def _optimize(self, rows: Rows, n_observations: float) -> None:
        """Fit `rows`, which may be partitioned, and set the fitted attributes."""
        settings = self._settings()
        family = self._choose_family(rows)
        self.__dict__.pop("bic_path_", None)
        with rows.workers.progress("Fitting passes") as bar:
            ascent = self._search(Objective(family, rows, n_observations, bar.update))
        self._early_rows = None
        self._adopt(ascent.point.parameters)
        self.n_parameters_ = n_parameters(ascent.objective, self.n_components_)
        self.converged_ = ascent.converged
        self.n_iter_ = ascent.n_iter
        self.loss_curve_ = -np.array(ascent.values[1:])
        if not ascent.converged:
            warnings.warn(
                f"{type(self).__name__} did not converge to tol={settings.tol:g} in "
                f"max_iter={settings.max_iter} iterations. Raise max_iter or tol, or "
                "use fewer components.",
                ConvergenceWarning,
                stacklevel=6,
            )

    def _search(self, objective: Objective) -> Ascent:
        """Return the best ascent, from the given start or from many."""
        rng = as_generator(self.random_state)
        search = MixtureSearch(objective, self._settings(), rng)
        if (start := self._given_start(objective)) is not None:
            return search.finish(Ascent(objective, start))
        if not isinstance(self.n_components, str):
            return search.fit(int(self.n_components))
        ascent, self.bic_path_ = search.select()
        return ascent

    def _adopt(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self.weights_ = np.exp(parameters["log_weights"])
        self.n_components_ = len(self.weights_)
        self._publish(parameters)

    def _log_density(self, X: FloatArray) -> FloatArray:
        return self.distribution_._log_density(X, self._workers())

    def _responsibilities(self, X: FloatArray) -> FloatArray:
        return self.distribution_._responsibilities(X, self._workers())

    def _draw(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        return self.distribution_._draw(n_samples, rng)

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Compute the probability that each component produced each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to evaluate.

        Returns
        -------
        responsibilities : ndarray of shape (n_samples, n_components)
            Each row sums to 1.
        """
        return self._responsibilities(self._check_rows(X))

    def predict(self, X: ArrayLike) -> IndexArray:
        """Find the component that most likely produced each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to evaluate.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The argmax of `predict_proba`.
        """
        rows = self._check_rows(X)
        labels = np.empty(len(rows), dtype=np.intp)
        step = _BLOCK_VALUES // self.n_components_ + 1
        for start in range(0, len(rows), step):
            block = slice(start, start + step)
            self._responsibilities(rows[block]).argmax(axis=1, out=labels[block])
        return labels

    def fit_predict(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> IndexArray:
        """Fit the mixture, and find the component of each training row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row was seen.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The same as ``fit(X).predict(X)``.
        """
        return self.fit(X, sample_weight=sample_weight).predict(X)
