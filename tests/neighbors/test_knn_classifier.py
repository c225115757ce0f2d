import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from neighbors_oracle import DATA, distances, kth_distance, tied_distances
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsClassifier

from sklearn_dens import KNNClassifier

PROBLEMS = {
    "kind": st.sampled_from(list(DATA)),
    "n": st.sampled_from([3, 17, 90, 600]),
    "d": st.sampled_from([1, 2, 5, 12]),
    "k": st.sampled_from([1, 2, 7, 50]),
}


def plain_shares(row, y, weights, k, rule):
    radius = kth_distance(row, weights, k)
    inner, tied = weights * (row < radius), weights * (row == radius)
    votes = inner + tied * min(1, (k - inner.sum()) / tied.sum())
    if rule == "distance":
        exact = votes * (row == 0)
        votes = exact if exact.any() else votes / np.where(row > 0, row, 1)
    return np.bincount(y, votes)[np.unique(y)] / votes.sum()


@settings(max_examples=60)
@given(
    **PROBLEMS, rule=st.sampled_from(["uniform", "distance"]), weighted=st.booleans()
)
def test_votes(cpu_target, kind, n, d, k, rule, weighted):
    rng = np.random.default_rng(n)
    rows, y, k = DATA[kind](rng, (n + 9, d)), rng.integers(3, size=n), min(k, n - 1)
    X, queries = rows[:n], rows[n - 3 :]
    weights = np.resize([0, 0.3, 2.7, 1] if weighted else [1], n)
    model = KNNClassifier(k, rule).fit(X, y, weights if weighted else None)
    expected = [
        plain_shares(row, y, weights, k, rule) for row in tied_distances(queries, X)
    ]
    assert_allclose(model.predict_proba(queries), expected, atol=1e-12)


@settings(max_examples=60)
@given(**PROBLEMS, own=st.booleans(), weighted=st.booleans())
def test_kneighbors(cpu_target, kind, n, d, k, own, weighted):
    rows = DATA[kind](np.random.default_rng(n), (n + 9, d))
    X, queries = rows[:n], None if own else rows[n - 3 :]
    weights = np.resize([5, 0, 0.1] if weighted else [1], n)
    k = min(k, np.count_nonzero(weights) - 1)
    table = np.where(weights > 0, distances(X if own else queries, X), np.inf)
    if own:
        np.fill_diagonal(table, np.inf)
    model = KNNClassifier(1).fit(X, np.zeros(n, int), weights if weighted else None)
    found, indices = model.kneighbors(queries, k)
    assert_array_equal(indices, table.argsort(kind="stable")[:, :k])
    assert_array_equal(found, np.sort(table)[:, :k])
    assert_array_equal(model.kneighbors(queries, k, False), indices)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_tied_neighbours_share_the_vote(order):
    model = KNNClassifier(1).fit(np.array([[-1], [1]])[order], order)
    assert_array_equal(model.predict_proba([[0]]), [[0.5, 0.5]])


@pytest.mark.parametrize("rule", ["uniform", "distance"])
@pytest.mark.parametrize("d", [3, 9])
def test_row_order_repeats_and_threads_change_no_bit(rule, d):
    rng = np.random.default_rng(0)
    X, queries = DATA["rounded"](rng, (2, 1500, d))
    y, counts = rng.integers(4, size=1500), rng.integers(3, size=1500)
    repeated = rng.permutation(np.repeat(np.arange(1500), counts))
    first = KNNClassifier(7, rule, n_threads=1).fit(X, y, counts)
    second = KNNClassifier(7, rule, n_threads=3).fit(X[repeated], y[repeated])
    assert_array_equal(first.predict_proba(queries), second.predict_proba(queries))


@pytest.mark.parametrize("rule", ["uniform", "distance"])
def test_equals_scikit_learn_without_ties(rule):
    X, queries = np.random.default_rng(0).normal(size=(2, 300, 4))
    y = np.where(X[:, 0] > 0, "yes", "no")
    ours = KNNClassifier(5, rule).fit(X, y, np.full(300, 1 / 300))
    theirs = KNeighborsClassifier(5, weights=rule).fit(X, y)
    assert_allclose(
        ours.predict_proba(queries), theirs.predict_proba(queries), 0, 1e-12
    )
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    assert_array_equal(ours.kneighbors()[1], theirs.kneighbors()[1])


@pytest.mark.parametrize(
    ("k", "accuracy"), [(1, 0.920), (5, 0.932), (15, 0.948), (51, 0.939), (151, 0.845)]
)
def test_two_moons(k, accuracy):
    rng = np.random.default_rng(5)

    def moons(n):
        t, a = rng.integers(0, 2, n), rng.uniform(0, np.pi, n)
        upper = np.c_[np.cos(a), np.sin(a)]
        points = np.where(t[:, None], [1, 0.5] - upper, upper)
        return points + 0.25 * rng.normal(size=(n, 2)), t

    model = KNNClassifier(k).fit(*moons(300))
    assert model.score(*moons(2000)) == pytest.approx(accuracy, abs=0.001)


def test_a_mass_of_copies_is_searched_as_few_points():
    X = np.arange(300_000)[:, None] % 3 * np.ones(2)  # 3e10 ties, if taken one by one
    model = KNNClassifier(4).fit(X, np.arange(len(X)) % 2)
    assert_array_equal(model.predict_proba(X), 0.5)
    assert_array_equal(model.kneighbors()[1][[0, -1]], [[3, 6, 9, 12], [2, 5, 8, 11]])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_neighbors": 0}, "n_neighbors must be an integer of at least 1, got 0"),
        ({"n_neighbors": 4}, "got 4 with n_samples = 3"),
        ({"weights": "near"}, "weights must be one of 'uniform', 'distance'"),
    ],
)
def test_a_refused_fit_leaves_the_model(parameters, message):
    model = KNNClassifier(1).fit([[0], [1]], [0, 1]).set_params(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(3), [4, 5, 6])
    assert_array_equal(model.predict([[0.2], [0.7]]), [0, 1])


def test_kneighbors_refuses_more_rows_than_there_are():
    with pytest.raises(ValueError, match="n_neighbors must be an integer from 1 to 1"):
        KNNClassifier(2).fit([[0], [1]], [0, 1]).kneighbors()


def test_warns_when_one_weight_reaches_k():
    with pytest.warns(UserWarning, match="median sample_weight, 9") as caught:
        KNNClassifier().fit(np.eye(3), [0, 1, 1], [9, 9, 9])
    assert caught[0].filename == __file__


def test_pickle_holds_no_search_structure():
    X = np.random.default_rng(0).normal(size=(50, 9))
    model = KNNClassifier().fit(X, X[:, 0] > 0)
    expected, stored = model.predict_proba(X), pickle.dumps(model)
    assert b"_kernels" not in stored
    assert_array_equal(pickle.loads(stored).predict_proba(X), expected)
