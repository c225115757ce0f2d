"""Bounded and periodic columns."""

from typing import NamedTuple

import numpy as np

from .._typing import FloatArray, IndexArray

_FLAT = 3  # a Gaussian this many widths wide is uniform once folded, to rounding


class Domain(NamedTuple):
    """The ends of each column, infinite where open, and which ends are joined."""

    low: FloatArray
    high: FloatArray
    periodic: np.ndarray

    @property
    def folded(self) -> IndexArray:
        """The columns that have a bound or a period."""
        return np.flatnonzero(np.isfinite(self.low) | np.isfinite(self.high))

    def contains(self, X: FloatArray) -> np.ndarray:
        """Return which of the wrapped rows are within the bounds."""
        inside = np.ones(len(X), dtype=bool)
        for j in self.folded:
            inside &= (self.low[j] <= X[:, j]) & (X[:, j] <= self.high[j])
        return inside

    def wrap(self, X: FloatArray) -> FloatArray:
        """Move periodic columns, exactly, to within half a period of 0."""
        if not self.periodic.any():
            return X
        X = X.copy()
        for j in np.flatnonzero(self.periodic):
            period = 2 * self.high[j]
            rest = np.fmod(X[:, j], period)
            X[:, j] = rest - period * np.round(rest / period)
        return X

    def fold(self, X: FloatArray) -> FloatArray:
        """Reflect draws into the bounds, and wrap them into [0, period), in place."""
        for j in self.folded:
            low, high, x = self.low[j], self.high[j], X[:, j]
            width = high - low
            if self.periodic[j]:
                x[:] = np.mod(x, width)
                x[x == width] = 0
                continue
            for bound, inward, outside in ((low, 1, x < low), (high, -1, x > high)):
                excess = np.mod(np.abs(x[outside] - bound), 2 * width)
                x[outside] = bound + inward * np.minimum(excess, 2 * width - excess)
            np.clip(x, low, high, out=x)
        return X

    def effective_bandwidth(self, kernel: str, bandwidth: FloatArray) -> FloatArray:
        """Return a bandwidth that gives the same estimate with fewer images."""
        if kernel != "gaussian":
            return bandwidth
        return np.minimum(bandwidth, _FLAT * (self.high - self.low))
