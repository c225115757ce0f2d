"""The Gaussian's answers to the questions of every distribution, in closed form."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import gammaincinv, ndtr, ndtri
from typing_extensions import Self

from .._native.masses import gaussian_masses
from .._native.threads import Workers
from .._typing import FloatArray, Function, IndexArray
from ._base import Normals
from ._batches import Batch
from ._covariance import Covariance
from ._gaussian_family import GaussianFamily
from ._region import LevelSet, ellipsoid

BELL_KNOTS = np.linspace(-9, 9, 73)  # in standard deviations


class GaussianQuestions(GaussianFamily):
    """The part of `Gaussian` that every distribution has."""

    def _marginal(self, kept: IndexArray) -> Self:
        return self._from_shape(self.mean[kept], self._shape.marginal(kept))

    def _conditional(
        self, given: IndexArray, rest: IndexArray, values: FloatArray
    ) -> Self:
        predict, shape = self._regression(given, rest)
        return self._from_shape(predict(values[None])[0], shape)

    def _conditional_mean(
        self, given: IndexArray, rest: IndexArray, values: FloatArray
    ) -> FloatArray:
        return self._regression(given, rest)[0](values)

    def _regression(
        self, given: IndexArray, rest: IndexArray
    ) -> tuple[Function, Covariance]:
        """Return the map from `given` to the mean of the `rest`, and the noise."""
        regress, noise = self._shape.regression(given, rest)
        origin, mean = self.mean[given], self.mean[rest]
        return lambda values: mean + regress(values - origin), noise

    def _batch(self, X: FloatArray, column: int, workers: Workers) -> Batch:
        return self._scorer.batch(X, column, workers)

    def _normals(self) -> Normals:
        return Normals(self.mean[None], np.ones(1), np.ones(1), self._shape.full().root)

    def _guess(self) -> tuple[float, float]:
        return self.mean[0], self._root.item()

    def _knots(self) -> FloatArray:
        return self.mean + self._root.item() * BELL_KNOTS

    def _tail(self, x: FloatArray, upper: bool, workers: Workers) -> FloatArray:
        with np.errstate(over="ignore"):
            return ndtr((self.mean - x if upper else x - self.mean) / self._root.item())

    def _quantiles(self, q: FloatArray, workers: Workers) -> FloatArray:
        return self.mean + self._root.item() * ndtri(q)

    def _mass(self, low: FloatArray, high: FloatArray, workers: Workers) -> FloatArray:
        one = np.ones(1)
        return gaussian_masses(
            self.mean[None], one, one, self._root, low, high, workers
        )

    def _level_set(self, probability: float) -> LevelSet:
        d, log_determinant = self.n_features, self._shape.log_determinant
        fall = gammaincinv(d / 2, probability)
        log_level = -fall - (d * math.log(2 * math.pi) + log_determinant) / 2
        return ellipsoid(self.mean, log_determinant, math.sqrt(2 * fall), log_level)

    def _starts(self) -> tuple[FloatArray, FloatArray]:
        return self.mean[None], self._shape.full().root[None]

    def _modes(self) -> FloatArray:
        return self.mean[None]
