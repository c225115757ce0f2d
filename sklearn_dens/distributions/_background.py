"""The broad density that keeps a score finite where an estimate is zero."""

from __future__ import annotations

import math

import numpy as np

from .._data.domain import Domain
from .._native.heavy_tails import add_cauchy
from .._native.threads import Workers
from .._typing import FloatArray
from ._base import Distribution


class Background(Distribution):
    """Independent Cauchy columns, cut to their bounds; an angle is uniform."""

    def __init__(self, centre: FloatArray, scale: FloatArray, domain: Domain) -> None:
        self.n_features, self._domain = len(centre), domain
        # A far broader one would have its mass within the bounds lost to rounding.
        self.centre, self.scale = centre, np.minimum(scale, domain.high - domain.low)
        with np.errstate(over="ignore"):
            self._ends = np.arctan2(self.scale, centre - np.array(domain[:2]))
        self._lines = lines = np.flatnonzero(~domain.periodic)
        log_widths = np.log(self.scale) + np.log(self._ends[1] - self._ends[0])
        log_periods = np.log(domain.period[domain.periodic])
        self._log_peak = -math.fsum([*log_widths[lines], *log_periods])
        self._is_folded = domain.folded.size > 0

    @property
    def domain(self) -> Domain:
        return self._domain

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        return self._add_to(np.full(len(X), -np.inf), 0.0, X, workers)

    def _add_to(
        self, logs: FloatArray, log_weight: float, X: FloatArray, workers: Workers
    ) -> FloatArray:
        lines, peak = self._lines, log_weight + self._log_peak
        rows = X if len(lines) == self.n_features else X[:, lines]
        centre, scale = self.centre[lines], self.scale[lines]
        logs = add_cauchy(rows, centre, scale, logs, -peak, peak, workers)
        if self._is_folded:
            logs[~self._domain.contains(self._domain.wrap(X))] = -np.inf
        return logs

    def _draw(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        levels = rng.random((n_samples, self.n_features))
        angles = self._ends[0] + levels * (self._ends[1] - self._ends[0])
        lines = self.centre - self.scale / np.tan(angles)
        return np.where(self._domain.periodic, levels * self._domain.period, lines)
