"""The default bandwidth: a leave-one-out likelihood, made robust.

The plain likelihood lets one outlier widen every kernel, and collapses on ties.
So a Cauchy background with the weight of one observation lies under each
held-out density; identical rows are left out together; the hole that this cuts
in rounded data is filled; and each column has a floor, set by its ties.

The background is for outliers alone. With many columns it would outdo the kernels at
nearly every row, and leave them to fit the closest pair. So it sinks until it explains
no more than a set share of the rows, which makes the objective a trimmed mean.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.optimize import OptimizeResult, brentq, minimize
from scipy.special import expit

from .._data.domain import Domain, check_domain
from .._data.resolution import STEP_FLOOR, distinct_values, find_point_masses
from .._data.robust import median_and_scale, robust_scale
from .._data.schema import Schema
from .._data.weights import merge_duplicates, thin_out
from .._native.grid_plan import bounding_box
from .._native.kernel_sum import KernelSum, Queries
from .._native.threads import Workers
from .._typing import FloatArray
from ..distributions._background import Background
from ..distributions._images import folded_sums

_RESOLUTION = 2.0**-40  # in scales; nearer values differ by rounding noise alone
_FARTHEST = 1e100  # scales from the median, so that squares stay finite
_MOST_FORGIVEN = 0.1  # of the weight, and one row more
_FEW_ROWS = 12
_DEEPEST = 1e6  # nats
_RTOL = 1e-4  # a worst case; the usual error is far smaller
_TOLERANCE = 0.02  # in log bandwidth
_MAX_PASSES = 60


def search_bandwidth(
    X: FloatArray,
    weights: FloatArray | None,
    schema: Schema,
    columns: np.ndarray,
    workers: Workers,
) -> FloatArray:
    """Return a Gaussian bandwidth for these `columns` of a schema, which all vary."""
    domain = schema.domain.take(columns)
    centre, scale = median_and_scale(X, weights)
    centre[domain.periodic] = 0
    with np.errstate(over="ignore"):
        low, high = (domain.low - centre) / scale, (domain.high - centre) / scale
    rows, counts = merge_duplicates(_standardise(X, centre, scale), weights)[:2]
    if len(rows) == 1:
        return scale
    likelihood = _Likelihood(
        rows,
        counts,
        Domain(low, high, domain.periodic),
        schema.narrowest_kernel[columns] / scale,
        schema.n_values[columns] <= 2,
        workers,
    )
    with likelihood.workers.held():
        return scale * _maximise(likelihood, workers)


def _standardise(X: FloatArray, centre: FloatArray, scale: FloatArray) -> FloatArray:
    """Return rows in scales from the centre, rounded so that units leave no trace."""
    with np.errstate(over="ignore"):
        standard = X - centre
        standard /= scale
    standard.clip(-_FARTHEST, _FARTHEST, out=standard)
    standard /= _RESOLUTION
    standard.round(out=standard)
    standard *= _RESOLUTION
    return standard


class _Likelihood:
    """The objective, on distinct standardised rows in lexicographic order."""

    def __init__(
        self,
        rows: FloatArray,
        counts: FloatArray,
        domain: Domain,
        narrowest: FloatArray,
        is_indicator: np.ndarray,
        workers: Workers,
    ) -> None:
        self.domain = domain
        self.workers = workers.silent()
        n_features = rows.shape[1]
        # A row that holds much of the weight, such as the zeros of a zero-inflated
        # column, would pull every kernel out to meet it.
        if counts.max() > counts.min():
            counts = np.minimum(counts, 10 * np.quantile(counts, 0.9, method="lower"))
        n = max(float(counts.sum()), len(rows))
        # More distinct rows than these cannot be told apart, however heavy they are.
        rate = min(n, 100.0 * len(rows)) ** (-1 / (n_features + 4))

        steps, is_indicator = narrowest / STEP_FLOOR, is_indicator & (narrowest > 0)
        self.floor = np.maximum([*map(_point_mass_floor, rows.T)], _RESOLUTION)
        self.floor = np.where(
            is_indicator, narrowest, np.maximum(self.floor, narrowest)
        )
        widest = np.where(is_indicator, narrowest, np.ptp(bounding_box(rows), axis=0))
        if round(n) <= _FEW_ROWS:  # some pair is then close in each column by chance
            self.floor = np.maximum(self.floor, rate * min(4 / len(rows), 1))
        self.ceiling = np.maximum(
            np.minimum(widest, (domain.high - domain.low) / 2), self.floor
        )
        self.start = np.clip(rate, self.floor, self.ceiling)
        with np.errstate(divide="ignore"):
            self.log_cell = float(np.log(steps).sum())

        # A grid answers queries in one or two dimensions at almost no cost, while
        # with several folded columns each query has dozens of images.
        limit = 2**15 if n_features <= 2 else 2**12 if len(domain.folded) < 3 else 2**10
        held_out, self.shares = thin_out(counts, limit)
        self.queries = Queries(rows[held_out], None, held_out, np.zeros(len(held_out)))
        plane = check_domain(None, None, n_features)
        unit = Background(np.zeros(n_features), np.ones(n_features), plane)
        self.log_background = unit._log_density(self.queries.rows, self.workers)
        self.has_floors = True
        self.forgiven = _MOST_FORGIVEN + 1 / len(rows)
        weights = None if np.all(counts == 1) else counts
        self.source = KernelSum(rows, weights, "gaussian", self.start)

    def __call__(self, log_bandwidth: FloatArray) -> tuple[float, FloatArray]:
        """Return the mean log-likelihood, up to a constant, and its gradient."""
        log_volume = (
            log_bandwidth.sum() + len(log_bandwidth) * math.log(2 * math.pi) / 2
        )
        # Of a smooth density's kernel sum, a rounded row's own cell holds this share.
        hole = math.exp(self.log_cell - log_volume)
        log_divisor = log_volume + math.log1p(-hole)
        floors = self.log_background + log_divisor
        logs, gradients = self._sums(log_bandwidth, floors if self.has_floors else None)
        drop = self._drop(logs - floors)
        if drop and self.has_floors:  # sums below the background now need their digits
            self.has_floors = False
            return self(log_bandwidth)
        logs -= log_divisor
        mixed = np.logaddexp(logs, self.log_background - drop)
        trust = self.shares * np.exp(logs - mixed)
        gradient = np.einsum("i,ij->j", trust, gradients) - trust.sum() / (1 - hole)
        return float(np.sum(self.shares * mixed)) + self.forgiven * drop, gradient

    def _sums(
        self, log_bandwidth: FloatArray, log_floors: FloatArray | None
    ) -> tuple[FloatArray, FloatArray]:
        logs, gradients = folded_sums(
            self.source,
            self.domain,
            self.queries._replace(log_floors=log_floors),
            np.exp(log_bandwidth),
            _RTOL,
            self.workers,
            with_gradient=True,
        )
        assert gradients is not None
        return logs, gradients

    def _drop(self, leads: FloatArray) -> float:
        """Return how far the background must sink to explain few enough rows.

        `leads` are the log ratios of the kernel estimate to it. The objective is
        least at this drop, which therefore adds nothing to its gradient.
        """

        def excess(drop: float) -> float:
            return float(np.sum(self.shares * expit(-leads - drop))) - self.forgiven

        if excess(0) <= 0:
            return 0.0
        return _DEEPEST if excess(_DEEPEST) > 0 else brentq(excess, 0, _DEEPEST)


def _point_mass_floor(column: FloatArray) -> float:
    """Return half a rule of thumb for the values beside a point mass, if there is one.

    Distinct rows that pile up on one value here would reward a collapse without limit.
    """
    values, repeats = distinct_values(column, None)
    if repeats.max() == 1 or not find_point_masses(values, repeats).size:
        return 0.0
    others, rest = (np.delete(each, repeats.argmax()) for each in (values, repeats))
    return robust_scale(others[:, None], rest)[0] * rest.sum() ** -0.2 / 2


def _maximise(likelihood: _Likelihood, workers: Workers) -> FloatArray:
    start = np.log(likelihood.start)
    first_value, first_gradient = likelihood(start)
    # In these units L-BFGS first tries a move of about 0.4, at any sample size.
    unit = 0.4
    size = unit * float(np.linalg.norm(first_gradient))
    if size == 0:
        return likelihood.start
    previous = np.zeros(len(start))

    def loss(move: FloatArray) -> tuple[float, FloatArray]:
        if not move.any():
            return 0.0, -first_gradient * unit / size
        progress.update()
        value, gradient = likelihood(start + unit * move)
        return (first_value - value) / size, -gradient * unit / size

    def stop_when_still(intermediate_result: OptimizeResult) -> None:
        if unit * np.abs(intermediate_result.x - previous).max() < _TOLERANCE:
            raise StopIteration
        previous[:] = intermediate_result.x

    limits = (np.log([likelihood.floor, likelihood.ceiling]) - start) / unit
    with workers.progress("Choosing the bandwidth") as progress:
        best = minimize(
            loss,
            np.zeros(len(start)),
            jac=True,
            method="L-BFGS-B",
            bounds=limits.T,
            callback=stop_when_still,
            options={"maxfun": _MAX_PASSES, "maxls": 10, "gtol": 1e-6},
        )
    return np.exp(start + unit * best.x)
