"""The base of every distribution, and its marginals and conditionals.

The other questions come from `Density`, `Probabilities` and `Summaries`, each of
which builds on the one before.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from .._checks import as_generator, check_option
from .._native.threads import Workers, blocks
from .._typing import FloatArray, IndexArray, RandomStateLike
from ._arrays import check_indices, patterns, split_columns
from ._batches import Batch, ListedBatch
from ._conditionals import Conditionals
from ._summaries import Summaries

STRATEGIES = "mean", "median", "draw"
_MOST_REDRAWS = 100  # enough unless the transform reaches under a tenth of the mass


class Normals(NamedTuple):
    """Gaussians on `points`, whose Cholesky factors are `root` times their `scales`."""

    points: FloatArray
    scales: FloatArray
    shares: FloatArray
    root: FloatArray


class MixtureScorer(Protocol):
    """Scores checked rows under a whole mixture."""

    def log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        """Return the log density of each row."""

    def responsibilities(self, X: FloatArray, workers: Workers) -> FloatArray:
        """Return the probability of each component, for each row."""


class Distribution(Summaries):
    """An immutable distribution over rows of ``n_features`` numbers.

    A subclass sets its attributes in ``__init__``, ``n_features`` among them. Each
    can be set only once, and an array is stored as a read-only copy. It supplies
    ``_log_density`` and ``_draw``, from which the answers to all questions follow,
    but for marginals and conditionals. :doc:`/questions` says how exact they are.

    Attributes
    ----------
    n_features : int
        The number of columns.
    feature_names : tuple of str or None
        Their names, which an estimator takes from the frame that it is fitted to.
    is_discrete : bool
        Whether `logpdf` is a log probability, and not a density.
    mean, variance : ndarray of shape (n_features,)
        An angle has its mean direction, and the mean square of the arcs from it. A
        mean that does not exist is NaN.
    covariance : ndarray of shape (n_features, n_features)

    Examples
    --------
    >>> from sklearn_dens.distributions import Gaussian
    >>> joint = Gaussian([0, 0], [[1, 0.8], [0.8, 1]])
    >>> print(joint.conditional(0, 1.0).sf([0.8]))
    [0.5]
    """

    _n_terms: Any = 1  # how many numbers a `Batch` holds for each row

    @classmethod
    def _mixture_scorer(
        cls, log_weights: FloatArray, components: Sequence[Any]
    ) -> MixtureScorer | None:
        """Return fused loops for a mixture of exactly this class, if it has them.

        A log weight may be ``-inf``. With None, the components are scored in turn.
        """
        return None

    def _held_out(
        self, X: FloatArray, removed: FloatArray, workers: Workers
    ) -> FloatArray:
        """Return `_log_density`, less the weight `removed` from a point at each row.

        Only a distribution that is made of points has any to remove.
        """
        return self._log_density(X, workers)

    def _add_to(
        self, logs: FloatArray, log_weight: float, X: FloatArray, workers: Workers
    ) -> FloatArray:
        """Return log(exp(logs) + weight * density), maybe in the place of `logs`."""
        return np.logaddexp(logs, self._log_density(X, workers) + log_weight, out=logs)

    def _normals(self) -> Normals | None:
        """Return the Gaussians that make up this distribution, if there are such."""
        return None

    def _conditional(
        self, given: IndexArray, rest: IndexArray, values: FloatArray
    ) -> Distribution | None:
        """Return the distribution of the `rest`; None if the values have no density."""
        raise NotImplementedError(self._lacks("conditionals"))

    def _log_marginal(self, X: FloatArray, workers: Workers) -> FloatArray:
        """Return the log density of each row's known cells."""
        if self._takes_gaps:
            return self._log_density(X, workers)
        logs = np.zeros(len(X))
        for rows, known in patterns(~np.isnan(X)):
            if len(known):
                logs[rows] = self._select(known)._log_density(
                    X[np.ix_(rows, known)], workers
                )
        return logs

    def _batch(self, X: FloatArray, column: int, workers: Workers) -> Batch:
        """Return the distributions of a column of gaps, given the known cells."""
        listed: list[Distribution | None] = []
        places = np.empty(len(X), dtype=np.intp)
        for rows, known in patterns(~np.isnan(X)):
            joint, k = self._select(np.append(known, column)), len(known)
            values, copies = np.unique(
                X[np.ix_(rows, known)], axis=0, return_inverse=True
            )
            places[rows] = len(listed) + copies.ravel()
            given, rest = np.arange(k), np.array([k])
            listed += [
                joint._conditional(given, rest, x) if k else joint for x in values
            ]
        return ListedBatch(self._log_marginal(X, workers), listed, places)

    def _conditional_mean(
        self, given: IndexArray, rest: IndexArray, values: FloatArray
    ) -> FloatArray:
        """Return the mean of the `rest` of the columns, for each row of values."""
        X = np.full((len(values), self.n_features), np.nan)
        X[:, given] = values
        return np.column_stack([Conditionals(self, X, j)._means() for j in rest])

    def _fill(
        self, X: FloatArray, rng: np.random.Generator, workers: Workers
    ) -> FloatArray:
        """Return the rows with joint draws in their gaps: each given those before."""
        X = X.copy()
        for j in np.flatnonzero(np.isnan(X).any(axis=0)):
            rows = np.isnan(X[:, j])
            X[rows, j] = Conditionals(self, X[rows], j)._draws(1, rng)[:, 0]
        return X

    def _named(self, part: Any, columns: IndexArray) -> Any:
        names = self.feature_names
        return part.with_names(names and [names[j] for j in columns])

    def marginal(self, indices: Any) -> Any:
        """Return the distribution of some columns.

        Parameters
        ----------
        indices : int, str or a sequence of them
            The columns to keep, in the order wanted.

        Returns
        -------
        marginal : Distribution
            Their distribution.
        """
        kept = check_indices(indices, self.n_features, self.feature_names)
        return self._named(self._select(kept), kept)

    def conditional(self, indices: Any, values: Any = None) -> Any:
        """Return the distribution of the other columns, given the values of some.

        Parameters
        ----------
        indices : int, str, a sequence of them, or dict
            The columns that are known. A dict gives their values too.
        values : float or array-like of shape (len(indices),), default=None
            Their values, which must have a density above zero.

        Returns
        -------
        conditional : Distribution
            The distribution of the remaining columns, in their own order.
        """
        if isinstance(indices, Mapping) and values is None:
            indices, values = list(indices), list(indices.values())
        elif values is None:
            raise TypeError(f"conditional needs values for the columns {indices!r}.")
        given, rest = split_columns(indices, self.n_features, self.feature_names)
        row = self._read("values", values, given, one_row=True)[0]
        if (conditional := self._conditional(given, rest, row)) is None:
            raise ValueError(
                f"values={values!r} have zero density in the columns {indices!r}, so "
                "nothing can be conditioned on them."
            )
        return self._named(conditional, rest)

    def conditional_mean(self, indices: Any, values: ArrayLike) -> np.ndarray:
        """Predict the other columns from some, for many rows at once.

        Parameters
        ----------
        indices : int, str or a sequence of them
            The columns that are known.
        values : array-like of shape (n_samples, len(indices))
            Their values.

        Returns
        -------
        mean : ndarray of shape (n_samples, n_features - len(indices))
            The mean of `conditional` for each row.
        """
        given, rest = split_columns(indices, self.n_features, self.feature_names)
        rows = self._read("values", values, given)
        return self._decode(self._conditional_mean(given, rest, rows), rest)

    def marginal_logpdf(self, X: ArrayLike) -> FloatArray:
        """Compute the log density of the cells that each row has.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows, with missing values in any pattern.

        Returns
        -------
        log_density : ndarray of shape (n_samples,)
            `logpdf` under the marginal of each row's known cells; 0 if it has none.
        """
        return self._log_marginal(self._read("X", X, gaps=True), Workers())

    def conditionals(self, X: ArrayLike, column: int | str) -> Conditionals:
        """Return one column's distribution in each row, given the other known cells.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows, with missing values in any pattern.
        column : int or str
            The column in question, whose own cells are ignored.

        Returns
        -------
        conditionals : Conditionals
            It gives means, quantiles, probabilities and draws for all the rows.
        """
        (j,) = check_indices([column], self.n_features, self.feature_names)
        return Conditionals(self, self._read("X", X, gaps=True), j)

    def impute(
        self, X: ArrayLike, strategy: str = "mean", random_state: RandomStateLike = None
    ) -> np.ndarray:
        """Fill each gap from its distribution, given the known cells of its row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows, with missing values in any pattern.
        strategy : {"mean", "median", "draw"}, default="mean"
            With "draw", the gaps of a row are drawn jointly.
        random_state : int, RandomState, Generator or None, default=None
            Pass an integer for the same draws on every call.

        Returns
        -------
        filled : ndarray of shape (n_samples, n_features)
            A copy of the rows, without gaps.
        """
        check_option("strategy", strategy, STRATEGIES)
        rows = self._read("X", X, gaps=True)
        if strategy == "draw":
            filled = self._fill(rows, as_generator(random_state), Workers())
            return self._decode(filled, self._all_columns)
        filled, gaps = rows.copy(), np.isnan(rows)
        for j in np.flatnonzero(gaps.any(axis=0)):
            column = Conditionals(self, rows[gaps[:, j]], j)
            filled[gaps[:, j], j] = (
                column._means() if strategy == "mean" else column._medians()
            )
        return self._decode(filled, self._all_columns)


def draw_in_blocks(
    draw: Callable[[int, np.random.Generator], np.ndarray],
    n_samples: int,
    row_size: float,
    rng: np.random.Generator,
    most: int | None = None,
) -> np.ndarray:
    """Join the draws of `blocks`, so that temporary arrays stay small."""
    parts = blocks(n_samples, row_size, most)
    first = draw(next(parts, slice(0)).stop, rng)
    if len(first) == n_samples:
        return first
    draws = np.empty((n_samples, first.shape[1]), dtype=first.dtype)
    draws[: len(first)] = first
    for rows in parts:
        draws[rows] = draw(rows.stop - rows.start, rng)
    return draws


def draw_without_nan(draw: Callable[[int], FloatArray], n_samples: int) -> FloatArray:
    """Draw again each row that a transform could not map back, and so left NaN."""
    draws = draw(n_samples)
    for _ in range(_MOST_REDRAWS):
        if not len(lost := np.flatnonzero(np.isnan(draws).any(axis=1))):
            return draws
        draws[lost] = draw(len(lost))
    raise ValueError("Nearly all of the base lies where the transform has no inverse.")


def check_distributions(name: str, value: Any) -> tuple[Distribution, ...]:
    """Return one or more distributions."""
    parts = tuple(value) if isinstance(value, Iterable) else None
    if parts is None or not all(isinstance(part, Distribution) for part in parts):
        raise TypeError(f"{name} must be a sequence of distributions, got {value!r}.")
    if not parts:
        raise ValueError(f"{name} must be one or more distributions, got none.")
    return parts
