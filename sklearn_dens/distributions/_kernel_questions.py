"""A kernel mixture's answers to the questions of every distribution."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from .._native.masses import gauss_legendre
from .._native.sorting import lexicographic_runs
from .._native.threads import Workers, blocks
from .._persistence import derived
from .._typing import FloatArray, IndexArray
from ._arrays import patterns
from ._base import Distribution, Normals
from ._batches import Batch, NormalBatch, normalise
from ._covariance import FullCovariance
from ._density import ends_of
from ._kernel_masses import FoldedBatch, KernelMasses
from ._kernels import KERNELS
from ._quadrature import rule_terms
from ._summaries import spread

_NARROW = 1e-3  # bandwidths; a difference of masses over less has lost digits
_MOST_STARTS = 2**11  # of climbs to a mode, which bounds their time
_N_RIVALS = 16  # nearby points; if one is higher, no climb to a mode starts here


class KernelQuestions(Distribution):
    """The part of `KernelMixture` that every distribution has."""

    bandwidth: FloatArray
    kernel: str
    rtol: float
    _weighty: Any
    _sums: Any

    @derived
    def _terms(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The points that count, their scales and their shares."""
        points, weights, scales = self._weighty
        ones = np.ones(len(points))
        shares = ones if weights is None else weights
        shares = np.maximum(shares / shares.sum(), math.ulp(0))  # each has a logarithm
        return points, ones if scales is None else scales, shares

    @property
    def _n_terms(self) -> int:
        return len(self._weighty[0])

    @derived
    def _root(self) -> FloatArray:
        """What maps the standard kernel to this one: a width a column, or a matrix."""
        widths, factor = self._sums.widths, self._sums.factor
        if factor is None or not np.tril(factor, -1).any():
            return widths if factor is None else widths * factor.diagonal()
        return factor * widths

    @property
    def _full_root(self) -> FloatArray:
        return self._root if self._root.ndim == 2 else np.diag(self._root)

    @property
    def _is_separable(self) -> bool:
        """Whether the kernel's marginals and conditionals are kernels of its kind."""
        is_product = KERNELS[self.kernel].is_product and self._root.ndim == 1
        return is_product or self.kernel == "gaussian"

    @derived
    def _masses(self) -> KernelMasses:
        return KernelMasses(self.kernel, *self._terms, self._root, self.domain)

    @derived
    def _support(self) -> FloatArray:
        ends = ends_of(self.domain)
        if not KERNELS[self.kernel].is_compact:
            return ends
        reach = np.hypot.reduce(self._full_root, axis=1, initial=0)
        if self.kernel == "box":
            reach = np.abs(self._full_root).sum(axis=1) / 2
        points = self._terms[0]
        reached = np.clip(
            [points.min(axis=0) - reach, points.max(axis=0) + reach], *ends
        )
        return np.where(self.domain.periodic, ends, reached)

    def _lacks(self, what: str) -> str:
        return (
            f"The {self.kernel!r} kernel has no {what} in closed form, as it is round "
            "or tilted. Use kernel='gaussian', or 'box' with one bandwidth a column."
        )

    def _on(
        self,
        columns: IndexArray,
        points: FloatArray,
        weights: Any,
        scales: Any,
        root: FloatArray,
    ) -> Any:
        """Return kernels like these, in some of the columns."""
        options = self.domain.take(columns).arguments() | {"rtol": self.rtol}
        is_matrix = root.ndim == 2 and root.size > 1
        bandwidth = root @ root.T if is_matrix else np.abs(root.ravel())
        make: Any = type(self)
        return make(
            points, bandwidth, weights, scales=scales, kernel=self.kernel, **options
        )

    def _marginal(self, kept: IndexArray) -> Distribution:
        if not self._is_separable:
            return super()._marginal(kept)
        (points, weights, scales), root = self._weighty, self._root[kept]
        if root.ndim == 2:
            root = FullCovariance.from_factor(root).root
        return self._on(kept, points[:, kept], weights, scales, root)

    def _regress(
        self, given: IndexArray, rest: IndexArray, values: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """Condition each kernel on rows of values.

        Return the log of its term in each row's density, and its centre as a part of
        its own plus a part for each row; and the `_root` that all the kernels share.
        """
        (points, scales, shares), k = self._terms, len(given)
        known, centres = points[:, given], points[:, rest]
        shifts, log_volume = np.zeros((len(values), len(rest))), 0.0
        if self._root.ndim == 1:
            widths, root = self._root[given], self._root[rest]
        else:
            joint = FullCovariance.from_factor(self._root[np.append(given, rest)]).root
            whitening, origin = np.linalg.inv(joint[:k, :k]).T, np.median(known, axis=0)
            known, values = (known - origin) @ whitening, (values - origin) @ whitening
            centres = centres - known @ joint[k:, :k].T
            shifts = values @ joint[k:, :k].T
            widths, root = np.ones(k), joint[k:, k:]
            log_volume = np.log(joint.diagonal()[:k]).sum()
        kernels = KernelMasses(
            self.kernel, known, scales, shares, widths, self.domain.take(given)
        )
        return kernels.log_terms(values) - log_volume, centres, shifts, root

    def _conditional(
        self, given: IndexArray, rest: IndexArray, values: FloatArray
    ) -> Distribution | None:
        if not self._is_separable:
            return super()._conditional(given, rest, values)
        logs, centres, shifts, root = self._regress(given, rest, values[None])
        (log_density,), (shares,) = normalise(logs)
        if log_density == -np.inf:
            return None
        kept, scales = shares > 1e-300, self._weighty[2]
        scales = None if scales is None else scales[kept]
        return self._on(rest, centres[kept] + shifts, shares[kept], scales, root)

    def _batch(self, X: FloatArray, column: int, workers: Workers) -> Batch:
        if self.kernel != "gaussian":
            return super()._batch(X, column, workers)
        logs, means, deviations = np.empty((3, len(X), self._n_terms))
        for rows, known in patterns(~np.isnan(X)):
            logs[rows], centres, shifts, root = self._regress(
                known, np.array([column]), X[np.ix_(rows, known)]
            )
            means[rows] = centres.T + shifts
            deviations[rows] = root.item() * self._terms[1]
        batch = NormalBatch(*normalise(logs), means, deviations, workers)
        if column in self.domain.folded:
            return FoldedBatch(batch, self._masses, column)
        return batch

    def _knots(self) -> FloatArray:
        return self._masses.knots()

    def _guess(self) -> tuple[float, float]:
        x, shares = self._terms[0][:, 0], self._terms[2]
        x = x % period if (period := self.domain.period[0]) else x
        centre = float(shares @ x)
        deviation = 2 * (shares @ np.abs(x / 2 - centre / 2))  # halves cannot overflow
        return centre, deviation + self._root[0]

    def _tail(self, x: FloatArray, upper: bool, workers: Workers) -> FloatArray:
        masses = self._masses.tail(x, upper, workers)
        if KERNELS[self.kernel].is_compact or not self.domain.folded.size:
            return masses
        edge = np.full(len(x), self._support[int(upper), 0])
        # Close to a bound, integrate the density instead.
        near = np.abs(x / 2 - edge / 2) < _NARROW * self._root[0] * self._terms[1].min()
        if near.any():
            ends = np.sort([x[near], edge[near]], axis=0)
            terms = rule_terms(
                self._log_density_at, ends[0], ends[1], *gauss_legendre(4)
            )
            masses[near] = terms.sum(axis=1)
        return masses

    def _mass(self, low: FloatArray, high: FloatArray, workers: Workers) -> FloatArray:
        if not self._is_separable:
            return super()._mass(low, high, workers)
        return self._masses.boxes(low, high, workers)

    def _normals(self) -> Normals | None:
        if self.kernel != "gaussian" or self.domain.folded.size:
            return None
        return Normals(*self._terms, self._full_root)

    def _moments(self) -> tuple[FloatArray, FloatArray]:
        (points, scales, shares), domain = self._terms, self.domain
        if domain.folded.size:
            if (
                self.kernel != "gaussian"
                or self.n_features == 1
                or domain.periodic.any()
            ):
                return super()._moments()
            # Within one kernel the columns are independent.
            means = [
                self._masses.expectations(j, np.positive) for j in self._all_columns
            ]
            mean, covariance = spread(np.column_stack(means), shares)
            np.fill_diagonal(
                covariance, [self._column_moments(j)[1] for j in self._all_columns]
            )
            return mean, covariance
        mean, between = spread(points, shares)
        root = self._full_root * KERNELS[self.kernel].axis_deviation(self.n_features)
        with np.errstate(over="ignore"):
            return mean, between + shares @ scales**2 * root @ root.T

    def _starts(self) -> tuple[FloatArray, FloatArray]:
        if self.kernel in ("box", "tophat"):
            raise NotImplementedError(
                f"The {self.kernel!r} kernel is flat, so there is no slope to climb to "
                "its modes in several columns. Use kernel='gaussian'."
            )
        points, scales, _ = self._terms
        root = self._full_root * KERNELS[self.kernel].axis_deviation(self.n_features)
        white = np.linalg.solve(root, (points - np.median(points, axis=0)).T).T
        white = np.nan_to_num(white).clip(-1e150, 1e150)
        # One point stands for those in a cell of half its width.
        octaves = np.floor(np.log2(scales))[:, None]
        cells = np.hstack([octaves, np.round(white * 2 ** (1 - octaves))])
        order, is_first = lexicographic_runs(cells)
        points, scales, white = (x[order[is_first]] for x in (points, scales, white))
        logs = self._log_density(points, Workers())
        kept = np.flatnonzero(~_has_higher_neighbor(white, scales, logs))
        kept = kept[np.argsort(-logs[kept])[:_MOST_STARTS]]
        starts = points[kept], scales[kept, None, None] * root
        if self.kernel == "gaussian":
            return starts
        # Kinks make bumps that are narrower than the kernel.
        points, roots = map(np.concatenate, zip(starts, super()._starts(), strict=True))
        return points, roots


def _has_higher_neighbor(
    points: FloatArray, radii: FloatArray, logs: FloatArray
) -> np.ndarray:
    """Return which points have a higher one nearby, within the radii of both."""
    tree, found = KDTree(points), np.empty(len(points), dtype=bool)
    for rows in blocks(len(points), points.shape[1], 2**12):
        distances, rivals = tree.query(
            points[rows], _N_RIVALS, distance_upper_bound=radii[rows].max()
        )
        rivals = rivals.clip(max=len(points) - 1)
        is_near = distances < np.minimum(radii[rows, None], radii[rivals])
        found[rows] = (is_near & (logs[rivals] > logs[rows, None])).any(axis=1)
    return found
