import itertools

import numpy as np
import pytest
from kde_oracle import assert_within, log_sums
from numpy.testing import assert_allclose

from sklearn_dens import ParzenKDE
from sklearn_dens._fitting.kernel_shapes import KERNELS, log_volume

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
        kde.score_samples(queries), expected - log_volume(kernel, len(kinds)), 1e-10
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
