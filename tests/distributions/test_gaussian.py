import tracemalloc

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_dens.distributions import Gaussian, _covariance

MEAN = np.array([0.5, -1, 2])
FULL = np.array([[1.5, 0.6, -0.4], [0.6, 1, 0.3], [-0.4, 0.3, 0.8]])
FORMS = {"full": FULL, "diag": np.array([2, 0.5, 1.25]), "spherical": 0.7}
A = np.array([[1, 0, 2], [1, -1, 0.5]])
X = np.random.default_rng(0).normal(size=(20, 3)) * 3


def as_matrix(covariance, d=3):
    return covariance if np.ndim(covariance) == 2 else covariance * np.eye(d)


def assert_moments(gaussian, mean, covariance, atol=1e-13):
    assert_allclose(gaussian.mean, mean, rtol=0, atol=atol)
    assert_allclose(gaussian.covariance, covariance, rtol=0, atol=atol)
    # The density comes from a factor that is stored apart from the covariance.
    expected = stats.multivariate_normal(gaussian.mean, gaussian.covariance)
    assert_allclose(
        gaussian.logpdf(gaussian.mean + 1), expected.logpdf(gaussian.mean + 1)
    )


@pytest.fixture(params=FORMS)
def form(request):
    return request.param


@pytest.fixture
def gaussian(form):
    return Gaussian(MEAN, FORMS[form])


@pytest.fixture
def S(form):
    return as_matrix(FORMS[form])


def test_density_and_its_derivatives(gaussian, S, form, cpu_target):
    reference, precision = stats.multivariate_normal(MEAN, S), np.linalg.inv(S)
    assert gaussian.covariance_type == form
    assert_allclose(gaussian.logpdf(X), reference.logpdf(X), rtol=1e-13)
    assert_allclose(gaussian.entropy(), reference.entropy())
    assert_allclose(gaussian.variance, np.diag(S))
    assert_allclose(gaussian.precision, precision)
    distances = np.sum((X - MEAN) @ precision * (X - MEAN), axis=1)
    assert_allclose(gaussian.mahalanobis(X), distances)
    assert_allclose(gaussian.logpdf_gradient(X), (MEAN - X) @ precision)
    assert_allclose(gaussian.logpdf_hessian(), -precision)


def test_from_precision(form, S):
    gaussian = Gaussian.from_precision(MEAN, FORMS[form])
    assert gaussian.covariance_type == form
    assert_moments(gaussian, MEAN, np.linalg.inv(S))


def test_samples_follow_the_density(gaussian, S):
    draws = gaussian.sample(30_000, 0)
    assert_allclose(draws.mean(axis=0), MEAN, atol=0.03)
    assert_allclose(np.cov(draws.T), S, atol=0.05)
    assert stats.kstest(gaussian.mahalanobis(draws), stats.chi2(3).cdf).pvalue > 0.01


def test_worked_geometry():
    gaussian = Gaussian([1, -0.5], [[2, 1.2], [1.2, 1]])
    variances, axes = gaussian.principal_axes()
    assert_allclose(variances, [2.8, 0.2])
    assert_allclose(axes, np.array([[3, 2], [-2, 3]]) / np.sqrt(13))
    assert_allclose(gaussian.mahalanobis([2.5, 1]), 2.4107, atol=5e-5)
    outline = gaussian.ellipse(0.9, 7)
    assert_allclose(gaussian.mahalanobis(outline), [stats.chi2(2).ppf(0.9)] * 7)
    assert_allclose(outline[:-1].mean(axis=0), gaussian.mean)


@pytest.mark.parametrize("exponents", [(-12, 0, 12), (0, 150, -150), (0, 0, 0)])
def test_principal_axes_of_unlike_columns(exponents):
    c = 10.0 ** np.array(exponents)
    covariance = FULL * np.outer(c, c)
    variances, axes = Gaussian(MEAN, covariance).principal_axes()
    with mpmath.workdps(700):
        values, vectors = mpmath.eigsy(mpmath.matrix(covariance))
    assert_allclose(variances, [float(v) for v in values][::-1], rtol=1e-13)
    cosines = axes[::-1] @ np.array(vectors.tolist(), float)
    assert_allclose(np.abs(cosines), np.eye(3), atol=1e-14)


def test_principal_axes_of_independent_columns():
    variances, axes = Gaussian(MEAN, [1, 3, 2]).principal_axes()
    assert_allclose(variances, [3, 2, 1])
    assert_allclose(axes, np.eye(3)[[1, 2, 0]])
    assert_allclose(Gaussian(0, 2).principal_axes()[0], [2])


def test_worked_conditional_and_marginal():
    gaussian = Gaussian(MEAN, FULL)
    assert_moments(gaussian.conditional([1, 2], [-0.2, 1.5]), 1.5845, 0.6662, 5e-5)
    density = np.exp(gaussian.marginal([1, 2]).logpdf([0.3, 2.4]))
    assert_allclose(density, 0.081130, rtol=0, atol=5e-7)


def test_worked_posterior():
    posterior = Gaussian([0, 1], [[1, 0.5], [0.5, 2]]).posterior(
        [[1, 0], [1, -1], [0.5, 2]], [0.2, 0, -1], [0.25, 1, 0.1], [0.5, -1, 1.2]
    )
    covariance = [[0.1467, -0.0308], [-0.0308, 0.0305]]
    assert_moments(posterior, [0.1997, 1.0543], covariance, 5e-5)


def test_worked_statistics():
    gaussian = Gaussian(1.5, 0.8)
    assert_allclose(gaussian.statistics_mean, [1.5, 3.05])
    assert_allclose(gaussian.statistics_covariance, [[0.8, 2.4], [2.4, 8.48]])


@pytest.mark.parametrize("covariance", [[1e6, 1e-6], np.diag([1e6, 1e-6])])
def test_columns_of_unlike_scale(covariance):
    log_density = Gaussian([0, 0], covariance).logpdf([0, 0.003])
    assert_allclose(log_density, -6.337877066409, rtol=0, atol=1e-12)


@pytest.mark.parametrize(("known", "rest"), [([2, 0], [1]), ([-2], [0, 2])])
def test_density_is_marginal_times_conditional(gaussian, form, known, rest):
    marginal = gaussian.marginal(known)
    for x in X[:3]:
        conditional = gaussian.conditional(known, x[known])
        product = marginal.logpdf(x[known]) + conditional.logpdf(x[rest])
        assert_allclose(product, gaussian.logpdf(x))
        assert conditional.covariance_type == marginal.covariance_type == form


def test_affine(gaussian, S):
    assert_moments(gaussian.affine(A, [1, 2]), A @ MEAN + [1, 2], A @ S @ A.T)
    assert_moments(gaussian.affine([1, 1, 1]), MEAN.sum(), S.sum())


@pytest.mark.parametrize(
    "matrix", [[[0.1, 0.2, 0.3], [0.3, 0.6, 0.9]], [[0, 0, 0]], X[:4]]
)
def test_singular_affine_map_is_refused(gaussian, matrix):
    with pytest.raises(ValueError, match="A must have independent rows"):
        gaussian.affine(matrix)


@pytest.mark.parametrize("other", FORMS)
def test_sum_and_divergence(gaussian, S, form, other):
    second, T = Gaussian(X[0], 3 * FORMS[other]), 3 * as_matrix(FORMS[other])
    total = gaussian + second
    assert_moments(total, MEAN + X[0], S + T)
    assert total.covariance_type == min(form, other, key=list(FORMS).index)
    ratio, gap = np.linalg.solve(T, S), MEAN - X[0]
    expected = np.trace(ratio) - 3 - np.log(np.linalg.det(ratio))
    expected += gap @ np.linalg.solve(T, gap)
    assert gaussian.kl_divergence(second) == pytest.approx(expected / 2, rel=1e-12)
    assert gaussian.kl_divergence(gaussian) == 0


def test_divergence_keeps_its_digits(form):
    near = Gaussian(MEAN + 1.7e9, FORMS[form] * (1 + 1e-7))
    divergence = Gaussian(MEAN + 1.7e9, FORMS[form]).kl_divergence(near)
    assert_allclose(divergence, 3e-14 / 4, rtol=1e-6)
    narrow, wide = (Gaussian(MEAN, FORMS[form] * size) for size in (1e-300, 1e300))
    assert_allclose(narrow.kl_divergence(wide), 1.5 * (600 * np.log(10) - 1))
    assert wide.kl_divergence(narrow) == np.inf


@pytest.mark.parametrize("noise", [0.3, np.array([0.3, 2]), FULL[:2, :2]])
def test_linear_model(gaussian, S, noise):
    b, y = np.array([1, -2]), np.array([0.3, 4])
    total = A @ S @ A.T + as_matrix(noise, 2)
    assert_moments(gaussian.evidence(A, b, noise), A @ MEAN + b, total)
    joint = np.block([[S, S @ A.T], [A @ S, total]])
    assert_moments(gaussian.joint(A, b, noise), np.append(MEAN, A @ MEAN + b), joint)
    gain = S @ A.T @ np.linalg.inv(total)
    mean = MEAN + gain @ (y - A @ MEAN - b)
    assert_moments(gaussian.posterior(A, b, noise, y), mean, S - gain @ A @ S)


@pytest.mark.parametrize("noise", [[1e-24, 1], [1, 1e-24], [1e24, 1]])
def test_posterior_with_extreme_noise(noise):
    posterior = Gaussian(MEAN, FULL).posterior(A, 0, noise, [1, 2])
    with mpmath.workdps(80):
        B, prior = mpmath.matrix(A), mpmath.matrix(FULL) ** -1
        weighted = B.T * mpmath.diag(noise) ** -1
        covariance = (prior + weighted * B) ** -1
        mean = covariance * (
            prior * mpmath.matrix(MEAN) + weighted * mpmath.matrix([1, 2])
        )
    assert_allclose(posterior.mean, np.array(mean.tolist(), float).ravel(), atol=1e-13)
    assert_allclose(
        posterior.covariance, np.array(covariance.tolist(), float), atol=1e-13
    )


def test_natural_and_moment_forms(gaussian, S):
    natural, fixed = gaussian.natural_parameters, gaussian.fixed_parameters
    assert_moments(Gaussian.from_natural(natural, **fixed), MEAN, S)
    assert_moments(Gaussian.from_moments(gaussian.statistics_mean, **fixed), MEAN, S)
    linear = gaussian.sufficient_statistics(X) @ natural + gaussian.log_base_measure(X)
    assert_allclose(linear - gaussian.log_normalizer(), gaussian.logpdf(X))

    for i, step in enumerate(1e-6 * np.eye(len(natural))):
        up, down = (Gaussian.from_natural(natural + s, **fixed) for s in (step, -step))
        slope = (up.log_normalizer() - down.log_normalizer()) / 2e-6
        assert_allclose(slope, gaussian.statistics_mean[i], atol=1e-7)
        curvature = (up.statistics_mean - down.statistics_mean) / 2e-6
        assert_allclose(curvature, gaussian.statistics_covariance[i], atol=1e-6)


def test_from_data_far_from_zero(form):
    rows, weights = np.round(X), np.arange(20)
    fitted = Gaussian.from_data(rows + 1.7e9, weights, covariance_type=form)
    S = np.cov(rows.T, fweights=weights, ddof=0)
    expected = {"full": S, "diag": np.diag(S), "spherical": np.trace(S) / 3}[form]
    assert_allclose(fitted.covariance, as_matrix(expected), rtol=1e-13)
    assert_allclose(fitted.mean - 1.7e9, weights @ rows / 190, atol=2e-7)


@given(st.lists(st.integers(-150, 150), min_size=3, max_size=3))
def test_units_do_not_matter(exponents):
    c = 10.0 ** np.array(exponents)
    plain, scaled = Gaussian(MEAN, FULL), Gaussian(MEAN * c, FULL * np.outer(c, c))
    assert_allclose(scaled.logpdf(X * c) + np.log(c).sum(), plain.logpdf(X))
    assert_allclose(scaled.precision * np.outer(c, c), plain.precision)
    assert_moments(scaled.affine(np.diag(1 / c)), MEAN, FULL)
    assert_moments(plain.affine(np.diag(c)).affine(A / c), A @ MEAN, A @ FULL @ A.T)
    for derive in (
        lambda g, c: g.conditional([2, 1], c[[2, 1]]),
        lambda g, c: g.posterior(A / c, 0, 0.5, [1, 2]).marginal(0),
    ):
        expected = derive(plain, np.ones(3))
        result = derive(scaled, c).affine(1 / c[0])
        assert_moments(result, expected.mean, expected.covariance)


def test_overflowing_distance_is_minus_infinity(form, cpu_target):
    gaussian = Gaussian(MEAN, FORMS[form] * 1e-200)
    far = [[1e300, 1e300, -1e300], [1e100, 0, 0]]
    assert_array_equal(gaussian.logpdf(far), -np.inf)
    assert_array_equal(gaussian.mahalanobis(far), np.inf)


@pytest.mark.parametrize("covariance", [2.0, np.full(10_000, 2.0)])
def test_independent_columns_build_no_matrix(covariance):
    tracemalloc.start()
    try:
        gaussian = Gaussian(np.zeros(10_000), covariance)
        draws = gaussian.sample(3, 0)
        log_density = gaussian.logpdf(draws)
        gaussian.logpdf_gradient(draws)
        gaussian.kl_divergence(gaussian + gaussian)
        gaussian.conditional(np.arange(5000), draws[0, :5000]).entropy()
        Gaussian.from_natural(gaussian.natural_parameters, **gaussian.fixed_parameters)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20e6
    assert_allclose(log_density, stats.norm(0, 2**0.5).logpdf(draws).sum(axis=1))


@pytest.mark.parametrize(
    ("mean", "covariance", "message"),
    [
        ([], 1, "mean must have length"),
        ([0, np.inf], 1, "mean must be finite"),
        ([0, 0], [1, 1, 1], r"covariance must be a number, or have shape \(2,\)"),
        ([0, 0], [1, 0], "positive definite, got 0"),
        ([0, 0], np.nan, "covariance must be finite"),
        ([0, 0], [[1, 2], [2, 1]], "positive definite"),
        ([0, 0], np.outer([0.7, 0.1], [0.7, 0.1]), "positive definite"),
        ([0, 0], [[1e-20, 5e-21], [0, 1e-20]], "symmetric"),
    ],
)
def test_bad_parameters(mean, covariance, message):
    with pytest.raises(ValueError, match=message):
        Gaussian(mean, covariance)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: g.marginal([]), "indices"),
        (lambda g: g.marginal([3]), "from -3 to 2"),
        (lambda g: g.marginal([2, -1]), "distinct"),
        (lambda g: g.marginal([True, False, True]), "integers"),
        (lambda g: g.conditional([0, 1, 2], MEAN), "leave at least one"),
        (lambda g: g.conditional([0], [1, 2]), "values must have length 1"),
        (lambda g: g.affine(A.T), r"A must have shape \(n_outputs, 3\)"),
        (lambda g: g.affine(A, MEAN), "b must"),
        (lambda g: g.affine(A * 1e200), "beyond float64's range"),
        (lambda g: g.evidence(A, 0, -1), "noise_covariance"),
        (lambda g: g.posterior(A, 0, 1, MEAN), "y must have length 2"),
        (lambda g: g + Gaussian(0, 1), "3 columns"),
        (lambda g: g + 1, "unsupported operand"),
        (lambda g: g.kl_divergence(Gaussian(0, 1)), "same family and size"),
        (lambda g: g.from_precision(0, 1e-320), "inverse must be finite"),
        (lambda g: g.ellipse(), "2 columns"),
        (lambda g: g.marginal([0, 1]).ellipse(1), "probability"),
        (lambda g: g.from_natural([1, -1, 3]), r"length d \+ d \* d"),
        (lambda g: g.from_natural([1, 1]), "positive definite"),
        (lambda g: g.from_moments([2, 3]), "positive definite"),
        (lambda g: g.from_data(X[:2]), "covariance of X must be positive definite"),
        (lambda g: g.from_data(X, covariance_type="tied"), "covariance_type"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(Gaussian(MEAN, FULL))


def test_a_large_factor_is_inverted_by_halves(monkeypatch):
    monkeypatch.setattr(_covariance, "_INVERTED_AT_ONCE", 3)
    covariance = np.cov(np.random.default_rng(0).normal(size=(13, 40)))
    precision = Gaussian(np.zeros(13), covariance).precision
    assert_allclose(precision @ covariance, np.eye(13), atol=1e-13)
