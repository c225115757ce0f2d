"""The Gaussian distribution: its geometry and its algebra."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack, solve_triangular

from .._checks import check_integer, check_number
from .._native.gaussian import log_mixture_density
from .._native.threads import Workers
from .._typing import FloatArray
from ._arrays import check_array, check_rows, check_vector
from ._covariance import FullCovariance, check_covariance, upper_factor
from ._gaussian_family import CACHED_VALUES
from ._gaussian_questions import GaussianQuestions


class Gaussian(GaussianQuestions):
    r"""The normal distribution, in any dimension.

    .. math::
        \log p(x) = -\tfrac12 (x - \mu)^T \Sigma^{-1} (x - \mu)
                    - \tfrac12 \log |2 \pi \Sigma|

    The sufficient statistics are ``x`` followed by ``outer(x, x).ravel()``,
    ``x**2`` or ``x @ x``, according to the form of the covariance. `logpdf` takes
    missing values, and gives such a row the density of the cells that it has.

    Parameters
    ----------
    mean : float or array-like of shape (n_features,)
        The mean.
    covariance : float or array-like
        A positive-definite matrix of shape (n_features, n_features), a variance
        for each column, or one variance for all. The last two forms are scored,
        sampled and conditioned without a matrix.
    cholesky : array-like, default=None
        The lower Cholesky factor of `covariance`, or its diagonal, if that is known.
        It keeps digits that a nearly singular matrix has lost.

    Attributes
    ----------
    mean : ndarray of shape (n_features,)
        The mean.
    n_features : int
        The number of columns.

    Examples
    --------
    >>> from sklearn_dens.distributions import Gaussian
    >>> gaussian = Gaussian([1, -0.5], [[2, 1.2], [1.2, 1]])
    >>> gaussian.mahalanobis([[2.5, 1]]).round(4)
    array([2.4107])
    >>> gaussian.conditional([1], [0.5])
    Gaussian(mean=array([2.2]), covariance=array([[0.56]]))
    """

    @classmethod
    def from_precision(cls, mean: ArrayLike, precision: ArrayLike) -> Gaussian:
        """Return the Gaussian with this mean and inverse covariance.

        Parameters
        ----------
        mean : float or array-like of shape (n_features,)
            The mean.
        precision : float or array-like
            In any of the three forms of a covariance.

        Returns
        -------
        gaussian : Gaussian
            The distribution.
        """
        mean = check_vector("mean", mean)
        shape = check_covariance("precision", precision, len(mean)).inverse()
        return cls._from_shape(mean, shape)

    def mahalanobis(self, X: ArrayLike) -> FloatArray:
        r"""Compute the squared distance :math:`(x - \mu)^T \Sigma^{-1} (x - \mu)`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to evaluate.

        Returns
        -------
        distances : ndarray of shape (n_samples,)
            The squared Mahalanobis distances from the mean.
        """
        workers = Workers()
        return self._mahalanobis(self._read("X", X, workers=workers), workers)

    def _mahalanobis(self, X: FloatArray, workers: Workers) -> FloatArray:
        means, whitening = self._scorer.means, self._scorer.whitening
        halves = log_mixture_density(X, np.zeros(1), means, whitening, workers)
        with np.errstate(over="ignore"):
            return 2 * np.abs(halves, out=halves)

    def logpdf_gradient(self, X: ArrayLike) -> FloatArray:
        r"""Compute the gradient of the log density, :math:`\Sigma^{-1} (\mu - x)`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to evaluate.

        Returns
        -------
        gradient : ndarray of shape (n_samples, n_features)
            The gradient at each row.
        """
        rows = self._read("X", X)
        gradient = np.empty(rows.shape)
        # In parts that stay in the cache; the products have threads of their own.
        step = max(CACHED_VALUES // self.n_features, 256)
        # NumPy is slow at broadcasting a short row.
        means = self.mean[None].repeat(min(step, len(rows)), axis=0)
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            gaps, out = means[: len(part)] - part, gradient[start : start + step]
            if self._shape.kind == "full":
                np.matmul(gaps, self.precision, out=out)
            else:
                out[:] = self._shape.solve(gaps)
        return gradient

    def logpdf_hessian(self) -> FloatArray:
        """Return the Hessian of the log density: ``-precision``, at every point."""
        return -self.precision

    def principal_axes(self) -> tuple[FloatArray, FloatArray]:
        """Compute the eigenvalues and eigenvectors of the covariance.

        Returns
        -------
        variances : ndarray of shape (n_features,)
            The variance along each axis, largest first.
        axes : ndarray of shape (n_features, n_features)
            One unit vector a row, whose largest entry is positive.
        """
        # Only Jacobi's SVD finds the short axes when the columns' scales differ widely.
        lengths, _, vectors, scaling, _, _ = lapack.dgejsv(
            self._shape.full().root.T, joba=0, jobu=3, jobr=0, jobp=0
        )
        lengths *= scaling[0] / scaling[1]
        largest = np.abs(vectors).argmax(axis=0)
        signs = np.sign(vectors[largest, np.arange(self.n_features)])
        return lengths * lengths, (vectors * signs).T

    def ellipse(self, probability: float = 0.95, n_points: int = 100) -> FloatArray:
        """Trace the contour that encloses a given probability, for two columns.

        Parameters
        ----------
        probability : float, default=0.95
            The mass inside the ellipse, between 0 and 1.
        n_points : int, default=100
            The number of points. The last one closes the curve.

        Returns
        -------
        outline : ndarray of shape (n_points, 2)
            Points on the ellipse, anticlockwise.
        """
        if self.n_features != 2:
            raise ValueError(
                f"An ellipse needs 2 columns, got {self.n_features}. Choose two with "
                "marginal([i, j])."
            )
        mass = check_number("probability", probability, 0, 1, above=True, below=True)
        angles = np.linspace(0, 2 * np.pi, check_integer("n_points", n_points, 2))
        radius = math.sqrt(-2 * math.log1p(-mass))
        circle = radius * np.column_stack([np.cos(angles), np.sin(angles)])
        return self.mean + self._shape.color(circle)

    def __add__(self, other: Gaussian) -> Gaussian:
        """Return the distribution of the sum of independent draws from the two."""
        if not isinstance(other, Gaussian):
            return NotImplemented
        if other.n_features != self.n_features:
            raise ValueError(
                f"other must have {self.n_features} columns to be added, "
                f"got {other.n_features}."
            )
        self._check_order(other)
        return self._from_shape(self.mean + other.mean, self._shape + other._shape)

    def affine(self, A: ArrayLike, b: ArrayLike = 0.0) -> Gaussian:
        """Return the distribution of ``A @ x + b``.

        Parameters
        ----------
        A : array-like of shape (n_outputs, n_features)
            Its rows must be independent, or the result would have no density.
        b : float or array-like of shape (n_outputs,), default=0.0
            The offset.

        Returns
        -------
        image : Gaussian
            The distribution of the outputs.
        """
        A, mean = self._map_mean(A, b)
        factor = self._shape.mapped_root(A)
        # Judge the rank free of the units of both the inputs and the outputs.
        effects = A * np.sqrt(self.variance)
        sizes = np.abs(effects).max(axis=1, keepdims=True)
        rank = np.linalg.matrix_rank(effects / np.where(sizes > 0, sizes, 1))
        if rank < len(A):
            raise ValueError(
                f"A must have independent rows, got {len(A)} rows of rank {rank}. "
                "The result would be singular, and have no density."
            )
        return self._from_shape(mean, FullCovariance.from_factor(factor))

    def joint(
        self, A: ArrayLike, b: ArrayLike, noise_covariance: ArrayLike
    ) -> Gaussian:
        """Return the distribution of x and y, where ``y = A @ x + b + noise``.

        Parameters
        ----------
        A : array-like of shape (n_outputs, n_features)
            The linear map.
        b : float or array-like of shape (n_outputs,)
            The offset.
        noise_covariance : float or array-like
            In any of the three forms of a covariance.

        Returns
        -------
        joint : Gaussian
            The columns of x, then those of y.
        """
        A, mean = self._map_mean(A, b)
        noise = check_covariance("noise_covariance", noise_covariance, len(A))
        root = np.block(
            [
                [self._shape.full().root, np.zeros(A.T.shape)],
                [self._shape.mapped_root(A), noise.full().root],
            ]
        )
        return self._from_shape(
            np.append(self.mean, mean), FullCovariance.from_root(root)
        )

    def evidence(
        self, A: ArrayLike, b: ArrayLike, noise_covariance: ArrayLike
    ) -> Gaussian:
        """Return the distribution of ``y = A @ x + b + noise``.

        Parameters
        ----------
        A, b, noise_covariance : array-like
            As in `joint`.

        Returns
        -------
        evidence : Gaussian
            The distribution of y, with x integrated out.
        """
        A, mean = self._map_mean(A, b)
        noise = check_covariance("noise_covariance", noise_covariance, len(A))
        factor = np.hstack([self._shape.mapped_root(A), noise.full().root])
        return self._from_shape(mean, FullCovariance.from_factor(factor))

    def posterior(
        self, A: ArrayLike, b: ArrayLike, noise_covariance: ArrayLike, y: ArrayLike
    ) -> Gaussian:
        """Return the distribution of x, given that ``A @ x + b + noise`` is `y`.

        With independent noise, time and memory are linear in the number of outputs.

        Parameters
        ----------
        A, b, noise_covariance : array-like
            As in `joint`.
        y : float or array-like of shape (n_outputs,)
            The observation.

        Returns
        -------
        posterior : Gaussian
            This distribution, updated by Bayes' rule.
        """
        A, mean = self._map_mean(A, b)
        noise = check_covariance("noise_covariance", noise_covariance, len(A))
        surprise = check_vector("y", y, len(A)) - mean
        # With x = mean + L u, this is least squares in u: a row for each whitened
        # output, and the identity for the prior.
        d = self.n_features
        outputs = noise.whiten(np.vstack([self._shape.mapped_root(A).T, surprise])).T
        system = np.vstack([outputs, np.eye(d, d + 1)])
        # QR keeps the digits of the small rows only if the large ones come first.
        order = np.argsort(-np.abs(system[:, :d]).max(axis=1))
        upper = upper_factor(system[order])
        factor = self._shape.color(solve_triangular(upper[:d, :d], np.eye(d)).T).T
        mean = self.mean + factor @ upper[:d, d]
        return self._from_shape(mean, FullCovariance.from_factor(factor))

    def _map_mean(self, A: ArrayLike, b: ArrayLike) -> tuple[FloatArray, FloatArray]:
        """Return `A` as a checked matrix, and ``A @ mean + b``."""
        matrix = check_rows(A, self.n_features, name="A", rows_name="n_outputs")
        offset = check_array("b", b)
        if not len(matrix) or offset.shape not in ((), (len(matrix),)):
            raise ValueError(
                "b must be a number, or one for each of the 1 or more rows of A, got "
                f"shape {offset.shape} for {len(matrix)} rows."
            )
        return matrix, matrix @ self.mean + offset
