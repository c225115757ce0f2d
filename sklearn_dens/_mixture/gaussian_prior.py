"""What to do where the prior, and not its rows, sets a Gaussian component's width.

A real cluster that is narrower than the prior gets a prior of its own. A component on
tied rows gets limited credit. A component of a few rows is made wide, and so is one
that stands for a tail.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from .._typing import FloatArray
from .gaussian_components import GaussianComponents
from .objective import (
    PSEUDO_COUNT,
    Objective,
    Parameters,
    Point,
    counts_of,
    point_mass_precision,
)

_NOTICEABLE = 0.01  # a share of a variance; it costs a row its square over 4
_ROWS_FOR_A_SHAPE = 10  # per dimension


class AnchoredComponents(GaussianComponents):
    """Gaussian components whose priors can be judged and changed."""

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
        precisions = point_mass_precision(self, n, prior)
        spread /= precisions.reshape(-1, *[1] * algebra.identity.ndim)
        ratios = np.maximum(algebra.eigenvalues(own + spread), 1)
        return float(n @ np.log(ratios).sum(axis=1)) / 2

    def widen(self, parameters: Parameters, chosen: np.ndarray) -> Parameters:
        algebra, (root, whitening) = self.algebra, self._overall
        offsets = algebra.apply(
            whitening, parameters["means"][chosen] - self.moments["mean"]
        )
        scatter = (algebra.identity + algebra.outer(offsets)) / PSEUDO_COUNT
        anchor = parameters["anchor"].copy()
        anchor[chosen] = algebra.times(root, algebra.factor(scatter)[0])
        return {**parameters, "anchor": anchor}

    def stretch_tails(self, point: Point, objective: Objective) -> Parameters | None:
        """Stretch each component that is wider than all the data, and has few rows.

        Their scatter understates that of the next such rows, which then cost dearly.
        For m Gaussian rows the best factor is (m + 1) / (m - d - 2); this is near it.
        """
        algebra, parameters = self.algebra, point.parameters
        n_rows = counts_of(point.sums) * objective.n_observations
        widths = algebra.diagonals(parameters["root"])
        widths = widths / algebra.diagonals(self._overall[0][None])
        is_tail = np.log(widths).sum(axis=1) > _NOTICEABLE
        is_tail &= n_rows < _ROWS_FOR_A_SHAPE * (self.n_features + 1)
        if self.shares_volume or len(n_rows) == 1 or not is_tail.any():
            return None
        scatter = self._whitened(parameters, parameters["anchor"])
        scatter += (self.n_features + 3) / PSEUDO_COUNT * algebra.identity
        wider = algebra.times(parameters["root"], algebra.factor(scatter)[0])
        anchor = parameters["anchor"].copy()
        anchor[is_tail] = wider[is_tail]
        return {**parameters, "anchor": anchor}

    def relax(self, point: Point, objective: Objective) -> Parameters | None:
        """Anchor a narrow component to its own rows, if they are many and spread."""
        parameters = point.parameters
        shares = self._prior_shares(parameters, point.sums, objective.prior)
        n_rows = counts_of(point.sums) * objective.n_observations
        free = n_rows >= _ROWS_FOR_A_SHAPE * (self.n_features + 1)
        free &= self.algebra.diagonals(shares).sum(axis=1) > _NOTICEABLE  # a bound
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

    def _scatter(
        self, parameters: Parameters, sums: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the whitened mean and covariance of each component's own rows.

        The covariance includes the error of rounding.
        """
        n, m, S = self._moments(parameters, sums)
        n = np.maximum(n, 1e-300)
        if self._is_rounded:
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
