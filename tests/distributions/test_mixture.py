import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from sklearn_dens.distributions import Gaussian, Mixture, Poisson

WEIGHTS = np.array([0.45, 0.35, 0.2])
MEANS = np.array([[-1.5, 0], [1.5, 1], [0.5, -2]])
COVARIANCES = [[[0.8, 0.5], [0.5, 0.9]], [[0.6, -0.3], [-0.3, 0.5]], [1.2, 0.25]]
MIXTURE = Mixture(WEIGHTS, map(Gaussian, MEANS, COVARIANCES))
X = np.random.default_rng(0).normal(size=(70, 2)) * 5


def test_worked_example(cpu_target):
    log_density = MIXTURE.logpdf([[-1.5, 0], [0, 1], [30, -25]])
    assert_allclose(log_density, [-2.2588, -3.3855, -876.2145], rtol=0, atol=5e-5)
    assert_allclose(MIXTURE.responsibilities([0, 1]), [[0.7535, 0.2465, 0]], atol=5e-5)


@pytest.mark.parametrize("covariances", [COVARIANCES, [1.0, [2, 0.5], 0.1]])
@pytest.mark.parametrize("weights", [WEIGHTS, [0, 3, 1], [1e308, 1e308, 1e100]])
@pytest.mark.parametrize("nested", [False, True])
def test_matches_plain_sum(covariances, weights, nested, cpu_target):
    parts = list(map(Gaussian, MEANS, covariances))
    if nested:  # which takes the general path
        parts[0] = Mixture([1], parts[:1])
    mixture = Mixture(weights, parts)
    shares = np.divide(weights, np.max(weights))
    assert_allclose(mixture.weights, shares / shares.sum())
    pairs = zip(MEANS, covariances, strict=True)
    terms = np.array([stats.multivariate_normal(*pair).logpdf(X) for pair in pairs]).T
    with np.errstate(divide="ignore"):
        terms += np.log(mixture.weights)
    assert_allclose(mixture.logpdf(X), special.logsumexp(terms, axis=1), rtol=1e-13)
    assert_allclose(mixture.responsibilities(X), special.softmax(terms, 1), atol=1e-12)


def test_discrete_components_over_several_blocks():
    mixture = Mixture([0.25, 0.75], [Poisson(1), Poisson(6)])
    counts = np.arange(140_000) % 21
    expected = 0.25 * stats.poisson.pmf(counts, 1) + 0.75 * stats.poisson.pmf(counts, 6)
    assert_allclose(mixture.logpdf(counts), np.log(expected))
    assert_array_equal(mixture.logpdf([-1]), -np.inf)
    assert_allclose(mixture.responsibilities([-1]), [[0.25, 0.75]])
    assert_allclose(mixture.mean, 4.75)
    assert_allclose(mixture.variance, 4.75 + 0.25 * 0.75 * 25)


def test_samples_have_the_moments_and_come_in_no_order():
    draws = MIXTURE.sample(40_000, 0)
    assert len(np.unique(draws[:, 0])) == 40_000
    for half in np.split(draws, 2):
        assert_allclose(half.mean(axis=0), MIXTURE.mean, atol=0.04)
        assert_allclose(np.cov(half.T), MIXTURE.covariance, atol=0.06)
    assert abs(np.corrcoef(draws[1:, 0], draws[:-1, 0])[0, 1]) < 0.02
    assert_allclose(MIXTURE.variance, np.diag(MIXTURE.covariance))
    deviations = np.sqrt([0.8, 0.6, 1.2])

    def cdf(x):
        return stats.norm.cdf(x[:, None], MEANS[:, 0], deviations) @ WEIGHTS

    assert stats.kstest(draws[:, 0], cdf).pvalue > 0.01
    assert MIXTURE.sample(0).shape == (0, 2)


def test_moments_far_from_zero():
    mixture = Mixture([1, 1], [Gaussian(1.7e9, 1), Gaussian(1.7e9 + 2, 1)])
    assert_allclose(mixture.covariance, [[2]], rtol=1e-15)


def test_density_is_marginal_times_conditional():
    for x, y in X[:5]:
        product = MIXTURE.marginal(1).logpdf(y) + MIXTURE.conditional(1, y).logpdf(x)
        assert_allclose(product, MIXTURE.logpdf([x, y]))


def test_conditional_mean_of_many_rows():
    values = np.append(np.linspace(-5, 5, 100_000), 1e6)
    means = MIXTURE.conditional_mean([0], values)
    assert means.shape == (len(values), 1)
    for i in [0, 40_000, 55_000, 99_999, -1]:
        assert_allclose(means[i], MIXTURE.conditional([0], values[i]).mean)


def test_conditional_mean_from_one_column_and_then_another():
    for column in (0, 1, 1, -2):
        expected = MIXTURE.conditional(column, 0.3).mean
        assert_allclose(MIXTURE.conditional_mean(column, [0.3])[0], expected)


@pytest.mark.parametrize(
    ("weights", "components", "message"),
    [
        ([1, -1], [Gaussian(0, 1)] * 2, "weights must be non-negative"),
        ([0, 0], [Gaussian(0, 1)] * 2, "not all zero"),
        ([1, np.nan], [Gaussian(0, 1)] * 2, "weights must be finite"),
        ([1], [Gaussian(0, 1)] * 2, "weights must have length 2"),
        ([1, 1], [Gaussian(0, 1), Gaussian([0, 0], 1)], r"\[1, 2\] columns"),
        ([], [], "one or more"),
        ([1], Gaussian(0, 1), "sequence of distributions"),
        ([1], [stats.norm()], "sequence of distributions"),
    ],
)
def test_bad_parameters(weights, components, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Mixture(weights, components)


def test_a_far_component_of_little_weight_does_not_overflow_the_variance():
    mixture = Mixture([1, 1e-200], [Gaussian(0, 1), Gaussian(1e200, 1)])
    assert_allclose(mixture.variance, [1e200])
