"""One column's distribution as masses on nodes, from its log density alone."""

from __future__ import annotations

import numpy as np
from numpy.polynomial import Legendre

from .._native.masses import gauss_legendre
from .._typing import FloatArray, Function

MOST_COUNTS = 2**22  # that are listed one by one, in 32 MB
_ORDER = 8  # nodes in a panel
_RTOL = 1e-10  # of a panel, against the lesser of the two tails that hold it
_MOST_ROUNDS, _MOST_SPLITS = 64, 2**14  # a rough density would go on for ever
_LOG_TINY = -740.0  # of a mass that is about to underflow
_REMOTE = 1e-100  # a moment that depends on a tail of this mass does not exist
# Steps away from the knots: doubling, and then faster, to the end of float64.
_STRIDES = 2.0 ** np.append(np.arange(48), np.arange(48, 1020, 4))

_CURVE = Legendre.basis(_ORDER)
_LOBATTO = np.concatenate([[-1], _CURVE.deriv().roots().real, [1]])
_LOBATTO_WEIGHTS = 1 / (_ORDER * (_ORDER + 1) * _CURVE(_LOBATTO) ** 2)


def extend(
    log_density: Function, knots: FloatArray, low: float, high: float
) -> FloatArray:
    """Return the knots within the ends, and more, for as far as there is any mass."""
    knots = np.unique(knots[np.isfinite(knots)].clip(low, high))
    parts = [knots]
    for side, end, edge in ((-1, low, knots[0]), (1, high, knots[-1])):
        with np.errstate(over="ignore"):
            step = max(np.ptp(knots) / len(knots), abs(edge) * 1e-15, 1e-300)
            x = (edge + side * step * _STRIDES).clip(max(low, -1e307), min(high, 1e307))
        x = x[: np.argmax(x == x[-1]) + 1]
        for count in (16, len(x)):  # most densities are soon gone
            with np.errstate(all="ignore"):
                logs = log_density(x[:count]) + np.log(np.abs(x[:count] - edge))
            if not logs[-1] > _LOG_TINY:
                break
        n_live = np.flatnonzero(logs > _LOG_TINY).max(initial=-1) + 1
        parts += [x[: n_live + 1], np.array([end] if np.isfinite(end) else [])]
    return np.unique(np.concatenate(parts))


class Nodes:
    """Masses that sum to 1, at increasing values."""

    def __init__(self, nodes: FloatArray, masses: FloatArray) -> None:
        self.nodes, self.masses = nodes, masses / masses.sum()

    def tail(self, x: FloatArray, upper: bool) -> FloatArray:
        """Return the mass at or below each value, or above it."""
        return tail_sums(self.masses, upper)[self.nodes.searchsorted(x, "right")]

    def moments(
        self, period: float = 0.0, function: Function = np.positive
    ) -> tuple[float, float]:
        """Return the mean and variance of a function, which may be an angle."""
        masses = self.masses[self.masses > 0]
        remote = np.minimum(tail_sums(masses, False)[1:], tail_sums(masses, True)[:-1])

        def total(terms: FloatArray) -> float:
            sizes = np.abs(terms)
            exists = sizes[remote < _REMOTE].sum() <= 1e-6 * sizes.sum() < np.inf
            return float(terms.sum()) if exists else np.inf

        with np.errstate(over="ignore", invalid="ignore"):
            x = function(self.nodes[self.masses > 0])
            if period:
                mean = mean_direction(x, masses, period)
                gaps = (x - mean + period / 2) % period - period / 2
            else:
                origin = x[masses.argmax()]
                mean = origin + total(masses * (x - origin))
                gaps = x - mean
            variance = total((np.sqrt(masses) * gaps) ** 2)
        return mean if np.isfinite(mean) else np.nan, variance


def mean_direction(x: FloatArray, masses: FloatArray, period: float) -> float:
    """Return the direction of the mean unit vector, in [0, period)."""
    turns = np.angle(masses @ np.exp(2j * np.pi * (x / period))) / (2 * np.pi)
    return float(round(turns, 15) % 1 * period % period)


def tail_sums(masses: FloatArray, upper: bool) -> FloatArray:
    """Return the sum before each place, or from it on, and that at the end."""
    if upper:
        return np.append(masses[::-1].cumsum()[::-1], 0)
    return np.append(0, masses.cumsum())


def whole_numbers(low: float, high: float) -> FloatArray:
    """Return the counts from `low` to `high`, unless they are too many to list."""
    if high - low > MOST_COUNTS:
        raise NotImplementedError(
            f"This distribution spreads over more than {MOST_COUNTS} whole numbers, "
            "which is too many to list. Use a Gaussian with its mean and variance."
        )
    return np.arange(np.floor(low), np.floor(high) + 1)


def count_nodes(
    log_mass: Function, knots: FloatArray, low: float, high: float
) -> Nodes:
    """Return the masses of the whole numbers among the knots, and in their tails."""
    ends = extend(lambda x: log_mass(x.round()), knots, low, high)[[0, -1]]
    reach = MOST_COUNTS // 4
    before = whole_numbers(max(ends[0], knots[0] - reach), knots[0])
    after = whole_numbers(knots[-1], min(ends[1], knots[-1] + reach))
    counts = np.unique(np.concatenate([before, knots, after]).round())
    with np.errstate(all="ignore"):
        return Nodes(counts, np.nan_to_num(np.exp(log_mass(counts))))


class Quadrature(Nodes):
    """A continuous density, in panels that are halved until two rules agree."""

    def __init__(
        self, log_density: Function, knots: FloatArray, low: float, high: float
    ) -> None:
        self._log_density = log_density
        edges = extend(log_density, knots, low, high)
        terms, errors = self._panels(edges[:-1], edges[1:])
        budget = _MOST_SPLITS
        for _ in range(_MOST_ROUNDS):
            masses, middles = terms.sum(axis=1), edges[:-1] / 2 + edges[1:] / 2
            tails = np.minimum(
                tail_sums(masses, False)[1:], tail_sums(masses, True)[:-1]
            )
            can_split = (edges[:-1] < middles) & (middles < edges[1:])
            rough = np.flatnonzero((errors > _RTOL * tails + 1e-300) & can_split)
            rough = np.sort(rough[np.argsort(-errors[rough])[: budget // 4]])
            if not len(rough):
                break
            budget -= len(rough)
            edges = np.insert(edges, rough + 1, middles[rough])
            terms = np.insert(terms, rough, 0, axis=0)
            errors = np.insert(errors, rough, 0)
            new = ((rough + np.arange(len(rough)))[:, None] + [0, 1]).ravel()
            terms[new], errors[new] = self._panels(edges[new], edges[new + 1])
        self._edges, self._total = edges, terms.sum()
        self._sums = [tail_sums(terms.sum(axis=1), upper) for upper in (False, True)]
        nodes = edges[:-1, None] + np.diff(edges)[:, None] * gauss_legendre(_ORDER)[0]
        super().__init__(nodes.ravel(), terms.ravel())

    def _panels(self, a: FloatArray, b: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the terms of Gauss's rule, and how far Lobatto's differs."""
        terms = rule_terms(self._log_density, a, b, *gauss_legendre(_ORDER))
        # Lobatto's nodes include the ends, so it sees a jump that is next to one.
        check = rule_terms(
            self._log_density, a, b, (1 + _LOBATTO) / 2, _LOBATTO_WEIGHTS
        )
        return terms, np.abs(terms.sum(axis=1) - check.sum(axis=1))

    def tail(self, x: FloatArray, upper: bool) -> FloatArray:
        """Return the mass below each value, or above it."""
        x = x.clip(self._edges[0], self._edges[-1])
        if upper:
            place = self._edges.searchsorted(x)
            ends = x, self._edges[place]
        else:
            place = self._edges.searchsorted(x, "right") - 1
            ends = self._edges[place], x
        part = rule_terms(self._log_density, *ends, *gauss_legendre(_ORDER))
        return (self._sums[upper][place] + part.sum(axis=1)) / self._total


def rule_terms(
    log_density: Function,
    a: FloatArray,
    b: FloatArray,
    nodes: FloatArray,
    weights: FloatArray,
) -> FloatArray:
    """Return the terms of a rule on (0, 1), moved to each interval from a to b."""
    lengths = (b - a)[:, None]
    x = a[:, None] + lengths * nodes
    with np.errstate(all="ignore"):
        logs = log_density(x.ravel()).reshape(x.shape) + np.log(lengths)
        return np.nan_to_num(np.exp(logs), posinf=0) * weights
