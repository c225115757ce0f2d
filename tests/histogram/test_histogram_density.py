import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare, kstest, norm
from sklearn.model_selection import GridSearchCV

from sklearn_dens import HistogramDensity

RULES = ["auto", "fd", "doane", "scott", "stone", "rice", "sturges", "sqrt"]


def column(values):
    return np.asarray(values, dtype=float)[:, None]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def dense_counts(model):
    counts = np.zeros([len(edges) - 1 for edges in model.bin_edges_])
    counts[tuple(model.occupied_bins_.T)] = model.counts_
    return counts


@pytest.mark.parametrize(
    ("step", "error"),
    [(0.1, 0.1159), (0.25, 0.0778), (0.5, 0.0436), (1, 0.0317), (2, 0.0327)],
)
def test_integrated_squared_error_on_three_peaks(step, error):
    rng = np.random.default_rng(41)
    shares, means, sds = np.array([[0.25, 0.55, 0.2], [-2, 0.3, 2.5], [0.4, 0.8, 0.3]])
    k = rng.choice(3, 100, p=shares)
    edges = np.linspace(-5, 5, round(10 / step) + 1)
    model = HistogramDensity(edges).fit(column(rng.normal(means[k], sds[k])))
    grid = column(np.arange(-5, 5, 0.001) + 0.0005)
    difference = np.exp(model.score_samples(grid)) - norm.pdf(grid, means, sds) @ shares
    assert 0.001 * np.sum(difference**2) == pytest.approx(error, abs=0.001)


@pytest.mark.parametrize("bins", [*RULES, 7, [-4, 0, 1, 30]])
@pytest.mark.parametrize("limits", [None, (-5, 30)])
def test_edges_and_counts_are_those_of_numpy(bins, limits):
    x = np.random.default_rng(1).gamma(3, size=700)
    model = HistogramDensity(bins, limits).fit(column(x))
    # NumPy scores Stone's candidates on the range, but takes their width from x.
    if bins == "stone" and limits:
        width = np.diff(np.histogram_bin_edges(x, bins)[:2])[0]
        bins = int(np.ceil(35 / width))
    counts, edges = np.histogram(x, bins, limits)
    assert_allclose(model.bin_edges_[0], edges)
    assert_array_equal(dense_counts(model), counts)


@pytest.mark.parametrize(
    "bins", [4, [3, 5], [[-9, 0, 1, 9], 6], ["scott", 2], [-9, 0, 9]]
)
def test_density_is_that_of_histogramdd(bins):
    X, weights = normal(300, 2), np.random.default_rng(1).uniform(1, 3, 300)
    model = HistogramDensity(bins).fit(X, sample_weight=weights)
    density, edges = np.histogramdd(X, model.bin_edges_, density=True, weights=weights)
    middles = np.meshgrid(*[(e[1:] + e[:-1]) / 2 for e in edges], indexing="ij")
    found = model.score_samples(np.stack(middles, axis=-1).reshape(-1, 2))
    assert_allclose(np.exp(found), density.ravel())


def test_rules_follow_scotts_rate_in_more_dimensions():
    X = normal(20_000, 3)
    widths = [np.diff(e)[0] for e in HistogramDensity("scott").fit(X).bin_edges_]
    assert_allclose(widths, 3.5 * 20_000 ** (-1 / 5), rtol=0.07)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("decimals", [0, 9])
def test_weights_equal_repeats(rule, decimals):
    X = normal(200, 2).round(decimals)
    counts = np.random.default_rng(1).integers(0, 5, 200)
    weighted = HistogramDensity(rule).fit(X, sample_weight=counts)
    repeated = HistogramDensity(rule).fit(X.repeat(counts, axis=0)[::-1])
    assert_array_equal(dense_counts(weighted), dense_counts(repeated))
    assert weighted.score(2 * X) == pytest.approx(repeated.score(2 * X))
    assert_allclose(weighted.sample(9, 0), repeated.sample(9, 0))


def test_weights_that_sum_to_one_are_scaled_up():
    X = normal(200, 2)
    scaled = HistogramDensity().fit(X, sample_weight=np.full(200, 1 / 200))
    assert scaled.score(2 * X) == pytest.approx(HistogramDensity().fit(X).score(2 * X))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("unit", "offset"), [(1e-150, 0), (1e150, 0), (1, 1.7e9)])
def test_units_do_not_matter(rule, unit, offset):
    X, fresh = normal(256, 1), 2 * normal(50, 1, seed=1)
    moved = HistogramDensity(rule).fit(X * unit + offset).score(fresh * unit + offset)
    expected = HistogramDensity(rule).fit(X).score(fresh)
    assert moved + np.log(unit) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("rule", RULES)
def test_an_outlier_cannot_exhaust_memory(rule):
    X = column([0, 1, 2, 3, 4, 1e15])
    model = HistogramDensity(rule).fit(X)
    assert len(pickle.dumps(model)) < 100_000
    assert np.isfinite(model.score_samples(X)).all()
    assert model.counts_.sum() == 6


@pytest.mark.parametrize("outliers", [[1e3], [1e15], [-1e150, 1e150]])
def test_outliers_do_not_blur_the_default_bins(outliers):
    X, fresh = normal(500, 1), normal(2000, 1, seed=1)
    model = HistogramDensity().fit(np.vstack([X, column(outliers)]))
    assert model.score(fresh) > HistogramDensity().fit(X).score(fresh) - 0.05


@pytest.mark.parametrize("step", [0.01, 0.05, 0.1, 0.5])
def test_rounded_data_leave_no_comb(step):
    model = HistogramDensity().fit((normal(100_000, 1) / step).round() * step)
    assert model.score(normal(5000, 1, seed=1)) > -1.44
    edges = model.bin_edges_[0]
    middles = (edges[1:] + edges[:-1]) / 2
    middles = middles[np.abs(middles) < 1]
    assert_allclose(
        model.score_samples(column(middles)), norm.logpdf(middles), atol=0.1
    )


def test_memory_follows_the_occupied_bins():
    X = normal(50, 200)
    model = HistogramDensity(100).fit(X)
    assert model.occupied_bins_.shape == (50, 200)
    log_volume = np.log(np.ptp(X, axis=0) / 100).sum()
    assert_allclose(model.score_samples(X), -np.log(50) - log_volume)
    assert_allclose(model.score_samples(model.sample(20, 0)), -np.log(50) - log_volume)
    assert model.score_samples(np.zeros((1, 200))) == -np.inf


def test_a_constant_column_takes_its_scale():
    model = HistogramDensity(constant_scale=[1, 3]).fit([[0, 5], [1, 5], [3, 5]])
    assert_allclose(model.bin_edges_[1], 5 + np.sqrt(27) * np.array([-1, 1]))


def test_rows_outside_a_given_range_are_reported_once():
    with pytest.warns(UserWarning, match="25% of the rows.*outside"):
        model = HistogramDensity(2, (0, 2)).fit(column([0, 1, 2, 9]))
    model.partial_fit([[0.5]])
    assert_allclose(
        model.score_samples([[0], [2], [9]]), [*np.log([0.5, 0.5]), -np.inf]
    )
    with pytest.warns(UserWarning, match="outside"):
        model.partial_fit([[-1]])
    assert model.weight_outside_ == 2


@pytest.mark.filterwarnings("ignore:.*outside the given range")
@pytest.mark.parametrize("limits", [None, (-1, 1)])
def test_the_scored_density_integrates_to_one(limits):
    model = HistogramDensity(range=limits).fit(normal(30, 1))
    angles = (np.arange(200_000) + 0.5) / 200_000 * np.pi - np.pi / 2
    density = np.exp(model.log_likelihood(column(np.tan(angles))))
    assert np.pi * np.mean(density / np.cos(angles) ** 2) == pytest.approx(1, abs=1e-3)


def test_a_search_gets_finite_scores_and_a_sensible_count():
    search = GridSearchCV(HistogramDensity(), {"bins": [1, 10, 1000]})
    search.fit(normal(300, 1))
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.best_params_ == {"bins": 10}


@pytest.mark.parametrize("n_bins", [5, 3000])
def test_batches_do_not_matter_with_fixed_edges(n_bins):
    X, weights = normal(200, 2), np.random.default_rng(1).random(200) / 10
    whole = HistogramDensity(n_bins, (-5, 5)).fit(X, sample_weight=weights)
    streamed = HistogramDensity(n_bins, (-5, 5))
    for rows in np.split(np.arange(200), [1, 30, 31]):
        streamed.partial_fit(X[rows], sample_weight=weights[rows])
        streamed.score(X)
    assert_allclose(streamed.score_samples(X), whole.score_samples(X))
    assert streamed.score(3 * X) == pytest.approx(whole.score(3 * X))


@pytest.mark.parametrize("bins", ["auto", 4])
def test_a_stream_grows_bins_and_keeps_every_row_in_its_own(bins):
    batches = [normal(40, 2), 5 * normal(40, 2, seed=1), [[1e15, 0], [0, -1e150]]]
    model = HistogramDensity(bins)
    for batch in [*batches, batches[1] + 20]:
        model.partial_fit(batch)
    assert max(map(len, model.bin_edges_)) < 5000
    X = np.vstack([*batches, batches[1] + 20])
    at_once = HistogramDensity(model.bin_edges_).fit(X)
    assert_array_equal(model.occupied_bins_, at_once.occupied_bins_)
    assert_array_equal(model.counts_, at_once.counts_)


def test_samples_follow_the_density():
    edges, counts = [0, 1, 3, 3.5, 10], np.array([2, 0, 5, 1])
    model = HistogramDensity(edges).fit(column([0, 1, 3, 4]), sample_weight=counts)
    x = model.sample(40_000, 0)[:, 0]
    shares = np.append(0, counts.cumsum() / 8)
    assert kstest(x, lambda x: np.interp(x, edges, shares)).pvalue > 0.01
    assert model.sample(0).shape == (0, 1)

    model = HistogramDensity(3).fit(normal(30, 2) @ [[1, 1], [0, 1]])
    drawn = HistogramDensity(model.bin_edges_).fit(model.sample(30_000, 0))
    assert chisquare(drawn.counts_, 1000 * model.counts_).pvalue > 0.01


@given(
    st.lists(st.floats(-1e150, 1e150) | st.sampled_from([1, 1 + 2e-16]), min_size=1),
    st.sampled_from([*RULES[:4], "sqrt", 1, 1000]),
    st.sampled_from([(0, 0), (-300, -300), (-250, 250), (250, 250)]),
)
def test_any_values_and_weights_give_a_density(values, bins, exponents):
    X = column(values)
    weights = 10 ** np.random.default_rng(0).uniform(*exponents, len(X))
    model = HistogramDensity(bins).fit(X, sample_weight=weights)
    model.partial_fit(-X)
    log_density = model.score_samples(np.vstack([X, -X, model.sample(50, 0)]))
    assert np.isfinite(log_density).all()
    assert np.isfinite(model.score([[1e308], [0]]))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"bins": "best"}, "bins must be one of 'auto'.*'best'"),
        ({"bins": 0}, "bins.*from 1 to 10000000, got 0"),
        ({"bins": 10**12}, "bins.*from 1 to 10000000"),
        ({"bins": 2.5}, "bins.*got 2.5"),
        ({"bins": None}, "bins.*got None"),
        ({"bins": []}, "edges in bins"),
        ({"bins": [0, 2, 1]}, "edges in bins.*increasing"),
        ({"bins": [0, 1, np.inf]}, "edges in bins"),
        ({"bins": [[0, np.nan], 3]}, "edges in bins"),
        ({"bins": [[0, 1]] * 3}, "bins must have one entry for each of the 2"),
        ({"range": (1, 1)}, "range must be"),
        ({"range": 3}, "range must be"),
        ({"range": [(0, 1)]}, "range must be"),
        ({"range": (0, np.nan)}, "range must be a number.*nan"),
        ({"range": (50, 60)}, "range.*at least one row"),
        ({"constant_scale": 0}, "constant_scale"),
        ({"n_threads": 0}, "n_threads"),
    ],
)
def test_a_bad_parameter_is_named_and_changes_nothing(parameters, message):
    X = normal(20, 2)
    model = HistogramDensity().fit(X)
    edges = model.bin_edges_
    with pytest.raises((TypeError, ValueError), match=message):
        model.set_params(**parameters).fit(2 * X)
    assert model.bin_edges_ is edges


def test_values_too_large_for_bins_are_refused():
    with pytest.raises(ValueError, match=r"at most 1e\+300.*got 1e\+308"):
        HistogramDensity().fit([[-1e308], [1e308]])


def test_the_callers_edges_are_not_kept():
    edges = np.array([0.0, 1, 3])
    model = HistogramDensity(edges).fit([[0.5], [2]])
    edges *= 10
    assert model.score_samples([[2]]) == pytest.approx(np.log(0.25))


def test_copies_and_survey_weights_buy_no_automatic_bins():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(1000, 1)), rng.integers(500, 1501, 1000)

    def n_bins(rule, rows, weights=None):
        return len(HistogramDensity(rule).fit(rows, None, weights).bin_edges_[0]) - 1

    assert n_bins("auto", X.repeat(27, axis=0)) == n_bins("auto", X)
    assert abs(n_bins("auto", X, weights) - n_bins("auto", X)) <= 2
    assert n_bins("fd", X, weights) > 9 * n_bins("fd", X)
    # Counts of rounded values are a frequency table.
    values, counts = np.unique(rng.normal(0, 9, 50_000).round(), return_counts=True)
    assert n_bins("auto", values[:, None], counts) == np.ptp(values) + 1
