import mpmath
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sklearn_dens._native.threads import Workers
from sklearn_dens.distributions import circular_mean, resultant_length
from sklearn_dens.distributions._circular import merge_resultants, summarize_angles

PERIOD = np.array([360.0])


def exact_dispersion(x, weights):
    with mpmath.workdps(80):
        terms = [mpmath.expjpi(mpmath.mpf(value) / 180) for value in x]
        return float(1 - abs(mpmath.fdot(terms, weights)) / mpmath.fsum(weights))


def summarize(x, weights):
    return summarize_angles(x[:, None], weights, PERIOD, Workers())


def test_published_mean():
    assert circular_mean([130, 90, 0, 145], 360) == pytest.approx(101.169, abs=5e-4)


def test_columns_periods_and_weights(cpu_target):
    rng = np.random.default_rng(0)
    period, weights = np.array([360, 24, 7]), rng.integers(0, 4, 50)
    X = rng.normal(0.9, 0.2, (50, 3)) * period
    mean = np.average(np.exp(2j * np.pi * X / period), axis=0, weights=weights)
    want = np.angle(mean) / (2 * np.pi) % 1 * period
    assert_allclose(circular_mean(X, period, sample_weight=weights), want)
    assert_allclose(resultant_length(X, period, sample_weight=weights), abs(mean))


def test_edges():
    assert circular_mean([-1e-20]) == 0
    assert circular_mean([725], 360) == 5
    assert resultant_length([5, 365, -355], 360) == 1
    assert 0 <= resultant_length([0, 90, 180, 270], 360) < 1e-15


@example(n_rows=18, centre=90, spread=1e-3, weight_range=100, seed=91)
@given(
    n_rows=st.integers(2, 20),
    centre=st.sampled_from([0, 1e-3, 90, 180, -180, 359.5, 1.7e9]),
    spread=st.sampled_from([1e-6, 1e-3, 1, 100]),
    weight_range=st.sampled_from([0, 3, 100]),
    seed=st.integers(0, 100),
)
def test_one_less_the_length_keeps_its_digits(
    n_rows, centre, spread, weight_range, seed
):
    rng = np.random.default_rng(seed)
    x = centre + spread * rng.normal(size=n_rows)
    weights = 10 ** rng.uniform(-weight_range, weight_range, n_rows)
    want = exact_dispersion(x, weights)
    whole = summarize(x, weights)
    assert_allclose(whole["dispersion"], want, rtol=1e-12, atol=1e-40)
    cut = n_rows // 2
    halves = summarize(x[:cut], weights[:cut]), summarize(x[cut:], weights[cut:])
    merged = merge_resultants(*halves)
    assert_allclose(merged["dispersion"], want, rtol=1e-12, atol=1e-40)
    assert_allclose(np.cos(np.deg2rad(merged["direction"] - whole["direction"])), 1)
    assert merged["varies"] == whole["varies"] == (np.ptp(x) > 0)


def test_a_far_first_row_of_little_weight_costs_no_digits(cpu_target):
    x, weights = np.array([100, 1e-6, 2e-6, 4e-6]), np.array([1e-20, 1, 1, 1])
    assert_allclose(summarize(x, weights)["dispersion"], exact_dispersion(x, weights))


@pytest.mark.parametrize("function", [circular_mean, resultant_length])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": []}, "x must hold at least one"),
        ({"x": [np.nan]}, "x must be finite"),
        ({"x": [1], "period": 0}, "period must be"),
        ({"x": [1], "period": 1e-300}, "period must be from"),
        ({"x": [1], "period": [1, 2]}, "period must be"),
        ({"x": [1], "sample_weight": [-1]}, "sample_weight must be"),
    ],
)
def test_bad_input(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(**arguments)
