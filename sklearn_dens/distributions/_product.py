"""Independent groups of columns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._data.domain import Domain
from .._native.threads import Workers
from .._persistence import derived
from .._typing import FloatArray, IndexArray
from ._base import Distribution, check_distributions
from ._independent import Independent


class Product(Independent):
    """The joint distribution of independent groups of columns.

    Parameters
    ----------
    factors : sequence of distributions
        The distribution of each group.
    columns : sequence of sequences of int, default=None
        The positions of each group's columns. By default they lie side by side.

    Examples
    --------
    >>> from sklearn_dens.distributions import Gaussian, Product, VonMises
    >>> wind = Product([VonMises(270, 2, period=360), Gaussian(10, 4)])
    >>> wind.logpdf([[270, 10]]).round(3)
    array([-6.322])
    """

    _is_split = True

    def __init__(
        self,
        factors: Iterable[Distribution],
        columns: Sequence[Sequence[int]] | None = None,
    ) -> None:
        self.factors = check_distributions("factors", factors)
        sizes = [factor.n_features for factor in self.factors]
        self.n_features = sum(sizes)
        side_by_side = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        groups: Any = side_by_side if columns is None else columns
        self.columns = tuple(tuple(map(int, group)) for group in groups)
        order = [j for group in self.columns for j in group]
        if [*map(len, groups)] != sizes or sorted(order) != [*range(sum(sizes))]:
            raise ValueError(
                f"columns must share out the positions 0 to {sum(sizes) - 1} in groups "
                f"of {sizes}, got {columns!r}."
            )
        self._places = np.argsort(order)

    @property
    def is_discrete(self) -> bool:
        """Whether all the factors are."""
        return all(factor.is_discrete for factor in self.factors)

    @property
    def domain(self) -> Domain:
        """Where the columns lie, each as in its factor."""
        fields = zip(*(factor.domain for factor in self.factors), strict=True)
        return Domain._make(map(np.concatenate, fields)).take(self._places)

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        terms = (part._log_density(X.take(j, 1), workers) for part, j in self._groups)
        return sum(terms, np.zeros(len(X)))

    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        draws = np.hstack([factor._draw(n_samples, rng) for factor in self.factors])
        return draws.take(self._places, axis=1)

    @derived
    def _groups(self) -> Sequence[tuple[Any, IndexArray]]:
        return list(zip(self.factors, map(np.array, self.columns), strict=True))

    @derived
    def _support(self) -> FloatArray:
        return np.hstack([factor._support for factor in self.factors])[:, self._places]

    @property
    def _atoms(self) -> np.ndarray:
        return np.hstack([factor._atoms for factor in self.factors])[self._places]

    @property
    def _n_terms(self) -> int:
        return max(factor._n_terms for factor in self.factors)

    def _marginal(self, kept: IndexArray) -> Distribution:
        factors, columns = [], []
        for factor, group in self._groups:
            places, own = np.nonzero(kept[:, None] == group)
            if len(own):
                factors.append(factor._select(own))
                columns.append(places.tolist())
        return factors[0] if len(factors) == 1 else Product(factors, columns)

    def _conditional(
        self, given: IndexArray, rest: IndexArray, values: FloatArray
    ) -> Distribution | None:
        factors, columns = [], []
        for factor, group in self._groups:
            own, places = np.nonzero(group[:, None] == given)
            left = np.setdiff1d(factor._all_columns, own)
            if not len(left):
                if factor._log_density(values[None, places], Workers())[0] == -np.inf:
                    return None
                continue
            factors.append(
                factor._conditional(own, left, values[places]) if len(own) else factor
            )
            columns.append(rest.searchsorted(group[left]).tolist())
        if None in factors:
            return None
        return Product(factors, columns)._marginal(np.arange(len(rest)))

    # With one column, there is one factor.
    def _knots(self) -> FloatArray:
        return self.factors[0]._knots()

    def _tail(self, x: FloatArray, upper: bool, workers: Workers) -> FloatArray:
        return self.factors[0]._tail(x, upper, workers)
