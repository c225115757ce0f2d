"""Gaussian components, as the mixture optimiser sees them.

Everything is worked in each component's own whitened frame, ``z = W (x - mean)``
with ``W`` the inverse of the covariance's ``root``. There, with n, m and S the
sums of r, r z and r z z', the gradient is ``(m, (S - n I) / 2)`` and the inverse
Fisher matrix is the diagonal ``(1 / n, 2 / n)``, whatever the columns' units.

Three terms are added to S. The prior is a fraction of an observation with the
covariance ``anchor``: the start's pooled covariance within clusters. The `ridge` is
noise on every row, in the directions in which the data have no spread. Both are held
as square roots. The third, for narrow components only, is in `resolution_floor`.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from types import ModuleType

import numpy as np

from .._data.resolution import CELL_DEVIATION
from .._gaussian.moments import Moments, column_variances
from .._native import gaps, gaussian
from .._native.threads import Workers
from .._typing import FloatArray, Function, IndexArray
from . import resolution_floor
from .batched_algebra import BatchedAlgebra
from .objective import Parameters, Statistics
from .splitting import SplittableFamily

SPHERICAL_TYPES = ("spherical", "EII")


class GaussianComponents(SplittableFamily):
    """What does not depend on whether a covariance is a matrix or a diagonal.

    The `moments` are those of all the data. For each column, `constant_scale` is its
    deviation if it is constant, `widths` may cap the scale of its ridge, and
    `resolution` is the step to which it was rounded, or 0.
    """

    _algebra_type: Callable[[int, bool], BatchedAlgebra]
    ridge: FloatArray

    def __init__(
        self,
        covariance_type: str,
        moments: Moments,
        constant_scale: FloatArray,
        widths: FloatArray | None,
        resolution: FloatArray,
        has_gaps: bool = False,
    ):
        self.covariance_type, self.has_gaps = covariance_type, has_gaps
        self.shares_volume = covariance_type == "tied" or covariance_type[0] == "E"
        shared = covariance_type in ("tied", *SPHERICAL_TYPES)
        self.algebra = self._algebra_type(len(resolution), shared)
        self.moments = moments
        self.n_features = len(moments["mean"])
        self.variances = column_variances(moments, constant_scale)
        self.constant = moments["extent"] == 0
        self.floor = np.where(self.constant, 0, CELL_DEVIATION * resolution)  # a root
        self._is_rounded = bool(self.floor.any())
        self._adapt(widths)

    @abstractmethod
    def _adapt(self, widths: FloatArray | None) -> None:
        """Set the `ridge`, and whatever else depends on the form."""

    @abstractmethod
    def _pooled_root(
        self, residuals: FloatArray | None, n_clusters: int
    ) -> tuple[FloatArray, FloatArray]:
        """Return a root, and its inverse, for weighted residuals; None: all rows."""

    def _impute(self, points: FloatArray, missing: np.ndarray) -> None:
        """Improve on 0 for the `missing` cells of standardised rows, if possible."""

    def embed(self, X: FloatArray) -> FloatArray:
        points = X - self.moments["mean"]
        points /= np.sqrt(self.variances)
        if self.has_gaps:
            missing = np.isnan(points)
            points[missing] = 0
            self._impute(points, missing)
        return points

    def start(
        self, X: FloatArray, weights: FloatArray, labels: IndexArray
    ) -> Parameters:
        sizes = np.bincount(labels)
        if len(sizes) == 1:
            means, residuals = self.moments["mean"][None], None
        else:
            order, firsts = labels.argsort(kind="stable"), sizes.cumsum() - sizes
            residuals, shares = X[order], weights[order, None] / weights.sum()
            if self.has_gaps:
                self._fill_by_cluster(residuals, shares, firsts, sizes)
            # Measured from one of its rows, a cluster's constant column is exactly 0.
            origins = residuals[firsts]
            residuals -= origins.repeat(sizes, axis=0)
            offsets = np.add.reduceat(shares * residuals, firsts)
            offsets /= np.maximum(np.add.reduceat(shares, firsts), math.ulp(0))
            residuals -= offsets.repeat(sizes, axis=0)
            residuals *= np.sqrt(shares)
            means = origins + offsets
        root, whitening = (
            factor[None].repeat(len(sizes), axis=0)
            for factor in self._pooled_root(residuals, len(sizes))
        )
        start = {"means": means, "root": root, "whitening": whitening}
        # Clusters of one rounded value each are a poor local maximum, unless they
        # start wide enough to overlap.
        if len(sizes) > 1:
            start = self._floored(start, resolution_floor.uncharged_stretch)
        else:
            start = self._floored(start)
        return {**start, "anchor": start["root"]}

    def _fill_by_cluster(
        self, X: FloatArray, shares: FloatArray, firsts: IndexArray, sizes: IndexArray
    ) -> None:
        """Put each run of rows' mean in its gaps; that of all, if it has no value."""
        missing, centre = np.isnan(X), self.moments["mean"]
        totals = np.add.reduceat(shares * ~missing, firsts)
        offsets = np.add.reduceat(np.where(missing, 0, shares * (X - centre)), firsts)
        means = centre + offsets / np.maximum(totals, math.ulp(0))
        np.copyto(X, means.repeat(sizes, axis=0), where=missing)

    def statistics(
        self,
        parameters: Parameters,
        X: FloatArray,
        weights: FloatArray | None,
        workers: Workers,
    ) -> Statistics:
        loops, X, model = self._prepare(parameters, X)
        return loops.mixture_statistics(X, weights, *model, workers)

    def responsibilities(
        self, parameters: Parameters, X: FloatArray, workers: Workers
    ) -> FloatArray:
        loops, X, model = self._prepare(parameters, X)
        return loops.responsibilities(X, *model, workers)

    def _prepare(
        self, parameters: Parameters, X: FloatArray
    ) -> tuple[ModuleType, FloatArray, tuple[FloatArray, ...]]:
        """Return the compiled loops, and the rows and the mixture as they take them."""
        if self.has_gaps and self.constant.any():
            # A gap would add to a constant column's variance, which is the ridge's.
            X = np.where(self.constant, self.moments["mean"], X)
        terms = self._log_scales(parameters, self._whitened_floor(parameters))
        if self.ridge.size:
            terms -= self.algebra.diagonals(self._whitened(parameters, self.ridge)) / 2
        constants = parameters["log_weights"] + terms.sum(axis=1)
        constants -= self.n_features * math.log(2 * math.pi) / 2
        model = constants, parameters["means"], parameters["whitening"]
        return gaps if self.has_gaps else gaussian, X, model

    def gradient(
        self, parameters: Parameters, sums: FloatArray, prior: float
    ) -> tuple[float, FloatArray, FloatArray]:
        n, m, S = self._moments(parameters, sums)
        anchor = self._whitened(parameters, parameters["anchor"])
        floor = self._whitened_floor(parameters)
        log_prior = self._log_scales(parameters, floor).sum()
        log_prior -= self.algebra.diagonals(anchor).sum() / 2
        expected = (n + prior) * (self.algebra.identity - self._rounding_noise(floor))
        gradient = self.algebra.pool(S + prior * anchor - expected) / 2
        information = self.algebra.pool((n + prior) * np.ones(self.n_features))
        information = information.reshape(len(gradient), -1)[:, 0]
        return (
            prior * log_prior,
            np.concatenate([m.ravel(), gradient.ravel()]),
            np.concatenate(
                [
                    (1 / (n + prior)).repeat(self.n_features),
                    (2 / information).repeat(gradient[0].size),
                ]
            ),
        )

    def move(self, parameters: Parameters, step: FloatArray) -> Parameters:
        means = parameters["means"]
        shift = step[: means.size].reshape(means.shape)
        B = step[means.size :].reshape(self.algebra.pool(parameters["root"]).shape)
        # Like exp(B), this is positive definite for every symmetric B.
        stretch = self.algebra.identity + B + self.algebra.square(B) / 2
        return self._moved(parameters, shift, stretch)

    def em_step(
        self, parameters: Parameters, sums: FloatArray, prior: float, kept: FloatArray
    ) -> Parameters:
        shift, scatter = self._em_moments(parameters, sums, prior, kept)
        return self._floored(self._moved(parameters, shift, scatter))

    def _em_moments(
        self, parameters: Parameters, sums: FloatArray, prior: float, kept: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the whitened mean and covariance that `em_step` is to match."""
        n, m, S = self._moments(parameters, sums)
        kept = kept.reshape(n.shape)
        shift = m / np.maximum(n + kept, 1e-300).reshape(-1, 1)
        S = S - (n + kept) * self.algebra.outer(shift)
        if kept.any():
            noise = self._rounding_noise(self._whitened_floor(parameters))
            S += kept * (self.algebra.identity - noise)
        S += prior * self._whitened(parameters, parameters["anchor"])
        total = self.algebra.pool((n + kept + prior) * np.ones(S.shape[-1]))
        return shift, self.algebra.pool(S) / total

    def conform(self, parameters: Parameters) -> Parameters:
        if self.covariance_type != "tied":
            return parameters
        heaviest = np.full(len(parameters["root"]), parameters["log_weights"].argmax())
        shared = ("root", "whitening", "anchor")
        return parameters | {name: parameters[name][heaviest] for name in shared}

    def draw(
        self, parameters: Parameters, n_draws: int, rng: np.random.Generator
    ) -> FloatArray:
        """Leave the ridge and the rounding out of the draws, as a fit adds them."""
        algebra, means, root = self.algebra, parameters["means"], parameters["root"]
        floor = self._whitened_floor(parameters)
        if self.ridge.size or floor is not None:
            noise = self._rounding_noise(floor)
            if self.ridge.size:
                noise = noise + self._whitened(parameters, self.ridge)
            noise /= max(algebra.eigenvalues(noise).max(), 1) * (1 + 1e-9)
            root = algebra.times(root, algebra.factor(algebra.identity - noise)[0])
        # With exact means and variances, repeated rounds of drawing do not drift.
        normal = rng.standard_normal((n_draws, *means.shape))
        normal = (normal - normal.mean(axis=0)) / normal.std(axis=0)
        return (means + algebra.apply(root, normal)).swapaxes(0, 1)

    def rescaled(self, parameters: Parameters, factors: FloatArray) -> Parameters:
        """Return the components with each column's spread times its factor."""
        rows = factors.reshape(-1, *[1] * (self.algebra.identity.ndim - 1))
        return {
            **parameters,
            "root": parameters["root"] * rows,
            "anchor": parameters["anchor"] * rows,
            "whitening": parameters["whitening"] / factors,
        }

    def _whitened(self, parameters: Parameters, root: FloatArray) -> FloatArray:
        """Return the covariance with this root, in each component's frame."""
        return self.algebra.square(self.algebra.times(parameters["whitening"], root))

    def _whitened_floor(self, parameters: Parameters) -> FloatArray | None:
        """Return the floor in each component's frame; None if all are far above it."""
        if not self._is_rounded:
            return None
        root = parameters["whitening"] * self.floor
        flat = root.reshape(len(root), -1)
        traces = np.einsum("ki,ki->k", flat, flat)
        if not traces.max() * resolution_floor.EXACT_ABOVE > 1:
            return None
        return self.algebra.square(root.clip(-1e100, 1e100))

    def _log_scales(
        self, parameters: Parameters, floor: FloatArray | None
    ) -> FloatArray:
        """Return the terms of each log determinant of W, less the floor's charge."""
        terms = np.log(self.algebra.diagonals(parameters["whitening"]))
        if floor is not None:
            terms -= resolution_floor.charge(self.algebra.eigenvalues(floor))
        return terms

    def _rounding_noise(self, floor: FloatArray | None) -> FloatArray:
        """Return the part of each whitened covariance that is owed to the floor."""
        if floor is None:
            return np.zeros(())
        return self.algebra.map_eigenvalues(resolution_floor.charged_noise, floor)

    def _floored(
        self,
        parameters: Parameters,
        stretch: Function = resolution_floor.best_stretch,
    ) -> Parameters:
        """Return the components, widened where they are near the floor or below it."""
        if (floor := self._whitened_floor(parameters)) is None:
            return parameters
        shift = np.zeros_like(parameters["means"])
        return self._moved(
            parameters, shift, self.algebra.map_eigenvalues(stretch, floor)
        )

    def _moments(
        self, parameters: Parameters, sums: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        n, m, S = self.algebra.unpack(sums)
        if self.ridge.size:
            S = S + n * self._whitened(parameters, self.ridge)
        return n, m, S

    def _moved(
        self, parameters: Parameters, shift: FloatArray, stretch: FloatArray
    ) -> Parameters:
        """Return the components with this mean and covariance in their own frames."""
        root, inverse = self.algebra.factor(stretch)
        return {
            "means": parameters["means"]
            + self.algebra.apply(parameters["root"], shift),
            "root": self.algebra.times(parameters["root"], root),
            "whitening": self.algebra.times(inverse, parameters["whitening"]),
        }
