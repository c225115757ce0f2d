"""Covariances that own their square root: whitening, sampling and determinant.

Results are built from square roots rather than from products of covariances.
That keeps them positive definite, and loses half as many digits.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from .._native.interrupts import interruptible, product
from .._typing import FloatArray, Function, IndexArray
from ._arrays import check_array

COVARIANCE_TYPES = ("full", "diag", "spherical")

# The most by which an entry and its mirror image may differ, as correlations.
# It admits a matrix that was computed in float32.
_ASYMMETRY = 1e-5
_INVERTED_AT_ONCE = 2048  # columns, which take well under the second allowed for Ctrl-C


class Covariance(ABC):
    """A positive-definite matrix ``S = L @ L.T``, with L lower triangular.

    Parameters
    ----------
    values : ndarray of shape (d, d), (d,) or ()
        The matrix, its diagonal, or the variance that all columns share.
    root : ndarray of shape (d, d) or (d,)
        L, or its diagonal.
    """

    def __init__(self, values: FloatArray, root: FloatArray) -> None:
        self.values = values
        self.root = root

    @property
    def kind(self) -> str:
        """Which of `COVARIANCE_TYPES` this is."""
        return COVARIANCE_TYPES[2 - self.values.ndim]

    @cached_property
    def log_determinant(self) -> float:
        """The logarithm of the determinant of S."""
        return 2 * float(np.log(diagonal_of(self.root)).sum())

    @property
    def variances(self) -> FloatArray:
        """The diagonal of S."""
        return np.full(len(self.root), diagonal_of(self.values))

    @property
    @abstractmethod
    def whitening(self) -> FloatArray:
        """The inverse of `root`, in the same form."""

    @abstractmethod
    def full(self) -> FullCovariance:
        """Return the same covariance, held as a matrix."""

    @abstractmethod
    def inverse(self) -> Covariance:
        """Return the precision."""

    @abstractmethod
    def whiten(self, rows: FloatArray) -> FloatArray:
        """Multiply each row by the inverse of L."""

    @abstractmethod
    def color(self, rows: FloatArray) -> FloatArray:
        """Multiply each row by L, which undoes `whiten`."""

    @abstractmethod
    def solve(self, rows: FloatArray) -> FloatArray:
        """Multiply each row by the inverse of S."""

    @abstractmethod
    def mapped_root(self, A: FloatArray) -> FloatArray:
        """Return ``A @ L``."""

    @abstractmethod
    def marginal(self, kept: IndexArray) -> Covariance:
        """Return the covariance of some columns."""

    @abstractmethod
    def regression(
        self, given: IndexArray, rest: IndexArray
    ) -> tuple[Function, Covariance]:
        """Return the map from deviations of `given` to mean deviations of `rest`.

        With it comes the covariance of the `rest` about that mean.
        """

    def __add__(self, other: Covariance) -> Covariance:
        if self.root.ndim == other.root.ndim == 1:
            with np.errstate(over="ignore"):
                total = self.values + other.values
            return check_covariance("the sum's covariance", total, len(self.root))
        roots = [self.full().root, other.full().root]
        return FullCovariance.from_factor(np.hstack(roots))


class DiagonalCovariance(Covariance):
    """Independent columns. Nothing but `full` builds a matrix."""

    @cached_property
    def whitening(self) -> FloatArray:
        return 1 / self.root

    def full(self) -> FullCovariance:
        return FullCovariance(np.diag(self.variances), np.diag(self.root))

    def inverse(self) -> Covariance:
        with np.errstate(over="ignore"):
            return check_covariance("the inverse", 1 / self.values, len(self.root))

    def whiten(self, rows: FloatArray) -> FloatArray:
        return rows / self.root

    def color(self, rows: FloatArray) -> FloatArray:
        return rows * self.root

    def solve(self, rows: FloatArray) -> FloatArray:
        return rows / self.values

    def mapped_root(self, A: FloatArray) -> FloatArray:
        return A * self.root

    def marginal(self, kept: IndexArray) -> Covariance:
        values = self.values[kept] if self.values.ndim else self.values
        return DiagonalCovariance(values, self.root[kept])

    def regression(
        self, given: IndexArray, rest: IndexArray
    ) -> tuple[Function, Covariance]:
        return lambda rows: np.zeros((len(rows), len(rest))), self.marginal(rest)


class FullCovariance(Covariance):
    """Correlated columns."""

    @classmethod
    def from_root(cls, root: FloatArray) -> FullCovariance:
        """Return the covariance with this lower Cholesky factor."""
        with np.errstate(over="ignore", invalid="ignore"):
            matrix = product(root, root.T)
        variances = matrix.diagonal()
        if not ((variances > 0) & (variances < np.inf)).all():
            raise ValueError(
                f"The resulting variances are beyond float64's range, got {variances}."
            )
        return cls(matrix, np.ascontiguousarray(root))

    @classmethod
    def from_factor(cls, factor: FloatArray) -> FullCovariance:
        """Return ``factor @ factor.T``, for a factor with independent rows."""
        return cls.from_root(_triangulate(factor))

    @cached_property
    def whitening(self) -> FloatArray:
        # Rows of unit size keep the intermediate products within range.
        scales = np.sqrt(self.values.diagonal())
        inverse = _invert(self.root / scales[:, None])
        inverse /= scales
        return inverse

    def full(self) -> FullCovariance:
        return self

    def inverse(self) -> Covariance:
        return self.from_factor(self.whitening.T)

    def whiten(self, rows: FloatArray) -> FloatArray:
        return rows @ self.whitening.T

    def color(self, rows: FloatArray) -> FloatArray:
        return rows @ self.root.T

    def solve(self, rows: FloatArray) -> FloatArray:
        return self.whiten(rows) @ self.whitening

    def mapped_root(self, A: FloatArray) -> FloatArray:
        return product(A, self.root)

    def marginal(self, kept: IndexArray) -> Covariance:
        values = self.values[np.ix_(kept, kept)]
        return FullCovariance(values, _triangulate(self.root[kept]))

    def regression(
        self, given: IndexArray, rest: IndexArray
    ) -> tuple[Function, Covariance]:
        k = len(given)
        root = _triangulate(self.root[np.append(given, rest)])
        known, noise = self.from_root(root[:k, :k]), self.from_root(root[k:, k:])
        return lambda rows: known.whiten(rows) @ root[k:, :k].T, noise


def restore_covariance(values: FloatArray, root: FloatArray) -> Covariance:
    """Return the covariance that had these attributes."""
    return (FullCovariance if root.ndim == 2 else DiagonalCovariance)(values, root)


def check_covariance(
    name: str, value: ArrayLike, n_features: int, root: ArrayLike | None = None
) -> Covariance:
    """Return the covariance that a matrix, a diagonal or one variance stands for."""
    values = check_array(name, value)
    if values.shape not in ((), (n_features,), (n_features, n_features)):
        raise ValueError(
            f"{name} must be a number, or have shape ({n_features},) or "
            f"({n_features}, {n_features}), got shape {values.shape}."
        )
    variances = diagonal_of(values)
    if variances.min() <= 0:
        raise ValueError(
            f"{name} must be positive definite, got {variances.min():g} on its "
            "diagonal."
        )
    scales = np.sqrt(variances)
    if root is not None:
        factor = check_array("cholesky", root)
        if not _is_root(factor, np.broadcast_to(scales, n_features), values.ndim):
            raise ValueError(f"cholesky must be the factor of {name}, got {root!r}.")
        return restore_covariance(values, factor)
    if values.ndim < 2:
        return DiagonalCovariance(values, np.full(n_features, scales))

    with np.errstate(over="ignore", invalid="ignore"):
        excess = values.T - values
        asymmetry = np.abs(excess / scales / scales[:, None]).max()
    if asymmetry > _ASYMMETRY:
        raise ValueError(f"{name} must be symmetric, got\n{values}")
    if asymmetry:
        values = values / 2 + values.T / 2
    lower = cholesky(values)
    # Rounding can leave a singular matrix with a pivot of this size.
    noise = np.sqrt(4 * n_features * np.finfo(np.float64).eps)
    if lower is None or not (lower.diagonal() > noise * scales).all():
        raise ValueError(
            f"{name} must be positive definite, got the singular or indefinite "
            f"matrix\n{values}"
        )
    return FullCovariance(values, lower)


def _is_root(factor: FloatArray, scales: FloatArray, ndim: int) -> bool:
    """Return whether this is a lower Cholesky factor, whose rows have these lengths."""
    if factor.shape != scales.shape * max(ndim, 1) or diagonal_of(factor).min() <= 0:
        return False
    lower = np.tril(factor) if factor.ndim == 2 else factor[:, None]
    lengths = np.hypot.reduce(lower, axis=1, initial=0)
    return np.allclose(lengths, scales, atol=0)


def diagonal_of(values: FloatArray) -> FloatArray:
    """Return the diagonal of a matrix that may be held as its diagonal alone."""
    return values.diagonal() if values.ndim == 2 else values


@interruptible
def cholesky(matrix: FloatArray) -> FloatArray | None:
    """Return the lower Cholesky factor, or None if there is none."""
    try:
        return np.asarray(np.linalg.cholesky(matrix), dtype=np.float64)
    except np.linalg.LinAlgError:
        return None


def _invert(root: FloatArray) -> FloatArray:
    """Invert a lower triangular matrix in place."""
    if len(root) <= _INVERTED_AT_ONCE:
        root[:] = lapack.dtrtri(root, lower=True)[0]
        return root
    # SciPy holds the GIL throughout, so a large matrix goes by halves.
    half = len(root) // 2
    first, second = _invert(root[:half, :half]), _invert(root[half:, half:])
    root[half:, :half] = product(second, product(-root[half:, :half], first))
    return root


@interruptible
def upper_factor(matrix: FloatArray) -> FloatArray:
    """Return the R of a QR factorisation."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _triangulate(factor: FloatArray) -> FloatArray:
    """Return the lower Cholesky factor of ``factor @ factor.T``."""
    upper = upper_factor(factor.T)
    return np.multiply(upper.T, np.copysign(1.0, upper.diagonal()), order="C")
