import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from sklearn_dens._native import gaussian
from sklearn_dens._native.threads import Workers


def problem(n, d, k, diagonal, spread=1.0):
    rng = np.random.default_rng([n, d, k])
    means = spread * rng.normal(size=(k, d))
    X = means[rng.integers(k, size=n)] + rng.normal(size=(n, d))
    whitening = rng.uniform(0.5, 2, (k, d))
    if not diagonal:
        below = np.tril(rng.normal(size=(k, d, d)), -1) / d
        whitening = below + whitening[:, None] * np.eye(d)
    return X, (rng.normal(size=k), means, whitening)


def plain(X, log_constants, means, whitening):
    formula = "kj,nkj->nkj" if whitening.ndim == 2 else "kij,nkj->nki"
    z = np.einsum(formula, whitening, X[:, None] - means)
    return z, log_constants - (z**2).sum(axis=2) / 2


problems = st.builds(
    problem,
    n=st.sampled_from([1, 2, 7, 8, 15, 16, 17, 32, 33, 159, 160, 161, 500]),
    d=st.sampled_from([1, 2, 3, 4, 5, 8, 9, 33]),
    k=st.sampled_from([1, 2, 5]),
    diagonal=st.booleans(),
    spread=st.sampled_from([0.1, 1.0, 30.0]),
)


@given(problems)
def test_density_and_responsibilities_match_plain_formulas(cpu_target, case):
    X, model = case
    _, joint = plain(X, *model)
    log_density = gaussian.log_mixture_density(X, *model, Workers())
    assert_allclose(log_density, logsumexp(joint, axis=1), rtol=1e-13, atol=1e-13)
    shares = gaussian.responsibilities(X, *model, Workers())
    assert_allclose(shares, softmax(joint, axis=1), rtol=1e-11, atol=1e-300)


@given(problems, st.booleans())
def test_statistics_match_plain_sums(cpu_target, case, weighted):
    X, model = case
    weights = np.geomspace(0.1, 10, len(X)) if weighted else np.ones(len(X))
    z, joint = plain(X, *model)
    shares = softmax(joint, axis=1) * weights[:, None]
    terms = np.concatenate([np.ones_like(z[..., :1]), z], axis=2)
    if model[2].ndim == 2:
        expected = np.einsum("nk,nki->ki", shares, np.dstack([terms, z**2]))
    else:
        expected = np.einsum("nk,nki,nkj->kij", shares, terms, terms)
    log_likelihood, sums = gaussian.mixture_statistics(
        X, weights if weighted else None, *model, Workers()
    )
    assert_allclose(log_likelihood, weights @ logsumexp(joint, axis=1), rtol=1e-12)
    assert_allclose(sums, expected, rtol=0, atol=1e-10 * weights.sum())


@pytest.mark.parametrize("diagonal", [False, True])
def test_threads_and_waves_do_not_change_the_statistics(diagonal, monkeypatch):
    X, model = problem(30_001, 9, 5, diagonal)
    weights = np.linspace(1, 2, len(X))
    one, three = (
        gaussian.mixture_statistics(X, weights, *model, Workers(n)) for n in (1, 3)
    )
    assert one[0] == three[0]
    assert_array_equal(one[1], three[1])
    monkeypatch.setattr(gaussian, "_LONGEST_WAVE", 1e5)
    waves = gaussian.mixture_statistics(X, weights, *model, Workers(1))
    assert_allclose(waves[0], one[0], rtol=1e-13)
    assert_allclose(waves[1], one[1], atol=1e-8)


@pytest.mark.parametrize("diagonal", [False, True])
def test_an_offset_costs_no_digits(cpu_target, diagonal):
    X, (constants, means, whitening) = problem(40, 3, 2, diagonal)
    X, means = np.round(X * 64) / 64, np.round(means * 64) / 64
    near, far = (
        gaussian.log_mixture_density(X + c, constants, means + c, whitening, Workers())
        for c in (0, 1.7e9)
    )
    assert_array_equal(near, far)


@pytest.mark.parametrize("k", [1, 2])
def test_overflow_gives_minus_infinity_and_the_nearest_component(cpu_target, k):
    X = np.array([[1e308, -1e308], [0.0, 0.0], [1e170, 0.0]])
    whitening = np.array([[[1e150, 0], [1e150, 1e150]], [[4, 0], [4, 4]]])[-k:]
    model = np.zeros(k), np.zeros((k, 2)), whitening
    log_density = gaussian.log_mixture_density(X, *model, Workers())
    assert_allclose(log_density, [-np.inf, np.log(k), -np.inf])
    assert_array_equal(gaussian.responsibilities(X, *model, Workers())[::2, -1], 1)


def test_mismatched_shapes_are_refused():
    X, model = problem(5, 3, 2, False)
    with pytest.raises(ValueError, match="2 components in 2 dimensions"):
        gaussian.log_mixture_density(X[:, :2], *model, Workers())


@pytest.mark.parametrize("d", [1, 2, 7, 33])
def test_factors_match_lapack(cpu_target, d):
    halves = np.random.default_rng(d).normal(size=(3, d, 2 * d))
    matrices = halves @ halves.transpose(0, 2, 1)
    roots, inverses = gaussian.cholesky_and_inverse(matrices)
    assert_allclose(roots, np.linalg.cholesky(matrices), atol=1e-12)
    assert_allclose(inverses, np.linalg.inv(roots), atol=1e-12)
