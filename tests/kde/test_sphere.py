import numpy as np
import pytest
from kde_oracle import assert_within
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

from sklearn_dens import ParzenKDE
from sklearn_dens._data.sphere import from_unit_vectors, to_unit_vectors
from sklearn_dens.distributions import SphericalKernelMixture

POLES_AND_DATE_LINE = [[np.pi / 2, 0], [-np.pi / 2, 2], [0, np.pi], [0.3, -np.pi]]


def uniform(n, rng):
    return np.column_stack(
        [np.arcsin(rng.uniform(-1, 1, n)), rng.uniform(-np.pi, np.pi, n)]
    )


def on_globe(bandwidth="auto", **parameters):
    return ParzenKDE(bandwidth, metric="haversine", **parameters)


@pytest.mark.parametrize("bandwidth", [0.01, 0.4, 30])
def test_the_kernel_is_von_mises_fisher(bandwidth):
    rng = np.random.default_rng(0)
    X, weights, scales = (
        uniform(30, rng),
        rng.uniform(1, 3, 30),
        rng.uniform(0.5, 3, 30),
    )
    vectors = to_unit_vectors(X)
    terms = np.array([
        stats.vonmises_fisher(vector, (bandwidth * scale) ** -2).logpdf(vectors)
        for vector, scale in zip(vectors, scales, strict=True)
    ])  # fmt: skip
    mixture = SphericalKernelMixture(X, bandwidth, weights, scales=scales)
    expected = logsumexp(terms, b=weights[:, None] / weights.sum(), axis=0)
    assert_within(mixture.logpdf(X), expected, 1e-9)


@pytest.mark.parametrize("bandwidth", ["auto", 0.3])
def test_leaving_one_out(bandwidth):
    rng = np.random.default_rng(0)
    X, weights = (
        rng.standard_t(2, (150, 2)).clip(-30, 30) / 20,
        rng.integers(3, size=150),
    )
    model = on_globe(bandwidth).fit(X, sample_weight=weights)
    whole = model.distribution_
    for i, found in enumerate(model.score_leave_one_out()[:6]):
        left = np.maximum(whole.weights - (np.arange(150) == i), 0)
        rest = SphericalKernelMixture(**whole._arguments() | {"weights": left})
        assert_within(found, rest.logpdf(X[i]), 1e-9)


def test_uniform_places_have_a_uniform_density():
    rng = np.random.default_rng(0)
    model = on_globe().fit(uniform(20000, rng))
    densities = np.exp(model.score_samples([*POLES_AND_DATE_LINE, *uniform(500, rng)]))
    assert_allclose(densities, 1 / (4 * np.pi), rtol=0.15)


@pytest.mark.parametrize("rule", ["auto", "loo"])
@pytest.mark.parametrize("centre", [[0, 0, 1], [-1, 0, 0]], ids=["pole", "date line"])
@pytest.mark.parametrize("concentration", [3, 1e8])
def test_a_cluster_anywhere_and_of_any_size(rule, centre, concentration):
    truth = stats.vonmises_fisher(centre, concentration, seed=0)
    X, fresh = truth.rvs(1000), truth.rvs(2000)
    model = on_globe(rule).fit(from_unit_vectors(X))
    assert_allclose(
        model.score(from_unit_vectors(fresh)), truth.logpdf(fresh).mean(), atol=0.08
    )


def test_it_integrates_to_one_and_draws_follow_it():
    rng = np.random.default_rng(0)
    model = on_globe().fit(rng.standard_t(3, (40, 2)).clip(-5, 5) * [0.3, 1])
    heights, longitudes = np.meshgrid(*[(np.arange(400) + 0.5) / 200 - 1] * 2)
    cells = np.column_stack([np.arcsin(heights.ravel()), np.pi * longitudes.ravel()])
    masses = np.exp(model.score_samples(cells)) * 4 * np.pi / len(cells)
    assert_allclose(masses.sum(), 1, atol=1e-3)
    draws, cells = to_unit_vectors(model.sample(50000, 0)), to_unit_vectors(cells)
    assert_allclose(draws.mean(axis=0), masses @ cells, atol=0.01)
    assert_allclose(draws.T @ draws / 50000, (cells.T * masses) @ cells, atol=0.01)


def test_degrees_give_the_same_density():
    X = np.random.default_rng(0).standard_t(3, (200, 2)).clip(-9, 9) / 10 + [0.5, 3.1]
    radians, degrees = on_globe().fit(X), on_globe(period=360).fit(np.degrees(X))
    assert_allclose(
        degrees.score_samples(np.degrees(X)), radians.score_samples(X), 1e-5
    )
    assert_allclose(degrees.bandwidth_, np.degrees(radians.bandwidth_), 1e-5)
    assert_allclose(degrees.sample(9, 0), np.degrees(radians.sample(9, 0)), 1e-4)
    again = on_globe(degrees.bandwidth_, period=360).fit(np.degrees(X))
    assert_allclose(again.bandwidth_, degrees.bandwidth_)


@pytest.mark.parametrize(
    "X", [[[1, 2]], [[1, 2]] * 9, [[np.pi / 2, j] for j in range(5)]]
)
def test_a_single_place(X):
    model = on_globe().fit(X)
    near, far = model.score_samples([X[0], [-1, 0]])
    assert 20 > near > 0 > far > -10


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({}, [[51.5, 0], [48.9, 2.4]], "degrees"),
        ({"bandwidth": 0.1}, [[51.5, 0]], "degrees"),
        ({}, [[0, 0, 0]], "two columns"),
        ({"bandwidth": "scott"}, [[0, 0]], "'auto', 'loo'"),
        ({"bandwidth": [1, 2]}, [[0, 0]], "one angle"),
        ({"bandwidth": -1}, [[0, 0]], "bandwidth"),
        ({"kernel": "box"}, [[0, 0]], "kernel='gaussian'"),
        ({"bounds": (0, 1)}, [[0, 0]], "no bounds"),
        ({"period": 0}, [[0, 0]], "period"),
    ],
)
def test_what_has_no_meaning_on_the_sphere_is_refused(parameters, X, message):
    with pytest.raises(ValueError, match=message):
        on_globe(**parameters).fit(X)


@pytest.mark.parametrize("period", [2 * np.pi, 360])
def test_a_region_on_the_date_line_is_a_cap(period):
    place, concentration = np.array([[0.1, 0.5]]) * period, 25
    kernel = SphericalKernelMixture(place, period / (2 * np.pi) / 5, period=period)
    region = kernel.region(0.9)
    assert_allclose(region.volume, -2 * np.pi * np.log(0.1) / concentration, rtol=0.03)
    assert_allclose(region.contains(kernel.sample(20000, 1)).mean(), 0.9, atol=0.01)
    assert_allclose(kernel.mean[1] % period, period / 2, rtol=0.01)
