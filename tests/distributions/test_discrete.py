"""What is particular to the discrete families: huge counts and zero probabilities."""

import math

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_dens.distributions import (
    Bernoulli,
    Binomial,
    Categorical,
    Multinomial,
    Poisson,
)

INF = np.inf
deviations = st.floats(-40, 40)
trials = st.floats(0, 15.9).map(lambda power: int(10**power))


def exact_multinomial(counts, p):
    terms = zip(map(int, counts), p, strict=True)
    total = sum(k * mp.log(share) - mp.loggamma(k + 1) for k, share in terms)
    return float(total + mp.loggamma(sum(map(int, counts)) + 1))


def test_worked_examples():
    binomial = Binomial(25, 0.3)
    assert_allclose([binomial.mean, binomial.variance], [[7.5], [5.25]])
    assert_allclose(np.exp(binomial.logpdf([7])), 0.1712, atol=5e-5)
    assert_allclose(Poisson(1e12).logpdf([1e12]), -14.73444909117, atol=5e-12)


@given(st.floats(-150, 150) | st.floats(-2, 17), deviations)
def test_poisson_keeps_its_digits(cpu_target, power, z):
    rate = 10**power
    k = float(max(round(rate + z * math.sqrt(rate + 1)), 0))
    with mp.workdps(200):
        expected = float(k * mp.log(rate) - rate - mp.loggamma(mp.mpf(k) + 1))
    assert_allclose(Poisson(rate).logpdf([k]), expected, rtol=1e-14)


@given(
    trials,
    st.floats(0.01, 0.99) | st.floats(-35, 35).map(stats.logistic.cdf),
    deviations,
)
def test_binomial_keeps_its_digits(cpu_target, n, p, z):
    k = min(max(round(n * p + z * math.sqrt(n * p * (1 - p) + 1)), 0), n)
    with mp.workdps(80):
        expected = exact_multinomial([k, n - k], [p, 1 - mp.mpf(p)])
        arrangements = exact_multinomial([k, n - k], [1, 1])
    assert_allclose(Binomial(n, p).logpdf([k]), expected, rtol=2e-14)
    assert_allclose(Binomial(n, p).log_base_measure([k]), arrangements, rtol=2e-14)


@given(trials, st.integers(2, 9))
def test_multinomial_keeps_its_digits(cpu_target, n, size):
    distribution = Multinomial(n, np.random.default_rng(n).dirichlet([1] * size))
    X = distribution.sample(3, random_state=0)
    with mp.workdps(80):
        p = [share / mp.fsum(distribution.p) for share in distribution.p]
        expected = [exact_multinomial(row, p) for row in X]
    assert_allclose(distribution.logpdf(X), expected, rtol=2e-14)


@pytest.mark.parametrize(
    ("certain", "value", "other", "uncertain"),
    [
        (Bernoulli([0, 1]), [0, 1], [1, 1], Bernoulli([0.5, 0.5])),
        (Bernoulli.from_logits(INF), [1], [0], Bernoulli(0.5)),
        (Binomial(10**15, [0, 1]), [0, 1e15], [0, 5], Binomial(10**15, [0.1, 0.5])),
        (Categorical([0, 1, 0]), [1], [2], Categorical([0.2, 0.3, 0.5])),
        (Categorical.from_logits([5, -INF]), [0], [1], Categorical([0.5, 0.5])),
        (Multinomial(4, [0, 1]), [0, 4], [1, 3], Multinomial(4, [0.5, 0.5])),
        (Multinomial(99, [1, 0]), [99, 0], [98, 1], Multinomial(99, [0.5, 0.5])),
        (Poisson(0), [0], [1], Poisson(3)),
    ],
    ids=repr,
)
def test_certain_outcomes(cpu_target, certain, value, other, uncertain):
    family, fixed = type(certain), certain.fixed_parameters
    for same in [
        certain,
        family.from_natural(certain.natural_parameters, **fixed),
        family.from_moments(certain.statistics_mean, **fixed),
        family.from_data([value] * 3, [0.1, 0.7, 0.3], **fixed),
    ]:
        assert_array_equal(same.logpdf([value, other]), [0, -INF])
    assert certain.entropy() == certain.kl_divergence(certain) == 0
    assert not certain.statistics_covariance.any()
    assert_allclose(certain.kl_divergence(uncertain), -uncertain.logpdf([value]))
    assert uncertain.kl_divergence(certain) == INF
    for n_samples in (5, 3000):
        assert_array_equal(certain.sample(n_samples, 0), [value] * n_samples)


@pytest.mark.parametrize("empty", [Binomial(0, 1), Multinomial(0, [1, 0])], ids=repr)
def test_no_trials(empty):
    X = empty.sample(2)
    assert not X.any()
    assert empty.entropy() == empty.log_normalizer() == 0
    assert_array_equal(type(empty).from_data(X, n=0).logpdf(X), 0)


@pytest.mark.parametrize("outside", [-1, 0.5, 1 + 1e-15, 2**51 + 0.5, -1e308])
@pytest.mark.parametrize(
    "distribution",
    [
        Bernoulli([0.5, 0.5]),
        Binomial(1, [0.5, 0.5]),
        Categorical([[0.5, 0.5]] * 2),
        Multinomial(1, [0.5, 0.5]),
        Poisson([1, 1]),
    ],
    ids=repr,
)
def test_values_outside_the_support(cpu_target, distribution, outside):
    X = [[outside, 1 - outside], [outside, 1], [0, 1]]
    for values in (distribution.logpdf(X), distribution.log_base_measure(X)):
        assert_array_equal(np.isneginf(values), [True, True, False])
        assert np.isfinite(values[2])
    with pytest.raises(ValueError, match="X must hold whole numbers from 0 to"):
        type(distribution).from_data(X, **distribution.fixed_parameters)


def test_logits_beyond_the_range_of_probabilities(cpu_target):
    assert_allclose(Bernoulli.from_logits(40).logpdf([0, 1]), [-40, -np.exp(-40)])
    assert_allclose(
        Binomial.from_logits(3, 900).logpdf([0, 2]), [-2700, np.log(3) - 900]
    )
    assert_allclose(Categorical.from_logits([1e3, -1e3]).logpdf([0, 1]), [0, -2000])
    assert_allclose(Multinomial.from_logits(2, [1e3, 0]).logpdf([0, 2]), -2000)
    assert_allclose(Poisson.from_log_rate(-1e3).logpdf([2]), -2000 - np.log(2))
    assert_allclose(Binomial.from_logits(3, 40).variance, 3 * np.exp(-40))
    assert_allclose(Multinomial.from_logits(3, [40, 0]).variance, 3 * np.exp(-40))


@pytest.mark.parametrize("size", [1e-9, 0.5, 50, 70, 3000])
def test_entropy_matches_the_full_sum(size):
    counts = np.arange(20_000)
    for distribution in (Poisson(size), Binomial(10_000, size / 10_000)):
        log_mass = distribution.logpdf(counts)
        log_mass = log_mass[log_mass > -700]
        assert_allclose(distribution.entropy(), -np.exp(log_mass) @ log_mass, 1e-13)


def test_entropy_at_huge_counts_is_gaussian():
    def gaussian(*variances):
        return np.log(2 * np.pi * np.e * np.array(variances)).sum() / 2

    for rate in (1e13, 1e15, 2e15, 1e150):
        assert_allclose(Poisson(rate).entropy(), gaussian(rate), rtol=1e-14)
    assert_allclose(Binomial(10**15, 0.3).entropy(), gaussian(0.21e15), rtol=1e-14)
    multinomial = Multinomial(10**15, [0.2, 0.3, 0.5])
    assert_allclose(multinomial.entropy(), gaussian(1e15, 0.03e15), rtol=1e-14)


def test_divergence_keeps_its_digits_at_huge_counts():
    assert_allclose(Poisson(1e14).kl_divergence(Poisson(1e14 + 1e7)), 0.5, rtol=1e-7)
    near = Binomial(2**50, 0.5 + 2.0**-26)
    assert_allclose(Binomial(2**50, 0.5).kl_divergence(near), 0.5, rtol=1e-12)


@pytest.mark.parametrize(
    "distribution",
    [Categorical([[0.2, 0.8], [0.1, 0.3, 0.6]]), Multinomial(9, [0.2, 0.3, 0.5])],
    ids=repr,
)
def test_column_moments_match_samples(distribution):
    X = distribution.sample(100_000, random_state=0)
    assert_allclose(X.mean(axis=0), distribution.mean, rtol=0.01)
    assert_allclose(np.cov(X.T), distribution.covariance, atol=0.03)
    assert_allclose(distribution.variance, np.diag(distribution.covariance))


@pytest.mark.parametrize("batch", [1000, 40_000], ids=["direct", "tabulated"])
@pytest.mark.parametrize(
    ("distribution", "reference"),
    [
        (Poisson(3.5), stats.poisson(3.5)),
        (Poisson([5000, 1]), stats.poisson(5000)),
        (Poisson([1e17, 0]), stats.norm(1e17, 1e17**0.5)),
        (Binomial(30, 0.9), stats.binom(30, 0.9)),
        (Binomial(9 * 10**15, [2e-16, 0.5]), stats.poisson(1.8)),
        (Binomial(10**15, 0.3), stats.norm(0.3e15, 0.21e15**0.5)),
        (Multinomial(5, [0.6, 0.1, 0.3]), stats.binom(5, 0.6)),
        (Multinomial(50, [0.3, 0.6, 0.1]), stats.binom(50, 0.3)),
        (Multinomial(9 * 10**15, [2e-16, 0.5, 0, 0.5]), stats.poisson(1.8)),
        (Multinomial(10**12, [0.3, 0.6, 0.1]), stats.norm(0.3e12, 0.21e12**0.5)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_samples_follow_the_distribution(distribution, reference, batch):
    rng = np.random.default_rng(0)
    X = np.vstack([distribution.sample(batch, rng) for _ in range(40_000 // batch)])
    assert X.dtype == np.int64
    assert np.isfinite(distribution.logpdf(X)).all()
    cuts = np.unique(reference.ppf([0.001, 0.02, 0.2, 0.4, 0.6, 0.8, 0.9]))
    found = np.bincount(np.searchsorted(cuts, X[:, 0]), minlength=len(cuts) + 1)
    expected = np.diff(reference.cdf(cuts), prepend=0, append=1) * len(X)
    assert stats.chisquare(found, expected).pvalue > 1e-3


def test_parameters_keep_their_form_but_not_the_callers_array():
    p = np.array([0.25, 0.75])
    distributions = [Bernoulli(p), Binomial(2, p), Categorical(p), Multinomial(2, p)]
    p[:] = 0
    for distribution in distributions:
        assert_array_equal(distribution.p, [0.25, 0.75])
    assert Categorical(np.full((3, 2), 0.5)).p.shape == (3, 2)
    assert [len(p) for p in Categorical([[1], [0.5, 0.5]]).p] == [1, 2]
    assert repr(Binomial(3, 0.5)) == "Binomial(n=3, p=array([0.5]))"
    assert_allclose(Categorical(np.full(3, 1 / 3, np.float32)).p, 1 / 3, rtol=1e-15)


def test_sizes_are_inferred_from_data():
    assert Categorical.from_data([0, 2, 2]).n_categories == 3
    assert Categorical.from_data([[0, 1], [3, 0]]).n_categories == (4, 2)
    assert Multinomial.from_data([[1, 2], [3, 0]]).n == 3
    assert Multinomial.from_moments([0.5, 2.5]).n == 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Bernoulli(1.5), "p must be from 0 to 1, got 1.5"),
        (lambda: Bernoulli([]), "p must be a number or a vector"),
        (lambda: Bernoulli.from_logits(np.nan), "logits must be .* got nan"),
        (lambda: Binomial(2.5, 0.5), "n must be a whole number .* got 2.5"),
        (lambda: Binomial(2**53, 0.5), "n must be a whole number"),
        (lambda: Binomial([1, 2, 3], [0.5, 0.5]), "n must be one number or 2"),
        (lambda: Binomial.from_moments(4, n=3), "statistics_mean must be at most n=3"),
        (lambda: Binomial(2, 0.5).kl_divergence(Binomial(3, 0.5)), "same family"),
        (lambda: Categorical([0.5, 0.6]), "p must sum to 1, got a sum of 1.1"),
        (lambda: Categorical([[1], [-0.5, 1.5]]), "p must be from 0 to 1"),
        (lambda: Categorical.from_logits([-INF]), "logits must hold a finite"),
        (lambda: Categorical.from_natural([0, 0], [2, 2]), "must have length 4"),
        (lambda: Categorical.from_data([[0, 0]], n_categories=2), "n_categories must"),
        (lambda: Categorical.from_data([1e12]), "from 0 to 100000000"),
        (lambda: Multinomial([1, 2], [0.5, 0.5]), "n must be one number"),
        (lambda: Multinomial.from_moments([1, 1], n=3), "must sum to n=3"),
        (lambda: Multinomial.from_data([[1, 1], [1, 2]]), "Every row of X must sum"),
        (lambda: Poisson(-1), "rate must be from 0 to"),
        (lambda: Poisson.from_log_rate(800), "log_rate must be from"),
        (lambda: Poisson(1e19).sample(), "To sample, rate must be from 0 to 1e"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(ValueError, match=message):
        make()
