"""Gaussian components that share their volume, shape or orientation.

A covariance is ``volume * axes @ diag(shape) @ axes.T``. Three letters say whether the
volume, the shape and the axes are Equal in all components, Vary, or are the Identity
(Celeux and Govaert, 1995). So that units do not matter, the columns are standardised.
Where the axes vary, the columns' directions play no part, so they are also whitened.

Each form is a surface among unconstrained covariances. The optimiser stays on it by
projecting the gradient onto it, and each step back onto it.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from .._native.interrupts import interruptible
from .._typing import FloatArray
from .gaussian_prior import AnchoredComponents
from .objective import Objective, Parameters, Point, counts_of

_ROUNDS = 4  # of fitting one part given the others; a round is exact to first order
# In deviations of all the rows, of which the lightest can lie 1e50 away.
_WIDEST = 1e60


class SharingComponents(AnchoredComponents):
    """A mixin that constrains the covariances of its other base class."""

    def n_parameters(self, n_components: int) -> int:
        d = self.n_features
        copies = {"I": 0, "E": 1, "V": n_components}
        sizes = zip(self.covariance_type, (1, d - 1, d * (d - 1) // 2), strict=True)
        return n_components * d + sum(copies[letter] * size for letter, size in sizes)

    def gradient(
        self, parameters: Parameters, sums: FloatArray, prior: float
    ) -> tuple[float, FloatArray, FloatArray]:
        log_prior, gradient, inverse_fisher = super().gradient(parameters, sums, prior)
        n, root = np.exp(parameters["log_weights"]), self._standard_root(parameters)
        free = gradient[parameters["means"].size :].reshape(len(n), -1)
        if root.ndim == 2:
            free[:] = self._project_stretches(free, n)
        else:
            projected = self._project(free.reshape(root.shape), root, n)
            free[:] = projected.reshape(free.shape)
        return log_prior, gradient, inverse_fisher

    def move(self, parameters: Parameters, step: FloatArray) -> Parameters:
        n = np.exp(parameters["log_weights"])
        return self._constrained(super().move(parameters, step), parameters, n)

    def em_step(
        self, parameters: Parameters, sums: FloatArray, prior: float, kept: FloatArray
    ) -> Parameters:
        # The floor's own step is for a component on its own. Here the rounding error
        # is charged as it stands, and the floor only catches a step that overshoots.
        shift, scatter = self._em_moments(parameters, sums, prior, kept)
        noise = self._rounding_noise(self._whitened_floor(parameters))
        n = counts_of(sums) + prior + kept
        free = self._moved(parameters, shift, scatter + noise)
        new = self._constrained(free, parameters, n)
        raised = self._floored(new, lambda ratios: np.maximum(ratios, 1))
        return new if raised is new else self._constrained(raised, new, n)

    def relax(self, point: Point, objective: Objective) -> Parameters | None:
        if (free := super().relax(point, objective)) is None:
            return None
        n = counts_of(point.sums) + objective.prior
        return {**free, **self._constrained(free, point.parameters, n)}

    def conform(self, parameters: Parameters) -> Parameters:
        n = np.exp(parameters["log_weights"])
        return parameters | self._constrained(parameters, parameters, n)

    @cached_property
    def _frame(self) -> tuple[FloatArray, FloatArray]:
        """The root of the covariance that counts as a sphere, and its inverse."""
        if self.covariance_type[2] == "V":
            return self._overall
        scales = np.sqrt(self.variances)
        return self.algebra.identity * scales, self.algebra.identity / scales

    def _standard_root(self, parameters: Parameters) -> FloatArray:
        return self.algebra.times(self._frame[1], parameters["root"])

    def _project_stretches(self, gradient: FloatArray, n: FloatArray) -> FloatArray:
        """Project the gradient in the log variances along each component's axes."""
        volume = gradient.mean(axis=1, keepdims=True)
        parts = zip(self.covariance_type, (volume, gradient - volume), strict=False)
        shares = n[:, None] / n.sum()
        volume, shape = (shares * g.sum(axis=0) if at == "E" else g for at, g in parts)
        return volume + shape

    @interruptible
    def _project(
        self, gradient: FloatArray, root: FloatArray, n: FloatArray
    ) -> FloatArray:
        """Project the gradient in whitened covariances, in the Fisher metric."""
        frames = self._axes(root).swapaxes(-1, -2) @ root
        variances = np.einsum("kij,kij->ki", frames, frames)
        frames /= np.sqrt(variances)[:, :, None]
        gradient = frames @ gradient @ frames.transpose(0, 2, 1)
        stretches = self._project_stretches(self.algebra.diagonals(gradient), n)
        if self.covariance_type[2] == "E":
            # What a turn of the shared axes i and j does to each whitened covariance.
            ratios = np.sqrt(variances[:, :, None] / variances[:, None])
            effects = ratios - 1 / ratios
            weighted = n[:, None, None] * effects
            information = (weighted * effects).sum(axis=0) + 1e-20
            gradient = weighted * ((effects * gradient).sum(axis=0) / information)
        np.einsum("kii->ki", gradient)[:] = stretches
        return frames.transpose(0, 2, 1) @ gradient @ frames

    @interruptible
    def _axes(self, root: FloatArray) -> FloatArray:
        """Return the axes, as columns: each component's, or those of all."""
        covariances = self.algebra.square(root)
        if self.covariance_type[2] == "E":  # any sum of the covariances has them too
            sizes = self.algebra.diagonals(covariances).sum(axis=1)
            covariances = np.einsum("k,kij->ij", 1 / sizes, covariances)
        return np.linalg.eigh(covariances)[1]

    def _fit_variances(self, free: FloatArray, n: FloatArray) -> FloatArray:
        """Return the likeliest variances of the form, for rows with the `free` ones."""
        shares, letters = n / n.sum(), self.covariance_type[:2]
        if letters in ("EE", "EI"):
            return np.broadcast_to(shares @ free, free.shape)
        if letters == "EV":
            volumes = np.exp(np.log(free).mean(axis=1))
            return free * (shares @ volumes / volumes)[:, None]
        if letters == "VE":
            volumes = free.mean(axis=1)
            for _ in range(_ROUNDS):
                shape = (shares / volumes) @ free
                volumes = (free / shape).mean(axis=1)
            return np.outer(volumes, shape)
        return free

    def _constrained(
        self, free: Parameters, current: Parameters, n: FloatArray
    ) -> Parameters:
        """Return `_nearest`; or the `current` components, if rounding spoils that."""
        with np.errstate(all="ignore"):
            new = self._nearest(free, current, n) if self._is_in_range(free) else free
            if self._is_in_range(new):
                return new
        return {name: current[name] for name in ("means", "root", "whitening")}

    def _is_in_range(self, parameters: Parameters) -> bool:
        return bool(np.abs(self._standard_root(parameters)).max() < _WIDEST)

    def _nearest(
        self, free: Parameters, current: Parameters, n: FloatArray
    ) -> Parameters:
        """Return the form's best fit to `n` rows from each `free` component."""
        root = self._standard_root(free)
        if root.ndim == 2:
            stretch = self._fit_variances(root**2, n) / root**2
        else:
            if self.covariance_type[2] == "V":
                axes = self._axes(root)
            else:
                axes = self._turned(self._axes(self._standard_root(current)), root, n)
            frames = axes.swapaxes(-1, -2) @ root
            variances = self._fit_variances(np.einsum("kij,kij->ki", frames, frames), n)
            whitening = free["whitening"] @ self._frame[0]
            stretch = self.algebra.square(
                whitening @ axes * np.sqrt(variances)[:, None]
            )
        return self._moved(free, np.zeros_like(free["means"]), stretch)

    @interruptible
    def _turned(self, axes: FloatArray, root: FloatArray, n: FloatArray) -> FloatArray:
        """Return shared axes that fit the covariances with `root` better."""

        def fit(axes: FloatArray) -> tuple[float, FloatArray, FloatArray]:
            covariances = self.algebra.square(axes.T @ root)
            variances = self._fit_variances(self.algebra.diagonals(covariances), n)
            return n @ np.log(variances).sum(axis=1), covariances, variances

        loss, covariances, variances = fit(axes)
        if self.covariance_type[1] == "E":  # the components differ in volume alone
            pooled = np.einsum("k,kij->ij", n / variances[:, -1], covariances)
            return axes @ np.linalg.eigh(pooled)[1]
        # The best angle in each plane of two axes, as in Jacobi's method. All planes
        # turn at once, which may overshoot.
        free = self.algebra.diagonals(covariances)
        weights = n[:, None] / variances
        weights = weights[:, None] - weights[:, :, None]
        angles = np.arctan2(
            2 * (weights * covariances).sum(axis=0),
            np.abs((weights * (free[:, :, None] - free[:, None])).sum(axis=0)),
        )
        identity = self.algebra.identity
        for _ in range(_ROUNDS):
            turned = axes @ np.linalg.solve(
                identity + angles / 4, identity - angles / 4
            )
            if fit(turned)[0] <= loss:
                return turned
            angles /= 3
        return axes
