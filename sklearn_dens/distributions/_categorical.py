"""The categorical distribution, and what it shares with the multinomial."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag
from typing_extensions import Self

from .._checks import check_integer
from .._native.discrete import (
    count_categories,
    draw_from_tables,
    make_cells,
    table_log_mass,
)
from .._native.threads import Workers
from .._persistence import derived
from .._typing import FloatArray, IndexArray
from ._batches import Batch
from ._density import read_only
from ._discrete import (
    MAX_TRIALS,
    SUM_TOLERANCE,
    DiscreteFamily,
    check_given,
    check_parameters,
    count_totals,
    is_count,
    times,
)
from ._draws import cumulative_tables
from ._independent import Independent
from ._labels import Labelled, Labels, LikeliestBatch
from ._quadrature import Nodes
from ._region import LevelSet, highest_pieces

MAX_INFERRED_CATEGORIES = 10**8


class Choices(DiscreteFamily):
    """Trials with several outcomes, from groups of probabilities that each sum to 1.

    The groups are stored end to end, between `_edges`. Every outcome has a
    logit, so that any of them can be impossible. The logits are kept as given,
    since the log normaliser is a function of them and not only of p.
    """

    def _set_p(self, p: ArrayLike, sizes: Any = None, name: str = "p") -> None:
        p = check_parameters(name, p, 0, 1 + SUM_TOLERANCE)
        self._set_edges(name, len(p), sizes)
        totals = self._reduce(np.add, p)
        errors = np.abs(totals - 1)
        if errors.max() > SUM_TOLERANCE:
            raise ValueError(
                f"{name} must sum to 1, got a sum of {totals[errors.argmax()]}."
            )
        # Dividing by a total that is 1 to rounding would only add rounding.
        self._p = np.minimum(p / np.where(errors < 1e-15, 1, totals), 1)
        with np.errstate(divide="ignore"):
            self._logits = self._log_p = np.log(self._p)
        self._log_total, self._has_logits = 0.0, False

    def _set_logits(self, logits: ArrayLike, sizes: Any = None) -> None:
        logits = check_parameters("logits", logits, high=sys.float_info.max)
        self._set_edges("logits", len(logits), sizes)
        top = self._reduce(np.maximum, logits)
        if top.min() == -np.inf:
            raise ValueError("logits must hold a finite number, got only -inf.")
        with np.errstate(over="ignore"):
            gaps = logits - top
        # The top outcome's 1 stays out of the sum, where it would swamp the rest.
        others = self._reduce(np.add, np.exp(gaps) * (gaps < 0))
        others += self._reduce(np.add, 1.0 * (gaps == 0)) - 1
        self._logits, self._has_logits = logits, True
        self._log_p = gaps - np.log1p(others)
        self._p = np.exp(gaps) / (1 + others)
        self._log_total = sum((top + np.log1p(others))[self._edges[:-1]].tolist())

    def _arguments(self) -> dict[str, Any]:
        arguments = super()._arguments()
        return arguments if self._has_logits else {**arguments, "logits": None}

    def _set_edges(self, name: str, length: int, sizes: Any) -> None:
        sizes = [length] if sizes is None else _check_sizes(sizes)
        if sum(sizes) != length:
            raise ValueError(
                f"{name} must have length {sum(sizes)}, one for each category, "
                f"got {length}."
            )
        self._edges = np.cumsum([0, *sizes], dtype=np.intp)

    def _reduce(self, operation: np.ufunc, values: FloatArray) -> FloatArray:
        """Reduce each group, and repeat the result for each of its outcomes."""
        return operation.reduceat(values, self._edges[:-1]).repeat(np.diff(self._edges))

    def _split(self, values: FloatArray) -> list[FloatArray]:
        return np.split(values, self._edges[1:-1])

    def _indicator_variance(self) -> FloatArray:
        return self._p * -np.expm1(self._log_p)

    def _indicator_covariance(self) -> FloatArray:
        """Return the covariance of one trial's outcome, coded one-hot."""
        covariance = block_diag(*(-np.outer(p, p) for p in self._split(self._p)))
        np.fill_diagonal(covariance, self._indicator_variance())
        return covariance

    @derived
    def _tables(self) -> tuple[FloatArray, IndexArray]:
        return cumulative_tables(self._split(self._p))

    def _draw_indices(self, n_trials: int, rng: np.random.Generator) -> np.ndarray:
        """Return the outcome of each trial, as an index within each group."""
        return draw_from_tables(*self._tables, n_trials, rng)

    @property
    def natural_parameters(self) -> FloatArray:
        """The logits of every outcome: ``log(p)``, unless others were given."""
        return self._logits


class Categorical(Labelled, Independent, Choices):
    r"""Independent columns that each hold a category: its index, or else its label.

    .. math:: p(x = k) = p_k, \qquad k = 0, \dots, K - 1

    The statistics are the one-hot codes of the columns, side by side, and the
    natural parameters their logits. Labels that are not numbers have no `mean` or
    `variance`, and their conditional mean is the likeliest.

    Parameters
    ----------
    p : array-like of shape (n_categories,), or a sequence of them
        Probabilities that sum to 1: one vector for one column, or one vector a
        column, of any lengths.
    logits : array-like, default=None
        Their logarithms, up to a constant, which replace `p`.
    categories : sequence of array-like, default=None
        The labels of each column, in the order of `p`; numbers must increase. Every
        method then takes and gives labels.

    Attributes
    ----------
    n_categories : int or tuple of int
        The length of each vector in `p`.

    Examples
    --------
    >>> from sklearn_dens.distributions import Categorical
    >>> Categorical([0.5, 0.5, 0]).logpdf([0, 2]).round(4)
    array([-0.6931,    -inf])
    >>> Categorical([[0.5, 0.5], [0, 0, 1]]).sample(2, random_state=0)
    array([[1, 2],
           [0, 2]])
    >>> Categorical([0.75, 0.25], categories=[[10, 50]]).mean
    array([20.])
    """

    categories: tuple[np.ndarray, ...] | None = None
    _scores_integers = True

    def __init__(
        self, p: Any = None, *, logits: Any = None, categories: Any = None
    ) -> None:
        if logits is None:
            self._set_p(*_end_to_end("p", check_given("p", p, "logits")))
        else:
            self._set_logits(*_end_to_end("logits", logits))
        if categories is not None:
            columns = tuple(read_only(np.array(each)) for each in categories)
            if [each.shape for each in columns] != [(n,) for n in np.diff(self._edges)]:
                raise ValueError(
                    f"categories must hold {self.n_categories} labels, in one list a "
                    f"column, got {categories!r}."
                )
            vars(self)["categories"] = columns  # in place of the default

    @derived
    def _described(self) -> list[Labels]:
        return list(
            map(Labels, self.categories or map(np.arange, np.diff(self._edges)))
        )

    @derived
    def _is_label(self) -> np.ndarray:
        if self.categories is None:
            return np.zeros(self.n_features, dtype=bool)
        return np.array([not labels.is_numeric for labels in self._described])

    def _indices(self, X: FloatArray) -> Any:
        """Return the index of each cell's category."""
        if self.categories is None:
            return X
        return np.column_stack(list(map(Labels.positions, self._described, X.T)))

    def _set_edges(self, name: str, length: int, sizes: Any) -> None:
        super()._set_edges(name, length, sizes)
        self.n_features = len(self._edges) - 1
        lengths = tuple(np.diff(self._edges).tolist())
        self.n_categories = lengths if np.ndim(sizes) else length

    @classmethod
    def from_logits(cls, logits: ArrayLike | Sequence[ArrayLike]) -> Self:
        """Make the distribution from log probabilities that need not be normalised.

        Parameters
        ----------
        logits : array-like of shape (n_categories,), or a sequence of them
            Of any size; ``-inf`` makes a category impossible.

        Returns
        -------
        distribution : Categorical
            The distribution with ``p = softmax(logits)``.
        """
        return cls(logits=logits)

    @classmethod
    def from_natural(
        cls, natural_parameters: ArrayLike, n_categories: Any = None
    ) -> Self:
        """Return the distribution with these logits, the columns end to end."""
        distribution = cls.__new__(cls)
        distribution._set_logits(natural_parameters, n_categories)
        return distribution

    @classmethod
    def from_moments(cls, statistics_mean: ArrayLike, n_categories: Any = None) -> Self:
        """Return the distribution with these probabilities, the columns end to end."""
        distribution = cls.__new__(cls)
        distribution._set_p(statistics_mean, n_categories, "statistics_mean")
        return distribution

    @classmethod
    def _from_rows(
        cls, X: FloatArray, shares: FloatArray | None, n_categories: Any = None
    ) -> Self:
        if n_categories is None:
            largest = [column.max() for column in X.T]
            if not 0 <= min(largest) <= max(largest) <= MAX_INFERRED_CATEGORIES:
                count_totals(X, None, MAX_INFERRED_CATEGORIES, Workers())  # raises
            found = [int(value) + 1 for value in largest]
            n_categories = found if len(found) > 1 else found[0]
        sizes = _sizes_for(X, n_categories)
        edges = np.append(0, sizes.cumsum())
        totals = count_categories(X, shares, edges, Workers())
        if totals is None:
            count_totals(X, None, sizes - 1, Workers())  # raises, and names the value
        assert totals is not None
        p = totals / totals[: sizes[0]].sum()
        return cls.from_moments(p, n_categories)

    @property
    def p(self) -> Any:
        """The probabilities: a vector, a matrix, or a tuple of unequal vectors."""
        return self._by_column(self._p)

    @property
    def logits(self) -> Any:
        """The natural parameters, in the form of `p`."""
        return self._by_column(self._logits)

    def _by_column(self, values: FloatArray) -> Any:
        if isinstance(self.n_categories, int):
            return values
        if len(set(self.n_categories)) == 1:
            return values.reshape(self.n_features, -1)
        return tuple(self._split(values))

    @property
    def fixed_parameters(self) -> dict[str, Any]:
        """The number of categories, `n_categories`."""
        return {"n_categories": self.n_categories}

    def _is_comparable(self, other: Any) -> bool:
        if not (
            isinstance(other, type(self)) and np.array_equal(self._edges, other._edges)
        ):
            return False
        return all(map(np.array_equal, self.categories or (), other.categories or ()))

    @property
    def statistics_mean(self) -> FloatArray:
        """The probabilities, the columns end to end."""
        return self._p

    @property
    def statistics_covariance(self) -> FloatArray:
        """The covariance of the one-hot codes."""
        return self._indicator_covariance()

    @property
    def mean(self) -> FloatArray:
        """The mean of each column, of shape (n_features,)."""
        columns = zip(self._split(self._p), self._described, strict=True)
        return np.array([p @ x.values if x.is_numeric else np.nan for p, x in columns])

    @property
    def variance(self) -> FloatArray:
        """The variance of each column, of shape (n_features,)."""
        columns = zip(self._split(self._p), self._described, self.mean, strict=True)
        return np.array([p @ (x.values - mean) ** 2 for p, x, mean in columns])

    def log_normalizer(self) -> float:
        """Return the log-sum-exp of the logits, summed over the columns."""
        return self._log_total

    def entropy(self) -> float:
        """Return the entropy, in nats."""
        return float(times(self._p, -self._log_p).sum())

    @derived
    def _cells(self) -> FloatArray:  # type: ignore[override]
        return make_cells(1.0, self._p, self._log_p)

    @classmethod
    def _statistics(cls, X: FloatArray, n_categories: Any) -> FloatArray:
        sizes = np.array(_check_sizes(n_categories))
        codes = np.zeros((len(X), sizes.sum()))
        row_starts = np.arange(len(X)) * codes.shape[1]
        for column, size, first in zip(X.T, sizes, sizes.cumsum() - sizes, strict=True):
            inside = is_count(column) & (column < size)
            places = np.where(inside, column, 0).astype(np.intp)
            codes.reshape(-1)[row_starts + first + places] = inside
        return codes

    def sufficient_statistics(self, X: ArrayLike) -> FloatArray:
        """Return the one-hot codes of each row, of shape (n_samples, n_statistics)."""
        return self._statistics(self._indices(self._read("X", X)), self.n_categories)

    def _log_base_measure(self, X: FloatArray) -> FloatArray:
        zeros = np.zeros(len(self._p))
        return table_log_mass(self._indices(X), zeros, self._edges, Workers())

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        return self._log_mass_at(self._indices(X), workers)

    def _log_mass_at(self, indices: np.ndarray, workers: Workers) -> FloatArray:
        return table_log_mass(indices, self._log_p, self._edges, workers)

    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        draws = self._draw_indices(n_samples, rng)
        if self.categories is None:
            return draws
        pairs = zip(self._described, draws.T, strict=True)
        return np.column_stack([labels.values[indices] for labels, indices in pairs])

    @property
    def _largest(self) -> FloatArray:
        return np.array([labels.values[-1] for labels in self._described], np.float64)

    @derived
    def _support(self) -> FloatArray:
        return np.array(
            [[labels.values[0] for labels in self._described], self._largest]
        )

    def _marginal(self, kept: IndexArray) -> Categorical:
        name, values = ("logits", self._logits) if self._has_logits else ("p", self._p)
        parts = [values[self._edges[j] : self._edges[j + 1]] for j in kept]
        labels = self.categories and [self.categories[j] for j in kept]
        return Categorical(
            **{name: parts if len(parts) > 1 else parts[0]}, categories=labels
        )

    def _batch(self, X: FloatArray, column: int, workers: Workers) -> Batch:
        if self.n_features > 1 or self._described[0].is_numeric:
            return super()._batch(X, column, workers)
        return LikeliestBatch(np.zeros(len(X)), [self], np.zeros(len(X), np.intp))

    def _knots(self) -> FloatArray:
        return self._described[0].values.astype(np.float64)

    def _guess(self) -> tuple[float, float]:
        values = self._knots()
        return values[self._p.argmax()], np.ptp(values) or 1.0

    @derived
    def _nodes(self) -> Nodes:
        return Nodes(self._knots(), self._p)

    def _level_set(self, probability: float) -> LevelSet:
        if self.n_features > 1:
            return super()._level_set(probability)
        kept = np.flatnonzero(self._p)
        # The pieces are indices, so that labels join if they are next in order.
        ends = np.column_stack([kept, kept]).astype(np.float64)
        found = highest_pieces(
            self._log_p[kept], self._p[kept], probability, ends, gap=1
        )
        indices = np.asarray(found.intervals, np.intp)
        return found._replace(intervals=self._knots()[indices])


def _check_sizes(n_categories: Any) -> list[int]:
    sizes = np.ravel(n_categories).tolist()
    return [check_integer("n_categories", size, 1, MAX_TRIALS) for size in sizes]


def _sizes_for(X: FloatArray, n_categories: Any) -> IndexArray:
    """Return the number of categories of each column of X."""
    sizes = np.array(_check_sizes(n_categories))
    if len(sizes) != X.shape[1]:
        raise ValueError(
            f"n_categories must have one number for each of the {X.shape[1]} columns "
            f"of X, got {n_categories!r}."
        )
    return sizes


def _end_to_end(name: str, vectors: Any) -> tuple[Any, list[int] | None]:
    """Return one vector as it is, or several joined, with their lengths."""
    if not isinstance(vectors, list | tuple):
        vectors = np.atleast_1d(vectors)
    if not len(vectors) or np.ndim(vectors[0]) == 0:
        return vectors, None
    columns = [check_parameters(name, vector) for vector in vectors]
    return np.concatenate(columns), [len(column) for column in columns]
