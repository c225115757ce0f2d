"""The two forms of Gaussian components: with a diagonal, or with a matrix."""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg import lapack

from .._kernels.gaussian import cholesky_and_inverse
from .._typing import FloatArray
from ..distributions._covariance import diagonal_of
from .floor import EIGENVALUE_FLOOR, floor_covariance
from .gaussian_mixture import GaussianComponents
from .moments import Moments
from .robust import quantiles


def gaussian_components(
    covariance_type: str,
    moments: Moments,
    constant_scale: FloatArray,
    widths: FloatArray | None,
) -> GaussianComponents:
    """Return the family for data with these moments."""
    shared = covariance_type in ("tied", "spherical")
    if covariance_type in ("diag", "spherical"):
        return DiagonalComponents(shared, moments, constant_scale)
    return FullComponents(shared, moments, constant_scale, widths)


def cluster_widths(X: FloatArray, weights: FloatArray) -> FloatArray:
    """Return a generous scale for each column that ignores gaps between clusters."""
    gaps = np.diff(quantiles(X, weights, np.linspace(0, 1, 34)), axis=0)
    widths = 1000 * np.median(gaps, axis=0)
    return np.where(widths > 0, widths, np.inf)


class DiagonalComponents(GaussianComponents):
    """Components with independent columns: "diag", or "spherical" if `shared`."""

    def __init__(self, shared: bool, moments: Moments, constant_scale: FloatArray):
        super().__init__(shared, moments, constant_scale)
        self.identity = np.ones(self.n_features)
        if shared and not self.constant.all():
            self.variances[self.constant] = 0
            self.constant = np.zeros_like(self.constant)
        self.variances = self._average(self.variances)
        noise = np.sqrt(self.variances) * self.constant
        self.ridge = noise if noise.any() else np.empty(0)

    def n_parameters(self, n_components: int) -> int:
        return n_components * (
            self.n_features + (1 if self.shared else self.n_features)
        )

    def _average(self, variances: FloatArray) -> FloatArray:
        if not self.shared:
            return variances
        return np.full_like(variances, np.sum(variances / len(variances)))

    def _pooled_root(
        self, residuals: FloatArray | None, n_clusters: int
    ) -> tuple[FloatArray, FloatArray]:
        variances = self.variances
        if residuals is not None:
            within = self._average(np.einsum("ij,ij->j", residuals, residuals))
            fallback = variances / np.where(self.constant, 1, n_clusters**2)
            variances = np.where(within > 1e-40 * variances, within, fallback)
        return self._factor(variances)

    def _times(self, a: FloatArray, b: FloatArray) -> FloatArray:
        return a * b

    def _apply(self, a: FloatArray, vectors: FloatArray) -> FloatArray:
        return a * vectors

    def _square(self, a: FloatArray) -> FloatArray:
        return a * a

    def _outer(self, vectors: FloatArray) -> FloatArray:
        return vectors * vectors

    def _factor(self, a: FloatArray) -> tuple[FloatArray, FloatArray]:
        root = np.sqrt(np.where(a > 0, a, 1e-15))  # rounding can cancel a variance
        return root, 1 / root

    def _eigenvalues(self, a: FloatArray) -> FloatArray:
        return a

    def _diagonals(self, a: FloatArray) -> FloatArray:
        return a

    def _unpack(self, sums: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        d = self.n_features
        return sums[:, :1], sums[:, 1 : d + 1], sums[:, d + 1 :]

    def _pool(self, a: FloatArray) -> FloatArray:
        return a.sum(axis=1, keepdims=True) if self.shared else a


class FullComponents(GaussianComponents):
    """Components with correlated columns: "full", or "tied" if `shared`.

    The ridge of collinear columns follows their standard deviations, or `widths`
    if less: far clusters on a line are not to be blurred as if they were flat.
    """

    def __init__(
        self,
        shared: bool,
        moments: Moments,
        constant_scale: FloatArray,
        widths: FloatArray | None,
    ) -> None:
        super().__init__(shared, moments, constant_scale)
        self.identity = np.eye(self.n_features)
        scales = np.sqrt(self.variances)
        self._correlation = moments["covariance"] / scales / scales[:, None]
        np.fill_diagonal(self._correlation, 1)
        floor = EIGENVALUE_FLOOR * self.n_features
        collinear = _flat_axes(self._correlation, floor) * math.sqrt(floor)
        self.collinear = collinear.size > 0
        collinear *= (scales if widths is None else np.minimum(scales, widths))[:, None]
        self.ridge = np.hstack([np.diag(scales)[:, self.constant], collinear])

    def n_parameters(self, n_components: int) -> int:
        d = self.n_features
        return n_components * d + d * (d + 1) // 2 * (
            1 if self.shared else n_components
        )

    def _pooled_root(
        self, residuals: FloatArray | None, n_clusters: int
    ) -> tuple[FloatArray, FloatArray]:
        covariance, variances = self.moments["covariance"], self.variances
        if residuals is not None:
            within = residuals.T @ residuals + self.ridge @ self.ridge.T
            usable = within.diagonal() > 1e-40 * variances
            scales = np.sqrt(np.where(usable, within.diagonal(), variances))
            within = within / scales / scales[:, None]
            # Where the clusters are flat, a share of the data's own spread stands in.
            axes = _flat_axes(within, EIGENVALUE_FLOOR)
            stretched = axes * (np.sqrt(variances) / scales)[:, None]
            spread = np.sum(stretched * (self._correlation @ stretched), axis=0)
            within += (axes * np.clip(spread / n_clusters**2, 0, 1)) @ axes.T
            covariance = within * scales * scales[:, None]
            variances = diagonal_of(covariance)
        shape = floor_covariance(covariance, variances)
        return shape.root, shape.whitening

    def _times(self, a: FloatArray, b: FloatArray) -> FloatArray:
        return a @ b

    def _apply(self, a: FloatArray, vectors: FloatArray) -> FloatArray:
        return (a @ vectors[..., None])[..., 0]

    def _square(self, a: FloatArray) -> FloatArray:
        return a @ a.transpose(0, 2, 1)

    def _outer(self, vectors: FloatArray) -> FloatArray:
        return vectors[:, :, None] * vectors[:, None]

    def _factor(self, a: FloatArray) -> tuple[FloatArray, FloatArray]:
        return cholesky_and_inverse(a)

    def _eigenvalues(self, a: FloatArray) -> FloatArray:
        return np.asarray(np.linalg.eigvalsh(a), dtype=np.float64)

    def _diagonals(self, a: FloatArray) -> FloatArray:
        return a.diagonal(axis1=1, axis2=2)

    def _unpack(self, sums: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        return sums[:, :1, :1], sums[:, 0, 1:], sums[:, 1:, 1:]

    def _pool(self, a: FloatArray) -> FloatArray:
        return a.sum(axis=0, keepdims=True) if self.shared else a


def _flat_axes(matrix: FloatArray, floor: float) -> FloatArray:
    """Return, as columns, the axes along which a variance is below `floor`."""
    if not lapack.dpotrf(matrix - floor * np.eye(len(matrix)))[1]:
        return np.empty((len(matrix), 0))
    eigenvalues, axes = np.linalg.eigh(matrix)
    return axes[:, eigenvalues < floor]
