"""Radius queries, graphs, the rules of a vote, and precomputed distances."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from neighbors_oracle import DATA, distances
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors
from sklearn.cluster import DBSCAN, SpectralClustering
from sklearn.datasets import make_moons
from sklearn.manifold import TSNE, Isomap
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from sklearn_dens import KNNClassifier, KNNDensity, NeighborsTransformer
from sklearn_dens._native import listing
from sklearn_dens.distributions import _neighborhood

X, QUERIES = np.random.default_rng(0).normal(size=(2, 200, 3))
Y = np.arange(200) % 3


def assert_same_graph(found, expected):
    assert (type(found), found.shape) == (type(expected), expected.shape)
    assert_array_equal(found.indptr, expected.indptr)
    assert_array_equal(found.indices, expected.indices)
    assert_allclose(found.data, expected.data)


@settings(max_examples=50)
@given(
    kind=st.sampled_from(list(DATA)),
    n=st.sampled_from([3, 90, 600]),
    d=st.sampled_from([1, 2, 12]),
    share=st.sampled_from([0, 0.05, 1]),
    own=st.booleans(),
    weighted=st.booleans(),
)
def test_radius_neighbors(cpu_target, kind, n, d, share, own, weighted):
    rows = DATA[kind](np.random.default_rng(n), (n + 9, d))
    X, queries = rows[:n], None if own else rows[n - 3 :]
    weights = np.resize([5, 0, 0.1] if weighted else [1], n)
    table = distances(X if own else queries, X)
    radius = np.quantile(table, share, method="lower")
    table[:, weights == 0] = np.inf
    if own:
        np.fill_diagonal(table, np.inf)
    model = KNNDensity(1).fit(X, sample_weight=weights)
    found = model.radius_neighbors(queries, radius)
    for lengths, indices, row in zip(*found, table, strict=True):
        assert np.array_equal(
            indices, row.argsort(kind="stable")[: np.sum(row <= radius)]
        )
        assert np.array_equal(lengths, row[indices])


@pytest.mark.parametrize("k", [65, 150, 299])
def test_many_rows_at_one_distance_come_by_index(k):
    model = KNNDensity(1).fit(np.resize([-1, 1, 1], (300, 1)))
    assert_array_equal(model.kneighbors([[0]], k)[1], [np.arange(k)])
    distinct = np.random.default_rng(0).permutation(np.eye(300))
    indices = KNNDensity(1).fit(distinct).kneighbors(np.zeros((1, 300)), k)[1]
    assert_array_equal(indices, [np.arange(k)])


@pytest.mark.parametrize("d", [2, 12])
@pytest.mark.parametrize("weights", [None, np.resize([2, 0, 1], 900)])
def test_answers_are_the_same_whether_or_not_copies_are_merged(
    cpu_target, monkeypatch, d, weights
):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, d)).round(1)[rng.integers(200, size=900)]
    y, answers = rng.integers(3, size=900), []
    for limit in 0, np.inf:
        monkeypatch.setattr(_neighborhood, "_MOST_MULTIPLICITY", limit)
        model = KNNClassifier(7, "distance").fit(rows, y, weights)
        density = KNNDensity(3).fit(rows, sample_weight=weights)
        answers.append([density.score_leave_one_out()])
        for queries in None, rows[:70] + 0.05:
            answers[-1] += model.kneighbors(queries)
            answers[-1] += map(np.concatenate, model.radius_neighbors(queries, d / 4))
            answers[-1].append(model.predict_proba(queries))
    for merged, apart in zip(*answers, strict=True):
        assert_array_equal(merged, apart)


def test_a_result_too_large_to_keep_in_parts_is_found_again(monkeypatch):
    model = KNNDensity().fit(X)
    expected = model.radius_neighbors_graph(None, 1, "distance")
    monkeypatch.setattr(listing, "_MAX_KEPT", 100)
    assert_same_graph(model.radius_neighbors_graph(None, 1, "distance"), expected)
    distances, indices = model.radius_neighbors(None, 1)
    assert_array_equal(np.concatenate(distances), expected.data)
    assert_array_equal(np.concatenate(indices), expected.indices)


def test_a_result_beyond_memory_is_refused(monkeypatch):
    model = KNNDensity(1).fit(np.resize(X, (10**6, 3)))
    with pytest.raises(ValueError, match=r"GB of memory\. Use a smaller radius"):
        model.radius_neighbors(radius=np.inf)
    with pytest.raises(ValueError, match=r"GB of memory\. Use a smaller n_neighbors"):
        model.kneighbors(n_neighbors=900_000)
    monkeypatch.setattr(listing, "_memory", lambda: 10**8)
    queries = np.where(np.arange(200)[:, None] % 25, X, 1000)  # a sample finds none
    with pytest.raises(ValueError, match=r"only 0\.1 GB"):
        model.radius_neighbors(queries, 99)


@pytest.mark.parametrize("radius", [None, -1, np.nan, "1"])
def test_a_radius_must_be_a_distance(radius):
    with pytest.raises((TypeError, ValueError), match="radius must be a number"):
        KNNDensity().fit(X).radius_neighbors(X, radius)


@pytest.mark.parametrize("queries", [None, QUERIES])
def test_graphs_equal_scikit_learn(queries):
    ours, theirs = KNNClassifier().fit(X, Y), neighbors.NearestNeighbors().fit(X)
    assert_same_graph(ours.kneighbors_graph(queries), theirs.kneighbors_graph(queries))
    for method, arguments in [
        ("kneighbors_graph", (queries, 9, "distance")),
        ("radius_neighbors_graph", (queries, 0.7, "distance", True)),
    ]:
        assert_same_graph(
            *(getattr(model, method)(*arguments) for model in (ours, theirs))
        )
    found, expected = (m.radius_neighbors_graph(queries, 0.7) for m in (ours, theirs))
    assert_array_equal(found.toarray(), expected.toarray())
    with pytest.raises(ValueError, match="mode must be one of"):
        ours.kneighbors_graph(queries, mode="weights")


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_transformer_equals_scikit_learn(mode):
    ours = NeighborsTransformer(7, mode=mode, metric="manhattan")
    theirs = neighbors.KNeighborsTransformer(
        n_neighbors=7, mode=mode, metric="manhattan"
    )
    assert_same_graph(ours.fit_transform(X), theirs.fit_transform(X))
    assert_same_graph(ours.transform(QUERIES), theirs.transform(QUERIES))
    assert ours.get_feature_names_out()[-1] == "neighborstransformer199"
    found = NeighborsTransformer(radius=0.7, mode=mode).fit_transform(X)
    theirs = neighbors.RadiusNeighborsTransformer(radius=0.7, mode=mode)
    expected = theirs.fit_transform(X)
    assert found.nnz == expected.nnz
    assert_allclose(found.toarray(), expected.toarray())


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_neighbors": 200}, "lists 201 training rows for each, got n_samples = 200"),
        ({"p": 1}, "p=1 needs metric='minkowski'"),
        ({"radius": -1}, "radius must be a number"),
    ],
)
def test_transformer_refuses(parameters, message):
    with pytest.raises(ValueError, match=message):
        NeighborsTransformer(**parameters).fit(X)


@pytest.mark.filterwarnings("ignore:Graph is not fully connected")
@pytest.mark.parametrize(
    ("size", "last"),
    [
        ({"radius": 0.3}, DBSCAN(0.3, metric="precomputed")),
        (
            {"n_neighbors": 25},
            Isomap(n_neighbors=25, metric="precomputed", eigen_solver="dense"),
        ),
        (
            {"n_neighbors": 16},
            TSNE(
                perplexity=5,
                metric="precomputed",
                init="random",
                max_iter=250,
                random_state=0,
            ),
        ),
        (
            {"n_neighbors": 10},
            SpectralClustering(
                2, affinity="precomputed_nearest_neighbors", random_state=0
            ),
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_pipelines_give_what_they_do_on_scikit_learns_graph(size, last):
    moons = make_moons(120, noise=0.05, random_state=0)[0]
    name = "Radius" if "radius" in size else "K"
    method = "fit_predict" if hasattr(last, "fit_predict") else "fit_transform"
    found, expected = (
        getattr(make_pipeline(cls(**size), last), method)(moons)
        for cls in (
            NeighborsTransformer,
            getattr(neighbors, f"{name}NeighborsTransformer"),
        )
    )
    assert_allclose(found, expected, atol=1e-6)


def tapering(distances):
    return 1.1 - distances / distances[:, -1:]


@pytest.mark.parametrize("rule", ["uniform", "distance", tapering])
@pytest.mark.parametrize("queries", [None, QUERIES])
def test_votes_equal_scikit_learn(rule, queries):
    ours = KNNClassifier(7, rule).fit(X, Y)
    theirs = neighbors.KNeighborsClassifier(7, weights=rule).fit(X, Y)
    assert_allclose(
        ours.predict_proba(queries), theirs.predict_proba(queries), 0, 1e-14
    )
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    assert ours.score(queries, Y) == theirs.score(queries, Y)


@settings(max_examples=30)
@given(
    kind=st.sampled_from(list(DATA)), k=st.sampled_from([1, 4, 30]), d=st.integers(1, 3)
)
def test_a_callable_keeps_the_rules_for_ties_and_weights(kind, k, d):
    rows, weights = (
        DATA[kind](np.random.default_rng(k), (200, d)),
        np.resize([0, 0.3, 2.7, 1], 200),
    )

    def inverse(distances):
        with np.errstate(divide="ignore"):
            return 1 / distances

    for name, rule in ("uniform", np.ones_like), ("distance", inverse):
        found, expected = (
            KNNClassifier(k, each).fit(rows, Y, weights).predict_proba(rows)
            for each in (rule, name)
        )
        assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (np.zeros_like, "weights gave 0 to all the neighbours"),
        (np.negative, "must return a non-negative number"),
        (np.ravel, r"shape \(200, 5\), got shape \(1000,\)"),
    ],
)
def test_a_callable_must_give_weights(rule, message):
    with pytest.raises(ValueError, match=message):
        KNNClassifier(5, rule).fit(X, Y).predict(QUERIES)


@settings(max_examples=30)
@given(
    kind=st.sampled_from(list(DATA)),
    k=st.sampled_from([1, 4]),
    rule=st.sampled_from(["uniform", "distance"]),
)
def test_no_rows_means_each_training_row_without_itself(kind, k, rule):
    rows, weights = (
        DATA[kind](np.random.default_rng(k), (200, 2)),
        np.resize([0, 0.25, 3, 1], 200),
    )
    found = KNNClassifier(k, rule).fit(rows, Y, weights).predict_proba(None)
    for i, less in enumerate(weights - np.minimum(weights, 1) * np.eye(200)[:8]):
        expected = KNNClassifier(k, rule).fit(rows, Y, less).predict_proba(rows[[i]])
        assert_allclose(found[[i]], expected, atol=1e-12)


def test_a_callable_when_a_part_of_a_whole_weight_is_left_out():
    rows, y, weights = (
        np.repeat(X, 2, axis=0),
        np.repeat(Y, 2),
        np.resize([0.5, 1.5], 400),
    )
    found, expected = (
        KNNClassifier(4, rule).fit(rows, y, weights).predict_proba(None)
        for rule in (np.ones_like, "uniform")
    )
    assert_allclose(found, expected)


def test_no_row_can_be_left_out_of_exactly_k():
    with pytest.raises(ValueError, match="got 3 with n_samples = 2"):
        KNNClassifier(3).fit(X[:3], Y[:3]).predict(None)


@settings(max_examples=20)
@given(
    kind=st.sampled_from(["normal", "lattice", "copies"]),
    own=st.booleans(),
    weighted=st.booleans(),
)
def test_precomputed_distances_give_the_same_answers(cpu_target, kind, own, weighted):
    rows, queries = DATA[kind](np.random.default_rng(0), (400, 2)).reshape(2, 200, 2)
    weights = np.resize([0, 0.25, 3, 1], 200) if weighted else None
    direct = KNNClassifier(6, "distance").fit(rows, Y, weights)
    model = KNNClassifier(6, "distance", metric="precomputed")
    model.fit(distances(rows, rows), Y, weights)
    queries, table = (None, None) if own else (queries, distances(queries, rows))
    assert_allclose(
        model.predict_proba(table), direct.predict_proba(queries), atol=1e-12
    )
    assert_array_equal(model.kneighbors(table), direct.kneighbors(queries))
    assert_same_graph(
        model.radius_neighbors_graph(table, 1),
        direct.radius_neighbors_graph(queries, 1),
    )


def test_precomputed_graphs_and_cross_validation():
    expected = cross_val_score(KNNClassifier(), X, Y)
    model = KNNClassifier(metric="precomputed")
    assert_array_equal(cross_val_score(model, distances(X, X), Y), expected)
    pipeline = make_pipeline(NeighborsTransformer(), model)
    assert_array_equal(cross_val_score(pipeline, X, Y), expected)
    assert_array_equal(
        pipeline.fit(X, Y)[1].predict(None), KNNClassifier().fit(X, Y).predict(None)
    )
    with pytest.raises(ValueError, match=r"5 neighbours .* holds only 3 for row 0"):
        make_pipeline(NeighborsTransformer(2), model).fit(X, Y).predict(X)


@pytest.mark.parametrize(
    ("table", "message"),
    [(np.ones((200, 3)), "square matrix"), (-np.eye(200), "Negative values")],
)
def test_precomputed_refuses_what_are_not_distances(table, message):
    with pytest.raises(ValueError, match=message):
        KNNClassifier(metric="precomputed").fit(table, Y)
