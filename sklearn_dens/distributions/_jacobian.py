"""The Jacobian of a function of rows that is known only by its values."""

from __future__ import annotations

import numpy as np

from .._native.threads import blocks
from .._typing import FloatArray, Function

_FIRST_STEP = 0.05  # of a value's size
_SHRINK = 8
_MOST_STEPS = 20
_AGREEMENT = 1e-6  # of two differences; their extrapolation is far closer
_ROUNDING = 1e-9
# Rows that must fit the affine map, and rows whose columns are mixed with others'.
_N_PROBES, _N_MIXED = 200, 20


class Jacobian:
    """The derivatives of `function`, which maps rows to rows and may give NaN.

    Parameters
    ----------
    function : callable
    X : ndarray of shape (n_samples, n_features)
        Rows like those that it will be asked about, which may hold NaN.

    Attributes
    ----------
    matrix : ndarray of shape (n_features, n_outputs)
        The derivatives at one of the rows.
    is_affine : bool
        Whether they are the same at all of them.
    is_columnwise : bool
        Whether each output depends on its own column alone.
    """

    def __init__(self, function: Function, X: FloatArray) -> None:
        self._function, d = function, X.shape[1]
        low, high = np.fmin.reduce(X), np.fmax.reduce(X)
        spans = np.where(high > low, high - low, np.abs(high))
        self._spans = np.where(spans > 0, spans, 1.0)
        origin = np.nan_to_num(np.where(np.isnan(X[0]), high, X[0]))
        moves = np.diag(self._spans)
        probes = np.vstack(
            [origin, origin + moves, origin + moves / 3, X[:: len(X) // _N_PROBES + 1]]
        )
        images = self._evaluate(probes)
        with np.errstate(all="ignore"):
            self.matrix = (images[1 : d + 1] - images[0]) / self._spans[:, None]
            errors = np.abs(images[0] + (probes - origin) @ self.matrix - images)
            sizes = np.abs(images[0]) + (np.abs(origin) + self._spans) @ np.abs(
                self.matrix
            )
        complete = ~np.isnan(probes).any(axis=1)
        self.is_affine = bool(np.all(errors[complete] <= _ROUNDING * sizes))
        if not self.is_affine:
            self.matrix = np.vstack(
                [self._slopes(origin[None], move) for move in np.eye(d)]
            )
        is_square = self.matrix.shape == (d, d)
        self.is_columnwise = is_square and self._is_columnwise(
            probes[complete][-_N_MIXED:]
        )

    def _is_columnwise(self, X: FloatArray) -> bool:
        """Return whether an output stays as it is when the other columns change."""
        images, others = self._evaluate(X), np.roll(X, 1, axis=0)
        mixed = [np.where(own, X, others) for own in np.eye(X.shape[1], dtype=bool)]
        found = self._evaluate(np.vstack(mixed)).reshape(-1, *images.shape)
        same = np.allclose(
            np.einsum("jij->ij", found), images, 1e-12, 0, equal_nan=True
        )
        return same and not np.any(self.matrix - np.diag(self.matrix.diagonal()))

    def log_determinants(self, X: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the signs and the log sizes of the determinants, for a square one.

        If it is columnwise there is a sign for each column, and gaps are passed over.
        """
        n_rows, d = X.shape
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.is_columnwise:
                slopes = np.where(np.isnan(X), np.nan, self.slopes(X))
                logs = np.where(np.isnan(X), 0, np.log(np.abs(slopes))).sum(axis=1)
                return np.sign(slopes), logs
            signs, logs = np.empty((n_rows, 1)), np.empty(n_rows)
            for rows in blocks(n_rows, 1 if self.is_affine else 8 * d * d):
                matrices = self.matrix
                if not self.is_affine:
                    matrices = np.stack(
                        [self._slopes(X[rows], e) for e in np.eye(d)], 1
                    )
                signs[rows, 0], logs[rows] = np.linalg.slogdet(matrices)
            return signs, logs

    def slopes(self, X: FloatArray) -> FloatArray:
        """Return the derivative at each cell, for a columnwise function."""
        if self.is_affine:
            return np.broadcast_to(self.matrix.diagonal(), X.shape)
        return self._slopes(X, np.ones(X.shape[1]))

    def _slopes(self, X: FloatArray, moving: FloatArray) -> FloatArray:
        """Differentiate along one column, or along all of a columnwise function.

        Central differences shrink until two in a row agree, and are then extrapolated.
        """
        steps = _FIRST_STEP * np.maximum(np.abs(X), self._spans) * moving
        previous = self._difference(X, steps, moving)
        best, doubts = previous.copy(), np.full(previous.shape, np.inf)
        rows = np.arange(len(X))
        for _ in range(_MOST_STEPS):
            steps = steps / _SHRINK
            current = self._difference(X[rows], steps, moving)
            with np.errstate(all="ignore"):
                change = current - previous
                doubt = np.where(change == 0, 0, np.abs(change / current))
            # Below rounding any function seems flat, so 0 never replaces a slope.
            is_sloped = np.abs(best[rows]) > 0
            is_better = (doubt < doubts[rows]) & ((current != 0) | ~is_sloped)
            best[rows] = np.where(
                is_better, current + change / (_SHRINK**2 - 1), best[rows]
            )
            doubts[rows] = np.where(is_better, doubt, doubts[rows])
            unsure = doubts[rows] > _AGREEMENT
            if moving.all():
                unsure &= ~np.isnan(X[rows])
            again = np.flatnonzero(unsure.any(axis=1))
            rows, steps, previous = rows[again], steps[again], current[again]
            if not len(rows):
                break
        return best

    def _difference(
        self, X: FloatArray, steps: FloatArray, moving: FloatArray
    ) -> FloatArray:
        with np.errstate(all="ignore"):
            after, before = X + steps, X - steps
            widths = (after - before)[:, moving > 0]
            return (self._evaluate(after) - self._evaluate(before)) / widths

    def _evaluate(self, X: FloatArray) -> FloatArray:
        return evaluate_where_defined(self._function, X)


def evaluate_where_defined(function: Function, X: FloatArray) -> FloatArray:
    """Return `function` of each row, or NaN where it wants positive values.

    Box-Cox's transform and its like raise an error where a logarithm gives NaN.
    """
    with np.errstate(all="ignore"):
        try:
            return np.asarray(function(X), dtype=np.float64)
        except ValueError:
            defined = np.asarray(~(X <= 0).any(axis=1))
            if defined.all():
                raise
            images = np.asarray(
                function(np.where(defined[:, None], X, 1.0)), dtype=np.float64
            )
            return np.where(defined[:, None], images, np.nan)
