import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from sklearn_dens import DiscreteDensity

RNG = np.random.default_rng(0)
DATA = {
    "bernoulli": RNG.binomial(1, [0.2, 0.7], (60, 2)),
    "binomial": RNG.binomial(6, [0.2, 0.7], (60, 2)),
    "categorical": RNG.choice([-3, 4, 10**6], (60, 2)),
    "multinomial": RNG.multinomial(6, [0.2, 0.5, 0.3], 60),
    "poisson": RNG.poisson([0.5, 30], (60, 2)),
}


@pytest.fixture(params=DATA)
def model(request):
    return DiscreteDensity(request.param, n_trials=6)


@pytest.fixture
def X(model):
    return DATA[model.family].copy()


def test_the_fit_is_the_maximum_likelihood(model, X):
    mean = X.mean(axis=0)
    log_mass, n_parameters = {
        "bernoulli": lambda: (stats.bernoulli.logpmf(X, mean), 2),
        "binomial": lambda: (stats.binom.logpmf(X, 6, mean / 6), 2),
        "categorical": lambda: (np.log((X[:, None] == X).mean(axis=1)), 4),
        "multinomial": lambda: (stats.multinomial.logpmf(X, 6, mean / 6)[:, None], 2),
        "poisson": lambda: (stats.poisson.logpmf(X, mean), 2),
    }[model.family]()
    assert_allclose(model.fit(X).score_samples(X), log_mass.sum(axis=1), rtol=1e-12)
    assert_allclose(model.aic(X), 2 * n_parameters - 2 * log_mass.sum())
    if model.family != "categorical":
        assert model.score(X) == model.score_samples(X).mean()


@pytest.mark.parametrize(
    ("family", "X", "mean"),
    [
        ("bernoulli", [[1], [1], [0]], [4 / 7]),
        ("binomial", [[3], [2]], [3 * 7 / 10]),
        ("categorical", [["a"], ["b"], ["b"]], [3 / 7, 4 / 7]),
        ("multinomial", [[3, 0, 0]], [15 / 9, 6 / 9, 6 / 9]),
        ("poisson", [[0], [3]], [5 / 2]),
    ],
)
def test_alpha_is_added_to_every_count(family, X, mean):
    fitted = DiscreteDensity(family, 3, 2).fit(X)
    assert_allclose(fitted.distribution_.statistics_mean, mean)


def test_weights_are_frequencies(model, X):
    model.set_params(alpha=0.5)
    weights = np.arange(len(X)) % 4
    for weighted, plain in [
        (weights, X.repeat(weights, axis=0)),
        (1e-300 * (weights > 0), X[weights > 0]),
    ]:
        first, second = clone(model).fit(X, sample_weight=weighted), model.fit(plain)
        assert_allclose(first.score_samples(X), second.score_samples(X), rtol=1e-12)
        assert_allclose(first.score(X), second.score(X), rtol=1e-12)


def test_batches_equal_one_fit(model, X):
    model.set_params(alpha=0.5)
    weights = np.linspace(0, 1.5, len(X))[::-1]
    streamed = clone(model)
    for rows in np.split(np.arange(len(X)), [1, 2, 30, 59]):
        streamed.partial_fit(X[rows], sample_weight=weights[rows]).score(X)
        streamed = pickle.loads(pickle.dumps(streamed))
    model.fit(X, sample_weight=weights)
    assert_allclose(streamed.score_samples(X), model.score_samples(X), rtol=1e-12)
    assert_allclose(streamed.score(X), model.score(X), rtol=1e-12)


def test_containers_and_dtypes_do_not_matter(model, X):
    expected = model.fit(X).score_samples(X)
    for form in [
        X.tolist(),
        X.astype(np.float32),
        X.astype(object),
        np.asfortranarray(X),
        pd.DataFrame(X).astype({0: float}),
        pl.DataFrame(X, orient="row"),
    ]:
        assert_array_equal(clone(model).fit(form).score_samples(form), expected)


def test_samples_refit_to_the_same_model(model, X):
    draws = model.fit(X).sample(20_000, random_state=0)
    assert draws.dtype == np.int64
    assert (
        model.distribution_.kl_divergence(clone(model).fit(draws).distribution_) < 1e-3
    )


def test_a_fitted_model_ignores_later_changes(model, X):
    rows, expected = X.copy(), model.fit(X).score_samples(X)
    score = clone(model).fit(X).score(X)
    X[:] = 0
    other = "poisson" if model.family == "categorical" else "categorical"
    model.set_params(family=other, alpha=3, n_trials=9)
    with pytest.raises(ValueError, match="family must be the same in every batch"):
        model.partial_fit(rows)
    assert_array_equal(model.score_samples(rows), expected)
    assert model.score(rows) == score
    assert hasattr(model.fit(abs(rows)), "categories_") == (other == "categorical")


@given(st.sampled_from([1e-150, 1, 1e150]), st.sampled_from([0, 1, 1e12, 1e150]))
def test_extreme_weights_and_counts(weight, count):
    fitted = DiscreteDensity("poisson").fit([[count]] * 2, sample_weight=[weight, 1])
    assert_allclose(fitted.distribution_.rate, count, rtol=1e-15)
    assert np.isfinite(fitted.score([[0], [count]]))


def test_a_rare_failure_in_many_trials_keeps_its_digits():
    n = 2**53 - 1
    fitted = DiscreteDensity("binomial", n).fit([[n], [n], [n - 1]])
    assert_allclose(fitted.score_samples([[n]]), -1 / 3, rtol=1e-14)


labels = st.one_of(
    st.integers(-3, 3),
    st.integers(2**53, 2**53 + 3),
    st.sampled_from([0.5, 1.0, -0.0, 1e150, True, "1", "a", "", "naïve"]),
)


@given(st.lists(st.lists(labels, min_size=1, max_size=6), min_size=1, max_size=4))
def test_labels_are_compared_as_python_compares_them(batches):
    fitted = DiscreteDensity()
    for batch in batches:
        fitted.partial_fit([[label] for label in batch])
    seen = [label for batch in batches for label in batch]
    assert len(fitted.categories_[0]) == len(set(seen))
    for query in [*seen, 1, "1", 2**53 + 1]:
        found = np.exp(fitted.score_samples([[query]]))
        assert_allclose(found, seen.count(query) / len(seen))


@pytest.mark.parametrize(
    "column",
    [
        np.array([-128, 127, 127], dtype=np.int8),
        np.array([2**64 - 2, 2**64 - 1, 2**64 - 1], dtype=np.uint64),
        np.array([False, True, True]),
        np.array([0.25, 0.5, 0.5]),
        np.array([-1e308, 1e308, 1e308]),
        np.array(["a", "bc", "bc"]),
        np.array([b"a", b"bc", b"bc"]),
        np.array(["2020-01-01", "2021-01-01", "2021-01-01"], dtype="datetime64[ns]"),
        np.fromiter([[1], {"a": 2}, {"a": 2}], dtype=object),
    ],
    ids=lambda column: str(column.dtype),
)
def test_label_dtypes(column):
    X = np.tile(column[::-1], 100)[:, None]
    fitted = DiscreteDensity().fit(X)
    assert_array_equal(fitted.categories_[0], column[:2])
    assert_allclose(np.exp(fitted.score_samples(X[:3])), [2 / 3, 2 / 3, 1 / 3])
    assert fitted.sample(5).dtype == column.dtype


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_keep_each_columns_labels(library):
    days = np.array(["2020-01-01"] * 2 + ["2021-01-01"], dtype="datetime64[ns]")
    numbers = {"id": [2**60, 2**60, 2**60 + 1], "size": [0.5, 0.5, 2.0]}
    for columns in (numbers, {**numbers, "name": ["b", "b", "a"], "day": days}):
        frame = library.DataFrame(columns)
        fitted = DiscreteDensity().fit(frame)
        assert fitted.feature_names_in_.tolist() == list(columns)
        assert fitted.categories_[0].tolist() == [2**60, 2**60 + 1]
        expected = len(columns) * np.log([2 / 3, 2 / 3, 1 / 3])
        assert_allclose(fitted.score_samples(frame), expected)
        draws = pd.DataFrame(fitted.sample(20, random_state=0), columns=list(columns))
        assert np.isfinite(fitted.score_samples(draws)).all()
        with pytest.raises(ValueError, match="feature names"):
            fitted.score_samples(frame[list(columns)[::-1]])


@pytest.mark.parametrize(
    "X",
    [
        [[1.0], [np.nan]],
        [[1.0], [-np.inf]],
        [["a"], [np.nan]],
        [["a"], [np.inf]],
        [["a"], [None]],
        pd.DataFrame({0: pd.array(["a", pd.NA], dtype="string")}),
        pd.DataFrame({0: pd.Categorical(["a", None])}),
        np.array([["2020"], ["NaT"]], dtype="datetime64[D]"),
    ],
)
def test_missing_labels_are_refused(X):
    fitted = DiscreteDensity().fit([["z"]])
    for method in (fitted.fit, fitted.partial_fit, fitted.score_samples):
        with pytest.raises(ValueError, match="X must hold labels, not NaN"):
            method(X)
    assert fitted.categories_[0].tolist() == ["z"]


def test_the_proper_version_sums_to_one_with_an_outcome_for_new_labels():
    fitted = DiscreteDensity().fit([["a", 1], ["a", 2], ["b", 2]])
    rows = [[name, number] for name in "abz" for number in (1, 2, 7)]
    assert_allclose(sum(np.exp(fitted.score([row])) for row in rows), 1)
    assert_allclose(np.exp(fitted.score([["z", 2]])), (1 / 3) * (2 + 1 / 3) / 16)
    assert fitted.score_samples([["z", 2]]) == -np.inf


@pytest.mark.parametrize(
    ("family", "seen", "support"),
    [
        ("bernoulli", [1], [[0], [1]]),
        ("binomial", [0], [[0], [1], [2]]),
        ("multinomial", [2, 0], [[2, 0], [1, 1], [0, 2]]),
        ("poisson", [0], [[k] for k in range(20)]),
    ],
)
def test_outcomes_with_no_count_score_finitely(family, seen, support):
    fitted = DiscreteDensity(family, 2).fit([seen] * 9)
    assert np.isfinite(fitted.score_samples(support)).sum() == 1
    mass = np.exp([fitted.score([row]) for row in support])
    assert mass.min() > 0
    assert_allclose(mass.sum(), 1)


def test_a_new_label_does_not_spoil_a_grid_search():
    X = np.array([*"aaaaaaaaab" * 6, "z"])[:, None]
    search = GridSearchCV(DiscreteDensity(), {"alpha": [1000, 30, 0.1]}, cv=3).fit(X)
    assert np.all(np.diff(search.cv_results_["mean_test_score"]) > 0)


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({"family": "normal"}, [[0]], "family must be one of"),
        ({"alpha": -1}, [[0]], "alpha must be a number"),
        ({"alpha": np.nan}, [[0]], "alpha must be a number"),
        ({"n_threads": 0}, [[0]], "n_threads must be"),
        ({"family": "binomial"}, [[0]], "n_trials must be the number of trials"),
        ({"family": "binomial", "n_trials": 1.5}, [[0]], "n_trials must be a whole"),
        ({"family": "binomial", "n_trials": [1, 2]}, [[0]], "n_trials must be one"),
        (
            {"family": "binomial", "n_trials": [3, 2]},
            [[3, 3]],
            "2, got 3.0 in column 1",
        ),
        ({"family": "bernoulli"}, [[2]], "from 0 to 1, got 2"),
        ({"family": "poisson"}, [[-1]], "whole numbers .* got -1"),
        ({"family": "poisson"}, [[0.5]], "whole numbers .* got 0.5"),
        ({"family": "multinomial"}, [[1, 1], [1, 2]], "2, got a sum of 3"),
        ({"family": "multinomial", "n_trials": 3}, [[1, 1]], "3, got a sum of 2"),
    ],
)
def test_bad_input(parameters, X, message):
    with pytest.raises(ValueError, match=message):
        DiscreteDensity(**parameters).fit(X)


def test_a_batch_that_does_not_fit_leaves_the_model_as_it_was():
    fitted = DiscreteDensity("multinomial").fit([[1, 3]])
    with pytest.raises(ValueError, match="n_trials must be the same in every batch"):
        fitted.partial_fit([[1, 1]])
    with pytest.raises(ValueError, match="X times sample_weight must have a sum below"):
        fitted.fit([[1e15, 0]], sample_weight=[1e300])
    assert_array_equal(fitted.distribution_.mean, [1, 3])


def test_many_labels_in_many_rows():
    X = np.random.default_rng(0).integers(0, 20_000, (50_000, 1)).astype(str)
    labels, places, counts = np.unique(X[:, 0], return_inverse=True, return_counts=True)
    fitted = DiscreteDensity().fit(X)
    assert_array_equal(fitted.categories_[0], labels)
    assert_allclose(fitted.score_samples(X), np.log(counts[places] / len(X)))


@pytest.mark.parametrize("family", ["bernoulli", "categorical", "poisson"])
def test_a_share_that_underflows_scores_finitely(family):
    fitted = DiscreteDensity(family).fit([[0], [1]], sample_weight=[1e299, 1e-300])
    assert np.isfinite(fitted.score([[1]]))


def test_labels_are_counted_and_drawn_across_blocks(monkeypatch):
    monkeypatch.setattr("sklearn_dens._data.labels._BLOCK_ROWS", 7)
    monkeypatch.setattr("sklearn_dens._native.threads._BLOCK_VALUES", 99)
    X = np.random.default_rng(0).poisson(3, (100, 1)) + 0.5
    _, places, counts = np.unique(X[:, 0], return_inverse=True, return_counts=True)
    model = DiscreteDensity().fit(X)
    assert_allclose(np.exp(model.score_samples(X)), counts[places] / 100)
    drawn = np.unique(model.sample(10_050, random_state=0), return_counts=True)[1]
    assert_allclose(drawn / 10_050, counts / 100, atol=0.015)
    X[3] = np.nan
    with pytest.raises(ValueError, match="not NaN"):
        model.fit(X)


@pytest.mark.parametrize("family", ["binomial", "multinomial", "poisson"])
@pytest.mark.parametrize("view", [np.s_[::-1], np.s_[::3, ::-1], np.s_[:]])
def test_integers_are_counted_in_any_memory_order(cpu_target, family, view):
    counts = np.random.default_rng(0).multinomial(9, [0.2, 0.3, 0.5], 1001)
    X = np.asfortranarray(counts)[view]
    model = DiscreteDensity(family, 9).fit(X)
    assert_allclose(model.distribution_.mean, X.mean(axis=0))
    assert_array_equal(model.score_samples(X), model.score_samples(1.0 * X))


def test_row_totals_of_huge_integers_do_not_wrap_around():
    with pytest.raises(ValueError, match="whole numbers from 0 to 9007199254740991"):
        DiscreteDensity("multinomial").fit(np.full((2, 4), 2**62))


def test_the_proper_version_sums_to_one_over_all_categories():
    model = DiscreteDensity(alpha=0.5, n_categories=6).fit([[0], [0], [0], [1]])
    masses = np.exp([model.score([[label]]) for label in range(7)])  # 6 is any other
    assert_allclose(masses, (4 * np.array([0.7, 0.3, 0, 0, 0, 0, 0]) + 2 / 7) / 6)
    assert_allclose(masses.sum(), 1)
    with pytest.raises(ValueError, match="n_categories must be"):
        DiscreteDensity(n_categories=[2, 3]).fit([[0]])


def test_a_row_of_weight_zero_adds_no_shared_category():
    X = [["sun"], ["rain"], ["snow"]]
    assert DiscreteDensity().shared_params(X, [1, 2, 0]) == {"n_categories": [2]}


@pytest.mark.parametrize("labels", [[1, 2, 5], [-0.5, 0.25, 0.5], [0, 1, 2]])
def test_the_distribution_of_numbers_answers_in_those_numbers(labels):
    x = np.repeat(labels, [3, 1, 4])
    fitted = DiscreteDensity().fit(x[:, None]).distribution_
    fitted = pickle.loads(pickle.dumps(fitted))
    assert_allclose(np.exp(fitted.logpdf([*labels, 0.1, 9])), [3 / 8, 1 / 8, 0.5, 0, 0])
    assert_allclose([fitted.mean, fitted.variance], [[x.mean()], [x.var()]])
    assert_allclose(fitted.cdf([-9, labels[0] + 0.1, labels[1]]), [0, 3 / 8, 0.5])
    assert_array_equal(fitted.ppf([0, 0.3, 0.45, 0.9]), np.take(labels, [0, 0, 1, 2]))
    assert_array_equal(fitted.modes().ravel(), labels[::-2])
    assert_array_equal(fitted.region(0.8).intervals.T, [labels[::2]] * 2)
    assert_array_equal(fitted.sufficient_statistics(labels), np.eye(3))
    draws = fitted.sample(200, random_state=0)
    assert_array_equal(np.unique(draws), np.array(labels), strict=True)


def test_the_distribution_of_a_frame_answers_in_its_labels():
    frame = pd.DataFrame({"sky": ["sun", "sun", "sun", "rain"], "stars": [1, 5, 5, 5]})
    model = DiscreteDensity().fit(frame)
    fitted, fresh = model.distribution_, frame.assign(sky=["rain", "snow"] * 2)
    assert_allclose(fitted.logpdf(fresh), model.score_samples(fresh))
    assert_allclose(fitted.mean, [np.nan, 4])
    assert fitted.modes().tolist()[0] == ["sun", 5]
    assert fitted.probability({"sky": "sun"}, {"stars": 2}) == pytest.approx(3 / 16)
    assert fitted.conditional({"stars": 1}).ppf([0.2, 0.3]).tolist() == ["rain", "sun"]
    assert fitted.impute([[None, 1], ["rain", None]]).tolist() == [
        ["sun", 1],
        ["rain", 4],
    ]
    assert set(fitted.sample(50, random_state=0)[:, 0]) == {"rain", "sun"}
    with pytest.raises(ValueError, match="same family and size"):
        fitted.kl_divergence(model.fit(frame.replace("sun", "fog")).distribution_)
