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
from functools import cached_property

import numpy as np

from .._data.resolution import CELL_DEVIATION
from .._gaussian.moments import Moments, column_variances
from .._native.gaussian import mixture_statistics, responsibilities
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray
from . import resolution_floor
from .batched_algebra import BatchedAlgebra, Elementwise
from .objective import (
    PSEUDO_COUNT,
    Objective,
    Parameters,
    Point,
    Statistics,
    counts_of,
    point_mass_precision,
)
from .splitting import SplittableFamily

_NOTICEABLE = 0.01  # a share of a variance; it costs a row its square over 4
_ROWS_FOR_A_SHAPE = 10  # per dimension


class GaussianComponents(SplittableFamily):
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

    covariance_type: str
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
        return mixture_statistics(
            X, weights, *self._loop_arguments(parameters), workers
        )

    def responsibilities(
        self, parameters: Parameters, X: FloatArray, workers: Workers
    ) -> FloatArray:
        return responsibilities(X, *self._loop_arguments(parameters), workers)

    def _loop_arguments(
        self, parameters: Parameters
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        terms = self._log_scales(parameters, self._whitened_floor(parameters))
        if self.ridge.size:
            terms -= self.algebra.diagonals(self._whitened(parameters, self.ridge)) / 2
        constants = parameters["log_weights"] + terms.sum(axis=1)
        constants -= self.n_features * math.log(2 * math.pi) / 2
        return constants, parameters["means"], parameters["whitening"]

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
        current = self.algebra.identity - self._rounding_noise(
            self._whitened_floor(parameters)
        )
        S = S + kept * current - (n + kept) * self.algebra.outer(shift)
        S += prior * self._whitened(parameters, parameters["anchor"])
        total = self.algebra.pool((n + kept + prior) * np.ones(S.shape[-1]))
        return shift, self.algebra.pool(S) / total

    def spike_gain(
        self, parameters: Parameters, sums: FloatArray, prior: float
    ) -> float:
        """Along an axis that the prior holds open, count `point_mass_precision`."""
        algebra, shares = self.algebra, self._prior_shares(parameters, sums, prior)
        if algebra.diagonals(shares).sum(axis=1).max() <= 0.5:
            return 0.0
        n = counts_of(sums)
        held = algebra.map_eigenvalues(lambda x: np.where(x > 0.5, 1.0, 0.0), shares)
        own = algebra.identity - algebra.times(held, shares)
        spread = algebra.times(parameters["whitening"], self._overall[0])
        spread = algebra.square(algebra.times(held, spread.clip(-1e100, 1e100)))
        spread /= point_mass_precision(self, n, prior).reshape(
            -1, *[1] * algebra.identity.ndim
        )
        ratios = np.maximum(algebra.eigenvalues(own + spread), 1)
        return float(n @ np.log(ratios).sum(axis=1)) / 2

    def conform(self, parameters: Parameters) -> Parameters:
        if self.covariance_type != "tied":
            return parameters
        heaviest = np.full(len(parameters["root"]), parameters["log_weights"].argmax())
        shared = ("root", "whitening", "anchor")
        return parameters | {name: parameters[name][heaviest] for name in shared}

    def widen(self, parameters: Parameters, chosen: np.ndarray) -> Parameters | None:
        algebra, (root, whitening) = self.algebra, self._overall
        if self.covariance_type == "tied":
            return None
        offsets = algebra.apply(
            whitening, parameters["means"][chosen] - self.moments["mean"]
        )
        scatter = (algebra.identity + algebra.outer(offsets)) / PSEUDO_COUNT
        anchor = parameters["anchor"].copy()
        anchor[chosen] = algebra.times(root, algebra.factor(scatter)[0])
        return {**parameters, "anchor": anchor}

    def relax(self, point: Point, objective: Objective) -> Parameters | None:
        """Anchor a narrow component to its own rows, if they are many and spread."""
        parameters = point.parameters
        shares = self._prior_shares(parameters, point.sums, objective.prior)
        n_rows = counts_of(point.sums) * objective.n_observations
        free = n_rows >= _ROWS_FOR_A_SHAPE * (self.n_features + 1)
        free &= (
            self.algebra.diagonals(shares).sum(axis=1) > _NOTICEABLE
        )  # a quick bound
        if not free.any() or len(shares) < len(free):
            return None
        free &= self.algebra.eigenvalues(shares).max(axis=1) > _NOTICEABLE
        if not free.any():
            return None
        shift, scatter = self._scatter(parameters, point.sums)
        free &= self.algebra.eigenvalues(scatter).min(axis=1) > 1e-13
        scatter = scatter * np.ones(self.n_features)
        scatter[~free] = self.algebra.identity
        narrow = {**parameters, **self._moved(parameters, shift, scatter)}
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
        root = parameters["whitening"] * self.floor
        flat = root.reshape(len(root), -1)
        if (
            not np.einsum("ki,ki->k", flat, flat).max() * resolution_floor.EXACT_ABOVE
            > 1
        ):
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
        """Return the whitened mean and covariance of each component's own rows.

        The covariance includes the error of rounding.
        """
        n, m, S = self._moments(parameters, sums)
        n = np.maximum(n, 1e-300)
        if self.floor.any():
            S = S + n * self.algebra.square(parameters["whitening"] * self.floor)
        shift = m / n.reshape(-1, 1)
        scatter = self.algebra.pool(S / n - self.algebra.outer(shift))
        return shift, scatter / self.algebra.pool(np.ones_like(S))

    def _prior_shares(
        self, parameters: Parameters, sums: FloatArray, prior: float
    ) -> FloatArray:
        """Return the part of each whitened covariance that is owed to the prior."""
        anchor = self._whitened(parameters, parameters["anchor"])
        n = (self.algebra.unpack(sums)[0] + prior) * np.ones(anchor.shape[-1])
        return prior * self.algebra.pool(anchor) / self.algebra.pool(n)

    @cached_property
    def _overall(self) -> tuple[FloatArray, FloatArray]:
        """The root of the covariance of all the rows, and its inverse."""
        return self._pooled_root(None, 1)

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
