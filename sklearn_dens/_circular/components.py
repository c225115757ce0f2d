"""Von Mises components, as the mixture optimiser sees them.

A column's natural parameter is a point in the plane, at radius k and at the angle
of its mean. Steps are taken in that plane, in units of the Fisher metric. So the
inverse Fisher matrix is 1 / n, and a uniform component (k = 0), where a mean and
a log concentration would both be singular, is an ordinary point.

The prior is a fraction of an observation whose 1 - R is ``anchor``: the start's
pooled value within clusters.
"""

from __future__ import annotations

import numpy as np

from .._data.schema import Schema
from .._data.sphere import TURN
from .._mixture.objective import (
    PSEUDO_COUNT,
    Objective,
    Parameters,
    Point,
    Statistics,
    point_mass_precision,
)
from .._mixture.splitting import SplittableFamily
from .._native import angles
from .._native.bessel import (
    MAX_CONCENTRATION,
    Bessel,
    bessel_functions,
    solve_concentration,
)
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray
from ..distributions._circular import (
    Resultant,
    recentre,
    summarize_angles,
    turn,
)
from ..distributions._von_mises import VonMises

_NOTICEABLE = 0.01  # the prior's share of a dispersion
_ROWS_FOR_A_WIDTH = 20  # with fewer, a component may be narrow by chance
_VALUES_FOR_A_STEP = 4  # fewer distinct angles are point masses, and not a grid


def exact_concentration(resultant: Resultant, constant_scale: FloatArray) -> FloatArray:
    """Return the maximum likelihood of one component; a constant column has none."""
    dispersion = resultant["dispersion"]
    return np.where(
        resultant["varies"],
        solve_concentration(1 - dispersion, dispersion),
        _concentration_of(constant_scale, resultant["period"]),
    )


def concentration_caps(schema: Schema, resultant: Resultant) -> FloatArray:
    """Return the highest concentration that a component may have in each column.

    Angles are usually rounded: to ten degrees, or to the hour. Components much
    narrower than the step would gain by sitting one on each value.
    """
    narrowest = schema.narrowest_kernel * (schema.n_values >= _VALUES_FOR_A_STEP)
    caps = np.where(
        resultant["varies"], _concentration_of(narrowest, resultant["period"]), 0
    )
    constant_scale = np.maximum(schema.constant_scale, schema.narrowest_kernel)
    return np.maximum(caps, exact_concentration(resultant, constant_scale))


def _concentration_of(deviation: FloatArray, period: FloatArray) -> FloatArray:
    """Return one over the squared standard deviation in radians, up to the limit."""
    with np.errstate(over="ignore", divide="ignore"):
        return np.minimum((period / TURN / deviation) ** 2, MAX_CONCENTRATION)


class VonMisesComponents(SplittableFamily):
    """Components with independent columns of angles.

    `resultant` is that of all the data, and `caps` each column's highest concentration.
    """

    def __init__(self, resultant: Resultant, caps: FloatArray) -> None:
        self.resultant = resultant
        self.period = resultant["period"]
        self.caps = caps
        self.floor = bessel_functions(caps).dispersion

    def embed(self, X: FloatArray) -> FloatArray:
        arcs = angles.arcs(self.resultant["direction"], X, self.period)
        points = angles.encode(arcs, self.period, Workers(1))
        dispersion = self.resultant["dispersion"]
        points[:, ::2] -= 1 - dispersion
        spread = np.maximum(dispersion, self.floor)
        return points / np.sqrt(spread * (2 - spread)).repeat(2)

    def n_parameters(self, n_components: int) -> int:
        return 2 * n_components * len(self.period)

    def start(
        self, X: FloatArray, weights: FloatArray, labels: IndexArray
    ) -> Parameters:
        weights = np.maximum(weights / weights.sum(), 1e-300)
        clusters = [
            summarize_angles(X[rows], weights[rows], self.period, Workers(1))
            for rows in (labels == label for label in range(labels.max() + 1))
        ]
        within = sum(each["weight"] * each["dispersion"] for each in clusters)
        varies = np.any([each["varies"] for each in clusters], axis=0)
        fallback = self.resultant["dispersion"] / len(clusters) ** 2
        anchor = np.clip(np.where(varies, within, fallback), self.floor, 1)
        anchor = np.tile(anchor, (len(clusters), 1))
        return {
            "directions": np.array([each["direction"] for each in clusters]),
            "concentrations": self._solve(anchor),
            "anchor": anchor,
        }

    def statistics(
        self,
        parameters: Parameters,
        X: FloatArray,
        weights: FloatArray | None,
        workers: Workers,
    ) -> Statistics:
        return self._loops(parameters).statistics(X, weights, workers)

    def responsibilities(
        self, parameters: Parameters, X: FloatArray, workers: Workers
    ) -> FloatArray:
        return self._loops(parameters).responsibilities(X, workers)

    def _loops(self, parameters: Parameters) -> angles.VonMisesLoops:
        kappa = parameters["concentrations"]
        terms = bessel_functions(kappa).log_scaled + np.log(self.period)
        log_peaks = parameters["log_weights"] - terms.sum(axis=1)
        return angles.VonMisesLoops(
            self.period, log_peaks, parameters["directions"], kappa
        )

    def gradient(
        self, parameters: Parameters, sums: FloatArray, prior: float
    ) -> tuple[float, FloatArray, FloatArray]:
        kappa, anchor = parameters["concentrations"], parameters["anchor"]
        n, versine, sine = _unpack(sums)
        bessel = bessel_functions(kappa)
        along = (n + prior) * bessel.dispersion - versine - prior * anchor
        along[(kappa >= self.caps) & (along > 0)] = 0
        radial, tangential = _unit_steps(bessel)
        gradient = (along * radial + 1j * sine * tangential) * self._frame(parameters)
        return (
            -prior * float(np.sum(kappa * anchor + bessel.log_scaled)),
            gradient.view(np.float64).ravel(),
            (1 / (n + prior)).repeat(2 * len(self.period)),
        )

    def move(self, parameters: Parameters, step: FloatArray) -> Parameters:
        kappa = parameters["concentrations"]
        local = step.view(np.complex128).reshape(kappa.shape) / self._frame(parameters)
        radial, tangential = _unit_steps(bessel_functions(kappa))
        # Through asinh, steps add to a small concentration and multiply a large one.
        along = np.sinh(np.arcsinh(kappa) + local.real * radial / np.hypot(1, kappa))
        across = local.imag * tangential
        radians = np.arctan2(across, along)
        return {
            "directions": turn(parameters["directions"], radians, self.period),
            "concentrations": np.minimum(np.hypot(along, across), self.caps),
        }

    def em_step(
        self, parameters: Parameters, sums: FloatArray, prior: float, kept: FloatArray
    ) -> Parameters:
        n, versine, sine = _unpack(sums)
        current = bessel_functions(parameters["concentrations"]).dispersion
        n = np.maximum(n + kept[:, None], 1e-300)
        radians, own = recentre((versine + kept[:, None] * current) / n, sine / n)
        dispersion = (n * own + prior * parameters["anchor"]) / (n + prior)
        return {
            "directions": turn(parameters["directions"], radians, self.period),
            "concentrations": self._solve(dispersion),
        }

    def draw(
        self, parameters: Parameters, n_draws: int, rng: np.random.Generator
    ) -> FloatArray:
        pairs = zip(parameters["directions"], parameters["concentrations"], strict=True)
        return np.array(
            [VonMises(*pair, self.period)._draw(n_draws, rng) for pair in pairs]
        )

    def spike_gain(
        self, parameters: Parameters, sums: FloatArray, prior: float
    ) -> float:
        """In a column that the prior holds open, count `point_mass_precision`."""
        dispersion = bessel_functions(parameters["concentrations"]).dispersion
        shares = np.minimum(_prior_shares(parameters, sums, prior), 1)
        shares[parameters["concentrations"] >= MAX_CONCENTRATION] = 1
        n, overall = sums[:, :1], self.resultant["dispersion"]
        least = overall / point_mass_precision(self, n, prior)
        ratios = np.maximum(1 - shares + least / dispersion, 1)
        return float(np.sum(n * np.log(np.where(shares > 0.5, ratios, 1)))) / 2

    def widen(self, parameters: Parameters, chosen: np.ndarray) -> Parameters:
        """The row is at any angle, unless the column is constant."""
        wide = chosen[:, None] & self.resultant["varies"]
        anchor = np.where(wide, 1 / PSEUDO_COUNT, parameters["anchor"])
        return {**parameters, "anchor": anchor}

    def relax(self, point: Point, objective: Objective) -> Parameters | None:
        """Anchor a narrow component to its own rows, if they are many and spread."""
        parameters = point.parameters
        free = _prior_shares(parameters, point.sums, objective.prior) > _NOTICEABLE
        free &= point.sums[:, :1] * objective.n_observations >= _ROWS_FOR_A_WIDTH
        if not free.any():
            return None
        own = _own_dispersion(point.sums)

        def narrowed() -> Parameters:
            kappa = np.where(free, self._solve(own), parameters["concentrations"])
            anchor = np.where(free, np.maximum(own, self.floor), parameters["anchor"])
            return {**parameters, "concentrations": kappa, "anchor": anchor}

        # On tied rows the spread came from other rows nearby, and vanishes now.
        free &= own > 1e-13 * bessel_functions(parameters["concentrations"]).dispersion
        free &= _own_dispersion(objective.at(narrowed()).sums) > own / 2
        return narrowed() if free.any() else None

    def reset(self, parameters: Parameters, columns: np.ndarray) -> Parameters:
        """Return the components with the masked columns as in all the data."""
        dispersion = np.maximum(self.resultant["dispersion"], self.floor)
        pooled = {
            "directions": self.resultant["direction"],
            "concentrations": self._solve(dispersion),
            "anchor": dispersion,
        }
        return parameters | {
            name: np.where(columns, values, parameters[name])
            for name, values in pooled.items()
        }

    def _solve(self, dispersion: FloatArray) -> FloatArray:
        dispersion = np.minimum(dispersion, 1)  # a wide prior can exceed uniform
        return np.minimum(solve_concentration(1 - dispersion, dispersion), self.caps)

    def _frame(self, parameters: Parameters) -> np.ndarray:
        """Return the mean directions as complex numbers of length 1."""
        return np.exp(1j * TURN * (parameters["directions"] / self.period))


def _unpack(sums: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the sums of r, r (1 - cos) and r sin."""
    return sums[:, :1], sums[:, 1::2], sums[:, 2::2]


def _unit_steps(bessel: Bessel) -> tuple[FloatArray, FloatArray]:
    """Return the radial and tangential moves that have a Fisher length of 1."""
    return bessel.slope**-0.5, bessel.sine_variance**-0.5


def _own_dispersion(sums: FloatArray) -> FloatArray:
    """Return 1 - R of each component's own rows."""
    n, versine, sine = _unpack(sums)
    n = np.maximum(n, 1e-300)
    return recentre(versine / n, sine / n)[1]


def _prior_shares(parameters: Parameters, sums: FloatArray, prior: float) -> FloatArray:
    """Return the prior's share of each dispersion."""
    dispersion = bessel_functions(parameters["concentrations"]).dispersion
    ratios = np.maximum(parameters["anchor"] / dispersion, 1)
    return prior / (sums[:, :1] + prior) * ratios
