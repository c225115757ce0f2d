import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_dens._native.moments import mean_and_covariance
from sklearn_dens._native.threads import Workers

pytestmark = pytest.mark.usefixtures("cpu_target")


def plain_moments(X, weights):
    shares = np.ones(len(X)) if weights is None else weights
    shares = shares / shares.sum()
    deviations = X - shares @ X
    return shares @ X, (deviations.T * shares) @ deviations


@pytest.mark.parametrize("d", [1, 2, 3, 5, 6, 8, 9, 17, 127, 128])
@pytest.mark.parametrize("weighted", [False, True])
def test_matches_plain_formulas(d, weighted):
    rng = np.random.default_rng(d)
    for n in [1, 2, 3, 7, 8, 9, 191, 192, 193, 385, 1025]:
        X = rng.normal(size=(n, d)) + rng.normal(size=(n, 1))
        weights = rng.exponential(size=n) if weighted else None
        mean, covariance = plain_moments(X, weights)
        for diagonal in (False, True):
            origin, offset, result = mean_and_covariance(
                X, weights, diagonal, Workers(1)
            )
            assert_allclose(origin + offset, mean, rtol=0, atol=1e-14)
            expected = np.diag(covariance) if diagonal else covariance
            assert_allclose(result, expected, rtol=0, atol=1e-13)
            assert_array_equal(result, result.T)


@pytest.mark.parametrize("d", [2, 9, 130])
@pytest.mark.parametrize("diagonal", [False, True])
def test_offset_costs_no_digits_and_constants_have_no_variance(d, diagonal):
    rng = np.random.default_rng(0)
    X = rng.integers(-1000, 1000, (500, d)) / 1024
    X[:, 0] = 0
    weights = rng.random(500)
    shift = np.append(0.1, np.full(d - 1, 1.7e9))
    origin, offset, result = mean_and_covariance(
        X + shift, weights, diagonal, Workers(1)
    )
    mean, covariance = plain_moments(X, weights)
    assert_allclose((origin - shift) + offset, mean, rtol=0, atol=1e-15)
    expected = np.diag(covariance) if diagonal else covariance
    assert_allclose(result, expected, rtol=0, atol=1e-15)
    assert not result[0].any()


def test_outlier_among_the_pilot_rows_costs_no_digits():
    X = np.zeros((1_000_000, 1))
    X[0] = 1 / 3
    covariance = mean_and_covariance(X, None, False, Workers(1))[2]
    assert_allclose(covariance, 1e-6 * (1 - 1e-6) / 9, rtol=1e-13)


def test_far_rows_of_tiny_weight():
    X = np.array([[1e10], [0.0], [-3e10]])
    weights = np.array([1e-200, 1, 1e-200])
    origin, offset, variance = mean_and_covariance(X, weights, True, Workers(1))
    assert_allclose(origin + offset, -2e-190, rtol=1e-14)
    assert_allclose(variance, 1e-179, rtol=1e-14)


@pytest.mark.parametrize("diagonal", [False, True])
def test_thread_count_changes_no_bit(diagonal):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(150_001, 7)), rng.random(150_001)
    one, three = (mean_and_covariance(X, weights, diagonal, Workers(n)) for n in (1, 3))
    for first, second in zip(one, three, strict=True):
        assert_array_equal(first, second)
    covariance = plain_moments(X, weights)[1]
    assert_allclose(one[2], np.diag(covariance) if diagonal else covariance, atol=1e-13)
