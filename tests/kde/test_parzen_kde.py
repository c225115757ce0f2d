import numpy as np
import pytest
from kde_oracle import assert_within, gaussian_log_density
from numpy.testing import assert_allclose
from problems import column, three_peaks
from scipy.stats import multivariate_normal, norm
from sklearn.model_selection import GridSearchCV

from sklearn_dens import ParzenKDE
from sklearn_dens._native.threads import Workers
from sklearn_dens.distributions import KernelMixture
from sklearn_dens.distributions._kernels import KERNELS


def test_far_tail(cpu_target):
    X = np.random.RandomState(0).randn(200, 2)
    found = ParzenKDE(0.1).fit(X).score_samples([[-5, -1]])
    assert_allclose(found, -379.1527370943, atol=2e-10, rtol=0)


def test_tails_in_many_dimensions(cpu_target):
    X, queries = np.random.default_rng(0).normal(size=(2, 200, 8))
    found = ParzenKDE(0.1).fit(X).score_samples(queries)
    assert_within(found, gaussian_log_density(X, queries, 0.1), 1e-10)
    found = ParzenKDE(1).fit(np.eye(3, 1000)).score_samples(np.zeros((1, 1000)))
    assert_allclose(found, -919.4385332047, atol=2e-10, rtol=0)


def test_only_what_is_below_float64_is_minus_infinity():
    kde = ParzenKDE(1).fit([[0.0]])
    assert_allclose(kde.score_samples([[1e150], [1e160]]), [-5e299, -np.inf])


def test_weights():
    kde = ParzenKDE(1).fit(column(0, 1, 3), sample_weight=[3, 1, 2])
    assert_allclose(kde.score_samples([[2]]), -1.910672435782, rtol=1e-10)


def test_zero_weights_remove_rows():
    X = np.arange(100)[:, None]
    kde = ParzenKDE(1).fit(X, sample_weight=X[:, 0] >= 50)
    assert_allclose(kde.score_samples([[10]]), -804.8309615386, atol=2e-10, rtol=0)


def test_the_callers_array_is_not_kept():
    X, bandwidth = column(0, 1, 3), np.ones(1)
    kde = ParzenKDE(bandwidth).fit(X)
    X *= 10
    bandwidth *= 10
    assert_allclose(kde.score_samples([[2]]), -1.718634637031, rtol=1e-10)


def test_three_peaks():
    train, validation, _ = three_peaks()
    widths = [0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1]
    expected = [-3.7619, -2.0254, -1.8183, -1.7328, -1.7346, -1.7890, -1.9130]
    scores = [ParzenKDE(h).fit(train).score(validation) for h in widths]
    assert_allclose(scores, expected, atol=5e-5)
    assert ParzenKDE().fit(train).score(validation) > -1.75


def test_the_box_is_a_closed_cube(cpu_target):
    cube = ParzenKDE(1, "box").fit(np.zeros((1, 3)))
    assert_allclose(cube.score_samples([[0, 0, 0], [0.5, -0.5, 0.5]]), 0, atol=1e-15)
    assert cube.score_samples([[np.nextafter(0.5, 1), 0, 0]]) == -np.inf
    for offset in (0, 1.7e9):
        line = ParzenKDE(2, "box").fit(column(0, 1, 2) + offset)
        assert_allclose(line.score_samples([[1 + offset]]), np.log(1 / 2))
    draws = cube.sample(4000, 0)
    assert np.abs(draws).max() <= 0.5
    assert_allclose(np.mean(np.abs(draws).min(axis=1) > 0.25), 1 / 8, atol=0.02)


def test_gaps_in_a_compact_kernel_leave_scores_that_choose():
    search = GridSearchCV(ParzenKDE(kernel="box"), {"bandwidth": [0.3, 1, 3]}, cv=3)
    scores = search.fit(column(0, 0.1, 0.2, 0.3, 0.4, 9)).cv_results_["mean_test_score"]
    assert np.isfinite(scores).all()
    assert len(set(scores)) == 3


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("n_features", [1, 3, 12])
def test_kernels_are_normalised_and_sampled_in_every_dimension(kernel, n_features):
    """The mean of q / p over draws from p is 1, for a density q within p's support."""
    kde = ParzenKDE(2, kernel).fit(np.zeros((1, n_features)))
    narrower = ParzenKDE(1.9, kernel).fit(np.zeros((1, n_features)))
    draws = kde.sample(40000, 0)
    ratios = np.exp(narrower.score_samples(draws) - kde.score_samples(draws))
    assert_allclose(ratios.mean(), 1, atol=0.02)
    # And against a density that is normalised elsewhere.
    normal = multivariate_normal(np.zeros(n_features), draws.var())
    others = normal.rvs(40000, random_state=0).reshape(-1, n_features)
    if kernel == "exponential":
        ratios = np.exp(normal.logpdf(draws) - kde.score_samples(draws))
    else:
        ratios = np.exp(kde.score_samples(others) - normal.logpdf(others))
    assert_allclose(ratios.mean(), 1, atol=0.05)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_rule_gives_every_kernel_the_same_variance(kernel):
    X = np.zeros((1, 3))
    kde = ParzenKDE("scott", kernel, constant_scale=[1, 2, 3]).fit(X)
    assert_allclose(kde.sample(50000, 0).std(axis=0), [1, 2, 3], rtol=0.02)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_matrix_is_the_kernels_covariance(kernel):
    covariance = np.array([[2, -1.2], [-1.2, 1]])
    kde = ParzenKDE(covariance, kernel).fit([[5, 7]])
    assert_allclose(np.cov(kde.sample(50000, 0).T), covariance, atol=0.05)
    assert_allclose(kde.bandwidth_, covariance)


def test_a_matrix_bandwidth_on_offset_data():
    X, queries = np.random.default_rng(0).normal(size=(2, 30, 2)) + 1.7e9
    covariance = [[2, -1.2], [-1.2, 1]]
    normal = multivariate_normal([0, 0], covariance)
    expected = np.log(normal.pdf(queries[:, None] - X).mean(axis=1))
    assert_within(ParzenKDE(covariance).fit(X).score_samples(queries), expected, 1e-10)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("domain", [{}, {"bounds": (0, 1)}, {"period": 1}])
def test_leave_one_out_equals_refitting(cpu_target, kernel, domain):
    rng = np.random.default_rng(0)
    X = rng.random((12, 2))
    X[1] = X[2]
    weights = np.array([0, 1, 1, 3, 0.5, 0, 2, 1, 1, 5, 1, 0])
    kde = ParzenKDE(0.7, kernel, **domain)
    found = kde.fit(X, sample_weight=weights).score_leave_one_out()
    for i, row in enumerate(X):
        rest = weights.copy()
        rest[i] -= min(1, rest[i])
        assert_within(
            found[i], kde.fit(X, sample_weight=rest).score_samples([row]), 2e-10
        )


def test_leave_one_out_needs_two_observations():
    with pytest.raises(ValueError, match="more than one observation"):
        ParzenKDE().fit([[0]]).score_leave_one_out()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"bandwidth": 0}, "bandwidth must be a positive"),
        ({"bandwidth": np.nan}, "bandwidth must be a positive"),
        ({"bandwidth": None}, "bandwidth must be a positive"),
        ({"bandwidth": [1, 2, 3]}, "2 of them"),
        ({"bandwidth": 1e-320}, "bandwidth must be from"),
        ({"bandwidth": "best"}, "'auto', 'loo', 'scott'.*got 'best'"),
        ({"bandwidth": [[1, 2], [2, 1]]}, "positive definite"),
        ({"bandwidth": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"bandwidth": np.eye(2), "period": 9}, "matrix cannot be combined"),
        ({"kernel": "normal"}, "kernel must be one of"),
        ({"rtol": -1}, "rtol must be"),
        ({"bounds": (1, 0)}, "low < high"),
        ({"bounds": (np.nan, 1)}, "bounds must be a number"),
        ({"bounds": 3}, r"bounds must be \(low, high\)"),
        ({"bounds": (0, 1)}, "X must lie within bounds"),
        ({"bounds": (0, 9), "period": 9}, "both bounds and a period"),
        ({"period": 0}, "period must be a number"),
        ({"period": [1, 2, 3]}, "period must be a number or 2"),
        ({"bandwidth": 1e6, "kernel": "box", "period": 1}, "more than 262144 images"),
        ({"constant_scale": -1}, "constant_scale must be"),
        ({"n_threads": 0}, "n_threads must be"),
    ],
)
def test_bad_parameters_are_named_and_change_nothing(parameters, message):
    X = np.array([[0, 1], [2, 3], [1, 5.0]])
    kde = ParzenKDE(1).fit(X)
    before = kde.score_samples(X)
    with pytest.raises((ValueError, TypeError), match=message):
        kde.set_params(**parameters).fit(X + 1)
    assert_allclose(kde.set_params(n_threads=None).score_samples(X), before, rtol=0)


def test_a_matrix_with_a_far_training_row():
    X = np.random.default_rng(0).normal(size=(50, 2))
    matrix = np.array([[1, 0.5], [0.5, 2]]) / 100
    plain = ParzenKDE(matrix).fit(X).score_samples(X)
    found = ParzenKDE(matrix).fit(np.vstack([X, [1e200, -1e200]])).score_samples(X)
    assert_within(found, plain + np.log(50 / 51), 2e-10)
    with pytest.raises(ValueError, match="bandwidths of its median"):
        ParzenKDE(matrix).fit(np.vstack([X, [1e308, 0]]))


def test_draws_in_blocks_and_at_the_end_of_the_range(monkeypatch):
    monkeypatch.setattr("sklearn_dens._native.threads._BLOCK_VALUES", 700)
    draws = ParzenKDE(2).fit([[5]]).sample(10_000, 0)
    assert len(np.unique(draws)) == 10_000
    assert_allclose([draws.mean(), draws.std()], [5, 2], rtol=0.03)
    largest = np.finfo(float).max
    assert ParzenKDE(1e300).fit([[largest]]).sample(20, 0).max() == largest


@pytest.mark.parametrize("kernel", ["gaussian", "box"])
@pytest.mark.parametrize("weighted", [False, True])
def test_rounded_rows_are_summed_once_for_all_their_copies(kernel, weighted):
    rng = np.random.default_rng(0)
    X, queries = rng.normal(size=(2, 600, 2)).round()
    weights = rng.uniform(1, 3, 600) if weighted else np.ones(600)
    model = ParzenKDE(2.5, kernel).fit(X, sample_weight=weights if weighted else None)
    assert model.distribution_._sums.n_points == len(np.unique(X, axis=0))

    def heights(rows):
        z = (rows[:, None] - X) / 2.5
        each = norm.pdf(z) if kernel == "gaussian" else np.abs(z) <= 0.5
        return each.prod(axis=2) / 2.5**2

    expected = heights(queries) @ weights / weights.sum()
    assert_allclose(np.exp(model.score_samples(queries)), expected, rtol=1e-9)
    pairs = heights(X)
    expected = (pairs @ weights - pairs.diagonal()) / (weights.sum() - 1)
    assert_allclose(np.exp(model.score_leave_one_out()), expected, 1e-9, 1e-15)


def test_copies_with_other_scales_or_origins_stay_apart():
    points, scales = np.zeros((600, 1)), np.tile([1.0, 2.0], 300)
    kernels = KernelMixture(points, 1.0, scales=scales, origins=np.arange(600))
    heights = norm.pdf(1, scale=scales)
    assert_allclose(np.exp(kernels.logpdf([1])), heights.mean())
    held_out = kernels._held_out(np.ones((1, 1)), np.ones(1), Workers())
    assert_allclose(np.exp(held_out), np.delete(heights, 1).mean())
