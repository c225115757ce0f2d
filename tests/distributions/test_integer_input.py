"""Integer arrays take quicker paths, which must give what floats give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammaln

from sklearn_dens.distributions import (
    Bernoulli,
    Binomial,
    Categorical,
    Multinomial,
    Poisson,
)

FAMILIES = [
    Bernoulli([0.2, 0.7]),
    Binomial([9, 30], [0.2, 0.7]),
    Categorical([[0.2, 0.8], [0.1, 0.3, 0.6]]),
    Multinomial(20, [0.1, 0.3, 0.6]),
    Poisson([3, 1e17]),
]


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
@pytest.mark.parametrize("n_rows", [1, 37, 5000])
def test_integers_equal_floats(cpu_target, family, n_rows):
    X = family.sample(n_rows, 0)
    weights = np.random.default_rng(0).random(n_rows)
    for w in (None, weights):
        whole, real = (
            family.from_data(rows, w, **family.fixed_parameters)
            for rows in (X, X * 1.0)
        )
        assert_allclose(whole.mean, np.average(X * 1.0, axis=0, weights=w))
        assert_allclose(whole.logpdf(X), real.logpdf(X * 1.0))
    X[-1, 0] = -1
    assert family.logpdf(X)[-1] == family.log_base_measure(X)[-1] == -np.inf
    with pytest.raises(ValueError, match=r"whole numbers.*got -1"):
        family.from_data(X, **family.fixed_parameters)


@pytest.mark.parametrize("n_rows", [5, 500])
def test_base_measures_with_and_without_a_table(n_rows):
    counts = Multinomial(20, [0.3, 0.7]).sample(n_rows, 0)
    factorials = gammaln(counts + 1).sum(axis=1)
    for family, X, expected in [
        (Poisson([1, 1]), counts, -factorials),
        (Multinomial(20, [0.5, 0.5]), counts, gammaln(21) - factorials),
        (Binomial(20, 0.5), counts[:, :1], gammaln(21) - factorials),
    ]:
        assert_allclose(family.log_base_measure(X), expected, atol=1e-13)
