"""Threaded loops over rows of angles, with one period a column."""

import math
from typing import NamedTuple

import numpy as np

from .._typing import FloatArray
from .dispatch import compiled
from .threads import Workers

_ANGLE_COST = 1.5  # nanoseconds
_DRAWS_AT_ONCE = 2**14


class DeviationSums(NamedTuple):
    """What each column's arcs from a centre add up to."""

    versine: FloatArray  # the mean of 1 - cos
    sine: FloatArray  # the mean of sin
    longest: FloatArray  # the longest arc
    low: FloatArray  # the smallest value, as given
    high: FloatArray


def arcs(start: FloatArray | float, end: FloatArray, period: FloatArray) -> FloatArray:
    """Return the signed short way from one row to others, of the shape of `end`."""
    rows = np.ascontiguousarray(end).reshape(-1, len(period))
    out = np.empty(rows.shape)
    compiled("angles").arcs(np.full(len(period), start), rows, period, out)
    return out.reshape(end.shape)


def on_circle(angles: FloatArray, period: FloatArray) -> FloatArray:
    """Return the same angles in [0, period)."""
    remainders = angles % period
    return np.where(remainders < period, remainders, 0.0)  # -1e-20 rounds to period


def encode(X: FloatArray, period: FloatArray, workers: Workers) -> FloatArray:
    """Return the cosine and the sine of each column, side by side."""
    out = np.empty((len(X), 2 * len(period)))
    loop = compiled("angles").encode
    cost = 2 * _ANGLE_COST * len(period)
    workers.map(lambda rows: loop(X[rows], period, out[rows]), len(X), cost)
    return out


def decode(points: FloatArray, period: FloatArray, workers: Workers) -> FloatArray:
    """Return the angle of each (cosine, sine) pair of columns, in [0, period)."""
    out = np.empty((len(points), len(period)))
    loop = compiled("angles").decode
    cost = 2 * _ANGLE_COST * len(period)
    workers.map(lambda rows: loop(points[rows], period, out[rows]), len(out), cost)
    return out


def deviation_sums(
    X: FloatArray,
    weights: FloatArray | None,
    total: float,
    period: FloatArray,
    centre: FloatArray,
    workers: Workers,
) -> DeviationSums:
    """Summarise at least one row; `total` is their weight."""
    loop = compiled("angles").deviation_sums
    # Tiny weights are scaled up, or their products would underflow.
    unit = 1.0 if weights is None else 1 / max(total, 1e-300)

    def summarize(rows: slice) -> FloatArray:
        out = np.zeros((5, len(period)))
        shares = None if weights is None else weights[rows]
        loop(X[rows], shares, unit, period, centre, out)
        return out

    parts = np.array(workers.map(summarize, len(X), _ANGLE_COST * len(period)))
    versine, sine = parts[:, :2].sum(axis=0) / (total * unit)
    longest, high, negated_low = parts[:, 2:].max(axis=0)
    return DeviationSums(versine, sine, longest, -negated_low, high)


class VonMisesLoops:
    """The mixture ``sum_k exp(log_peaks[k] - sum_j concentrations[k, j] (1 - cos))``.

    The cosines are of the arcs from `centres`, which lie within half a period of 0.
    """

    def __init__(
        self,
        period: FloatArray,
        log_peaks: FloatArray,
        centres: FloatArray,
        concentrations: FloatArray,
    ) -> None:
        circles = np.array([period, 1 / period]).T
        arrays = circles, log_peaks, centres, concentrations
        self._model = tuple(map(np.ascontiguousarray, arrays))
        self._n_components = len(centres)
        self._row_cost = _ANGLE_COST * (centres.size + len(centres) - 1)

    def log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        """Return the log density of each row."""
        return self._evaluate(X, None, workers)

    def responsibilities(self, X: FloatArray, workers: Workers) -> FloatArray:
        """Return each component's share of the density at each row."""
        shares = np.empty((len(X), self._n_components))
        self._evaluate(X, shares, workers)
        return shares

    def statistics(
        self, X: FloatArray, weights: FloatArray | None, workers: Workers
    ) -> tuple[float, FloatArray]:
        """Return the log-likelihood, and the sums that give its gradient.

        With r a row's weight times its responsibility, each component has the sum
        of r, and then those of ``r (1 - cos)`` and ``r sin`` for each column in turn.
        """
        loop = compiled("angles").mixture_statistics

        def add_up(rows: slice) -> tuple[float, FloatArray]:
            return loop(
                X[rows], None if weights is None else weights[rows], *self._model
            )

        parts = workers.map(add_up, len(X), 1.5 * self._row_cost, multiple=32)
        log_likelihoods, sums = zip(*parts, strict=True)
        return math.fsum(log_likelihoods), np.sum(sums, axis=0)

    def _evaluate(
        self, X: FloatArray, shares: FloatArray | None, workers: Workers
    ) -> FloatArray:
        loop = compiled("angles").evaluate
        out = np.empty(len(X))

        def fill(rows: slice) -> None:
            loop(
                X[rows],
                *self._model,
                out[rows],
                None if shares is None else shares[rows],
            )

        workers.map(fill, len(X), self._row_cost, multiple=32, label="Scoring")
        return out


def draw(
    n_samples: int,
    period: FloatArray,
    centre: FloatArray,
    concentration: FloatArray,
    rng: np.random.Generator,
) -> FloatArray:
    """Return von Mises draws in [0, period), about centres within half that of 0."""
    out = np.empty((n_samples, len(period)))
    accept = compiled("angles").accept_draws
    for missing, *parameters in zip(out.T, period, centre, concentration, strict=True):
        while len(missing):
            # At least 65% are accepted.
            n_tries = min(math.ceil(1.6 * len(missing)) + 16, _DRAWS_AT_ONCE)
            missing = missing[accept(rng.random((2, n_tries)), *parameters, missing) :]
    return out
