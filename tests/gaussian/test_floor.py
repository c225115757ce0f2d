import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_dens._gaussian.floor import EIGENVALUE_FLOOR, floor_covariance


def test_strong_correlation_in_unlike_units_is_left_alone():
    scales = np.array([1e-100, 1e100])
    covariance = np.array([[1, 1 - 1e-10], [1 - 1e-10, 1]]) * np.outer(scales, scales)
    result = floor_covariance(covariance, np.diag(covariance))
    assert_array_equal(result.values, covariance)
    assert_allclose(result.root @ result.root.T, covariance, rtol=1e-15)


def test_only_the_empty_directions_are_widened():
    factor = np.random.default_rng(0).normal(size=(5, 2))
    factor /= np.linalg.norm(factor, axis=1, keepdims=True)
    scales = np.array([1e-9, 1, 3, 1e4, 1e80])[:, None]
    covariance = (factor * scales) @ (factor * scales).T
    root = floor_covariance(covariance, np.diag(covariance)).root
    expected = np.append(np.linalg.svd(factor)[1] ** 2, [5 * EIGENVALUE_FLOOR] * 3)
    assert_allclose(np.linalg.svd(root / scales)[1] ** 2, expected, rtol=1e-8)
