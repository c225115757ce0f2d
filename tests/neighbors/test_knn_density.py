import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from neighbors_oracle import DATA, kth_distance, tied_distances
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import cumulative_trapezoid
from scipy.special import gammaln
from scipy.stats import kstest, multivariate_t

from sklearn_dens import KNNDensity


def plain_log_density(query, X, weights, k):
    X, weights, d = X[weights > 0], weights[weights > 0], len(query)
    row = tied_distances(query[None], X)[0]
    radius, count = kth_distance(row, weights, k), min(k, weights.sum())
    if len(set(map(tuple, X[row <= radius]))) == 1 and (k > 1 or radius == 0):
        beyond = row[row > radius]
        radius = beyond.min() if beyond.size else max(radius, np.sqrt(d))
        count = weights[row <= radius].sum()
    volume = d * np.log(np.sqrt(np.pi) * radius) - gammaln(d / 2 + 1)
    return np.log(count / weights.sum()) - volume


def three_peaks():
    rng = np.random.default_rng(41)
    means, deviations = np.array([[-2, 0.3, 2.5], [0.4, 0.8, 0.3]])
    for n in (100, 2000):
        peak = rng.choice(3, n, p=(0.25, 0.55, 0.2))
        yield rng.normal(means[peak], deviations[peak])[:, None]


@settings(max_examples=60)
@given(
    kind=st.sampled_from(list(DATA)),
    n=st.sampled_from([3, 17, 90, 600]),
    d=st.sampled_from([1, 2, 5, 12]),
    k=st.sampled_from([1, 2, 7, 50]),
    weighted=st.booleans(),
)
def test_textbook_formula_and_leave_one_out(cpu_target, kind, n, d, k, weighted):
    rows, k = DATA[kind](np.random.default_rng(n), (n + 5, d)), min(k, n - n % 2)
    X, queries = rows[:n], rows[n - 3 :]
    weights = np.resize([0, 0.25, 2.75, 1] if weighted else [1], n)
    model = KNNDensity(k, resolution=0)
    model.fit(X, sample_weight=weights if weighted else None)
    expected = [plain_log_density(query, X, weights, k) for query in queries]
    assert_allclose(model.score_samples(queries), expected, atol=1e-11)
    without = weights - np.minimum(weights, 1) * np.eye(n)[:8]
    expected = [plain_log_density(X[i], X, w, k) for i, w in enumerate(without)]
    assert_allclose(model.score_leave_one_out()[:8], expected, atol=1e-11)


def test_offsets_in_distances():
    model = KNNDensity(2).fit(np.array([[0], [3], [5], [9]]) + 1.7e9)
    assert_array_equal(model.kneighbors([[1.7e9 + 8]])[0], [[1, 3]])
    assert_allclose(model.score_samples([[1.7e9 + 8]]), -2.484906649788, atol=1e-12)


def test_duplicates():
    model = KNNDensity(2).fit([[0], [0], [0], [1], [2], [4]])
    assert_allclose(model.score_samples([[0], [1e-16]]), -1.098612288668, atol=1e-12)


def test_three_peaks():
    train, validation = three_peaks()
    models = [KNNDensity(k).fit(train) for k in (1, 5, 10, 20, 40)]
    textbook = [model.score_samples(validation).mean() for model in models]
    assert_allclose(textbook, [-1.1017, -1.56, -1.565, -1.6387, -1.8688], 0, 5e-5)
    scores = [model.score(validation) for model in models]
    assert max(scores) < -1.6955
    assert models[np.argmax(scores)].n_neighbors in (10, 20)


@pytest.mark.parametrize(
    ("n", "k", "decimals"),
    [(1, 1, 9), (60, 1, 9), (60, 8, 9), (300, 5, 0), (3000, 20, 9)],
)
def test_proper_version_integrates_to_one_and_is_sampled(n, k, decimals):
    X = np.random.default_rng(0).normal(size=(n, 1)).round(decimals)
    model = KNNDensity(k).fit(X)
    grid = np.sinh(np.linspace(-6, 6, 100_001))
    density = np.exp(model.log_likelihood(grid[:, None]))
    cdf = cumulative_trapezoid(density, grid, initial=0)
    assert cdf[-1] == pytest.approx(1, abs=0.015)
    draws = model.sample(4000, random_state=0).ravel()
    assert len(np.unique(draws)) == 4000
    assert kstest(draws, lambda x: np.interp(x, grid, cdf / cdf[-1])).pvalue > 0.001


@pytest.mark.parametrize(("n", "k"), [(100, 1), (100, 10), (3000, 10)])
def test_proper_version_integrates_to_one_in_five_dimensions(n, k):
    rng = np.random.default_rng(0)
    model = KNNDensity(k).fit(rng.normal(size=(n, 5)))
    wide = multivariate_t(np.zeros(5), 1.2, df=4, seed=rng)
    draws = wide.rvs(40_000)
    ratios = np.exp(model.log_likelihood(draws) - wide.logpdf(draws))
    assert ratios.mean() == pytest.approx(1, abs=0.03)


def test_proper_version_in_many_dimensions_where_no_row_is_near():
    rng = np.random.default_rng(0)
    model = KNNDensity(10).fit(rng.normal(size=(500, 96)))
    wide = multivariate_t(np.zeros(96), 1, df=50, seed=rng)
    draws = wide.rvs(20_000)
    ratios = np.exp(model.log_likelihood(draws) - wide.logpdf(draws))
    assert np.log(ratios.mean()) == pytest.approx(0, abs=0.25)
    expected = np.average(np.square(draws).mean(axis=1), weights=ratios)
    found = np.square(model.sample(100, random_state=0)).mean()
    assert found == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("k", [1, 3])
def test_proper_version_counts_each_of_many_separate_peaks(k):
    # Far copies of one small cluster each hold the same share of the integral.
    rng = np.random.default_rng(0)
    cluster, places = rng.normal(size=(k + 1, 16)), 1e3 * rng.normal(size=(4000, 1, 16))
    queries = rng.normal(size=(20, 16))
    one = KNNDensity(k).fit(np.vstack(places[:100] + cluster))
    many = KNNDensity(k).fit(np.vstack(places + cluster))
    expected = one.score(places[0] + queries) - np.log(40)
    assert many.score(places[0] + queries) == pytest.approx(expected, abs=0.1)
    nearest = many.kneighbors(many.sample(1000, random_state=0), 1)[1] // (k + 1)
    assert len(np.unique(nearest)) == pytest.approx(4000 * -np.expm1(-0.25), rel=0.05)


@pytest.mark.parametrize("k", [1, 6])
def test_proper_leave_one_out_scores_like_new_rows(k):
    X, fresh = np.random.default_rng(0).normal(size=(2, 4000, 3))
    model = KNNDensity(k).fit(X)
    scores = model.held_out_log_likelihood(X), model.log_likelihood(fresh)
    assert kstest(*scores).pvalue > 0.001


@pytest.mark.parametrize("k", [1, 6])
@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_score_ignores_units_order_and_how_rows_repeat(k, unit):
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(1800, 2)), rng.integers(3, size=1800)
    queries = rng.standard_cauchy((50, 2))
    weighted = KNNDensity(k).fit(X, sample_weight=counts)
    repeated = KNNDensity(k).fit(rng.permutation(np.repeat(X, counts, axis=0)) * unit)
    expected = weighted.score(queries) - 2 * np.log(unit)
    assert repeated.score(queries * unit) == pytest.approx(expected, abs=1e-9)


@settings(max_examples=12)
@given(
    kind=st.sampled_from(list(DATA)),
    n=st.sampled_from([2, 3, 30]),
    d=st.sampled_from([1, 3, 40]),
    unit=st.sampled_from([1e-150, 1, 1e150]),
    spread=st.sampled_from([0, 150]),
)
@pytest.mark.filterwarnings("ignore:The median sample_weight")
def test_every_answer_is_finite(kind, n, d, unit, spread):
    rng = np.random.default_rng(n)
    X, weights = DATA[kind](rng, (n, d)) * unit, 10 ** rng.uniform(-spread, spread, n)
    weights[0] = max(weights[0], 1)
    model = KNNDensity().fit(X, sample_weight=weights)
    queries = np.vstack([X, np.full((2, d), [[1e-200], [1e200]])])
    assert np.isfinite(model.score_samples(queries)).all()
    assert np.isfinite(model.score(queries))
    assert np.isfinite(model.sample(3, random_state=0)).all()


def test_equal_rows_take_the_constant_scale():
    model = KNNDensity(constant_scale=[3, 4]).fit(np.ones((20, 2)))
    assert_allclose(model.score_samples([[1, 1]]), -np.log(np.pi * 25))


@pytest.mark.parametrize(
    ("shape", "k"), [((1, 1), 1), ((12, 1), 5), ((10_000, 2), 100), ((8000, 8), 20)]
)
def test_automatic_k(shape, k):
    assert KNNDensity().fit(np.zeros(shape)).n_neighbors_ == k


def test_bad_input():
    with pytest.raises(ValueError, match=r"n_neighbors.*'auto', got 'best'"):
        KNNDensity("best").fit([[0]])
    with pytest.raises(TypeError, match=r"n_neighbors.*got 2\.5"):
        KNNDensity(2.5).fit([[0]])
    with pytest.raises(ValueError, match="more than one training row"):
        KNNDensity().fit([[0]]).score_leave_one_out()


def test_warns_when_one_weight_reaches_k():
    with pytest.warns(UserWarning, match="median sample_weight, 9") as caught:
        KNNDensity(2).fit(np.eye(3), sample_weight=[9, 9, 9])
    assert caught[0].filename == __file__


@pytest.mark.parametrize("d", [3, 8])
def test_rows_that_differ_only_by_rounding_do_not_inflate_the_score(d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, d))
    noisy = np.vstack([X, rng.choice([0.3, 0.1 + 0.2], (100, d))])
    model, plain = KNNDensity().fit(noisy), KNNDensity().fit(noisy.round(12))
    assert plain.score(X) - 2 < model.score(X) < plain.score(X) + 0.05
    assert model.sample(300, random_state=0).std() > 0.4
