"""The identities that hold in every exponential family.

Each family comes with a rule for sums or integrals over its support, so that the
expectations here owe nothing to the formulas that they check.
"""

import itertools
import pickle
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_dens.distributions import (
    Bernoulli,
    Binomial,
    Categorical,
    ExponentialFamily,
    Gaussian,
    Multinomial,
    Poisson,
    VonMises,
)


class Geometric(ExponentialFamily):
    """The failures before a success, written as a user would write a family."""

    n_features = 1

    def __init__(self, p):
        self.p = float(p)

    @property
    def natural_parameters(self):
        return np.log([1 - self.p])

    @property
    def statistics_mean(self):
        return np.array([1 / self.p - 1])

    @property
    def statistics_covariance(self):
        return np.array([[(1 - self.p) / self.p**2]])

    @classmethod
    def from_natural(cls, natural_parameters):
        return cls(1 - np.exp(natural_parameters[0]))

    @classmethod
    def from_moments(cls, statistics_mean):
        return cls(1 / (1 + statistics_mean[0]))

    def log_normalizer(self):
        return -np.log(self.p)

    @classmethod
    def _statistics(cls, X):
        return X.copy()

    def _log_base_measure(self, X):
        return np.where((X[:, 0] >= 0) & (X[:, 0] % 1 == 0), 0.0, -np.inf)

    def _mean_log_base_measure(self):
        return 0.0

    def _draw(self, n_samples, rng):
        return rng.geometric(self.p, (n_samples, 1)) - 1


class Case(NamedTuple):
    p: ExponentialFamily
    q: ExponentialFamily
    nodes: np.ndarray
    volume: float = 1.0

    @property
    def mass(self):
        return np.exp(self.p.logpdf(self.nodes)) * self.volume

    def member(self, natural_parameters):
        return type(self.p).from_natural(natural_parameters, **self.p.fixed_parameters)


def grid(*axes):
    return np.array(list(itertools.product(*axes)), dtype=float)


LINE = np.arange(-14, 14, 0.25)
SEVENS = np.array([row for row in grid(*[range(8)] * 3) if row.sum() == 7])
CASES = {
    "bernoulli": Case(
        Bernoulli([0.2, 0.9]), Bernoulli.from_logits([1, -2]), grid([0, 1], [0, 1])
    ),
    "binomial": Case(Binomial(25, 0.3), Binomial(25, 0.6), grid(range(26))),
    "binomial columns": Case(
        Binomial([4, 9], [0.3, 0.8]),
        Binomial.from_logits([4, 9], 0.5),
        grid(range(5), range(10)),
    ),
    "categorical": Case(
        Categorical([0.2, 0.5, 0.3]), Categorical.from_logits([3, 1, 2]), grid(range(3))
    ),
    "categorical columns": Case(
        Categorical.from_logits([[1, 2], [0.5, -1, 3]]),
        Categorical([[0.5, 0.5], [0.1, 0.2, 0.7]]),
        grid(range(2), range(3)),
    ),
    "multinomial": Case(
        Multinomial.from_logits(7, [1, 2, 0.5]), Multinomial(7, [0.2, 0.5, 0.3]), SEVENS
    ),
    "poisson": Case(Poisson([0.7, 12]), Poisson([2, 9]), grid(range(25), range(70))),
    "gaussian line": Case(Gaussian(1.5, 0.8), Gaussian(-1, 2), grid(LINE), 0.25),
    "gaussian full": Case(
        Gaussian([1, -0.5], [[2, 1.2], [1.2, 1]]),
        Gaussian([0, 0.5], [[1, -0.3], [-0.3, 2]]),
        grid(LINE, LINE),
        0.25**2,
    ),
    "gaussian diagonal": Case(
        Gaussian([1, -0.5], [2, 0.5]),
        Gaussian([0, 1], [1, 3]),
        grid(LINE, LINE),
        1 / 16,
    ),
    "gaussian spherical": Case(
        Gaussian([1, -0.5], 1.5), Gaussian([0, 1], 0.7), grid(LINE, LINE), 1 / 16
    ),
    "von mises": Case(
        VonMises(1, 3), VonMises(4, 0.5), grid(np.arange(64) * np.pi / 32), np.pi / 32
    ),
    "von mises degrees": Case(
        VonMises([350, 90], [6, 0.4], 360),
        VonMises([20, 200], [1, 2], 360),
        grid(range(0, 360, 6), range(0, 360, 6)),
        36,
    ),
    "user's own": Case(Geometric(0.3), Geometric(0.6), grid(range(150))),
}


@pytest.fixture(params=CASES.values(), ids=CASES)
def case(request):
    return request.param


def derivative(function, point, step=1e-5):
    shifts = step * np.eye(len(point))
    changes = [function(point + shift) - function(point - shift) for shift in shifts]
    return np.array(changes) / (2 * step)


def test_the_mass_is_one(case):
    assert_allclose(case.mass.sum(), 1, rtol=1e-12)


def test_the_log_density_is_linear_in_the_statistics(case):
    p, X = case.p, case.nodes
    linear = p.sufficient_statistics(X) @ p.natural_parameters
    expected = linear + p.log_base_measure(X) - p.log_normalizer()
    assert_allclose(p.logpdf(X), expected, rtol=1e-12, atol=1e-12)


def test_the_statistics_have_the_stated_moments(case):
    statistics = case.p.sufficient_statistics(case.nodes)
    mean = case.mass @ statistics
    covariance = (statistics - mean).T * case.mass @ (statistics - mean)
    assert_allclose(case.p.statistics_mean, mean, atol=1e-11)
    assert_allclose(case.p.statistics_covariance, covariance, atol=1e-10)


def test_the_moments_are_derivatives_of_the_log_normalizer(case):
    natural = case.p.natural_parameters
    gradient = derivative(lambda eta: case.member(eta).log_normalizer(), natural)
    hessian = derivative(lambda eta: case.member(eta).statistics_mean, natural)
    assert_allclose(case.p.statistics_mean, gradient, rtol=1e-6, atol=1e-8)
    assert_allclose(case.p.statistics_covariance, hessian, rtol=1e-6, atol=1e-8)


def test_every_route_leads_back_to_the_same_distribution(case):
    p, family, fixed = case.p, type(case.p), case.p.fixed_parameters
    for same in [
        case.member(p.natural_parameters),
        family.from_moments(p.statistics_mean, **fixed),
        family.from_data(case.nodes, case.mass, **fixed),
        pickle.loads(pickle.dumps(p)),
    ]:
        assert type(same) is family
        assert_allclose(same.logpdf(case.nodes), p.logpdf(case.nodes), rtol=1e-9)
        assert 0 <= p.kl_divergence(same) < 1e-12


def test_a_fit_matches_the_moments_of_the_data(case):
    X = case.p.sample(300, random_state=0)
    fitted = type(case.p).from_data(X, **case.p.fixed_parameters)
    mean = case.p.sufficient_statistics(X).mean(axis=0)
    assert_allclose(fitted.statistics_mean, mean, atol=1e-11)
    assert fitted.logpdf(X).sum() >= case.p.logpdf(X).sum()


def test_entropy_and_divergence_are_expectations(case):
    log_p, log_q = case.p.logpdf(case.nodes), case.q.logpdf(case.nodes)
    assert_allclose(case.p.entropy(), -case.mass @ log_p, rtol=1e-11)
    assert_allclose(case.p.kl_divergence(case.q), case.mass @ (log_p - log_q), 1e-11)


@pytest.mark.parametrize("n_samples", [1500, 30_000])
def test_samples_have_the_moments(case, n_samples):
    X = case.p.sample(n_samples, random_state=1)
    assert X.shape == (n_samples, case.p.n_features)
    assert np.isfinite(case.p.logpdf(X)).all()
    error = case.p.sufficient_statistics(X).mean(axis=0) - case.p.statistics_mean
    spread = np.sqrt(np.diag(case.p.statistics_covariance) / n_samples)
    assert np.all(np.abs(error) < 4.5 * spread)
    assert_array_equal(case.p.sample(n_samples, random_state=1), X)


def test_no_rows(case):
    X = case.p.sample(0)
    assert X.shape == (0, case.p.n_features)
    assert case.p.logpdf(X).shape == case.p.log_base_measure(X).shape == (0,)


def test_divergence_from_another_family_is_refused(case):
    other = Bernoulli(0.5) if isinstance(case.p, Poisson) else Poisson(1)
    with pytest.raises(TypeError, match="other must be of the same family"):
        case.p.kl_divergence(other)


def test_distributions_are_immutable(case):
    with pytest.raises(AttributeError, match="immutable"):
        case.p.n_features = 5
    before = case.p.statistics_mean.copy()
    for array in (case.p.natural_parameters, case.p.statistics_mean):
        if array.flags.writeable:
            array += 1
    assert_array_equal(case.p.statistics_mean, before)


def test_worked_example():
    gaussian = Gaussian(1.5, 0.8)
    assert_allclose(gaussian.statistics_mean, [1.5, 3.05])
    assert_allclose(gaussian.statistics_covariance, [[0.8, 2.4], [2.4, 8.48]])


def test_a_users_family_gets_its_support_checked():
    assert_array_equal(Geometric(0.5).logpdf([-1, 0.5]), -np.inf)
    with pytest.raises(ValueError, match="X must lie in the support of Geometric"):
        Geometric.from_data([3, -1])
