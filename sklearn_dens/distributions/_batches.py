"""Many distributions of one column at once: one for each row of a table."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtr

from .._native.masses import mixture_tails
from .._native.threads import Workers
from .._typing import FloatArray, Function, IndexArray
from ._roots import find_quantiles

_NEGLIGIBLE = 1e-18  # a component's share of a row


class Batch(ABC):
    """One column's distribution in each row, given the row's other known cells.

    Attributes
    ----------
    log_marginal : ndarray of shape (n_rows,)
        The log density of the known cells. A row at ``-inf`` has no distribution, and
        its answers need only be finite.
    has_atoms : bool
        Whether single values have mass.
    """

    log_marginal: FloatArray
    has_atoms = False

    @abstractmethod
    def tail(self, y: FloatArray, upper: bool, rows: IndexArray) -> FloatArray:
        """Return the mass at or below each value in its row, or above it."""

    @abstractmethod
    def guess(self) -> tuple[FloatArray, FloatArray]:
        """Return a rough centre and width of each row."""

    def mean(self) -> FloatArray:
        """Return the mean of each row."""
        return self.expect(np.positive)

    def expect(self, function: Function) -> FloatArray:
        """Return each row's mean of a smooth function, as `mean` does of the values."""
        scores, weights = hermite_rule(0.5)
        levels = ndtr(scores).clip(0, 1 - 1e-16)
        rows, q = np.meshgrid(np.arange(len(self.log_marginal)), levels)
        values = function(self.quantile(q.ravel(), rows.ravel()))
        return weights @ values.reshape(q.shape)

    def quantile(self, q: FloatArray, rows: IndexArray) -> FloatArray:
        """Return the quantile of each of the rows, at its level within (0, 1)."""
        centre, width = self.guess()
        return find_quantiles(
            lambda y, upper, i: self.tail(y, upper, rows[i]),
            q,
            centre[rows],
            width[rows],
            self.has_atoms,
        )

    def draw(self, rows: IndexArray, rng: np.random.Generator) -> FloatArray:
        """Return a draw from each of the rows."""
        return self.quantile(np.maximum(rng.random(len(rows)), 2.0**-54), rows)

    def tail_probability(self, y: FloatArray) -> FloatArray:
        """Return twice the lesser tail at each row's value, which both include."""
        rows, just_below = np.arange(len(y)), np.nextafter(y, -np.inf)
        above = self.tail(just_below if self.has_atoms else y, True, rows)
        return 2 * np.minimum(self.tail(y, False, rows), above).clip(0, 0.5)


class NormalBatch(Batch):
    """A Gaussian mixture in each row, from arrays of shape (n_rows, n_components)."""

    def __init__(
        self,
        log_marginal: FloatArray,
        shares: FloatArray,
        means: FloatArray,
        deviations: FloatArray,
        workers: Workers | None = None,
    ) -> None:
        self.log_marginal, self._workers = log_marginal, workers or Workers()
        self.shares, self.means, self.deviations = (
            np.ascontiguousarray(each)
            for each in np.broadcast_arrays(shares, means, deviations)
        )

    def tail(self, y: FloatArray, upper: bool, rows: IndexArray) -> FloatArray:
        parameters = self.shares, self.means, self.deviations
        return mixture_tails(*parameters, rows, y, upper, self._workers)

    def mean(self) -> FloatArray:
        return np.einsum("ik,ik->i", self.shares, self.means)

    def expect(self, function: Function) -> FloatArray:
        live = self.shares > _NEGLIGIBLE
        means, deviations = self.means[live], self.deviations[live]
        total = np.zeros(len(means))
        for node, weight in zip(*hermite_rule(deviations.max(initial=0)), strict=True):
            total += weight * function(means + node * deviations)
        terms = np.zeros(self.shares.shape)
        terms[live] = total
        return np.einsum("ik,ik->i", self.shares, terms)

    def guess(self) -> tuple[FloatArray, FloatArray]:
        centre = self.mean()
        spreads = np.abs(self.means - centre[:, None]) + self.deviations
        return centre, np.einsum("ik,ik->i", self.shares, spreads)

    def draw(self, rows: IndexArray, rng: np.random.Generator) -> FloatArray:
        chosen = rows, choose(self.shares, rows, rng)
        noise = rng.standard_normal(len(rows))
        return self.means[chosen] + self.deviations[chosen] * noise


def hermite_rule(deviation: float) -> tuple[FloatArray, FloatArray]:
    """Return normal nodes and weights for functions that bend over 1 / `deviation`."""
    return _hermite_rule(8 + 4 * int(min(8 * deviation, 48)))


@cache
def _hermite_rule(n_nodes: int) -> tuple[FloatArray, FloatArray]:
    nodes, weights = hermegauss(n_nodes)
    return nodes, weights / weights.sum()


def choose(
    shares: FloatArray, rows: IndexArray, rng: np.random.Generator
) -> IndexArray:
    """Draw a component for each of the rows, whose shares sum to 1."""
    sums, size = np.append(0, shares.cumsum()), shares.shape[1]
    low, high = sums[rows * size], sums[(rows + 1) * size]
    places = sums.searchsorted(high - (high - low) * rng.random(len(rows))) - 1
    return (places - rows * size).clip(0, size - 1)


def normalise(logs: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the log of each row's sum, and its shares, which replace `logs`."""
    peaks = logs.max(axis=1, keepdims=True)
    logs[peaks[:, 0] == -np.inf] = 0
    logs -= np.where(peaks > -np.inf, peaks, 0)
    totals = np.exp(logs, out=logs).sum(axis=1, keepdims=True)
    logs /= totals
    return (peaks + np.log(totals))[:, 0], logs


class MappedBatch(Batch):
    """The values that an increasing function maps to those of another batch."""

    def __init__(self, batch: Batch, forward: Function, inverse: Function) -> None:
        self._batch, self._forward, self._inverse = batch, forward, inverse
        self.log_marginal, self.has_atoms = batch.log_marginal, batch.has_atoms

    def tail(self, y: FloatArray, upper: bool, rows: IndexArray) -> FloatArray:
        return self._batch.tail(self._forward(y), upper, rows)

    def expect(self, function: Function) -> FloatArray:
        return self._batch.expect(lambda z: function(self._inverse(z)))

    def guess(self) -> tuple[FloatArray, FloatArray]:
        centre, width = self._batch.guess()
        low, middle, high = (
            np.nan_to_num(self._inverse(centre + side * width)) for side in (-1, 0, 1)
        )
        return middle, np.minimum(middle - low, high - middle)

    def quantile(self, q: FloatArray, rows: IndexArray) -> FloatArray:
        return self._inverse(self._batch.quantile(q, rows))

    def draw(self, rows: IndexArray, rng: np.random.Generator) -> FloatArray:
        return np.nan_to_num(self._inverse(self._batch.draw(rows, rng)))


class TruncatedBatch(Batch):
    """A continuous batch, given that its values lie from `low` to `high`."""

    def __init__(self, batch: Batch, low: float, high: float) -> None:
        self._batch, self._low, self._high = batch, low, high
        self.log_marginal, n = batch.log_marginal, len(batch.log_marginal)
        self._below = batch.tail(np.full(n, low), False, np.arange(n))
        self._above = batch.tail(np.full(n, high), True, np.arange(n))
        self._within = np.maximum(1 - self._below - self._above, _NEGLIGIBLE)

    def tail(self, y: FloatArray, upper: bool, rows: IndexArray) -> FloatArray:
        masses = self._batch.tail(y.clip(self._low, self._high), upper, rows)
        beyond = self._above if upper else self._below
        return (masses - beyond[rows]) / self._within[rows]

    def expect(self, function: Function) -> FloatArray:
        def is_within(y: FloatArray) -> FloatArray:
            return np.where((self._low <= y) & (y <= self._high), 1.0, 0.0)

        totals = self._batch.expect(lambda y: is_within(y) * function(y))
        return totals / np.maximum(self._batch.expect(is_within), _NEGLIGIBLE)

    def guess(self) -> tuple[FloatArray, FloatArray]:
        return self._batch.guess()

    def quantile(self, q: FloatArray, rows: IndexArray) -> FloatArray:
        levels = np.minimum(self._below[rows] + q * self._within[rows], 1 - 1e-16)
        return self._batch.quantile(levels, rows)


class MixedBatch(Batch):
    """A mixture of batches; the mean leaves out the last, if it is a tail."""

    def __init__(
        self, log_weights: FloatArray, batches: Sequence[Batch], has_tail: bool
    ) -> None:
        self._batches, self._n_typical = batches, len(batches) - has_tail
        self.has_atoms = any(batch.has_atoms for batch in batches)
        self._logs = np.column_stack([each.log_marginal for each in batches])
        self._logs += log_weights
        self.log_marginal, self._shares = normalise(self._logs.copy())

    def tail(self, y: FloatArray, upper: bool, rows: IndexArray) -> FloatArray:
        parts = zip(self._shares[rows].T, self._batches, strict=True)
        return sum(
            (share * each.tail(y, upper, rows) for share, each in parts),
            np.zeros(len(y)),
        )

    def mean(self) -> FloatArray:
        return self._average(methodcaller("mean"))

    def expect(self, function: Function) -> FloatArray:
        return self._average(methodcaller("expect", function))

    def _average(self, mean_of: Callable[[Batch], FloatArray]) -> FloatArray:
        totals, shares = normalise(self._logs[:, : self._n_typical].copy())
        means = np.column_stack(list(map(mean_of, self._batches[: self._n_typical])))
        mean = np.einsum("ik,ik->i", shares, np.where(shares > 0, means, 0))
        if (only_tail := totals == -np.inf).any():
            mean[only_tail] = mean_of(self._batches[-1])[only_tail]
        return mean

    def guess(self) -> tuple[FloatArray, FloatArray]:
        centres, widths = np.stack([each.guess() for each in self._batches], axis=1)
        heaviest = self._shares.argmax(axis=1), np.arange(len(self._shares))
        return centres[heaviest], widths[heaviest]

    def draw(self, rows: IndexArray, rng: np.random.Generator) -> FloatArray:
        chosen, draws = choose(self._shares, rows, rng), np.empty(len(rows))
        for k in np.unique(chosen):
            draws[chosen == k] = self._batches[k].draw(rows[chosen == k], rng)
        return draws


class ListedBatch(Batch):
    """Distributions that answer one after another; row i has the one at `places[i]`."""

    def __init__(
        self, log_marginal: FloatArray, distributions: Sequence[Any], places: IndexArray
    ) -> None:
        self.log_marginal, self._places = log_marginal, places
        self._distributions, self._rows = distributions, np.arange(len(places))
        self.has_atoms = any(each and each._atoms[0] for each in distributions)

    def _each(self, rows: IndexArray) -> Iterator[tuple[Any, IndexArray]]:
        """Yield the distributions of some rows, each with its places among them."""
        places = self._places[rows]
        order = np.argsort(places, kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(places[order])) + 1):
            if len(group) and (each := self._distributions[places[group[0]]]):
                yield each, group

    def _gather(self, rows: IndexArray, answer: Callable[..., Any]) -> FloatArray:
        answers = np.zeros(len(rows))
        for distribution, group in self._each(rows):
            answers[group] = answer(distribution, group)
        return answers

    def tail(self, y: FloatArray, upper: bool, rows: IndexArray) -> FloatArray:
        return self._gather(rows, lambda each, i: each._tails(y[i], upper, Workers()))

    def mean(self) -> FloatArray:
        return self._gather(self._rows, lambda each, _: each.mean)

    def expect(self, function: Function) -> FloatArray:
        return self._gather(
            self._rows, lambda each, _: each._typical._nodes.moments(0, function)[0]
        )

    def guess(self) -> tuple[FloatArray, FloatArray]:
        guesses = np.zeros((len(self._rows), 2))
        for distribution, group in self._each(self._rows):
            guesses[group] = distribution._guess()
        return guesses[:, 0], guesses[:, 1]

    def quantile(self, q: FloatArray, rows: IndexArray) -> FloatArray:
        return self._gather(rows, lambda each, i: each._quantiles(q[i], Workers()))

    def draw(self, rows: IndexArray, rng: np.random.Generator) -> FloatArray:
        return self._gather(rows, lambda each, i: each._draw(len(i), rng)[:, 0])
