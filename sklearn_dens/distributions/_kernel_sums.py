"""Evaluate a kernel mixture: whiten, add the images, and normalise."""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from .._data.domain import MAX_END, Domain
from .._data.robust import quantiles
from .._native.blas import serial_blas
from .._native.distinct import find_distinct
from .._native.kernel_sum import KernelSum, Queries
from .._native.threads import Workers, blocks
from .._typing import FloatArray
from ._images import check_image_count, folded_sums
from ._kernels import KERNELS

_CENTRAL = 1024  # points, whose median is near enough to the rest to keep their digits
_FLAT = 3  # a Gaussian this many widths wide is uniform once folded, to rounding
_FEWEST_MERGED = 512  # points; fewer are summed as fast as they are searched
_FEWEST_COPIES = 5  # in the sample; merging then saves about a tenth of the sums


def merge_copies(
    points: FloatArray, weights: FloatArray | None, scales: FloatArray | None
) -> tuple[FloatArray, FloatArray | None, FloatArray | None]:
    """Make one kernel of those that coincide, if a sample shows that many do."""
    if len(points) < _FEWEST_MERGED:
        return points, weights, scales
    # Among so many rows, 18 are copies if every row has a twin.
    size = 6 * math.isqrt(len(points))
    sample = points[np.random.default_rng(0).choice(len(points), size, replace=False)]
    if size - len(find_distinct(sample, Workers(1))[0]) < _FEWEST_COPIES:
        return points, weights, scales
    keys = points if scales is None else np.column_stack([points, scales])
    if (copies := find_distinct(keys, Workers(1))[1]) is None:
        return points, weights, scales
    firsts = copies.rows[copies.starts[:-1]]
    totals = np.bincount(copies.labels, weights).astype(np.float64)
    return points[firsts], totals, None if scales is None else scales[firsts]


class KernelSums:
    """Weighted sums of normalised kernels, on wrapped points of positive weight.

    Attributes
    ----------
    n_points : int
    widths : ndarray of shape (n_features,)
        The bandwidth of each column that the compiled loops see.
    factor : ndarray of shape (n_features, n_features) or None
        The Cholesky factor of a bandwidth matrix, which maps those columns back.
    """

    def __init__(
        self,
        points: FloatArray,
        weights: FloatArray | None,
        kernel: str,
        bandwidth: FloatArray,
        domain: Domain,
        rtol: float,
        scales: FloatArray | None,
    ) -> None:
        self.n_points, d = points.shape
        self._domain, self._rtol = domain, rtol
        self._is_folded = domain.folded.size > 0
        self.widths, self.factor = bandwidth, None
        self._log_volume = KERNELS[kernel].log_volume(d)
        if bandwidth.ndim == 2:
            self.widths = np.full(d, 1 / KERNELS[kernel].axis_deviation(d))
            self.factor = cholesky(bandwidth, lower=True)
            some = points[:: len(points) // _CENTRAL + 1]
            self._centre = quantiles(some, None, [0.5])[0]
            self._log_volume += np.log(np.diag(self.factor)).sum()
        elif kernel == "gaussian" and self._is_folded:  # the same, with fewer images
            flat = _FLAT * (domain.high - domain.low)
            least = 1 if scales is None else scales.min()
            self.widths = np.minimum(bandwidth, flat / least)
        self._log_volume += np.log(self.widths).sum()
        white = self._whiten(points)
        self._source = KernelSum(white, weights, kernel, self.widths, scales)

    def check_limits(self) -> None:
        """Raise if the points have too many images, or overflow once whitened."""
        if self._is_folded:
            check_image_count(self._source, self._domain, self.widths, self._rtol)
        elif self.factor is not None and np.abs(self._source.box).max() > MAX_END:
            raise ValueError(
                f"With a bandwidth matrix, X must lie within {MAX_END:g} bandwidths of "
                "its median. Give one bandwidth a column."
            )

    def logs(self, queries: Queries, workers: Workers) -> FloatArray:
        """Return the log of the sum at each wrapped query."""
        inside = self._domain.contains(queries.rows) if self._is_folded else None
        if inside is not None and not inside.all():
            logs = np.full(len(inside), -np.inf)
            logs[inside] = self.logs(queries.take(np.flatnonzero(inside)), workers)
            return logs
        queries = queries._replace(rows=self._whiten(queries.rows))
        sums = folded_sums(
            self._source, self._domain, queries, self.widths, self._rtol, workers
        )
        return sums.logs - self._log_volume

    def _whiten(self, X: FloatArray) -> FloatArray:
        """Map rows to where the kernel of a bandwidth matrix is round."""
        if self.factor is None:
            return X
        white = np.empty(X.shape)
        for rows in blocks(len(X), X.shape[1], 2**18):
            with np.errstate(over="ignore"):
                centred = (X[rows] - self._centre).T
            with serial_blas(X.shape[1]):
                part = solve_triangular(
                    self.factor, centred, lower=True, check_finite=False
                )
            white[rows] = np.nan_to_num(part.T, copy=False, nan=1e308)
        return white
