import itertools

import numpy as np
import pytest
from kde_oracle import assert_within, log_sums
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import norm

from sklearn_dens import ParzenKDE
from sklearn_dens.distributions import KernelMixture
from sklearn_dens.distributions._kernels import KERNELS

TURNS = np.arange(-90, 91)
COPIES = {
    "open": (None, None, lambda x: [x]),
    "above": ((0, None), None, lambda x: [x, -x]),
    "below": ((-np.inf, 1), None, lambda x: [x, 2 - x]),
    "between": (
        (0, 1),
        None,
        lambda x: [x + k if k % 2 == 0 else k + 1 - x for k in TURNS],
    ),
    "circle": (None, 1, lambda x: [x + k for k in TURNS]),
}


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("width", [0.04, 0.45, 2.3])
@pytest.mark.parametrize(
    "kinds", [["between"], ["circle", "open"], ["above", "between", "below"]]
)
def test_images_equal_copies_of_the_points(kernel, width, kinds):
    rng = np.random.default_rng(0)
    X, queries = rng.random((2, 9, len(kinds)))
    if "open" in kinds:
        queries[0, 1] = 1.9
    bounds, periods, copiers = zip(*(COPIES[kind] for kind in kinds), strict=True)
    copies = np.array(
        [
            copy
            for row in X
            for copy in itertools.product(
                *(copier(x) for copier, x in zip(copiers, row, strict=True))
            )
        ]
    )
    expected = log_sums(copies, queries, width, kernel) - np.log(
        9 * width ** len(kinds)
    )
    kde = ParzenKDE(width, kernel, bounds=bounds, period=periods).fit(X)
    assert_within(
        kde.score_samples(queries),
        expected - KERNELS[kernel].log_volume(len(kinds)),
        1e-10,
    )


def test_no_mass_leaks_at_a_bound():
    kde = ParzenKDE(0.1, bounds=(0, 1)).fit(np.arange(0.05, 1, 0.1)[:, None])
    assert_allclose(np.exp(kde.score_samples([[0], [1]])), 1, rtol=0.01)
    assert np.all(kde.score_samples([[-1e-9], [1.5]]) == -np.inf)
    assert kde.score_samples([[2]]) == -np.inf


def test_a_very_wide_gaussian_is_uniform():
    kde = ParzenKDE(1e9, bounds=[(0, 2), None], period=[None, 5]).fit([[0.1, 1]])
    assert_within(kde.score_samples([[2, 3], [0, 1]]), np.log([0.1, 0.1]), 1e-10)


@pytest.mark.parametrize("rule", ["loo", "scott", "silverman", "sj"])
def test_turning_the_circle_changes_nothing(rule):
    angles = np.degrees(np.random.default_rng(0).vonmises(0, 4, (300, 1)))
    first, second = (
        ParzenKDE(rule, period=360)
        .fit((angles + turn) % 360)
        .score_samples(angles + turn)
        for turn in (0, 900)
    )
    assert_allclose(first, second, atol=1e-6)


def test_the_search_respects_bounds():
    """Reflection removes the edges of a uniform density, so a wide kernel wins."""
    X = np.random.default_rng(0).random((2000, 1))
    bounded = ParzenKDE(bounds=(0, 1)).fit(X)
    assert bounded.bandwidth_ > 4 * ParzenKDE().fit(X).bandwidth_


def test_many_bounded_columns():
    X = np.abs(np.random.default_rng(0).normal(size=(40, 10)))
    terms = np.exp(-((X[:3, None] - X) ** 2) / 2) + np.exp(
        -((X[:3, None] + X) ** 2) / 2
    )
    expected = np.log((terms / np.sqrt(2 * np.pi)).prod(axis=2).mean(axis=1))
    found = ParzenKDE(1, bounds=(0, None)).fit(X).score_samples(X[:3])
    assert_within(found, expected, 1e-10)


def column_by_column(X, queries, widths, kinds):
    """The log of each pair's folded Gaussian, which is a product over columns."""
    terms = 0
    for x, q, h, kind in zip(X.T, queries.T, widths, kinds, strict=True):
        copies = np.array(COPIES[kind][2](x))
        terms = terms + logsumexp(norm.logpdf(q[:, None, None], copies, h), axis=1)
    return terms


@pytest.mark.parametrize("width", [0.003, 0.1, 0.5])
@pytest.mark.parametrize("n_rows", [2, 13])
def test_any_number_of_folded_columns(cpu_target, width, n_rows):
    rng = np.random.default_rng(0)
    kinds = list(COPIES) * 5
    X, queries = rng.random((2, n_rows, len(kinds)))
    queries[0] = queries[0].round()  # a corner
    widths, weights = width * rng.uniform(1, 2, len(kinds)), rng.uniform(1, 3, n_rows)
    bounds, periods, _ = zip(*map(COPIES.get, kinds), strict=True)
    kde = ParzenKDE(widths, bounds=bounds, period=periods).fit(X, sample_weight=weights)
    terms = column_by_column(X, queries, widths, kinds)
    expected = logsumexp(terms, b=weights / weights.sum(), axis=1)
    assert_within(kde.score_samples(queries), expected, 1e-10)
    shares = (weights - np.eye(n_rows)) / (weights.sum() - 1)
    expected = logsumexp(column_by_column(X, X, widths, kinds), b=shares, axis=1)
    assert_within(kde.score_leave_one_out(), expected, 1e-10)


def test_the_search_in_a_cube_of_many_columns():
    X, fresh = np.random.default_rng(0).random((2, 150, 8))
    X[:, 0], fresh[:, 0] = 0.5 + X[:, 0] / 10, 0.5 + fresh[:, 0] / 10
    kde = ParzenKDE(bounds=(0, 1)).fit(X)
    assert kde.bandwidth_[0] < 0.03 < 0.15 < kde.bandwidth_[1:].min()
    assert np.log(10) - 0.4 < kde.score(fresh) < np.log(10)


@pytest.mark.parametrize("kernel", ["gaussian", "exponential"])
def test_a_query_and_a_point_at_opposite_bounds(kernel):
    """Each bound doubles the kernel."""
    bounded = ParzenKDE(1e-3, kernel, bounds=(0, 1)).fit([[1]]).score_samples([[0]])
    plain = ParzenKDE(1e-3, kernel).fit([[1]]).score_samples([[0]])
    assert_within(bounded, plain + np.log(4), 1e-10)


@pytest.mark.parametrize("kernel", ["gaussian", "box", "exponential"])
def test_a_constant_column_in_a_narrow_domain(kernel):
    narrow, wide = (
        ParzenKDE(kernel=kernel, bounds=(0, unit))
        .fit(np.full((50, 1), unit / 3))
        .score([[unit / 2]])
        for unit in (1e-30, 1)
    )
    assert_allclose(narrow, wide + np.log(1e30))


@pytest.mark.parametrize("ends", [{"bounds": (-1e308, 1e308)}, {"period": 1e-320}])
def test_ends_past_the_limit_are_refused(ends):
    with pytest.raises(ValueError, match=next(iter(ends))):
        ParzenKDE(**ends).fit([[0], [1]])


@pytest.mark.parametrize(
    ("n_rows", "kinds"),
    [(13, list(COPIES) * 8), (60, ["above", "open"]), (5000, ["between", "circle"])],
    ids=["products", "tree", "grids"],
)
def test_folded_kernels_with_scales_of_their_own(cpu_target, n_rows, kinds):
    rng = np.random.default_rng(0)
    X, queries = rng.random((2, n_rows, len(kinds)))
    scales = 3.0 ** rng.integers(3, size=n_rows)
    bounds, periods, _ = zip(*map(COPIES.get, kinds), strict=True)
    mixture = KernelMixture(X, 0.03, scales=scales, bounds=bounds, period=periods)
    terms = column_by_column(X, queries[:4], [0.03 * scales] * len(kinds), kinds)
    expected = logsumexp(terms, axis=1) - np.log(n_rows)
    assert_within(mixture.logpdf(queries)[:4], expected, 1e-10)
