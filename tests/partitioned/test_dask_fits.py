"""Fits and answers on partitions equal those on the rows in memory."""

import copy
import pickle
import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KernelDensity

import sklearn_dens.dask as dd
from sklearn_dens import (
    DensityClassifier,
    DensityOutlierDetector,
    DensityRegressor,
    DiscreteDensity,
    GaussianDensity,
    GradientGMM,
    HistogramDensity,
    KNNClassifier,
    KNNDensity,
    ParzenKDE,
    VonMisesFit,
)
from sklearn_dens._data.source import Batch
from sklearn_dens.dask import _queries, _sampling
from sklearn_dens.dask._arrays import aligned_blocks
from sklearn_dens.dask._partitions import Partitions

CHUNKS = (0, 50, 1, 0, 29, 40, 0)
DENSITIES = [
    GaussianDensity(ddof=1),
    GaussianDensity("diag", step_size=0.02),
    VonMisesFit(period=12),
    VonMisesFit(2, period=12, random_state=0),
    DiscreteDensity(alpha=1),
    DiscreteDensity("poisson", alpha=1),
    HistogramDensity(),
    GradientGMM(2, random_state=0),
    ParzenKDE(),
    ParzenKDE(np.array([[1, 0.5], [0.5, 2]])),
    ParzenKDE("scott", "box", bounds=[(0, None), (None, None)], period=[None, 12]),
    KNNDensity(),
]
KEEP_ROWS = [ParzenKDE(), ParzenKDE(1.0, "box"), KNNDensity(), KNNClassifier()]


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr(_sampling, "MAX_ROWS", 2000)


def counts(n=120, seed=0):
    rng = np.random.default_rng(seed)
    return rng.poisson(rng.choice([2, 9], (n, 1)), (n, 2))


def clusters(n):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 2)) + rng.choice([0, 3.5], (n, 1), p=[0.7, 0.3])


def unknown_sizes(array):
    return array[da.ones(len(array), dtype=bool, chunks=array.chunks[:1])]


def weights_of(kind):
    if kind == "none":
        return None
    weights = np.random.default_rng(1).integers(1, 4, 120).astype(float)
    weights[50:80] = 0  # whole partitions
    # Rescaled by itself, the first partition would count for too much.
    weights[:50] /= 16
    return weights if kind == "frequencies" else weights / 1024


@pytest.mark.parametrize("kind", ["none", "frequencies", "small"])
@pytest.mark.parametrize("estimator", DENSITIES, ids=repr)
def test_densities_equal_the_local_ones(estimator, kind):
    X, queries, weights = counts(), counts(30, seed=2), weights_of(kind)
    local = clone(estimator).fit(X, sample_weight=weights)
    model = clone(estimator)
    chunked = None if weights is None else da.from_array(weights, chunks=33)
    assert dd.fit(model, da.from_array(X, (CHUNKS, 1)), None, chunked) is model
    scores = dd.score_samples(model, da.from_array(queries, ((20, 0, 10), 1)))
    assert scores.chunks == ((20, 0, 10),)
    assert_allclose(scores.compute(), local.score_samples(queries), rtol=1e-8)
    missing = {name for name in vars(local).keys() ^ vars(model) if name[-1] == "_"}
    keeps_rows = isinstance(model, ParzenKDE | KNNDensity)
    assert missing == ({"distribution_"} if keeps_rows else set())


@pytest.mark.parametrize("estimator", DENSITIES[:8], ids=repr)
def test_summarised_models_are_ordinary(estimator):
    X, more, weights = counts(400), counts(50, seed=3), np.full(400, 0.5)
    local = clone(estimator).fit(X, sample_weight=weights)
    model = dd.fit(clone(estimator), da.from_array(X, 150), sample_weight=0.5)
    model = pickle.loads(pickle.dumps(model))
    for each in (local, model):
        each.partial_fit(more, sample_weight=weights[:50])
    assert_allclose(model.score(X), local.score(X), rtol=1e-8)


@pytest.mark.parametrize("estimator", [GaussianDensity(), *KEEP_ROWS[::2]], ids=repr)
@pytest.mark.parametrize("weighted", [False, True])
def test_chunks_of_unknown_size(estimator, weighted):
    X, weights = counts(), weights_of("small") if weighted else None
    lazy = unknown_sizes(da.from_array(X, (CHUNKS, 1)))
    chunked = unknown_sizes(da.from_array(weights, 18)) if weighted else None
    scores = dd.score_samples(dd.fit(clone(estimator), lazy, None, chunked), lazy)
    expected = clone(estimator).fit(X, sample_weight=weights).score_samples(X)
    assert np.isnan(lazy.shape[0])
    assert np.isnan(scores.shape[0])
    assert_allclose(scores.compute(), expected, rtol=1e-8)


def test_labels_that_only_some_partitions_hold():
    X = np.array([["sun"], ["sun"], ["rain"], ["snow"], ["sun"]], dtype=object)
    model = dd.fit(DiscreteDensity(), da.from_array(X, 2))
    assert model.categories_[0].tolist() == ["rain", "snow", "sun"]
    assert_allclose(np.exp(dd.score_samples(model, X[1:4]).compute()), [0.6, 0.2, 0.2])


@given(
    seed=st.integers(0, 10**6),
    n_features=st.sampled_from([1, 2, 8]),
    k=st.integers(1, 12),
    levels=st.sampled_from([1, 2, 5, 1000]),
    rule=st.sampled_from(["uniform", "distance"]),
)
def test_neighbours_tie_across_partitions(seed, n_features, k, levels, rule):
    rng = np.random.default_rng(seed)
    X = rng.integers(levels, size=(120, n_features)).astype(float)
    queries = rng.integers(2 * levels, size=(3, n_features)) / 2
    y = np.sort(rng.choice(["a", "b", "c"], 120))
    weights = rng.choice([0, 0.125, 0.5, 1, 8], 120, p=[0.1, 0.3, 0.3, 0.1, 0.2])
    lazy = da.from_array(X, (CHUNKS, -1))
    density = dd.fit(KNNDensity(k), lazy, None, weights)
    expected = KNNDensity(k).fit(X, None, weights).score_samples(queries)
    assert_allclose(dd.score_samples(density, queries).compute(), expected, atol=1e-11)
    model = dd.fit(KNNClassifier(k, rule), lazy, da.from_array(y, 17), weights)
    expected = KNNClassifier(k, rule).fit(X, y, weights).predict_proba(queries)
    assert_allclose(dd.predict_proba(model, queries).compute(), expected, atol=1e-12)


def test_large_query_chunks_gather_few_neighbours(monkeypatch):
    X = clusters(600)
    y = np.where(X[:, 0] > X[:, 1], "left", "right")
    monkeypatch.setattr(_queries, "MAX_GATHERED_VALUES", 200)
    gathered, finish = [], _queries._finish

    def recording(*arguments):
        if (offer := arguments[-1][1]) is not None:
            gathered.append(offer.rows.size)
        return finish(*arguments)

    monkeypatch.setattr(_queries, "_finish", recording)
    model = dd.fit(KNNClassifier(), da.from_array(X, 200), y)
    labels = dd.predict(model, da.from_array(X[:100], ((70, 0, 30), 2)))
    assert (labels.chunks, labels.dtype) == (((70, 0, 30),), y.dtype)
    assert_array_equal(labels.compute(), KNNClassifier().fit(X, y).predict(X[:100]))
    assert max(gathered) <= 200


def test_k_is_chosen_and_checked_by_all_the_rows():
    X = da.from_array(clusters(5000), 700)
    assert dd.fit(KNNDensity(), X).n_neighbors_ == 71
    with pytest.raises(ValueError, match="n_neighbors must be at most"):
        dd.fit(KNNDensity(5001), X)
    with pytest.warns(UserWarning, match="median sample_weight"):
        dd.fit(KNNDensity(5), X, sample_weight=10)


@pytest.mark.parametrize(
    "estimator",
    [
        GradientGMM(2, tol=1e-12),
        GradientGMM(2, "diag", "sgd", tol=1e-12),
        GradientGMM(2, "spherical", tol=1e-12, means_init=[[0, 0], [3, 3]]),
        GradientGMM("auto", "tied", tol=1e-12, max_components=3),
        VonMisesFit(2, period=12, tol=1e-12),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore:BIC was still falling")
def test_mixtures_climb_on_all_the_rows(small_samples, estimator):
    X = clusters(8000)
    weights = np.linspace(0, 1e-3, 8000) * (1 + (X[:, 0] > 2))
    estimator = clone(estimator).set_params(random_state=0)
    local = clone(estimator).fit(X, sample_weight=weights)
    model = dd.fit(estimator, da.from_array(X, 3000), sample_weight=weights)
    assert model.converged_
    assert_allclose(model.score_samples(X), local.score_samples(X), atol=1e-3)
    assert_allclose(model.bic(X, weights), local.bic(X, weights), rtol=1e-9)


def test_a_mixture_finds_a_small_far_cluster(small_samples):
    X = np.random.default_rng(0).normal(size=(100_000, 2))
    X[:20] += 300
    model = dd.fit(GradientGMM(2, random_state=0), da.from_array(X, 50_000))
    assert_allclose(model.weights_.min(), 20 / 100_000, rtol=0.01)


def test_a_stream_goes_on_from_all_the_rows(small_samples):
    X = clusters(9000)
    model = dd.fit(GradientGMM(), da.from_array(X[:8000], 3000)).partial_fit(X[8000:])
    local = GradientGMM().fit(X[:8000]).partial_fit(X[8000:])
    assert_allclose(model.covariances_, local.covariances_, rtol=1e-6)


def test_the_sample_favours_important_rows_and_weighs_them_down():
    X = np.arange(100_000.0)[:, None]
    blocks = aligned_blocks(da.from_array(X, 30_000), y=None, sample_weight=None)
    sample = Partitions(blocks, 1, Batch, 1).sample(
        2000, lambda rows: np.where(rows[:, 0] // 100 == 500, 1000, 1)
    )
    rows, weights = sample.X, sample.weights.given
    favoured = rows[:, 0] // 100 == 500
    assert favoured.sum() == 100
    assert_allclose(weights[favoured], 1, rtol=0.1)
    assert_allclose(np.average(rows[:, 0], weights=weights), 50_000, rtol=0.05)


@pytest.mark.parametrize("rule", ["scott", "silverman", "sj", "loo"])
def test_rules_carry_over_from_the_sample(small_samples, rule):
    X = clusters(40_000)[:, :1]
    model = dd.fit(ParzenKDE(rule), da.from_array(X, 9000))
    local = ParzenKDE(rule).fit(X)
    rtol = 0.3 if rule == "loo" else 0.06  # unnarrowed, it would be 80% too wide
    assert_allclose(model.bandwidth_, local.bandwidth_, rtol=rtol)
    rechunked = dd.fit(ParzenKDE(rule), da.from_array(X, 1500))
    assert_array_equal(rechunked.bandwidth_, model.bandwidth_)
    expected = ParzenKDE(model.bandwidth_).fit(X).score_samples(X[:9])
    assert_allclose(dd.score_samples(model, X[:9]).compute(), expected, atol=1e-9)


def test_the_default_bandwidth_respects_copies_and_rounding(small_samples):
    copies = np.tile(clusters(200), (200, 1))
    model = dd.fit(ParzenKDE(), da.from_array(copies, 9000))
    assert_allclose(model.bandwidth_, ParzenKDE().fit(copies).bandwidth_, rtol=0.15)
    X = clusters(40_000)
    X[:, 0] = X[:, 0].round()
    assert dd.fit(ParzenKDE(), da.from_array(X, 9000)).bandwidth_[0] > 0.699
    assert dd.fit(ParzenKDE("sj"), da.from_array(X, 9000)).bandwidth_[0] > 0.699


def test_a_heavy_row_does_not_crowd_the_others_out(small_samples):
    X, weights = clusters(10_000)[:, :1], np.ones(10_000)
    weights[5] = 1e9
    model = dd.fit(ParzenKDE("scott"), da.from_array(X, 3000), None, weights)
    expected = ParzenKDE("scott").fit(X, None, weights).bandwidth_
    assert_allclose(model.bandwidth_, expected, rtol=0.05)


@pytest.mark.parametrize("bins", [7, "sturges", "auto"])
def test_bins_from_a_sample_hold_every_row(small_samples, bins):
    X = clusters(30_000)
    model = dd.fit(HistogramDensity(bins), da.from_array(X, 7000))
    local = HistogramDensity(bins).fit(X)
    for edges, expected in zip(model.bin_edges_, local.bin_edges_, strict=True):
        assert_array_equal(edges[[0, -1]], expected[[0, -1]])
        assert_allclose(len(edges), len(expected), rtol=0.1 if bins == "auto" else 0)
    assert_array_equal(model.counts_, HistogramDensity(model.bin_edges_).fit(X).counts_)


def test_what_a_sample_cannot_decide_is_refused(small_samples):
    X = clusters(5000)
    with pytest.raises(ValueError, match="'stone' needs all rows"):
        dd.fit(HistogramDensity([3, "stone"]), X)
    X[1234, 1] = -50
    with pytest.raises(ValueError, match="within bounds"):
        dd.fit(ParzenKDE(1.0, bounds=(-20, 20)), X)


def test_warnings_reach_the_caller_once():
    X = da.from_array(40 * counts(), 30)
    for estimator, text in [
        (VonMisesFit(), "period=360"),
        (HistogramDensity(range=(0, 200)), "outside"),
    ]:
        with pytest.warns(UserWarning, match=text) as caught:
            dd.fit(estimator, X)
        assert len(caught) == 1


@pytest.mark.parametrize("estimator", KEEP_ROWS, ids=repr)
def test_models_with_partitioned_rows_refuse_their_own_methods(estimator):
    X, y = clusters(50), np.arange(50) % 2
    model = dd.fit(clone(estimator), da.from_array(X, 20), y)
    calls = [
        ("score_samples", X),
        ("score", X, y),
        ("predict", X),
        ("predict_proba", X),
        ("kneighbors", X),
        ("kneighbors",),
        ("sample",),
        ("score_leave_one_out",),
    ]
    for name, *arguments in calls:
        if hasattr(model, name):
            with pytest.raises(NotImplementedError, match="stay in their partitions"):
                getattr(model, name)(*arguments)
    with pytest.raises(NotImplementedError, match="to store it"):
        pickle.dumps(model)
    assert "fit" in dir(model)
    assert type(model).__name__ in model._repr_html_()
    dd.fit(model, X[:30], y[:30])
    refitted = pickle.loads(pickle.dumps(model.fit(X, y)))
    assert refitted.score(X, y) == clone(estimator).fit(X, y).score(X, y)


@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        (ParzenKDE(), "score_samples"),
        (GradientGMM(2, random_state=0), "predict"),
        (GradientGMM(2, random_state=0), "predict_proba"),
        (KNNClassifier(), "predict"),
        (DensityClassifier(), "predict_proba"),
        (DensityOutlierDetector(), "predict"),
        (DensityRegressor(GaussianDensity()), "predict"),
    ],
    ids=repr,
)
def test_local_models_answer_lazily_and_as_they_were(estimator, method):
    X, y = clusters(120), np.array(["a", "bc", "d"] * 40)
    y = X[::-1, 0] if is_regressor(estimator) else y
    model = clone(estimator).fit(X, y)
    expected = getattr(model, method)(X)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed early")):
        lazy = getattr(dd, method)(model, da.from_array(X, (CHUNKS, 1)))
    model.fit(X[::-1] + 1, y)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert_array_equal(lazy.compute(), expected)


def test_partitioned_models_follow_their_fit():
    X = clusters(60)
    expected = ParzenKDE(0.5).fit(X).score_samples(X)
    queries = X.copy()
    model = dd.fit(ParzenKDE(0.5), X).set_params(bandwidth=9, kernel="box")
    X += 1
    assert_allclose(dd.score_samples(model, queries).compute(), expected)


@pytest.mark.parametrize(
    "estimator", [*DENSITIES[:4:2], HistogramDensity(), GradientGMM(), *KEEP_ROWS[::3]]
)
def test_a_failed_fit_changes_nothing(estimator):
    X, y = counts().astype(float), np.arange(120) % 2
    model = clone(estimator).fit(pd.DataFrame(X, columns=["a", "b"]), y)
    before = copy.copy(vars(model))
    lazy, last = da.from_array(X, 50), np.arange(120) == 119
    for rows, labels, weights, text in [
        (da.where(last[:, None], np.inf, lazy), y, None, "inf"),
        (lazy, y, np.where(last, -1, 1), "non-negative"),
        (lazy, y, np.zeros(120), "all zeros"),
        (lazy, y, np.full(120, 1e298), "total of at most"),
        (lazy, y, np.ones(119), r"sample_weight must have shape \(120,\)"),
        (lazy[:0], y[:0], None, "no rows"),
        (lazy[:, 0], y, None, "X must have shape"),
    ]:
        with pytest.raises(ValueError, match=text):
            dd.fit(model, rows, labels, weights)
        assert vars(model).keys() == before.keys()
        assert all(vars(model)[name] is value for name, value in before.items())
    assert not hasattr(dd.fit(model, lazy, y), "feature_names_in_")


def test_bad_arguments_are_named():
    X = da.from_array(clusters(20), 8)
    with pytest.raises(TypeError, match="estimator must be a density of sklearn_dens"):
        dd.fit(KernelDensity(), X)
    with pytest.raises(TypeError, match="X must be a Dask or NumPy array"):
        dd.fit(GaussianDensity(), pd.DataFrame(clusters(20)))
    with pytest.raises(ValueError, match="y must hold a label"):
        dd.fit(KNNClassifier(), X)
    with pytest.raises(ValueError, match="Unknown label type"):
        dd.fit(KNNClassifier(), X, X[:, 0])
    with pytest.raises(NotFittedError):
        dd.score_samples(GaussianDensity(), X)
    model = dd.fit(KNNDensity(), X)
    with pytest.raises(TypeError, match="that has predict"):
        dd.predict(model, X)
    with pytest.raises(ValueError, match="X has 1 features"):
        dd.score_samples(model, X[:, :1])
    with pytest.raises(ValueError, match="NaN"):
        dd.score_samples(model, X * np.nan).compute()


def test_dask_is_optional():
    script = (
        "import sys; sys.modules['dask'] = None\n"
        "from sklearn_dens import ParzenKDE; ParzenKDE().fit([[0], [1]])\n"
        "import sklearn_dens.dask"
    )
    run = subprocess.run(
        [sys.executable, "-I", "-c", script], capture_output=True, text=True
    )
    assert "needs Dask" in run.stderr.splitlines()[-1]


def test_a_partitioned_mixture_does_not_collapse_on_rounded_data(monkeypatch):
    monkeypatch.setattr("sklearn_dens.dask._sampling.MAX_ROWS", 1000)
    X = np.round(np.random.default_rng(0).normal(size=(5000, 1)))
    model = GradientGMM(3, random_state=0)
    dd.fit(model, da.from_array(X, chunks=2500))
    assert model.covariances_.min() > 1 / 12
