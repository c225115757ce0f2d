import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_dens import GaussianDensity

TYPES = ["full", "diag", "spherical"]
each_type = pytest.mark.parametrize("kind", TYPES)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3)) @ [[2, 1, 0], [0, 1, -1], [1, 0, 3]] + [1, -2, 5]
COUNTS = RNG.integers(0, 4, 60) + np.eye(60, dtype=int)[0]


def in_form(S, kind):
    return {"full": S, "diag": np.diag(S), "spherical": np.diag(S).mean()}[kind]


def stream(model, X, weights=None, size=1):
    for start in range(0, len(X), size):
        rows = slice(start, start + size)
        model.partial_fit(X[rows], None, None if weights is None else weights[rows])
    return model


def assert_same(first, second):
    assert_allclose(first.mean_, second.mean_, rtol=1e-12)
    assert_allclose(first.covariance_, second.covariance_, rtol=1e-11)


@each_type
@pytest.mark.parametrize("ddof", [0, 1])
def test_is_the_textbook_estimate(kind, ddof, cpu_target):
    model = GaussianDensity(kind, ddof).fit(X, sample_weight=COUNTS)
    covariance = in_form(np.cov(X.T, fweights=COUNTS, ddof=ddof), kind)
    assert_allclose(model.mean_, np.average(X, 0, COUNTS), rtol=1e-14)
    assert_allclose(model.covariance_, covariance, rtol=1e-13)
    assert np.shape(model.covariance_) == np.shape(covariance)
    reference = stats.multivariate_normal(model.mean_, covariance)
    log_density = reference.logpdf(X)
    assert_allclose(model.score_samples(X), log_density, rtol=1e-12)
    peak = reference.logpdf(model.mean_)
    assert_allclose(model.mahalanobis(X), 2 * (peak - log_density))
    k = {"full": 9, "diag": 6, "spherical": 4}[kind]
    assert_allclose(model.bic(X), k * np.log(60) - 2 * log_density.sum())
    assert_allclose(model.aic(X), 2 * k - 2 * log_density.sum())
    assert_array_equal(model.sample(5, 0), model.distribution_.sample(5, 0))


@pytest.mark.parametrize(
    ("kind", "count"), [("full", 308_504), ("diag", 1568), ("spherical", 785)]
)
def test_parameter_count(kind, count):
    assert GaussianDensity(kind).fit(np.zeros((1, 784))).n_parameters_ == count


@each_type
@pytest.mark.parametrize("size", [1, 3, 5])
@pytest.mark.parametrize(
    ("column", "weights", "mean", "variance"),
    [
        ([0, 1, 3], np.array([3, 1, 2]), 7 / 6, 65 / 36),
        (np.arange(4) + 1.7e9, None, 1.7e9 + 1.5, 1.25),
        (np.array([1, 2, 4, 7, 11]) * 1e-5, None, 5e-5, 1.32e-9),
    ],
)
def test_reference_values(kind, size, column, weights, mean, variance):
    model = stream(GaussianDensity(kind), np.c_[column], weights, size)
    assert_allclose(model.mean_, mean, rtol=1e-15)
    assert_allclose(model.covariance_, variance, rtol=1e-14)


@each_type
@pytest.mark.parametrize("step_size", [None, 0.05])
@pytest.mark.parametrize("weights", [None, COUNTS, COUNTS * 0.45, COUNTS * 1e-200])
@pytest.mark.parametrize("size", [1, 7])
def test_batches_equal_one_fit(kind, step_size, weights, size):
    options = kind, 1, 0.1, step_size
    whole = GaussianDensity(*options).fit(X + 1.7e9, sample_weight=weights)
    assert_same(stream(GaussianDensity(*options), X + 1.7e9, weights, size), whole)


@pytest.mark.parametrize("step_size", [None, 0.05])
def test_weights_are_frequencies(step_size):
    def fit(rows, weights=None):
        return GaussianDensity(ddof=1, step_size=step_size).fit(rows, None, weights)

    assert_same(fit(X, COUNTS), fit(X.repeat(COUNTS, axis=0)))
    for weight in (1 / 60, 1e-320):
        assert_same(fit(X, np.full(60, weight)), fit(X))


@pytest.mark.parametrize("ddof", [0, 1])
def test_step_size_gives_geometric_weights(ddof):
    model = GaussianDensity(ddof=ddof, step_size=0.1).fit(X)
    weights = 0.9 ** np.arange(60)[::-1]
    assert_allclose(model.mean_, np.average(X, 0, weights))
    assert_allclose(model.covariance_, np.cov(X.T, aweights=weights, ddof=ddof))


def test_step_size_tracks_a_jump():
    rows = np.random.default_rng(0).normal(size=(20_000, 1))
    rows[:10_000] += 1e9
    model = stream(GaussianDensity(step_size=0.01), rows, size=700)
    assert_allclose(model.mean_, 0, atol=0.25)
    assert_allclose(model.covariance_, 1, atol=0.3)


def test_step_size_survives_a_column_that_stops_moving():
    rows = np.zeros((3000, 2))
    rows[:60] = X[:, :2]
    model = stream(GaussianDensity(step_size=0.5), rows, size=50)
    assert np.isfinite(model.score_samples([[0, 0], [1, 1]])).all()


@pytest.mark.parametrize("shrinkage", [0.3, 1.0])
def test_shrinkage(shrinkage):
    S = np.cov(X.T, ddof=0)
    expected = (1 - shrinkage) * S + shrinkage * np.diag(np.diag(S))
    assert_allclose(GaussianDensity(shrinkage=shrinkage).fit(X).covariance_, expected)


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_constant_column_takes_its_scale(kind):
    rows = np.c_[X, np.full(60, 0.1)]
    expected = GaussianDensity(kind).fit(X).score_samples(X)
    for options, scale in [({}, 1), ({"constant_scale": [9, 9, 9, 0.01]}, 0.01)]:
        model = stream(GaussianDensity(kind, 0, **options), rows, size=7)
        extra = stats.norm(0.1, scale).logpdf(0.1)
        assert_allclose(model.score_samples(rows), expected + extra, rtol=1e-12)


def test_spherical_fit_is_exact_unless_every_column_is_constant():
    model = GaussianDensity("spherical", constant_scale=3)
    assert_allclose(model.fit([[0, 5], [2e-9, 5]]).covariance_, 0.5e-18)
    assert_allclose(model.fit([[0, 5], [0, 5]]).covariance_, 9)


@pytest.mark.parametrize(
    "rows", [np.c_[X, X[:, 0] - 3 * X[:, 1], X[:, 2]], RNG.normal(size=(15, 30))]
)
def test_singular_fit_ignores_units_and_order(rows):
    d = rows.shape[1]
    c = 10.0 ** np.linspace(-9, 9, d)
    queries = np.vstack([rows, rows + 0.1])
    expected = GaussianDensity().fit(rows).score_samples(queries)
    assert np.isfinite(expected).all()
    model = GaussianDensity().fit((rows * c)[::-1, ::-1])
    result = model.score_samples((queries * c)[:, ::-1]) + np.log(c).sum()
    assert_allclose(result, expected, rtol=1e-8)
    # The floor costs a hundredth of a nat at most, even through the rounded matrix.
    rebuilt = type(model.distribution_)(model.mean_, model.covariance_)
    training = (rows * c)[:, ::-1]
    assert_allclose(rebuilt.logpdf(training), model.score_samples(training), atol=0.01)


@given(
    n=st.sampled_from([1, 2, 3, 8, 9, 193]),
    exponents=st.lists(st.integers(-150, 149), min_size=1, max_size=9),
    weight_range=st.sampled_from([0, 2, 290]),
    kind=st.sampled_from(TYPES),
    ddof=st.integers(0, 1),
    identical=st.booleans(),
)
def test_extreme_data_gives_a_usable_model(
    n, exponents, weight_range, kind, ddof, identical
):
    rng = np.random.default_rng(n)
    rows = rng.normal(size=(1 if identical else n, len(exponents)))
    rows = rows * 10.0 ** np.array(exponents) * np.ones((n, 1))
    weights = 10 ** rng.uniform(-weight_range, weight_range, n)
    model = GaussianDensity(kind, ddof).fit(rows, sample_weight=weights)
    mean = (weights / weights.sum()) @ rows
    assert (np.abs(model.mean_ - mean) <= 1e-13 * np.abs(rows).max(axis=0)).all()
    assert not np.isnan(model.score_samples(rows)).any()
    assert np.isfinite(model.score_samples(rows[[weights.argmax()]])).all()
    assert np.isfinite(model.sample(3, 0)).all()


@pytest.mark.parametrize("kind", ["diag", "spherical"])
def test_many_columns_build_no_matrix(kind):
    rows = np.random.default_rng(0).normal(size=(20, 10_001))
    tracemalloc.start()
    try:
        model = stream(GaussianDensity(kind), rows, size=10)
        assert np.isfinite(model.score(model.sample(20, 0)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20e6
    with pytest.raises(ValueError, match="at most 10000 columns"):
        GaussianDensity().fit(rows)


def test_a_stream_continues_after_pickling():
    model = GaussianDensity().fit(X[:20])
    model.score(X)
    stored = pickle.dumps(model)
    assert b"sklearn_dens._" not in stored
    assert_same(pickle.loads(stored).partial_fit(X[20:]), GaussianDensity().fit(X))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("covariance_type", "tied"),
        ("covariance_type", "diag"),  # valid, but not in the middle of this stream
        ("ddof", 2),
        ("shrinkage", np.nan),
        ("shrinkage", 1.5),
        ("step_size", 0),
        ("step_size", 1),
        ("constant_scale", 0),
        ("constant_scale", [1, 2]),
        ("constant_scale", 1e200),
        ("n_threads", 0),
    ],
)
def test_bad_parameter_leaves_the_model_as_it_was(name, value):
    rows = np.c_[X, np.ones(60)]
    model = GaussianDensity().fit(rows)
    expected = model.score_samples(rows)
    with pytest.raises(ValueError, match=name):
        model.set_params(**{name: value}).partial_fit(rows[:5])
    assert_array_equal(model.set_params(n_threads=1).score_samples(rows), expected)


def test_a_criterion_beyond_the_range_of_floats_is_infinite():
    model = GaussianDensity().fit([[-1], [1]])
    assert model.bic([[1e154]] * 9) == model.aic([[1e10]], [1e299]) == np.inf
