"""The density of a mixture that has no compiled loop of its own."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from .._native.threads import Workers, blocks
from .._typing import FloatArray
from ._base import Distribution

_BLOCK_VALUES = 2**18


class ScorerInTurn:
    """Scores any components, one after another, on blocks of rows."""

    def __init__(
        self, log_weights: FloatArray, components: Sequence[Distribution]
    ) -> None:
        self._log_weights = log_weights[:, None]
        self._components = components

    def log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        first, *others = self._log_weights[:, 0]
        logs = self._components[0]._log_density(X, workers)
        logs += first
        for log_weight, component in zip(others, self._components[1:], strict=True):
            logs = component._add_to(logs, log_weight, X, workers)
        return logs

    def responsibilities(self, X: FloatArray, workers: Workers) -> FloatArray:
        result = np.empty((len(X), len(self._components)))
        for block in blocks(*result.shape, _BLOCK_VALUES):
            rows = X[block]
            terms = np.array(
                [each._log_density(rows, workers) for each in self._components]
            )
            terms[:, (terms + self._log_weights).max(axis=0) == -np.inf] = 0
            result[block] = softmax(terms + self._log_weights, axis=0).T
        return result
