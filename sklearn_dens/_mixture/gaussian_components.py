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

import numpy as np

from .._data.resolution import CELL_DEVIATION
from .._gaussian.moments import Moments, column_variances
from .._native.gaussian import mixture_statistics
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray
from . import resolution_floor
from .batched_algebra import BatchedAlgebra, Elementwise
from .objective import Family, Objective, Parameters, Point, Statistics, counts_of

_NOTICEABLE = 0.01  # a share of a variance; it costs a row its square over 4
_ROWS_FOR_A_SHAPE = 10  # per dimension


class GaussianComponents(Family):
    """What does not depend on whether a covariance is a matrix or a diagonal.

    Parameters
    ----------
    algebra : BatchedAlgebra
        The algebra of the covariances.
    moments : Moments
        Those of all the data.
    constant_scale : ndarray of shape (n_features,)
        The standard deviation of a constant column.
    resolution : ndarray of shape (n_features,)
        The step to which each column was rounded; 0 is exact.
    """

    ridge: FloatArray

    def __init__(
        self,
        algebra: BatchedAlgebra,
        moments: Moments,
        constant_scale: FloatArray,
        resolution: FloatArray,
    ):
        self.algebra = algebra
        self.moments = moments
        self.n_features = len(moments["mean"])
        self.variances = column_variances(moments, constant_scale)
        self.constant = moments["extent"] == 0
        self.floor = np.where(self.constant, 0, CELL_DEVIATION * resolution)  # a root

    @abstractmethod
    def _pooled_root(
        self, residuals: FloatArray | None, n_clusters: int
    ) -> tuple[FloatArray, FloatArray]:
        """Return a root, and its inverse, for weighted residuals; None: all rows."""

    def embed(self, X: FloatArray) -> FloatArray:
        points = X - self.moments["mean"]
        points /= np.sqrt(self.variances)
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
        stretch = resolution_floor.uncharged_stretch
        start = (
            self._floored(start, stretch) if len(sizes) > 1 else self._floored(start)
        )
        return {**start, "anchor": start["root"]}

    def statistics(
        self,
        parameters: Parameters,
        X: FloatArray,
        weights: FloatArray | None,
        workers: Workers,
    ) -> Statistics:
        whitening = parameters["whitening"]
        terms = self._log_scales(parameters, self._whitened_floor(parameters))
        if self.ridge.size:
            terms -= self.algebra.diagonals(self._whitened(parameters, self.ridge)) / 2
        constants = parameters["log_weights"] + terms.sum(axis=1)
        constants -= self.n_features * math.log(2 * math.pi) / 2
        return mixture_statistics(
            X, weights, constants, parameters["means"], whitening, workers
        )

    def gradient(
        self, parameters: Parameters, sums: FloatArray, prior: float
    ) -> tuple[float, FloatArray, FloatArray]:
        n, m, S = self._moments(parameters, sums)
        anchor = self._whitened(parameters, parameters["anchor"])
        floor = self._whitened_floor(parameters)
        log_prior = self._log_scales(parameters, floor).sum()
        log_prior -= self.algebra.diagonals(anchor).sum() / 2
        expected = (n + prior) * self._without_rounding(floor)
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
        n, m, S = self._moments(parameters, sums)
        kept = kept.reshape(n.shape)
        shift = m / np.maximum(n + kept, 1e-300).reshape(-1, 1)
        current = self._without_rounding(self._whitened_floor(parameters))
        S = S + kept * current - (n + kept) * self.algebra.outer(shift)
        S += prior * self._whitened(parameters, parameters["anchor"])
        total = self.algebra.pool((n + kept + prior) * np.ones(S.shape[-1]))
        return self._floored(
            self._moved(parameters, shift, self.algebra.pool(S) / total)
        )

    def spike_gain(
        self, parameters: Parameters, sums: FloatArray, prior: float
    ) -> float:
        """Count a direction that the prior holds open as if as wide as the anchor."""
        shares, ratios = self._prior_shares(parameters, sums, prior)
        if shares.max() <= 0.5:
            return 0.0
        gains = np.log(np.where(shares > 0.5, np.maximum(ratios, 1), 1)).sum(axis=1)
        return float(np.sum(counts_of(sums) * gains)) / 2

    def relax(self, point: Point, objective: Objective) -> Parameters | None:
        """Anchor a narrow component to its own rows, if they are many and spread."""
        parameters = point.parameters
        shares, _ = self._prior_shares(parameters, point.sums, objective.prior)
        n_rows = counts_of(point.sums) * objective.n_observations
        free = (shares.max(axis=1) > _NOTICEABLE) & (
            n_rows >= _ROWS_FOR_A_SHAPE * (self.n_features + 1)
        )
        if not free.any() or len(shares) < len(free):
            return None
        shift, scatter = self._scatter(parameters, point.sums)
        free &= self.algebra.eigenvalues(scatter).min(axis=1) > 1e-13
        scatter = scatter * np.ones(self.n_features)
        scatter[~free] = self.algebra.identity
        narrow = {
            **parameters,
            **self._floored(self._moved(parameters, shift, scatter)),
        }
        # On tied rows the spread came from other rows nearby, and vanishes now.
        scatter = self._scatter(narrow, objective.at(narrow).sums)[1]
        free &= self.algebra.eigenvalues(scatter).min(axis=1) > 0.5
        if not free.any():
            return None
        narrow["anchor"] = narrow["root"]
        relaxed = {name: values.copy() for name, values in parameters.items()}
        for name, values in relaxed.items():
            values[free] = narrow[name][free]
        return relaxed

    def draw(
        self, parameters: Parameters, n_draws: int, rng: np.random.Generator
    ) -> FloatArray:
        """Leave the ridge and the rounding out of the draws, as a fit adds them."""
        algebra, means, root = self.algebra, parameters["means"], parameters["root"]
        floor = self._whitened_floor(parameters)
        if self.ridge.size or floor is not None:
            noise = algebra.identity - self._without_rounding(floor)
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
        root = parameters["whitening"] * self.floor
        if not np.vdot(root, root) * resolution_floor.EXACT_ABOVE > 1:
            return None
        return self.algebra.square(np.nan_to_num(root).clip(-1e100, 1e100))

    def _log_scales(
        self, parameters: Parameters, floor: FloatArray | None
    ) -> FloatArray:
        """Return the terms of each log determinant of W, less the floor's charge."""
        terms = np.log(self.algebra.diagonals(parameters["whitening"]))
        if floor is not None:
            terms -= resolution_floor.charge(self.algebra.eigenvalues(floor))
        return terms

    def _without_rounding(self, floor: FloatArray | None) -> FloatArray:
        """Return the whitened covariance of rows to which each component is the fit."""
        if floor is None:
            return self.algebra.identity
        noise = self.algebra.map_eigenvalues(resolution_floor.charged_noise, floor)
        return self.algebra.identity - noise

    def _floored(
        self,
        parameters: Parameters,
        stretch: Elementwise = resolution_floor.best_stretch,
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

    def _scatter(
        self, parameters: Parameters, sums: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the whitened mean and covariance of each component's own rows."""
        n, m, S = self._moments(parameters, sums)
        n = np.maximum(n, 1e-300)
        shift = m / n.reshape(-1, 1)
        scatter = self.algebra.pool(S / n - self.algebra.outer(shift))
        return shift, scatter / self.algebra.pool(np.ones_like(S))

    def _prior_shares(
        self, parameters: Parameters, sums: FloatArray, prior: float
    ) -> tuple[FloatArray, FloatArray]:
        """Return the prior's share of each principal variance, and anchor over it."""
        anchor = self._whitened(parameters, parameters["anchor"])
        ones = np.ones(anchor.shape[-1])
        n = self.algebra.unpack(sums)[0] * ones
        size = self.algebra.pool(np.ones_like(n))
        anchor, n = self.algebra.pool(anchor) / size, self.algebra.pool(n) / size
        weight = prior / (n.reshape(len(n), -1)[:, :1] + prior)
        ratios = self.algebra.diagonals(anchor)
        if (weight * ratios).sum(axis=1).max() > _NOTICEABLE:
            ratios = self.algebra.eigenvalues(anchor)
        return weight * ratios, ratios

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
