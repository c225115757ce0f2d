"""Bounded and periodic columns, by the method of images.

Folding a kernel at a bound, or wrapping it round a period, is the same as adding
the plain estimate at the query's mirror or periodic images. So every kernel and
every compiled path serves these domains unchanged, and no mass is lost.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._kernels.kernel_sum import KernelSum, Queries, Sums
from .._kernels.threads import Workers
from .._typing import FloatArray, IndexArray
from .kernel_shapes import radius_of_fall

MAX_IMAGES = 2**18  # of one row
_MAX_VALUES = 2**22  # in a batch of images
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


def folded_sums(
    source: KernelSum,
    domain: Domain,
    queries: Queries,
    bandwidth: FloatArray,
    rtol: float,
    workers: Workers,
    with_spreads: bool = False,
) -> Sums:
    """Sum the kernel over the wrapped queries, all within bounds, and their images.

    Half of `rtol` goes to each sum, a quarter to the floors that let an image's
    sum stop early, and a quarter to the images that are too far to count.
    """
    if not domain.folded.size:
        return source.evaluate(queries, bandwidth, rtol, workers, with_spreads)
    sums = source.evaluate(queries, bandwidth, rtol / 2, workers, with_spreads)
    known = sums.logs
    if queries.log_floors is not None:
        known = np.maximum(known, queries.log_floors)
    floors = known - math.log(2 * MAX_IMAGES)
    finder = _ImageFinder(source, domain, bandwidth, rtol)
    for owners, rows in finder.batches(queries.rows, floors):
        images = queries.take(owners)._replace(rows=rows, log_floors=floors[owners])
        found = source.evaluate(images, bandwidth, rtol / 2, workers, with_spreads)
        _add_images(sums, owners, found)
    return sums


def check_image_count(
    source: KernelSum, domain: Domain, bandwidth: FloatArray, rtol: float
) -> None:
    """Refuse at `fit` a domain in which the training rows have too many images."""
    rows = source.points[:: -(-len(source.points) // 4)]
    floors = np.full(len(rows), -math.log(2 * MAX_IMAGES))
    for _ in _ImageFinder(source, domain, bandwidth, rtol).batches(rows, floors):
        pass


def _add_images(sums: Sums, owners: IndexArray, found: Sums) -> None:
    """Add the images' sums to those of their owners, which come in runs."""
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    rows = owners[starts]
    runs = np.repeat(np.arange(len(rows)), np.diff(starts, append=len(owners)))
    peaks = np.maximum(sums.logs[rows], np.maximum.reduceat(found.logs, starts))
    peaks[peaks == -np.inf] = 0
    own, others = np.exp(sums.logs[rows] - peaks), np.exp(found.logs - peaks[runs])
    totals = own + np.add.reduceat(others, starts)
    with np.errstate(divide="ignore"):
        sums.logs[rows] = peaks + np.log(totals)
    if sums.spreads is not None and found.spreads is not None:
        moments = own[:, None] * sums.spreads[rows]
        moments += np.add.reduceat(others[:, None] * found.spreads, starts)
        sums.spreads[rows] = moments / np.where(totals > 0, totals, 1)[:, None]


class _ImageFinder:
    """Lists the images that are near enough to the points to matter."""

    def __init__(
        self, source: KernelSum, domain: Domain, bandwidth: FloatArray, rtol: float
    ) -> None:
        self.source, self.domain, self.bandwidth = source, domain, bandwidth
        self.nats = -math.log(max(rtol / 2, 2.0**-54))

    def batches(
        self, rows: FloatArray, floors: FloatArray
    ) -> Iterator[tuple[IndexArray, FloatArray]]:
        """Yield the owner and position of each image, a batch of rows at a time."""
        # Beyond its radius, all the weight would not bring an image up to its floor.
        falls = math.log(self.source.total_weight) - floors + self.nats
        radii = radius_of_fall(self.source.kernel, falls)
        start, size = 0, len(rows)
        while start < len(rows):
            batch = slice(start, start + size)
            limit = MAX_IMAGES if size == 1 else _MAX_VALUES // rows.shape[1]
            found = self._expand(rows[batch], radii[batch], limit)
            if found is None:
                size = (size + 3) // 4 if size > 1 else self._refuse()
                continue
            owners, images = found
            if len(owners):
                if np.bincount(owners).max() > MAX_IMAGES:
                    self._refuse()
                yield owners + start, images
            start += size

    def _refuse(self) -> int:
        raise ValueError(
            f"With these bounds or periods and a bandwidth of {self.bandwidth}, a row "
            f"has more than {MAX_IMAGES} images within the kernel's reach. Bound "
            "fewer columns, or use a narrower bandwidth."
        )

    def _expand(
        self, rows: FloatArray, radii: FloatArray, limit: int
    ) -> tuple[IndexArray, FloatArray] | None:
        """Return the owners and images of some rows, or None if over the limit."""
        owners = np.arange(len(rows))
        moved = np.zeros(len(rows), dtype=bool)
        distances = np.zeros(len(rows))
        combine = np.maximum if self.source.kernel == "box" else np.hypot
        for j in self.domain.folded:
            turns = self._turns(j, float(radii.max()))
            if turns > MAX_IMAGES or len(rows) * turns > limit:
                return None
            x = self._column_images(j, rows[:, j], int(turns))
            low, high = self.source.box[:, j]
            with np.errstate(over="ignore"):
                gaps = np.maximum(np.maximum(low - x, x - high), 0) / self.bandwidth[j]
            reached = combine(distances[:, None], gaps)
            parents, choices = np.nonzero(reached <= radii[owners, None])
            if len(parents) > limit:
                return None
            rows, owners = rows[parents], owners[parents]
            rows[:, j], distances = x[parents, choices], reached[parents, choices]
            moved = moved[parents] | (choices > 0)
        return owners[moved], rows[moved]

    def _turns(self, j: int, radius: float) -> float:
        """Return how many widths of column j an image can be away, and still count."""
        # Compare an image with its nearest copy: a long way off along other axes
        # makes the radius large, but does not make more turns matter.
        if self.source.kernel == "gaussian":
            radius = min(radius, math.sqrt(2 * (self.nats + math.log(MAX_IMAGES))))
        elif self.source.kernel == "exponential":
            radius = min(radius, math.sqrt(2 * radius * (self.nats + 20)))
        width = self.domain.high[j] - self.domain.low[j]
        return 1 if width == math.inf else 1 + radius * self.bandwidth[j] / width

    def _column_images(self, j: int, x: FloatArray, turns: int) -> FloatArray:
        """Return each value, and then its images, as the columns of an array."""
        low, high = self.domain.low[j], self.domain.high[j]
        x = x[:, None]
        images = [x]
        for bound, outward in ((low, -1), (high, 1)):
            if not math.isfinite(bound):
                continue
            # With one side open there is one turn, and the width is never used.
            shifts = outward * np.arange(1, turns + 1) * (high - low)
            if self.domain.periodic[j]:
                images.append(x + shifts)
            else:
                mirrored = bound + (bound - x)
                images += [mirrored, x + shifts[1::2], mirrored + shifts[1:-1:2]]
        return np.hstack(images)
