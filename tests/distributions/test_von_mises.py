import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_dens.distributions import VonMises


def circle_grid(period, n=4000):
    return np.arange(n) * period / n, period / n


def test_columns_are_independent_and_match_scipy(cpu_target):
    mean, kappa, period = np.array([[1, -30, 50], [0.5, 3, 200], [2 * np.pi, 360, 24]])
    X = np.random.default_rng(0).normal(size=(100, 3)) * period
    scale = 2 * np.pi / period
    want = stats.vonmises.logpdf(X * scale, kappa, mean * scale) + np.log(scale)
    distribution = VonMises(mean, kappa, period)
    assert_allclose(distribution.logpdf(X), want.sum(axis=1), rtol=1e-12)
    assert_array_equal(distribution.mean_direction, [1, 330, 2])


def test_opposite_the_mode():
    assert_allclose(
        VonMises(0, 1000).logpdf([np.pi]), -1997.465185956, atol=1e-9, rtol=0
    )


@pytest.mark.parametrize("mean", [0, -3e-10, np.pi, 5])
def test_the_largest_concentration_is_gaussian(cpu_target, mean):
    x = mean + np.linspace(-5e-9, 5e-9, 11)
    distribution, normal = VonMises(mean, 1e18), stats.norm(mean, 1e-9)
    assert_allclose(distribution.logpdf(x), normal.logpdf(x), rtol=1e-14)
    assert_allclose(distribution.entropy(), normal.entropy(), rtol=1e-14)
    assert_allclose(distribution.circular_variance, 0.5e-18, rtol=1e-14)


def test_divergence_between_narrow_densities():
    got = VonMises(-1e-9, 1e18).kl_divergence(VonMises(1e-9, 0.25e18))
    assert_allclose(got, np.log(2) + (1 + 4) / 8 - 0.5, rtol=1e-13)


@pytest.mark.parametrize("kappa", [0, 1e-12, 0.3, 5, 21, 23, 900])
def test_moments_match_quadrature(kappa):
    distribution, other = VonMises(22, kappa, 24), VonMises(3, 2, 24)
    x, step = circle_grid(24)
    log_density = distribution.logpdf(x)
    mass = np.exp(log_density) * step
    statistics = distribution.sufficient_statistics(x)
    assert_allclose(mass.sum(), 1, rtol=1e-13)
    assert_allclose(distribution.entropy(), -mass @ log_density, rtol=1e-12)
    divergence = mass @ (log_density - other.logpdf(x))
    assert_allclose(distribution.kl_divergence(other), divergence, rtol=1e-12)
    assert_allclose(distribution.statistics_mean, mass @ statistics, atol=1e-13)
    length = np.hypot(*(mass @ statistics))
    assert_allclose(distribution.resultant_length, length, atol=1e-13)
    covariance = np.cov(statistics.T, aweights=mass, ddof=0)
    assert_allclose(distribution.statistics_covariance, covariance, atol=1e-13)
    natural = (
        statistics @ distribution.natural_parameters - distribution.log_normalizer()
    )
    assert_allclose(natural + distribution.log_base_measure(x), log_density, atol=1e-11)


def test_other_parameters_round_trip():
    original = VonMises([350, 2], [0.2, 300], [360, 7])
    for rebuilt in (
        VonMises.from_natural(original.natural_parameters, [360, 7]),
        VonMises.from_moments(original.statistics_mean, **original.fixed_parameters),
        pickle.loads(pickle.dumps(original)),
    ):
        assert_allclose(rebuilt.mean_direction, original.mean_direction, rtol=1e-14)
        assert_allclose(rebuilt.concentration, original.concentration, rtol=1e-12)


def test_from_data_keeps_the_digits_that_moments_lose():
    assert_allclose(
        VonMises.from_data([-1e-7, 0, 1e-7]).concentration, 1.5e14, rtol=1e-13
    )
    assert VonMises.from_data([10, 370], period=360).concentration == 1e18


def test_draws_recover_the_parameters():
    original = VonMises([359, 1], [2, 1e9], [360, 24])
    draws = original.sample(50_000, random_state=0)
    fitted = VonMises.from_data(draws, period=[360, 24])
    assert_allclose(fitted.concentration, original.concentration, rtol=0.02)
    assert_allclose(fitted.mean_direction, original.mean_direction, rtol=2e-3)
    assert original.sample(0).shape == (0, 2)
    assert original.logpdf(np.empty((0, 2))).shape == (0,)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: VonMises(0, -1), "concentration must be from 0 to 1e"),
        (lambda: VonMises(0, 2e18), "concentration must be from 0 to 1e"),
        (lambda: VonMises(np.inf, 1), "mean_direction must be finite"),
        (lambda: VonMises([0, 1], [1, 2, 3]), "got lengths 2, 3 and 1"),
        (lambda: VonMises(0, 1, -360), "period must be"),
        (lambda: VonMises.from_moments([0.9, 0.9]), "length of at most 1,"),
        (lambda: VonMises.from_natural([1, 2, 3]), "two numbers a column"),
        (lambda: VonMises(0, 1).kl_divergence(VonMises(0, 1, 360)), "same family"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(ValueError, match=message):
        make()
