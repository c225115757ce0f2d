"""Distributions for densities that have none, such as scikit-learn's."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy.interpolate import RegularGridInterpolator
from scipy.special import softmax
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture

from .._compose.units import own_distribution
from .._data.sphere import globe
from .._native.threads import Workers
from .._typing import FloatArray
from ..distributions import Distribution, Gaussian, KernelMixture, Mixture

_N_PROBES = 32  # rows at which the density's width is measured
_STEPS = 2.0 ** np.arange(-24, 13)  # times the range of the rows
_WIDTHS = 4.0 ** np.arange(-2, 2)  # of the proposals, times the density's own
_N_PROPOSALS = 2**15  # a share of the mass is then right to about 0.01


def distribution_of(model: Any) -> Distribution | None:
    """Return the distribution that a model's `score_samples` describes, if known."""
    if type(model) in (GaussianMixture, BayesianGaussianMixture):
        covariances = model.covariances_
        if model.covariance_type == "tied":
            covariances = [covariances] * len(model.means_)
        return Mixture(model.weights_, map(Gaussian, model.means_, covariances))
    return own_distribution(model)


def is_on_the_globe(model: Any) -> bool:
    """Return whether a model's columns are latitude and longitude."""
    return getattr(model, "metric", None) == "haversine"


class Scored(Distribution):
    """The density that a model's `score_samples` gives, around some rows.

    Its draws are resampled by importance from kernels of several widths on the rows.
    """

    def __init__(
        self, model: Any, rows: FloatArray, weights: FloatArray | None
    ) -> None:
        self.model, self.n_features = model, rows.shape[1]
        widths = self._widths(rows, weights)
        domain = globe().arguments() if is_on_the_globe(model) else {}
        kernels = [KernelMixture(rows, w * widths, weights, **domain) for w in _WIDTHS]
        proposal = Mixture(np.ones(len(kernels)), kernels)
        pool = proposal.sample(_N_PROPOSALS, random_state=0)
        self._pool = pool[pool[:, 0].argsort()]
        self._pool_logs = self._score(self._pool)
        if not np.isfinite(self._pool_logs.max()):
            raise ValueError(
                "estimator must have a continuous density that is positive near X, "
                f"got a largest value of {np.exp(self._pool_logs.max()):g}."
            )
        ratios = self._pool_logs - proposal.logpdf(self._pool)
        if domain:  # the meridians close in
            ratios += np.log(np.cos(self._pool[:, 0]))
        self._shares = softmax(ratios)

    def _widths(self, rows: FloatArray, weights: FloatArray | None) -> FloatArray:
        """Return the step along each column that takes a typical row down by 1 nat."""
        shares = None if weights is None else weights / weights.sum()
        probes = np.random.default_rng(0).choice(rows, _N_PROBES, p=shares)
        spans, lowered = np.ptp(rows, axis=0), self._score(probes) - 1
        widths = np.where(spans > 0, spans, 1.0)
        for j, step in enumerate(np.diag(widths)):
            moved = probes + _STEPS[:, None, None] * step
            logs = self._score(moved.reshape(-1, len(widths))).reshape(len(_STEPS), -1)
            widths[j] *= _STEPS[np.argmax(np.mean(logs < lowered, axis=1) > 0.5)]
        return widths

    def _score(self, X: FloatArray) -> FloatArray:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            logs = np.asarray(self.model.score_samples(X), dtype=np.float64)
        return np.where(np.isnan(logs), -np.inf, logs)

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        # Draws are scored again for their regions, and the model may be slow.
        places = self._pool[:-1, 0].searchsorted(X[:, 0])
        logs, is_new = self._pool_logs[places], np.any(self._pool[places] != X, axis=1)
        if is_new.any():
            logs[is_new] = self._score(X[is_new])
        return logs

    def _draw(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        return rng.choice(self._pool, n_samples, p=self._shares)


class Tabulated(Distribution):
    """A density that is linear between the nodes of a grid, and 0 beyond them."""

    def __init__(self, grid: Sequence[FloatArray], density: FloatArray) -> None:
        self.n_features = len(grid)
        self._linear = RegularGridInterpolator(
            grid, density, bounds_error=False, fill_value=0
        )

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        with np.errstate(divide="ignore"):
            return np.log(self._linear(X))

    def _draw(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        # It is a mixture of tents, each from the node before its own to the one after.
        grid = [np.pad(nodes, 1, "edge") for nodes in self._linear.grid]
        bases = reduce(np.multiply.outer, [x[2:] - x[:-2] for x in grid])
        masses = np.ravel(bases * self._linear.values)
        chosen = rng.choice(len(masses), n_samples, p=masses / masses.sum())
        tents = zip(grid, np.unravel_index(chosen, bases.shape), strict=True)
        return np.column_stack(
            [rng.triangular(x[i], x[i + 1], x[i + 2]) for x, i in tents]
        )
