"""Kernel sums in bounded and periodic columns, by the method of images.

Folding a kernel at a bound, or wrapping it round a period, is the same as adding
the plain estimate at the query's mirror or periodic images. So every kernel and
every compiled path serves these domains unchanged, and no mass is lost.

Images multiply from column to column. A Gaussian is a product over the columns, so
where a query has many, they are added up within each column instead.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NoReturn

import numpy as np

from .._data.domain import Domain
from .._native.kernel_sum import KernelSum, Queries, Sums
from .._native.product_sum import IMAGE_COST, sum_products
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray
from ._kernels import KERNELS

MAX_IMAGES = 2**18  # of one row
_MAX_VALUES = 2**22  # in a batch of images
_FEW_POINTS = 4096  # more are quicker on a grid, in one or two columns
# Nanoseconds: of a walk of the tree, of a pair in it, and of starting a product.
_WALK_COST, _PAIR_COST, _CALL_COST = 500, 0.7, 4000
_FARTHEST = 1e155  # bandwidths; squares overflow beyond, and kernels are 0


def folded_sums(
    source: KernelSum,
    domain: Domain,
    queries: Queries,
    bandwidth: FloatArray,
    rtol: float,
    workers: Workers,
    with_gradient: bool = False,
) -> Sums:
    """Sum the kernel over the wrapped queries, all within bounds, and their images.

    Half of `rtol` goes to each sum, a quarter to the floors that let an image's
    sum stop early, and a quarter to the images that are too far to count.
    """
    if not domain.folded.size:
        return source.evaluate(queries, bandwidth, rtol, workers, with_gradient)
    sums = source.evaluate(queries, bandwidth, rtol / 2, workers, with_gradient)
    known = sums.logs
    if queries.log_floors is not None:
        known = np.maximum(known, queries.log_floors)
    finder = _ImageFinder(source, domain, bandwidth, rtol)
    floors = known - math.log(2 * finder.most_images)
    crowded = finder.crowded(queries.rows, floors)
    if len(crowded):
        images_of, nats = finder.images_by_column, finder.column_nats
        sum_products(
            source, queries, crowded, images_of, bandwidth, nats, workers, sums
        )
    for owners, rows in finder.batches(queries.rows, floors, crowded):
        images = queries.take(owners)._replace(rows=rows, log_floors=floors[owners])
        found = source.evaluate(images, bandwidth, rtol / 2, workers, with_gradient)
        _add_images(sums, owners, found)
    return sums


def check_image_count(
    source: KernelSum, domain: Domain, bandwidth: FloatArray, rtol: float
) -> None:
    """Refuse at `fit` a domain in which the training rows have too many images."""
    rows = source.points[:: -(-len(source.points) // 4)]
    floors = np.full(len(rows), -math.log(2 * MAX_IMAGES))
    finder = _ImageFinder(source, domain, bandwidth, rtol)
    for _ in finder.batches(rows, floors, finder.crowded(rows, floors)):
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
    if sums.gradients is not None and found.gradients is not None:
        moments = own[:, None] * sums.gradients[rows]
        moments += np.add.reduceat(others[:, None] * found.gradients, starts)
        sums.gradients[rows] = moments / np.where(totals > 0, totals, 1)[:, None]


class _ImageFinder:
    """Lists the images that are near enough to the points to matter."""

    def __init__(
        self, source: KernelSum, domain: Domain, bandwidth: FloatArray, rtol: float
    ) -> None:
        self.source, self.domain = source, domain
        self.bandwidth = bandwidth * source.scale_range[1]  # of the widest kernel
        self.kernel = KERNELS[source.kernel]
        self.nats = -math.log(max(rtol / 2, 2.0**-54))

    @property
    def most_images(self) -> float:
        """A bound on the number of a row's images that count."""
        if self.source.kernel != "gaussian":
            return MAX_IMAGES
        counts = [1 + 2 * self._turns(j, math.inf) for j in self.domain.folded]
        return min(math.prod(counts), MAX_IMAGES)

    def crowded(self, rows: FloatArray, floors: FloatArray) -> IndexArray:
        """Return the rows with so many images that a product of sums is faster."""
        folded, (n_points, n_features) = self.domain.folded, self.source.points.shape
        if self.source.kernel != "gaussian" or (
            n_features <= 2 and n_points > _FEW_POINTS
        ):
            return np.empty(0, dtype=np.intp)
        radii, log_counts = self._radii(floors), np.zeros(len(rows))
        for j in folded:
            low, high, x = self.domain.low[j], self.domain.high[j], rows[:, j]
            with np.errstate(over="ignore"):
                reach = np.minimum(radii * self.bandwidth[j], np.finfo(float).max)
                turns = np.minimum(reach / (high - low), self._turns(j, math.inf))
                mirrors = 1.0 * (x - low <= reach) + (high - x <= reach)
            log_counts += np.log1p(mirrors + 2 * np.floor(turns))
        # A product visits every point; the tree, those that an image can reach.
        n_terms = n_features + sum(2 * self._product_turns(j) for j in folded)
        with np.errstate(over="ignore", divide="ignore"):
            sides = np.ptp(self.source.box, axis=0) / self.bandwidth
            share = np.minimum(math.sqrt(2 * self.nats) / sides, 1).prod()
        walk = _WALK_COST + _PAIR_COST * n_points * max(share, n_points**-0.5)
        most = (_CALL_COST + IMAGE_COST * n_terms * n_points) / walk
        return np.flatnonzero(log_counts > math.log(min(most, MAX_IMAGES)))

    def images_by_column(self, j: int, x: FloatArray) -> FloatArray:
        """Return every image along column j that can count beside the nearest."""
        with np.errstate(over="ignore"):
            return self._column_images(j, x, self._product_turns(j))

    @property
    def column_nats(self) -> float:
        """How far below the nearest in its column an image no longer counts."""
        # The margin is for the many images that a kernel as wide as the domain has.
        return self.nats + math.log(8 * len(self.domain.folded))

    def _product_turns(self, j: int) -> int:
        """Return how many widths away such an image can be, the nearest within one."""
        width = float(self.domain.high[j] - self.domain.low[j])
        reach = math.sqrt(2 * self.column_nats) * float(self.bandwidth[j]) / width
        if width == math.inf:
            return 1
        return 1 + int(min(math.hypot(1, reach), MAX_IMAGES))

    def batches(
        self, rows: FloatArray, floors: FloatArray, skipped: IndexArray
    ) -> Iterator[tuple[IndexArray, FloatArray]]:
        """Yield the owner and position of each image, a batch of rows at a time."""
        places = np.delete(np.arange(len(rows)), skipped)
        if len(skipped):
            rows, floors = rows[places], floors[places]
        radii = self._radii(floors)
        start, size = 0, len(rows)
        while start < len(rows):
            batch = slice(start, start + size)
            limit = MAX_IMAGES if size == 1 else _MAX_VALUES // rows.shape[1]
            found = self._expand(rows[batch], radii[batch], limit)
            if found is None:
                if size == 1:
                    self._refuse()
                size = math.ceil(size / 4)
                continue
            owners, images = found
            if len(owners):
                if np.bincount(owners).max() > MAX_IMAGES:
                    self._refuse()
                yield places[owners + start], images
            start += size

    def _radii(self, floors: FloatArray) -> FloatArray:
        """Return the distance past which all the weight cannot reach each floor."""
        falls = self.source.log_ceiling - floors + self.nats
        return np.minimum(self.kernel.radius_of_fall(falls), _FARTHEST)

    def _refuse(self) -> NoReturn:
        raise ValueError(
            f"With these bounds or periods and a bandwidth of {self.bandwidth}, a row "
            f"has more than {MAX_IMAGES} images within the kernel's reach. Bound "
            "fewer columns, or use a narrower bandwidth or kernel='gaussian'."
        )

    def _expand(
        self, rows: FloatArray, radii: FloatArray, limit: int
    ) -> tuple[IndexArray, FloatArray] | None:
        """Return the owners and images of some rows, or None if over the limit."""
        owners = np.arange(len(rows))
        moved = np.zeros(len(rows), dtype=bool)
        distances = np.zeros(len(rows))
        for j in self.domain.folded:
            turns = self._turns(j, float(radii.max()))
            if turns > MAX_IMAGES or len(rows) * turns > limit:
                return None
            low, high = self.source.box[:, j]
            with np.errstate(over="ignore"):
                x = self._column_images(j, rows[:, j], int(turns))
                gaps = np.maximum(np.maximum(low - x, x - high), 0) / self.bandwidth[j]
                reached = self.kernel.norm(distances[:, None], gaps)
            parents, choices = np.nonzero(reached <= radii[owners, None])
            if len(parents) > limit:
                return None
            rows, owners = rows[parents], owners[parents]
            rows[:, j], distances = x[parents, choices], reached[parents, choices]
            moved = moved[parents] | (choices > 0)
        return owners[moved], rows[moved]

    def _turns(self, j: int, radius: float) -> float:
        """Return how many widths of column j an image can be away, and still count."""
        width = float(self.domain.high[j] - self.domain.low[j])
        if width == math.inf:
            return 1
        # Compare an image with its nearest copy, which is within one width: a long
        # way off along other axes makes the radius large, but no more turns matter.
        beyond = self.kernel.reach_beyond(radius, self.nats + math.log(MAX_IMAGES))
        bandwidth = float(self.bandwidth[j])
        return 1 + min(radius * bandwidth / width, 1 + beyond * bandwidth / width)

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
