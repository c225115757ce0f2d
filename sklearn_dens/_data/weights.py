"""Sample weights as frequencies. Throughout, None means a weight of 1 a row."""

from __future__ import annotations

from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._native.sorting import lexicographic_runs, run_numbers
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray
from .frames import cells_of

MAX_TOTAL_WEIGHT = 1e300

Amount = TypeVar("Amount", float, FloatArray)


class Weights(NamedTuple):
    """The weights of some rows, as they were given.

    Weights that total less than the number of rows count as if scaled up to it.
    That is done last, so that batches and partitions stay on one scale.

    Attributes
    ----------
    n_rows : int
        The number of rows of positive weight.
    total : float
    given : ndarray of shape (n_samples,) or None
        None if each is 1, or if only the totals are at hand.
    """

    n_rows: int = 0
    total: float = 0.0
    given: FloatArray | None = None

    @classmethod
    def of(cls, given: FloatArray | None, n_rows: int) -> Weights:
        """Count checked weights."""
        if given is None:
            return cls(n_rows, float(n_rows))
        return cls(int(np.count_nonzero(given)), float(given.sum()), given)

    @property
    def n_observations(self) -> float:
        """The total, once the weights are frequencies."""
        return float(max(self.total, self.n_rows))

    @property
    def frequencies(self) -> FloatArray | None:
        """The weights, scaled up."""
        return None if self.given is None else self.scale_up(self.given)

    @property
    def each(self) -> FloatArray:
        """The weights as given, spelled out even if they are all 1."""
        return np.ones(self.n_rows) if self.given is None else self.given

    def scale_up(self, amount: Amount) -> Amount:
        """Return any weights, or sums of them, as frequencies."""
        return (
            amount if self.total >= self.n_rows else amount / self.total * self.n_rows
        )

    def plus(self, other: Weights) -> Weights:
        """Return the totals of both."""
        return Weights(self.n_rows + other.n_rows, self.total + other.total)


def check_sample_weight(
    sample_weight: ArrayLike | None, n_rows: int, *, allow_zero: bool = False
) -> FloatArray | None:
    """Return a new array of one non-negative weight a row, or None for none."""
    if sample_weight is None:
        return None
    given = cells_of(sample_weight)
    try:
        kind = "unsafe" if given.dtype == object else "same_kind"
        weights = given.astype(np.float64, casting=kind)  # type: ignore[call-overload]
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"sample_weight must hold real numbers, got dtype {given.dtype}."
        ) from error
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have shape ({n_rows},), one weight a row, "
            f"got {weights.shape}."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        total = weights.sum()
    if not (weights.min() >= 0 and total <= MAX_TOTAL_WEIGHT):
        invalid = weights[~(np.isfinite(weights) & (weights >= 0))]
        found = invalid[0] if invalid.size else f"a total of {total:g}"
        raise ValueError(
            "sample_weight must be finite and non-negative, with a total of at most "
            f"{MAX_TOTAL_WEIGHT:g}, got {found}."
        )
    if total == 0 and not allow_zero:
        raise ValueError("sample_weight must hold a positive weight, got all zeros.")
    return weights


def total_weight(weights: FloatArray | None, n_rows: int) -> float:
    """Return the sum of the weights."""
    return float(n_rows if weights is None else weights.sum())


def as_frequencies(weights: FloatArray | None) -> FloatArray | None:
    """Return `Weights.frequencies` of a plain array."""
    return Weights.of(weights, 0).frequencies


def drop_weightless(
    X: np.ndarray, weights: FloatArray | None
) -> tuple[np.ndarray, FloatArray | None]:
    """Return the rows of positive weight, and their weights."""
    if weights is None or weights.all():
        return X, weights
    kept = weights > 0
    return X[kept], weights[kept]


def merge_duplicates(
    X: FloatArray, weights: FloatArray | None
) -> tuple[FloatArray, FloatArray, IndexArray]:
    """Return the distinct rows, their total weights, and each row's place in them.

    The rows come in lexicographic order. So what is computed from them does not
    depend on the order of the rows, on whether a row was repeated or weighted,
    or on the columns' units.
    """
    order, is_first = lexicographic_runs(X)
    places = run_numbers(order, is_first)
    firsts = order[is_first]
    del order
    distinct = np.empty((len(firsts), X.shape[1]), X.dtype)
    Workers(1).map(  # in parts, so that Ctrl-C need not wait
        lambda part: X.take(firsts[part], 0, distinct[part], "clip"),
        len(firsts),
        10 + X.shape[1],
    )
    return distinct, np.bincount(places, weights).astype(np.float64, copy=False), places


def evenly_spaced(weights: FloatArray, size: int) -> IndexArray:
    """Return the row at the middle of each of `size` equal parts of the weight."""
    ends = np.cumsum(weights)
    return ends.searchsorted((np.arange(size) + 0.5) * (ends[-1] / size))


def thin_out(weights: FloatArray, limit: int) -> tuple[IndexArray, FloatArray]:
    """Return at most `limit` distinct `evenly_spaced` rows, and their shares of it."""
    if len(weights) <= limit:
        return np.arange(len(weights)), weights / weights.sum()
    rows, hits = np.unique(evenly_spaced(weights, limit), return_counts=True)
    return rows, hits / limit
