import numpy as np
from numpy.testing import assert_allclose
from scipy.stats import cauchy

from sklearn_dens._native.threads import Workers
from sklearn_dens.distributions._background import (
    background_cdf,
    fit_background,
    log_background,
    mix_in,
)


def test_background_is_a_product_of_cauchy_densities(cpu_target):
    X = np.array([[0, 1, 2, 3, 1e9], [7, 7, 7, 7, 7]]).T
    background = fit_background(X, None, 3.0)
    expected = cauchy([2, 7], [2 / 1.349, 3])
    assert_allclose(
        log_background(background, X, Workers()), expected.logpdf(X).sum(axis=1)
    )
    X = np.vstack([X, [-np.inf, np.inf]])
    assert_allclose(background_cdf(background, X), expected.cdf(X))


def test_background_is_finite_at_the_ends_of_float64(cpu_target):
    background = {"centre": np.array([-1e308]), "scale": np.array([1e-150])}
    expected = np.log(1e-150 / np.pi) - 2 * (np.log(2) + np.log(1e308))
    assert_allclose(
        log_background(background, np.array([[1e308]]), Workers()), expected
    )


def test_background_counts_as_one_observation(cpu_target):
    log_density = np.array([-np.inf, 0, 0])
    half = {"centre": np.zeros(1), "scale": np.array([2 / np.pi])}  # 0.5 at 0
    X, weights = np.zeros((3, 1)), np.array([4.0, 4, 0])
    assert_allclose(
        np.exp(mix_in(log_density.copy(), 4, half, X, Workers())), [0.1, 0.9, 0.9]
    )
    assert_allclose(
        mix_in(log_density + 900, 4, half, X, Workers())[1], 900 + np.log(0.8)
    )
    mixed = mix_in(log_density, weights, half, X, Workers())
    assert_allclose(np.exp(mixed), [0.1, 0.9, 0.5])


def test_mixing_in_is_right_to_rounding_at_every_ratio(cpu_target):
    X = np.random.default_rng(0).standard_cauchy((4001, 2))
    log_density = np.linspace(-30, 30, 4001)
    unit = {"centre": np.zeros(2), "scale": np.ones(2)}
    plain = np.logaddexp(log_density + np.log(9), cauchy.logpdf(X).sum(axis=1))
    found = mix_in(log_density.copy(), 9, unit, X, Workers())
    assert_allclose(found, plain - np.log(10), rtol=0, atol=3e-14)
