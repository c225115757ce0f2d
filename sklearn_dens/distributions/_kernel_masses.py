"""The mass of a kernel mixture in tails and boxes, with the images of its domain."""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial.distance import cdist

from .._data.domain import Domain
from .._native.angles import on_circle
from .._native.masses import MassBelow, gauss_legendre, gaussian_masses, product_masses
from .._native.threads import Workers, blocks
from .._typing import FloatArray, Function, IndexArray
from ._batches import Batch, NormalBatch
from ._kernels import KERNELS

_NATS = 40.0  # by which an image falls short of the nearest, before it is left out
_CANCELLED = 1e-3  # a difference of sums that is smaller has lost digits
_N_NODES, _REACH = 64, 11  # of the rule for one folded Gaussian, and its bandwidths
_KNOTS_PER_WIDTH, _KNOT_REACH = 8, 6  # out to so many widths, if a kernel has tails
_MOST_CORNERS = 2**12  # distinct points of a compact kernel, that each get knots


class KernelMasses:
    """Weighted kernels, whose `root` is a width a column or a Gaussian's factor."""

    def __init__(
        self,
        kernel: str,
        points: FloatArray,
        scales: FloatArray,
        shares: FloatArray,
        root: FloatArray,
        domain: Domain,
    ) -> None:
        self._kernel, self.domain = KERNELS[kernel], domain
        # In each column, a box is a top hat whose radius is half of its side.
        self._shape = "tophat" if kernel == "box" else kernel
        self._root = root / 2 if kernel == "box" else root
        self._terms = points, scales, shares
        self._below: dict[bool, MassBelow] = {}
        self._expected: dict[int, tuple[Function, FloatArray]] = {}

    def _unfolded_tail(
        self, x: FloatArray, upper: bool, workers: Workers
    ) -> FloatArray:
        sign, (points, scales, shares) = -1 if upper else 1, self._terms
        if upper not in self._below:
            widths = scales * self._root[0]
            self._below[upper] = MassBelow(
                self._shape, sign * points[:, 0], widths, shares
            )
        return self._below[upper](sign * x, workers)

    def tail(self, x: FloatArray, upper: bool, workers: Workers) -> FloatArray:
        """Return one column's mass below each value, or above it."""
        if not self.domain.folded.size:
            return self._unfolded_tail(x, upper, workers)
        edge = np.full(len(x), np.inf if upper else -np.inf)
        low, high = (x, edge) if upper else (edge, x)
        masses = np.empty(len(x))
        for rows in blocks(len(x), 8 * len(self._shifts(0))):
            ends = self.images(0, low[rows], high[rows])
            below = self._unfolded_tail(ends.ravel(), False, workers)
            masses[rows] = np.diff(below.reshape(ends.shape)).sum(axis=(1, 2))
        slight = masses < _CANCELLED
        masses[slight] = self.boxes(low[slight, None], high[slight, None], workers)
        return masses

    def boxes(self, low: FloatArray, high: FloatArray, workers: Workers) -> FloatArray:
        """Return the mass in each box; a round kernel must have one column."""
        if self._root.ndim == 2:
            return gaussian_masses(*self._terms, self._root, low, high, workers)
        d, masses = low.shape[1], np.empty(len(low))
        most = 2 * max(len(self._shifts(j)) for j in range(d))
        for rows in blocks(len(low), 2 * d * most):
            ends = np.zeros((rows.stop - rows.start, d, most, 2))
            for j in range(d):
                images = self.images(j, low[rows, j], high[rows, j])
                ends[:, j, : images.shape[1]] = images
            masses[rows] = product_masses(
                self._shape, *self._terms, self._root, ends, workers
            )
        return masses

    def _shifts(self, j: int) -> FloatArray:
        """Return the whole turns of a column that are within the kernel's reach."""
        low, high, periodic = self.domain.take(j)
        turn = (high - low) * (1 if periodic else 2)
        if turn == math.inf:
            return np.zeros(1)
        reach = max(self._kernel.radius_of_fall(np.array(_NATS)).item(), 1)
        count = 1 + math.ceil(reach * self._root[j] * self._terms[1].max() / turn)
        return turn * np.arange(-count, count + 1)

    def images(self, j: int, a: FloatArray, b: FloatArray) -> FloatArray:
        """Return the intervals of the whole line that fold onto each from a to b."""
        low, high, periodic = self.domain.take(j)
        ends = np.column_stack([a, b])[:, None]
        if periodic:
            ends = ends.clip(0, high - low)
        elif np.isfinite(bound := low if np.isfinite(low) else high):
            ends = ends.clip(low, high)
            with np.errstate(over="ignore"):
                ends = np.hstack([ends, bound + (bound - ends[..., ::-1])])
        shifts = self._shifts(j)
        return (ends[:, None] + shifts[:, None, None]).reshape(
            len(a), ends.shape[1] * len(shifts), 2
        )

    def expectations(self, j: int, function: Function) -> FloatArray:
        """Return the mean of a function of a line's column, under each Gaussian."""
        if j in self._expected and self._expected[j][0] == function:
            return self._expected[j][1]
        (low, high, _), (nodes, weights) = self.domain.take(j), gauss_legendre(_N_NODES)
        centres, widths = self._terms[0][:, j], self._terms[1] * self._root[j]
        means = np.empty(len(centres))
        for rows in blocks(len(means), _N_NODES * len(self._shifts(j)), 2**18):
            centre, width = centres[rows, None], widths[rows, None]
            a = np.maximum(centre - _REACH * width, low)
            b = np.minimum(centre + _REACH * width, high)
            x = a + (b - a) * nodes
            images = self.images(j, x.ravel(), x.ravel())[..., 0].reshape(*x.shape, -1)
            z = ((images - centre[..., None]) / width[..., None]).clip(-40, 40)
            heights = np.exp(-0.5 * z * z).sum(axis=2) * weights
            means[rows] = np.sum(heights * function(x), axis=1) / heights.sum(axis=1)
        self._expected[j] = function, means
        return means

    def knots(self) -> FloatArray:
        """Return values of one column that lie closely, wherever there are points."""
        (x,), width = self._terms[0].T, self._root[0]
        octaves, parts = np.floor(np.log2(self._terms[1])), []
        reach = 2 if self._kernel.is_compact else _KNOT_REACH
        fractions = np.arange(_KNOTS_PER_WIDTH) / _KNOTS_PER_WIDTH
        with np.errstate(over="ignore", invalid="ignore"):
            for octave in np.unique(octaves):
                step = width * 2**octave
                cells = np.unique(np.round(x[octaves == octave] / step))
                cells = np.unique(cells[:, None] + np.arange(-reach, reach))
                parts.append(step * (cells[:, None] + fractions))
        if self._shape != "gaussian" and len(distinct := np.unique(x)) <= _MOST_CORNERS:
            corners = np.unique(distinct[:, None] + [-width, 0, width])
            parts += [corners, corners[:-1] / 2 + corners[1:] / 2]
        knots = np.concatenate([part.ravel() for part in parts])
        knots = np.append(knots[np.isfinite(knots)], [x.min(), x.max()])
        return np.unique(self.domain.fold(knots[:, None]))

    def log_terms(self, values: FloatArray) -> FloatArray:
        """Return the log of each point's term in the density at each row of values.

        The kernel is a Gaussian or a box, with one width a column.
        """
        (points, scales, shares), d = self._terms, values.shape[1]
        values, is_box = self.domain.wrap(values), self._shape == "tophat"
        one_by_one = np.arange(d) if is_box else self.domain.folded
        plain = np.delete(np.arange(d), one_by_one)
        origin, widths = points[shares.argmax(), plain], self._root[plain]
        with np.errstate(over="ignore"):
            white = [
                np.nan_to_num((x[:, plain] - origin) / widths) for x in (values, points)
            ]
            logs = cdist(*white, "sqeuclidean")
            logs *= -0.5 / scales**2
            for j in one_by_one:
                logs += self._log_images(j, values[:, j])
        logs[~self.domain.contains(values)] = -np.inf
        log_volume = d * math.log(2 if is_box else math.sqrt(2 * math.pi))
        logs += (
            np.log(shares) - d * np.log(scales) - log_volume - np.log(self._root).sum()
        )
        return logs

    def _log_images(self, j: int, x: FloatArray) -> FloatArray:
        """Return the log of each kernel's height in a column, with its images."""
        centres, widths = self._terms[0][:, j], self._terms[1] * self._root[j]
        if self.domain.periodic[j]:
            images = x + self._shifts(j)[:, None]
        else:
            images = self.images(j, x, x)[..., 0].T
        total = np.full((len(x), len(centres)), -np.inf)
        for image in images:
            z = (image[:, None] - centres) / widths
            if self._shape == "tophat":
                np.logaddexp(total, 0, out=total, where=np.abs(z) <= 1)
            else:
                np.logaddexp(total, -0.5 * z * z, out=total)
        return total


class FoldedBatch(Batch):
    """Gaussian kernels in a bounded or periodic column, with each row's shares."""

    def __init__(
        self, unfolded: NormalBatch, kernels: KernelMasses, column: int
    ) -> None:
        self.log_marginal, self._unfolded = unfolded.log_marginal, unfolded
        self._kernels, self._column = kernels, column
        self._domain = kernels.domain.take([column])
        self._centre, self._width = unfolded.guess()

    def tail(self, y: FloatArray, upper: bool, rows: IndexArray) -> FloatArray:
        edge = np.full(len(y), np.inf if upper else -np.inf)
        ends = self._kernels.images(self._column, *((y, edge) if upper else (edge, y)))
        rows = np.broadcast_to(rows[:, None, None], ends.shape)
        # Each image is a difference within the nearer tail.
        is_upper = (ends > self._centre[rows]).all(axis=2)
        masses = np.empty(is_upper.shape)
        for side, chosen in ((False, ~is_upper), (True, is_upper)):
            tails = self._unfolded.tail(
                ends[chosen].ravel(), side, rows[chosen].ravel()
            )
            masses[chosen] = np.abs(tails[1::2] - tails[::2])
        return masses.sum(axis=1)

    def mean(self) -> FloatArray:
        if not (period := self._domain.period[0]):
            return self.expect(np.positive)
        shares, turn = self._unfolded.shares, 2 * np.pi / period
        centres = self._unfolded.means[0] * turn
        widths = self._unfolded.deviations[0] * turn
        vectors = np.exp(-0.5 * widths**2) * [np.sin(centres), np.cos(centres)]
        return on_circle(np.arctan2(*(vectors @ shares.T)) / turn, period)

    def expect(self, function: Function) -> FloatArray:
        means = self._kernels.expectations(self._column, function)
        return self._unfolded.shares @ means

    def guess(self) -> tuple[FloatArray, FloatArray]:
        return self._domain.fold(self._centre[:, None].copy())[:, 0], self._width

    def draw(self, rows: IndexArray, rng: np.random.Generator) -> FloatArray:
        return self._domain.fold(self._unfolded.draw(rows, rng)[:, None])[:, 0]
