import numpy as np
from numpy.testing import assert_allclose
from scipy.stats import cauchy, kstest

from sklearn_dens._data.domain import check_domain
from sklearn_dens.distributions import Gaussian, Mixture
from sklearn_dens.distributions._background import Background


def background(centre, scale, bounds=None, period=None):
    domain = check_domain(bounds, period, len(centre))
    return Background(np.array(centre, float), np.array(scale, float), domain)


def test_background_is_a_product_of_cauchy_densities(cpu_target):
    X = np.array([[0, 1, 2, 3, 1e9], [7, 7, 7, 7, 7]]).T
    expected = cauchy([2, 7], [1.5, 3]).logpdf(X).sum(axis=1)
    assert_allclose(background([2, 7], [1.5, 3]).logpdf(X), expected)


def test_background_keeps_to_its_domain():
    cut = background([0, 0], [1, 1], [(0, None), None], [None, 10])
    expected = [np.log(2 * cauchy.pdf(3) / 10), -np.inf]
    assert_allclose(cut.logpdf([[3, 77], [-1, 0]]), expected)
    lines, angles = cut.sample(2000, 0).T
    assert kstest(lines, lambda x: 2 * cauchy.cdf(x) - 1).pvalue > 0.01
    assert kstest(angles / 10, "uniform").pvalue > 0.01


def test_background_is_finite_at_the_ends_of_float64(cpu_target):
    expected = np.log(1e-150 / np.pi) - 2 * (np.log(2) + np.log(1e308))
    assert_allclose(background([-1e308], [1e-150]).logpdf([1e308]), expected)


def test_mixing_in_is_right_to_rounding_at_every_ratio(cpu_target):
    X = np.random.default_rng(0).standard_cauchy((4001, 2))
    for variance in (1e-13, 1e-2, 1, 1e13):
        gaussian = Gaussian([0, 0], variance)
        rows = np.vstack([X, X * np.sqrt(variance)])
        terms = gaussian.logpdf(rows) + np.log(9), cauchy.logpdf(rows).sum(axis=1)
        found = Mixture([9, 1], [gaussian, background([0, 0], [1, 1])]).logpdf(rows)
        assert_allclose(found, np.logaddexp(*terms) - np.log(10), rtol=0, atol=3e-14)
