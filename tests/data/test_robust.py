import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_dens._data.robust import quantiles, robust_scale, standard_deviation

LEVELS = [0, 0.1, 0.25, 0.5, 0.75, 1]


@given(st.integers(1, 40), st.integers(-150, 150))
def test_weights_equal_repeats_at_any_size(n_rows, exponent):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(n_rows, 3)).round(1)
    counts = rng.integers(0, 4, n_rows)
    counts[0] = 2
    repeated, unit = X.repeat(counts, axis=0), 10.0**exponent
    for rows, weights in [(X, counts.astype(float)), (repeated, None)]:
        found = quantiles(rows * unit, weights, LEVELS) / unit
        assert_allclose(found, np.quantile(repeated, LEVELS, axis=0), atol=1e-13)
        found = standard_deviation(rows * unit, weights) / unit
        assert_allclose(found, repeated.std(axis=0, ddof=1), atol=1e-13)


def test_quantiles_are_continuous_in_the_weights():
    X, weights = np.array([[0.0], [1], [5], [9]]), np.array([1.0, 2, 1, 2])
    for change in 1e-9 * np.vstack([np.eye(4), -np.eye(4)]):
        found = quantiles(X, weights + change, LEVELS)
        assert_allclose(found, quantiles(X, weights, LEVELS), atol=1e-7)


def test_quantiles_with_huge_weights():
    found = quantiles(np.array([[0.0], [1], [5]]), np.full(3, 1e250), [0, 0.5, 1])
    assert_array_equal(found[:, 0], [0, 1, 5])


@pytest.mark.parametrize("weights", [None, np.full(4, 0.25)])
def test_deviation_at_an_offset_and_of_a_constant(weights):
    X = np.column_stack([np.arange(4) + 1.7e9, np.full(4, 0.1)])
    assert_allclose(standard_deviation(X, weights), [np.sqrt(5 / 3), 0], rtol=1e-14)
    assert_array_equal(standard_deviation(X[:1], None), 0)


def test_robust_scale_ignores_an_outlier_and_survives_ties():
    X = np.array([[0, 1, 2, 3, 1e9], [0, 0, 0, 0, 5], [0, 0, 0, 1, 1]]).T
    assert_allclose(robust_scale(X, None), [2 / 1.349, np.sqrt(5), np.sqrt(0.3)])


@pytest.mark.parametrize("weights", [None, np.ones(2)])
def test_quantiles_between_the_ends_of_the_range(weights):
    X = np.array([[-1.6e308], [1.6e308]])
    assert quantiles(X, weights, [0.5, 0.75]).ravel() == pytest.approx([0, 8e307])
