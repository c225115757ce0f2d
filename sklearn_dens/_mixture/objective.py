"""What the mixture optimiser maximises, and what it asks of a family.

The objective is the mean log-likelihood, plus a prior worth `PSEUDO_COUNT`
observations a component, which keeps a component from vanishing or collapsing.
It sees the data only through `Rows.add_up`: sums over rows, which add up over
partitions just as well.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from .._native.threads import Workers
from .._typing import FloatArray, IndexArray

PSEUDO_COUNT = 0.01
_ROWS_FOR_A_POINT_MASS = 30  # more ties than this earn no more credit for each

# Arrays whose first axis is the component. The optimiser owns "log_weights".
Parameters: TypeAlias = dict[str, FloatArray]
Statistics: TypeAlias = tuple[float, FloatArray]


class Family(Protocol):
    """The components of a mixture.

    Wherever `sums` is an argument it is that of `statistics` over the total
    weight, and `prior` is `PSEUDO_COUNT` over the total weight. The methods that
    return parameters may leave out those that stay, and never set "log_weights".
    """

    # With fewer, a component's expected log density at a fresh row is not finite.
    least_rows: int = 4

    def embed(self, X: FloatArray) -> FloatArray:
        """Return coordinates for k-means: free of units, centred on all the data."""

    def n_parameters(self, n_components: int) -> int:
        """Count the free parameters of the components, without their weights."""

    def start(
        self, X: FloatArray, weights: FloatArray, labels: IndexArray
    ) -> Parameters:
        """Fit a component to each label, from 0 up; a label may have a single row."""

    def statistics(
        self,
        parameters: Parameters,
        X: FloatArray,
        weights: FloatArray | None,
        workers: Workers,
    ) -> Statistics:
        """Return the weighted sum of log densities, and each component's `sums`.

        The first number in ``sums[k]`` is the weighted sum of its responsibilities.
        """

    def gradient(
        self, parameters: Parameters, sums: FloatArray, prior: float
    ) -> tuple[float, FloatArray, FloatArray]:
        """Return the log prior, the gradient, and the inverse Fisher diagonal.

        The last two are flat, in the coordinates of `move`.
        """

    def move(self, parameters: Parameters, step: FloatArray) -> Parameters:
        """Take a step in unconstrained coordinates, where 1 is a long way."""

    def em_step(
        self, parameters: Parameters, sums: FloatArray, prior: float, kept: FloatArray
    ) -> Parameters:
        """Match the moments of `sums`, the prior, and a weight `kept` of each as it is.

        This is a natural-gradient step in the mean parameters; EM's, if `kept` is 0.
        """

    def draw(
        self, parameters: Parameters, n_draws: int, rng: np.random.Generator
    ) -> FloatArray:
        """Return rows to which each component is the fit, of shape (K, n_draws, d)."""

    def spike_gain(
        self, parameters: Parameters, sums: FloatArray, prior: float
    ) -> float:
        """Return the mean log-likelihood owed to components as narrow as allowed.

        It does not count when starts, or numbers of components, are compared.
        """

    def relax(self, point: Point, objective: Objective) -> Parameters | None:
        """Fit the prior to clusters that are truly narrower than it; None if none."""


@dataclass
class Rows:
    """Weighted rows. If the data are partitioned, `X` is only a sample of them."""

    X: FloatArray
    weights: FloatArray
    total_weight: float
    workers: Workers

    def add_up(
        self, statistics: Callable[[FloatArray, FloatArray, Workers], Statistics]
    ) -> Statistics:
        """Return the sum of `statistics` over all the data."""
        return statistics(self.X, self.weights, self.workers)

    def at_hand(self) -> Rows:
        """Return the rows of `X` alone, over which a pass is cheap."""
        return self


class Point(NamedTuple):
    """Parameters, and what one pass tells about the objective there."""

    parameters: Parameters
    value: float
    log_likelihood: float
    sums: FloatArray
    gradient: FloatArray
    inverse_fisher: FloatArray


def counts_of(sums: FloatArray) -> FloatArray:
    """Return each component's sum of responsibilities."""
    return sums.reshape(len(sums), -1)[:, 0]


def point_mass_precision(
    family: Family, counts: FloatArray, prior: float
) -> FloatArray:
    """Return the precision that tied rows are credited with, over that of all rows.

    Their likelihood has no maximum, so the prior sets it. That would reward whatever
    narrows the prior, such as more components; this figure depends on no other
    component. A few rows may tie by chance, and get no credit.
    """
    spare_rows = counts * (PSEUDO_COUNT / prior) - family.least_rows
    return np.clip(spare_rows, 1, _ROWS_FOR_A_POINT_MASS) ** 3


def log_shares(counts: FloatArray) -> FloatArray:
    """Return the log weights that are in proportion to `counts`."""
    return np.log(counts / counts.sum())


class Objective:
    """The penalised mean log-likelihood of `rows`, out of `n_observations` in all."""

    def __init__(
        self,
        family: Family,
        rows: Rows,
        n_observations: float,
        on_pass: Callable[[], object] = lambda: None,
    ) -> None:
        self._on_pass = on_pass
        self.family = family
        self.rows = rows
        self.n_observations = n_observations
        # However heavy the data, the prior must stay above rounding.
        self.prior = PSEUDO_COUNT / min(n_observations, 1e10)

    def on(self, rows: Rows) -> Objective:
        """Return the estimate of this objective from a sample of its rows."""
        return Objective(self.family, rows, self.n_observations, self._on_pass)

    def _average(self, parameters: Parameters) -> Statistics:
        """Return the statistics of one pass, for each unit of weight."""
        total = self.rows.total_weight
        value, sums = self.rows.add_up(partial(self.family.statistics, parameters))
        self._on_pass()
        return value / total, sums / total

    def at(self, parameters: Parameters) -> Point:
        """Evaluate the objective, its gradient and its metric in one pass."""
        log_likelihood, sums = self._average(parameters)
        log_prior, gradient, inverse_fisher = self.family.gradient(
            parameters, sums, self.prior
        )
        log_weights = parameters["log_weights"]
        counts, weights = counts_of(sums) + self.prior, np.exp(log_weights)
        return Point(
            parameters,
            log_likelihood + log_prior + self.prior * log_weights.sum(),
            log_likelihood,
            sums,
            np.concatenate([counts - counts.sum() * weights, gradient]),
            np.concatenate([1 / np.maximum(counts, weights), inverse_fisher]),
        )

    def move(self, parameters: Parameters, step: FloatArray) -> Parameters:
        """Return the parameters after a step in the logits and the components."""
        n_components = len(parameters["log_weights"])
        logits = parameters["log_weights"] + step[:n_components]
        return {
            **parameters,
            **self.family.move(parameters, step[n_components:]),
            "log_weights": log_shares(np.exp(logits)),
        }

    def em_step(
        self, parameters: Parameters, sums: FloatArray, rate: float = 1.0
    ) -> Parameters:
        """Return the parameters after a natural-gradient step of length `rate`."""
        kept = (1 - rate) / rate * np.exp(parameters["log_weights"])
        return {
            **parameters,
            **self.family.em_step(parameters, sums, self.prior, kept),
            "log_weights": log_shares(counts_of(sums) + self.prior + kept),
        }

    def step(self, parameters: Parameters, rate: float) -> Parameters:
        """Make one pass, and `em_step` it in: a stochastic step, on a mini-batch."""
        return self.em_step(parameters, self._average(parameters)[1], rate)

    def merit(self, point: Point) -> float:
        """Return the mean log-likelihood by which fits are compared."""
        spikes = self.family.spike_gain(point.parameters, point.sums, self.prior)
        return point.log_likelihood - spikes
