"""Weighted Gaussians, stacked for the compiled loops."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._native import gaps, gaussian
from .._native.finite import all_finite
from .._native.threads import Workers
from .._typing import FloatArray
from ._batches import NormalBatch


class GaussianScorer:
    """Scores and conditions rows, in which NaN is a missing value."""

    def __init__(self, log_weights: FloatArray, components: Sequence[Any]) -> None:
        shapes = [component._shape for component in components]
        if any(shape.kind == "full" for shape in shapes):
            shapes = [shape.full() for shape in shapes]
        self.means = np.array([component.mean for component in components])
        self.whitening = np.array([shape.whitening for shape in shapes])
        log_determinants = np.array([shape.log_determinant for shape in shapes])
        log_volumes = (
            log_determinants + self.means.shape[1] * math.log(2 * math.pi)
        ) / 2
        self.log_constants = log_weights - log_volumes
        self._parameters = self.log_constants, self.means, self.whitening

    @cached_property
    def _gap_loops(self) -> gaps.MixtureLoops:
        return gaps.MixtureLoops(*self._parameters)

    def log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        logs = gaussian.log_mixture_density(X, *self._parameters, workers)
        # That pass gives a row with gaps -inf, so complete rows pay for no search.
        if len(logs) and logs[logs.argmin()] == -np.inf:
            missing = np.isnan(X)
            rows = missing.any(axis=1)
            logs[rows] = self._gap_loops.log_density(X[rows], workers)
            logs[missing.all(axis=1)] = 0
        return logs

    def responsibilities(self, X: FloatArray, workers: Workers) -> FloatArray:
        loops = gaussian if all_finite(X, workers) else gaps
        return loops.responsibilities(X, *self._parameters, workers)

    def batch(self, X: FloatArray, column: int, workers: Workers) -> NormalBatch:
        """Return the distributions of a column of gaps."""
        if self.whitening.ndim == 2:
            shares = np.empty((len(X), len(self.means)))
            logs = self._gap_loops.log_density(X, workers, shares)
            means, deviations = self.means[:, column], 1 / self.whitening[:, column]
        else:
            logs, shares, means, variances = self._gap_loops.conditional(
                X, column, workers
            )
            deviations = np.sqrt(variances)
        return NormalBatch(logs, shares, means, deviations, workers)
