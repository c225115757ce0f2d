"""Every metric, against SciPy's distances and scikit-learn's estimators."""

import math
import pickle

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_t, uniform_direction
from sklearn.metrics.pairwise import haversine_distances
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import check_estimator

import sklearn_dens.dask as dd
from sklearn_dens import KNNClassifier, KNNDensity
from sklearn_dens.distributions import NearestNeighbor
from sklearn_dens.distributions._metrics import Cosine

FLAT = ["euclidean", "manhattan", "chebyshev", "minkowski", "seuclidean", "mahalanobis"]
METRICS = [*FLAT, "haversine", "cosine"]
each_metric = pytest.mark.parametrize("metric", METRICS)


def globe(rng, n):
    return np.c_[np.arcsin(rng.uniform(-1, 1, n)), rng.uniform(-np.pi, np.pi, n)]


def rows(metric, n, d=3, seed=0):
    rng = np.random.default_rng(seed)
    if metric == "haversine":
        return globe(rng, n)
    return (
        rng.normal(size=(n, d)) @ (np.eye(d) + rng.random((d, d)) * 3 / max(d, 3)) + 1
    )


def table(metric, queries, X):
    if metric == "haversine":
        return haversine_distances(queries, X)
    options = {
        "minkowski": {"p": 3},
        "seuclidean": {"V": X.var(axis=0, ddof=1)},
        "mahalanobis": {"VI": np.linalg.inv(np.cov(X.T))},
    }
    name = "cityblock" if metric == "manhattan" else metric
    return cdist(queries, X, name, **options.get(metric, {}))


@each_metric
@settings(max_examples=6)
@given(
    n=st.sampled_from([40, 900]), d=st.sampled_from([2, 3, 9, 20]), k=st.integers(1, 30)
)
def test_answers_equal_scikit_learn(cpu_target, metric, n, d, k):
    queries, X = np.split(rows(metric, n + 70, d), [70])
    y, distances = np.arange(n) % 3, table(metric, queries, X)
    theirs = KNeighborsClassifier(k, weights="distance", metric="precomputed")
    theirs.fit(np.abs(table(metric, X, X)), y)
    ours = KNNClassifier(k, "distance", metric=metric, p=3).fit(X, y)
    found, expected = ours.kneighbors(queries), theirs.kneighbors(distances)
    assert_allclose(found[0], expected[0], 1e-10, 1e-15)
    assert_array_equal(found[1], expected[1])
    assert_allclose(
        ours.predict_proba(queries), theirs.predict_proba(distances), 0, 1e-6
    )
    assert_array_equal(ours.kneighbors()[1], theirs.kneighbors()[1])
    radius = np.quantile(distances, 0.05)
    found = ours.radius_neighbors(queries, radius, return_distance=False)
    for indices, row in zip(found, distances, strict=True):
        assert_array_equal(indices, row.argsort()[: np.sum(row <= radius)])


@each_metric
def test_a_row_is_at_distance_zero_from_itself_and_within_its_own_radius(metric):
    X = rows(metric, 301, 11)
    model = KNNClassifier(metric=metric, p=3).fit(X, np.zeros(301))
    for i in range(0, 301, 30):
        distances, indices = model.kneighbors(X[[i]], 7)
        assert (distances[0, 0], indices[0, 0]) == (0, i)
        for radius, size in (
            (distances[0, -1], 7),
            (np.nextafter(distances[0, -1], 0), 6),
        ):
            assert_array_equal(
                model.radius_neighbors(X[[i]], radius)[1][0], indices[0, :size]
            )


@each_metric
def test_weights_equal_repeated_rows_in_any_order_and_after_a_pickle(metric):
    rng = np.random.default_rng(0)
    X, counts, y = (
        rows(metric, 400).round(1),
        rng.integers(3, size=400),
        np.arange(400) % 3,
    )
    X = np.where(X == 0, 0.1, X).clip(-1.5, None)
    X[:, 0] = X[:, 0].clip(None, 1.5)
    repeated = rng.permutation(np.repeat(np.arange(400), counts))
    for model, method in (
        (KNNClassifier(6), "predict_proba"),
        (KNNDensity(6), "score_samples"),
    ):
        model.set_params(metric=metric, p=3)
        expected = getattr(model.fit(X[repeated], y[repeated]), method)(X)
        stored = pickle.loads(pickle.dumps(model.fit(X, y, counts)))
        assert_allclose(getattr(stored, method)(X), expected, atol=1e-9)


@each_metric
def test_dask_gives_the_same_answers(metric):
    X, y, weights = rows(metric, 300), np.arange(300) % 3, np.arange(300) % 4
    parts = [da.from_array(a, (110, -1)[: a.ndim]) for a in (X, y, weights)]
    queries = da.from_array(X[:30] * 0.99)
    for model, method in [
        (KNNClassifier(6, lambda r: 1 / (1 + r)), "predict_proba"),
        (KNNDensity(6), "score_samples"),
    ]:
        model.set_params(metric=metric, p=3)
        expected = getattr(model.fit(X, y, weights), method)(queries.compute())
        found = getattr(dd, method)(dd.fit(model, *parts), queries)
        assert_allclose(found.compute(), expected, atol=1e-10)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_learned_metrics_ignore_units_offsets_and_constant_columns(metric):
    X, y = rows(metric, 300).round(), np.arange(300) % 3
    moved = np.c_[X * [1e-5, 1e100, 0.1] + [51.5, 0, 7], np.full(300, 1.7e9)]
    expected = KNNClassifier(metric=metric).fit(X, y).predict_proba(X)
    model = KNNClassifier(metric=metric).fit(moved, y)
    assert_allclose(model.predict_proba(moved), expected, atol=1e-12)
    assert np.isfinite(model.predict_proba([[1e308, 0, -1e308, 0]])).all()


@pytest.mark.parametrize(
    ("parameters", "density"),
    [
        ({"metric": "chebyshev"}, 1 / 6),
        ({"p": math.inf}, 1 / 6),
        ({"metric": "manhattan"}, 4 / 27),
        ({"p": 1}, 4 / 27),
        ({}, 2 / 3 / (math.pi * 1.25)),
    ],
)
def test_a_density_uses_the_volume_of_its_own_ball(parameters, density):
    model = KNNDensity(2, **parameters).fit([[0, 0], [1, 0.5], [5, 5]])
    assert_allclose(np.exp(model.score_samples([[0, 0]])), density)


@pytest.mark.parametrize("metric", FLAT)
def test_every_metric_finds_a_uniform_density(metric):
    rng, sides = np.random.default_rng(0), np.array([1, 2, 3])
    model = KNNDensity(50, metric=metric, p=3).fit(rng.random((20_000, 3)) * sides)
    found = model.score_samples(rng.uniform(0.2, 0.8, (2000, 3)) * sides)
    assert found.mean() == pytest.approx(-np.log(6), abs=0.035)


def test_uniform_points_on_the_globe():
    rng = np.random.default_rng(0)
    X, pole = globe(rng, 20_000), np.pi / 2
    hard = [
        [pole, 0],
        [-pole, 2],
        [0, np.pi],
        [0, -np.pi],
        [np.radians(85), 1],
        [1, np.pi],
    ]
    found = KNNDensity(metric="haversine").fit(X).score_samples(hard)
    assert_allclose(4 * np.pi * np.exp(found), 1, atol=0.15)
    assert found[2] == found[3]
    found = KNNDensity(800, metric="haversine").fit(X).score_samples(globe(rng, 2000))
    assert_allclose(4 * np.pi * np.exp(found), 1, atol=0.15)


@pytest.mark.parametrize("d", [2, 3, 10, 800])
@pytest.mark.parametrize("angle", [1e-200, 1e-3, 0.3, 1.5, 3])
def test_area_of_a_cap(d, angle):
    top = math.sin(min(angle, math.pi / 2))
    integral = quad(
        lambda t: (math.sin(t * angle) / top) ** (d - 2), 0, 1, points=[0.99]
    )[0]
    rim = math.log(2) + (d - 1) / 2 * math.log(math.pi) - math.lgamma((d - 1) / 2)
    expected = rim + math.log(integral * angle) + (d - 2) * math.log(top)
    found = Cosine(d).log_volumes(np.array([2 * math.sin(angle / 2)]))
    assert_allclose(found, expected, 1e-9)


def check_proper(model, draws, log_proposal, atol):
    """Check the integral, and the spread of `sample`, by importance sampling."""
    ratios = np.exp(model.log_likelihood(draws) - log_proposal)
    assert ratios.mean() == pytest.approx(1, abs=atol)
    expected = np.average(np.cos(draws + 1), axis=0, weights=ratios)
    found = np.cos(model.sample(3000, random_state=0) + 1).mean(axis=0)
    assert_allclose(found, expected, atol=0.05)


@pytest.mark.parametrize("metric", FLAT[1:])
def test_proper_version_in_space(metric):
    X = rows(metric, 300) * 0.5
    wide = multivariate_t(
        X.mean(axis=0), 1.5 * np.cov(X.T) + 0.1 * np.eye(3), 4, seed=0
    )
    draws = wide.rvs(30_000)
    check_proper(KNNDensity(metric=metric, p=3).fit(X), draws, wide.logpdf(draws), 0.04)


@pytest.mark.parametrize(("n", "k"), [(1, 1), (200, 1), (200, 20), (2000, 3)])
def test_proper_version_on_the_globe(n, k):
    rng = np.random.default_rng(0)
    X = np.c_[np.pi / 2 - rng.rayleigh(0.5, n), rng.vonmises(np.pi, 1, n)]
    model = KNNDensity(k, metric="haversine").fit(X)
    check_proper(model, globe(rng, 40_000), -np.log(4 * np.pi), 0.04)


@pytest.mark.parametrize("d", [2, 4, 12])
def test_proper_version_of_directions(d):
    model = KNNDensity(metric="cosine").fit(
        np.random.default_rng(0).normal(0.3, 1, (300, d))
    )
    draws = uniform_direction.rvs(d, 40_000, random_state=0)
    check_proper(
        model, draws, math.lgamma(d / 2) - math.log(2 * math.pi ** (d / 2)), 0.04
    )
    assert_allclose(np.linalg.norm(model.sample(9), axis=1), 1)


def test_questions_at_the_date_line_near_a_pole():
    X = (
        np.random.default_rng(0)
        .normal([1.2, np.pi], 0.15, (300, 2))
        .clip(None, [1.57, 9])
    )
    places = KNNDensity(60, metric="haversine").fit(X).distribution_
    assert_allclose(places.mean % (2 * np.pi), [1.2, np.pi], atol=0.03)
    assert haversine_distances(places.modes()[:1], [[1.2, np.pi]]) < 0.15
    everywhere = globe(np.random.default_rng(1), 50_000)
    region = places.region(0.9)
    area = 4 * np.pi * region.contains(everywhere).mean()
    assert region.volume == pytest.approx(area, rel=0.1)
    with pytest.raises(NotImplementedError, match="Use the draws"):
        KNNDensity(metric="cosine").fit(X).distribution_.modes()


def test_multiples_of_a_row_and_longitudes_of_a_pole_are_copies():
    X = np.outer([1, 3, 7, 2.0**-900, 2.0**900], [1, 2, 5])
    assert not KNNDensity(1, metric="cosine").fit(X).kneighbors(X, 5)[0].any()
    X = np.c_[np.full(5, np.pi / 2), np.arange(5)]
    assert not KNNDensity(1, metric="haversine").fit(X).kneighbors(X, 5)[0].any()


@pytest.mark.parametrize("cls", [KNNClassifier, KNNDensity])
@pytest.mark.parametrize(
    ("metric", "row", "message"),
    [
        ("cosine", [0, 0], "row 1 of X is all zeros"),
        ("haversine", [51.5, -0.1], "latitude of 51.5.* in degrees"),
        ("haversine", [1.3, 103.8], "longitude of 103.8.* in degrees"),
    ],
)
def test_rows_that_a_metric_cannot_take(cls, metric, row, message):
    model = cls(1, metric=metric).fit([[1, 0], [0, 1]], [0, 1])
    with pytest.raises(ValueError, match=message):
        model.fit([[1, 1], row], [0, 1])
    with pytest.raises(ValueError, match=message):
        model.kneighbors([[1, 1], row])
    assert_array_equal(model.kneighbors([[0, 1]])[1], [[1]])


@pytest.mark.parametrize(
    ("parameters", "d", "message"),
    [
        ({"metric": "precomputed"}, 3, "metric must be one of .* got 'precomputed'"),
        ({"p": 0.5}, 3, r"p must be a number in \[1, inf\)"),
        ({"metric": "haversine"}, 3, "two columns, latitude and then longitude, got 3"),
        ({"metric": "cosine"}, 1, "at least two columns"),
    ],
)
def test_refused_metrics(parameters, d, message):
    with pytest.raises(ValueError, match=message):
        KNNDensity(**parameters).fit(np.ones((3, d)))


@pytest.mark.parametrize("scale", [None, [1, 1], [[1, 1], [0, 1]], [[1, 0], [0, 0]]])
def test_a_distribution_checks_its_scale(scale):
    with pytest.raises(ValueError, match="scale must be a lower triangle"):
        NearestNeighbor(np.eye(2), 1, metric="mahalanobis", scale=scale)


@pytest.mark.filterwarnings("ignore:The median sample_weight")
@pytest.mark.parametrize("metric", ["manhattan", "seuclidean", "precomputed"])
def test_check_estimator(metric):
    check_estimator(KNNClassifier(metric=metric), on_skip=None)
