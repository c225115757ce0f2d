import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, gammaln, log_softmax, softmax

from sklearn_dens.distributions import (
    Bernoulli,
    Categorical,
    Poisson,
    binary_cross_entropy,
    binary_cross_entropy_gradient,
    cross_entropy,
    cross_entropy_gradient,
    poisson_loss,
    poisson_loss_gradient,
)

pytestmark = pytest.mark.usefixtures("cpu_target")

INF = np.inf
sizes = st.sampled_from([0, 1, 2, 3, 4, 5, 7, 8, 9, 17])


def test_worked_example():
    logits, targets = [-2, 0.5, 30, 40], [1, 0, 0, 0]
    loss = binary_cross_entropy(logits, targets)
    assert_allclose(loss, [2.1269, 0.9741, 30, 40], atol=5e-5)
    gradient = binary_cross_entropy_gradient(logits, targets)
    assert_allclose(gradient, [-0.8808, 0.6225, 1, 1], atol=5e-5)


@given(sizes)
def test_elementwise_losses_match_their_formulas(n):
    rng = np.random.default_rng(n)
    z, t, k = rng.normal(0, 2, n), rng.random(n), rng.integers(0, 80, n) / 2
    assert_allclose(binary_cross_entropy(z, t), np.logaddexp(0, z) - t * z, rtol=1e-13)
    assert_allclose(binary_cross_entropy_gradient(z, t), expit(z) - t, atol=1e-15)
    assert_allclose(poisson_loss(z, k), np.exp(z) - k * z + gammaln(k + 1), rtol=1e-13)
    assert_allclose(poisson_loss_gradient(z, k), np.exp(z) - k, rtol=1e-14)


@given(sizes, st.integers(1, 9))
def test_cross_entropy_matches_its_formula(n, n_classes):
    rng = np.random.default_rng([n, n_classes])
    z = rng.integers(-6, 6, (n, n_classes)) / 2  # with ties for the top
    classes, soft = rng.integers(0, n_classes, n), rng.dirichlet([1] * n_classes, n)
    for targets, t in [(classes, np.eye(n_classes)[classes]), (soft, soft)]:
        expected = -(t * log_softmax(z, axis=1)).sum(axis=1)
        assert_allclose(cross_entropy(z, targets), expected, rtol=1e-13)
        gradient = cross_entropy_gradient(z, targets)
        assert_allclose(gradient, softmax(z, axis=1) - t, atol=1e-15)


def test_large_inputs_are_right_in_every_chunk():
    rng = np.random.default_rng(0)
    z, t = rng.normal(size=200_001), rng.integers(0, 2, 200_001)
    expected = np.logaddexp(0, z) - t * z
    assert_allclose(binary_cross_entropy(z, t), expected, rtol=1e-12)
    assert_allclose(cross_entropy(np.c_[0 * z, z], t), expected, rtol=1e-12)
    assert_allclose(poisson_loss(z, t), np.exp(z) - t * z, rtol=1e-12)


@pytest.mark.parametrize("z", [20.0, 40.0, 700.0])
def test_confident_right_predictions_keep_their_digits(z):
    loss, gap = np.log1p(np.exp(-z)), expit(-z)
    assert_allclose(binary_cross_entropy([z, -z], [1, 0]), loss, rtol=1e-12)
    gradient = binary_cross_entropy_gradient([z, -z], [1, 0])
    assert_allclose(gradient, [-gap, gap], rtol=1e-12)
    assert_allclose(cross_entropy([1e9, 1e9 + z], 1), loss, rtol=1e-12)
    assert_allclose(cross_entropy_gradient([0, z], 1), [gap, -gap], rtol=1e-12)


def test_extreme_logits():
    z, t = [1e308, -1e308, INF, INF, -INF, -INF], [0, 1, 0, 1, 0, 1]
    assert_array_equal(binary_cross_entropy(z, t), [1e308, 1e308, INF, 0, 0, INF])
    assert_array_equal(binary_cross_entropy_gradient(z, t), [1, -1, 1, 0, 0, -1])
    z, t = [[1e308, -1e308], [0, -INF], [0, -INF], [1e150, 0]], [0, 0, 1, 1]
    assert_array_equal(cross_entropy(z, t), [0, 0, INF, 1e150])
    assert_array_equal(cross_entropy_gradient(z, t), [[0, 0], [0, 0], [1, -1], [1, -1]])
    z, k = [-INF, -INF, -1e150, 710, INF, INF], [0, 1, 1, 3, 0, 1e300]
    assert_array_equal(poisson_loss(z, k), [0, INF, 1e150, INF, INF, INF])
    assert_array_equal(poisson_loss_gradient(z, k), [0, -1, -1, INF, INF, INF])


def test_poisson_loss_keeps_its_digits_at_large_counts():
    z, k = np.log(1e12), 10**12 + 10**6
    with mp.workdps(50):
        expected = float(mp.exp(z) - k * mp.mpf(z) + mp.loggamma(k + 1))
    assert_allclose(poisson_loss(z, k), expected, rtol=1e-10)


def test_losses_are_negative_log_masses():
    for z in (-900.0, -1.0, 45.0):
        for loss, distribution in [
            (binary_cross_entropy(z, [0, 1]), Bernoulli.from_logits(z)),
            (cross_entropy([[2, z]] * 2, [0, 1]), Categorical.from_logits([2, z])),
            (poisson_loss(z, [0, 1]), Poisson.from_log_rate(z)),
        ]:
            assert_allclose(loss, -distribution.logpdf([0, 1]), rtol=1e-13)


def test_shapes():
    z = np.asfortranarray(np.random.default_rng(0).normal(size=(2, 3, 4)))
    assert_allclose(binary_cross_entropy(z, [0, 0, 0, 0]), np.logaddexp(0, z))
    assert_allclose(cross_entropy(z, np.zeros((2, 3))), -log_softmax(z, axis=2)[..., 0])
    assert cross_entropy_gradient(z, np.zeros((2, 3))).shape == z.shape
    assert poisson_loss(0, 0) == 1


@pytest.mark.parametrize(
    ("loss", "first", "second", "message"),
    [
        (binary_cross_entropy, [np.nan], [0], "logits must be .* got nan"),
        (binary_cross_entropy, [0], [-1], "targets must be from 0 to 1, got -1"),
        (binary_cross_entropy, [0, 0], [0, 0, 0], "logits and targets must broadcast"),
        (poisson_loss, [np.nan], [0], "log_rate must be .* got nan"),
        (poisson_loss, [0], [-1], "counts must be from 0"),
        (cross_entropy, 0, 0, "logits must have shape"),
        (cross_entropy, [[INF, 0]], [0], "logits must be .* got inf"),
        (cross_entropy, [[-INF, -INF]], [0], "logits must hold a finite number"),
        (cross_entropy, [[0, 0]], [2], "targets must be from 0 to 1, got 2"),
        (cross_entropy, [[0, 0]], [0.5], "targets must be class indices, got 0.5"),
        (cross_entropy, [[0, 0]], [[1, 1]], "targets must sum to 1, got a sum of 2"),
        (cross_entropy, [[0, 0]], [0, 1], r"targets must have shape \(1,\)"),
    ],
)
def test_bad_input(loss, first, second, message):
    with pytest.raises(ValueError, match=message):
        loss(first, second)


def test_the_rate_is_right_to_rounding_up_to_overflow():
    z = np.linspace(-707, 709.78, 2001)
    assert_allclose(poisson_loss_gradient(z, 0), np.exp(z), rtol=1e-15)
