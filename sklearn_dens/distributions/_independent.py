"""The questions of a distribution whose columns fall into independent groups."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._native.threads import Workers
from .._persistence import derived
from .._typing import FloatArray, IndexArray
from ._base import Distribution
from ._batches import Batch

MOST_MODES = 2**12  # the groups' numbers of modes multiply


class Independent(Distribution):
    """Answers group by group. By default each column is a group, from `_marginal`."""

    @derived
    def _groups(self) -> Sequence[tuple[Any, IndexArray]]:
        """The distribution of each group, and its columns."""
        return [(self._select(j), j) for j in self._all_columns[:, None]]

    @property
    def _is_split(self) -> bool:
        """Whether the groups are other distributions than this one."""
        return self.n_features > 1

    def _conditional(
        self, given: IndexArray, rest: IndexArray, values: FloatArray
    ) -> Distribution | None:
        log_density = self._marginal(given)._log_density(values[None], Workers())
        return self._marginal(rest) if log_density[0] > -np.inf else None

    def _mass(self, low: FloatArray, high: FloatArray, workers: Workers) -> FloatArray:
        masses = [part._box(low[:, j], high[:, j], workers) for part, j in self._groups]
        return np.prod(masses, axis=0)

    def _moments(self) -> tuple[FloatArray, FloatArray]:
        if not self._is_split:
            return super()._moments()
        mean, covariance = np.empty(self.n_features), np.zeros((self.n_features,) * 2)
        for part, j in self._groups:
            mean[j], covariance[np.ix_(j, j)] = part.mean, part.covariance
        return mean, covariance

    def _modes(self) -> FloatArray:
        if not self._is_split:
            return super()._modes()
        modes, logs = np.empty((1, self.n_features)), np.zeros(1)
        for part, j in self._groups:
            own = np.ascontiguousarray(part._modes())
            sums = logs[:, None] + part._log_density(own, Workers())
            best = np.argsort(-sums, axis=None)[:MOST_MODES]
            before, new = np.unravel_index(best, sums.shape)
            modes, logs = modes[before], sums[before, new]
            modes[:, j] = own[new]
        return modes

    def _starts(self) -> tuple[FloatArray, FloatArray]:
        if not np.isfinite(self.variance).all():
            return super()._starts()
        modes, root = self._modes(), np.diag(np.sqrt(self.variance) * ~self._atoms)
        return modes, np.broadcast_to(root, (len(modes), *root.shape))

    def _log_marginal(self, X: FloatArray, workers: Workers) -> FloatArray:
        if not self._is_split:
            return super()._log_marginal(X, workers)
        logs = [part._log_marginal(X.take(j, 1), workers) for part, j in self._groups]
        return np.sum(logs, axis=0)

    def _batch(self, X: FloatArray, column: int, workers: Workers) -> Batch:
        if not self._is_split:
            return super()._batch(X, column, workers)
        part, j = next(group for group in self._groups if column in group[1])
        batch = part._batch(X.take(j, 1), j.tolist().index(column), workers)
        batch.log_marginal = self._log_marginal(X, workers)
        return batch
