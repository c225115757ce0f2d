"""Algebra on a stack of matrices, one a component, held whole or as diagonals."""

from abc import ABC, abstractmethod

import numpy as np

from .._native.gaussian import cholesky_and_inverse
from .._native.interrupts import interruptible
from .._typing import FloatArray, Function


class BatchedAlgebra(ABC):
    """Operations on each matrix of a stack; `shared` ones have parameters in common."""

    identity: FloatArray

    def __init__(self, shared: bool) -> None:
        self.shared = shared

    @abstractmethod
    def times(self, a: FloatArray, b: FloatArray) -> FloatArray:
        """Return each matrix product."""

    @abstractmethod
    def apply(self, a: FloatArray, vectors: FloatArray) -> FloatArray:
        """Return each matrix times its vector."""

    @abstractmethod
    def square(self, a: FloatArray) -> FloatArray:
        """Return each ``a @ a.T``."""

    @abstractmethod
    def outer(self, vectors: FloatArray) -> FloatArray:
        """Return each vector's outer product with itself."""

    @abstractmethod
    def factor(self, a: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each Cholesky factor, and its inverse."""

    @abstractmethod
    def eigenvalues(self, a: FloatArray) -> FloatArray:
        """Return each matrix's eigenvalues."""

    @abstractmethod
    def diagonals(self, a: FloatArray) -> FloatArray:
        """Return each matrix's diagonal."""

    @abstractmethod
    def map_eigenvalues(self, function: Function, a: FloatArray) -> FloatArray:
        """Return each symmetric matrix with `function` applied to its eigenvalues."""

    @abstractmethod
    def unpack(self, sums: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the sums of r (shaped to broadcast with the last), r z and r z z'."""

    @abstractmethod
    def pool(self, a: FloatArray) -> FloatArray:
        """Return the sum over the entries that share a parameter, keeping the axis."""


class DiagonalAlgebra(BatchedAlgebra):
    """Diagonals, of shape (K, d). If `shared`, each is one number repeated."""

    def __init__(self, n_features: int, shared: bool) -> None:
        super().__init__(shared)
        self.identity = np.ones(n_features)

    def times(self, a: FloatArray, b: FloatArray) -> FloatArray:
        return a * b

    def apply(self, a: FloatArray, vectors: FloatArray) -> FloatArray:
        return a * vectors

    def square(self, a: FloatArray) -> FloatArray:
        return a * a

    def outer(self, vectors: FloatArray) -> FloatArray:
        return vectors * vectors

    def factor(self, a: FloatArray) -> tuple[FloatArray, FloatArray]:
        root = np.sqrt(np.where(a > 0, a, 1e-15))  # rounding can cancel a variance
        return root, 1 / root

    def eigenvalues(self, a: FloatArray) -> FloatArray:
        return a

    def diagonals(self, a: FloatArray) -> FloatArray:
        return a

    def map_eigenvalues(self, function: Function, a: FloatArray) -> FloatArray:
        return function(a)

    def unpack(self, sums: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        d = len(self.identity)
        return sums[:, :1], sums[:, 1 : d + 1], sums[:, d + 1 :]

    def pool(self, a: FloatArray) -> FloatArray:
        return a.sum(axis=1, keepdims=True) if self.shared else a


class MatrixAlgebra(BatchedAlgebra):
    """Matrices, of shape (K, d, d). If `shared`, all are the same."""

    def __init__(self, n_features: int, shared: bool) -> None:
        super().__init__(shared)
        self.identity = np.eye(n_features)

    @interruptible
    def times(self, a: FloatArray, b: FloatArray) -> FloatArray:
        return a @ b

    def apply(self, a: FloatArray, vectors: FloatArray) -> FloatArray:
        return (a @ vectors[..., None])[..., 0]

    @interruptible
    def square(self, a: FloatArray) -> FloatArray:
        return a @ a.transpose(0, 2, 1)

    def outer(self, vectors: FloatArray) -> FloatArray:
        return vectors[:, :, None] * vectors[:, None]

    @interruptible
    def factor(self, a: FloatArray) -> tuple[FloatArray, FloatArray]:
        return cholesky_and_inverse(a)

    @interruptible
    def eigenvalues(self, a: FloatArray) -> FloatArray:
        return np.asarray(np.linalg.eigvalsh(a), dtype=np.float64)

    def diagonals(self, a: FloatArray) -> FloatArray:
        return a.diagonal(axis1=1, axis2=2)

    @interruptible
    def map_eigenvalues(self, function: Function, a: FloatArray) -> FloatArray:
        values, axes = np.linalg.eigh(a)
        return (axes * function(values)[:, None]) @ axes.transpose(0, 2, 1)

    def unpack(self, sums: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        return sums[:, :1, :1], sums[:, 0, 1:], sums[:, 1:, 1:]

    def pool(self, a: FloatArray) -> FloatArray:
        return a.sum(axis=0, keepdims=True) if self.shared else a
