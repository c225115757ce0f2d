"""Independent groups of columns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .._data.domain import Domain
from .._native.threads import Workers
from .._typing import FloatArray
from ._base import Distribution, check_distributions


class Product(Distribution):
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

    def __init__(
        self,
        factors: Iterable[Distribution],
        columns: Sequence[Sequence[int]] | None = None,
    ) -> None:
        self.factors = check_distributions("factors", factors)
        sizes = [factor.n_features for factor in self.factors]
        self.n_features = sum(sizes)
        groups = columns or np.split(
            np.arange(sum(sizes)), np.cumsum(sizes[:-1], dtype=int)
        )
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

    def _split(self, X: FloatArray) -> Iterator[tuple[Any, FloatArray]]:
        """Yield each factor with its columns of `X`."""
        for factor, group in zip(self.factors, self.columns, strict=True):
            yield factor, X.take(group, axis=1)

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        terms = (factor._log_density(rows, workers) for factor, rows in self._split(X))
        return sum(terms, np.zeros(len(X)))

    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        draws = np.hstack([factor._draw(n_samples, rng) for factor in self.factors])
        return draws.take(self._places, axis=1)
