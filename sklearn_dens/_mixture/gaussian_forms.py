"""The two forms of Gaussian components: with a diagonal, or with a matrix."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from .._gaussian.floor import EIGENVALUE_FLOOR, floor_covariance
from .._native.interrupts import interruptible
from .._typing import FloatArray
from ..distributions._covariance import cholesky, diagonal_of
from .batched_algebra import DiagonalAlgebra, MatrixAlgebra
from .gaussian_components import GaussianComponents
from .gaussian_prior import AnchoredComponents
from .gaussian_sharing import SharingComponents

# In the order of a search: the first includes all the others, and the later ones
# start from the fits of the first three. Those in capitals have mclust's names.
COVARIANCE_TYPES = (
    *("full", "tied", "diag", "spherical"),
    *("VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "EII", "EEI", "VEI", "EVI"),
)
DIAGONAL_TYPES = ("diag", "spherical", "EII", "EEI", "VEI", "EVI")

_SWEEPS, _SHRINKAGE = 3, 0.1  # of an imputation, which only guides the starts


def gaussian_components(
    covariance_type: str, *args: Any, **kwargs: Any
) -> GaussianComponents:
    """Return the `GaussianComponents` of this type."""
    if covariance_type in DIAGONAL_TYPES:
        form: Any = (
            SharingDiagonals if covariance_type.isupper() else DiagonalComponents
        )
    else:
        form = SharingMatrices if covariance_type.isupper() else FullComponents
    return form(covariance_type, *args, **kwargs)


class DiagonalComponents(AnchoredComponents):
    """Components with independent columns: "diag" or "spherical"."""

    _algebra_type = DiagonalAlgebra

    def _adapt(self, widths: FloatArray | None) -> None:
        if self.algebra.shared and not self.constant.all():
            self.variances[self.constant] = 0
            self.constant = np.zeros_like(self.constant)
        self.variances = self._average(self.variances)
        self.floor = np.sqrt(self._average(self.floor**2))
        ridge = np.sqrt(self.variances) * self.constant
        self.ridge = ridge if ridge.any() else np.empty(0)

    def n_parameters(self, n_components: int) -> int:
        n_variances = 1 if self.algebra.shared else self.n_features
        return n_components * (self.n_features + n_variances)

    def _average(self, variances: FloatArray) -> FloatArray:
        if not self.algebra.shared:
            return variances
        return np.full_like(variances, np.sum(variances / len(variances)))

    def _pooled_root(
        self, residuals: FloatArray | None, n_clusters: int
    ) -> tuple[FloatArray, FloatArray]:
        variances = self.variances
        if residuals is not None:
            within = np.einsum("ij,ij->j", residuals, residuals)
            within = self._average(within + (self.ridge**2 if self.ridge.size else 0))
            fallback = variances / n_clusters**2
            variances = np.where(within > 1e-40 * variances, within, fallback)
        return self.algebra.factor(variances)


class FullComponents(AnchoredComponents):
    """Components with correlated columns: "full" or "tied".

    The ridge of collinear columns follows their standard deviations, or `widths`
    if less: far clusters on a line are not to be blurred as if they were flat.
    """

    _algebra_type = MatrixAlgebra

    def _adapt(self, widths: FloatArray | None) -> None:
        if self.covariance_type not in ("tied", "VEE"):  # each can turn or flatten
            self.least_rows = self.n_features + 3
        scales = np.sqrt(self.variances)
        self._correlation = self.moments["covariance"] / scales / scales[:, None]
        np.fill_diagonal(self._correlation, 1)
        floor = EIGENVALUE_FLOOR * self.n_features
        collinear = _flat_axes(self._correlation, floor) * math.sqrt(floor)
        self.collinear = collinear.size > 0
        collinear *= (scales if widths is None else np.minimum(scales, widths))[:, None]
        self.ridge = np.hstack([np.diag(scales)[:, self.constant], collinear])

    def n_parameters(self, n_components: int) -> int:
        d, n_matrices = self.n_features, 1 if self.algebra.shared else n_components
        return n_components * d + n_matrices * d * (d + 1) // 2

    def _impute(self, points: FloatArray, missing: np.ndarray) -> None:
        """Regress each gap on the rest of its row, a column at a time."""
        precision = self._shrunk_precision
        gappy = [(j, np.flatnonzero(rows)) for j, rows in enumerate(missing.T)]
        for j, rows in gappy * _SWEEPS:
            points[rows, j] -= points[rows] @ precision[j] / precision[j, j]

    @cached_property
    @interruptible
    def _shrunk_precision(self) -> FloatArray:
        shrunk = self._correlation + _SHRINKAGE * self.algebra.identity
        return np.asarray(np.linalg.inv(shrunk), dtype=np.float64)

    def _pooled_root(
        self, residuals: FloatArray | None, n_clusters: int
    ) -> tuple[FloatArray, FloatArray]:
        covariance, variances = self.moments["covariance"], self.variances
        if residuals is not None:
            within = residuals.T @ residuals + self.ridge @ self.ridge.T
            usable = within.diagonal() > 1e-40 * variances
            scales = np.sqrt(np.where(usable, within.diagonal(), variances))
            within = within / scales / scales[:, None]
            # Along an axis on which no cluster varies, use a share of the total spread.
            axes = _flat_axes(within, EIGENVALUE_FLOOR)
            stretched = axes * (np.sqrt(variances) / scales)[:, None]
            spread = np.sum(stretched * (self._correlation @ stretched), axis=0)
            within += (axes * np.clip(spread / n_clusters**2, 0, 1)) @ axes.T
            covariance = within * scales * scales[:, None]
            variances = diagonal_of(covariance)
        # From much further below the floor, rounding would spoil the step up to it.
        shape = floor_covariance(covariance, variances + 1e-9 * self.floor**2)
        return shape.root, shape.whitening


class SharingDiagonals(SharingComponents, DiagonalComponents):
    """Components with independent columns, and a volume or a shape in common."""


class SharingMatrices(SharingComponents, FullComponents):
    """Components with correlated columns, and a volume, shape or axes in common."""


@interruptible
def _flat_axes(matrix: FloatArray, floor: float) -> FloatArray:
    """Return, as columns, the axes along which a variance is below `floor`."""
    if cholesky(matrix - floor * np.eye(len(matrix))) is not None:
        return np.empty((len(matrix), 0))
    eigenvalues, axes = np.linalg.eigh(matrix)
    return axes[:, eigenvalues < floor]
