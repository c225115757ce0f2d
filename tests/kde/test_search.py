"""The parts of the search for a kernel, each against a few plain lines."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import approx_fprime

from sklearn_dens._data.domain import check_domain
from sklearn_dens._kde.ascent import climb_each, climb_together
from sklearn_dens._kde.leave_one_out import Kernel, LeaveOneOut
from sklearn_dens._kde.observations import Observations
from sklearn_dens._kde.shape import with_factor
from sklearn_dens._kde.space import Space
from sklearn_dens._kde.tail import fit_student
from sklearn_dens._native.threads import Workers


def observations_of(rows, weights=None):
    weights = np.ones(len(rows)) if weights is None else weights
    return Observations.of(rows, weights, np.zeros(rows.shape[1]))


def criterion_of(rows, weights=None, bounds=None, log_tail=-6.0, narrowest=1e-3):
    ones = np.ones(rows.shape[1])
    domain = check_domain(bounds, None, len(ones))
    space = Space(
        rows, domain, narrowest * ones, 99 * ones, 0 * ones, 99 * ones, 0 * rows[:, 0]
    )
    return LeaveOneOut(
        space,
        observations_of(rows, weights),
        lambda places: np.full(len(places), log_tail),
        len(rows),
        Workers(),
    )


@pytest.mark.parametrize("bounds", [None, (-4, 4)])
@pytest.mark.parametrize("varies", [False, True])
@pytest.mark.parametrize("widths", [(0.4, 0.6), (0.04, 0.03)], ids=["plain", "trimmed"])
def test_the_gradient_matches_finite_differences(monkeypatch, bounds, varies, widths):
    monkeypatch.setattr("sklearn_dens._kde.leave_one_out._RTOL", 0)
    rng = np.random.default_rng(0)
    criterion = criterion_of(
        rng.uniform(-4, 4, (300, 2)), rng.uniform(1, 3, 300), bounds
    )
    scales = rng.uniform(0.5, 2, 300) if varies else None
    objective = criterion._objective(Kernel(np.ones(2), np.zeros(2), scales=scales))
    at = np.log(widths)
    expected = approx_fprime(at, lambda point: objective(point)[0], 1e-7)
    assert_allclose(objective(at)[1], expected, atol=2e-6)
    assert criterion._tail_has_sunk == (widths[0] < 0.1)


def test_the_criterion_is_the_held_out_log_density(monkeypatch):
    for name in ("_RTOL", "_WIDTH_PRIOR"):
        monkeypatch.setattr(f"sklearn_dens._kde.leave_one_out.{name}", 0)
    rng = np.random.default_rng(1)
    rows, scales = rng.normal(size=(40, 3)), rng.uniform(1, 2, 40)
    axes, widths = np.eye(3) + rng.random((3, 3)) / 4, np.array([0.5, 0.6, 0.7])
    kernel = Kernel(widths, np.zeros(3), axes, scales=scales)
    covariance = kernel.factor @ kernel.factor.T
    pairs = np.array([
        stats.multivariate_normal(row, scale**2 * covariance).pdf(rows)
        for row, scale in zip(rows, scales, strict=True)
    ])  # fmt: skip
    np.fill_diagonal(pairs, 0)
    expected = np.log(pairs.sum(axis=0) / 39 + np.exp(-6) / 40).mean()
    assert_allclose(criterion_of(rows)._objective(kernel)(np.log(widths))[0], expected)


@pytest.mark.parametrize(
    ("climb", "expected"),
    [(climb_each, [-1, 0.5, -4]), (climb_together, [-1, -1.75, -1.75])],
)
def test_a_climb_finds_the_maximum_within_its_limits(climb, expected):
    def bowl(x):
        return -np.sum((x - [-3, 0.5, -4]) ** 2), -2 * (x - [-3, 0.5, -4])

    place, value = climb(bowl, np.array([[-1, -9, -9], [9, 9, 9.0]]))
    assert_allclose(place, expected, atol=0.04)
    assert_allclose(value, bowl(place)[0], atol=1e-3)


def test_a_tilted_kernel_is_raised_to_the_floors_and_no_further():
    criterion = criterion_of(np.eye(2), narrowest=0.5)
    thin = np.array([[2, 0.01], [2, -0.01]])
    factor = with_factor(criterion, Kernel(np.ones(2), np.ones(2)), thin).factor
    assert_allclose(np.linalg.eigvalsh(factor @ factor.T), [0.25, 8])


def test_a_sample_keeps_the_heavy_rows_and_the_total():
    weights = np.random.default_rng(0).lognormal(0, 2, 20000) + 1
    sample = observations_of(np.arange(20000.0)[:, None], weights).sample(1000)
    assert len(sample.places) == 1000
    assert np.isin(np.argsort(weights)[-50:], sample.places).all()
    assert_allclose(sample.weights.sum(), weights.sum(), rtol=0.05)


@pytest.mark.parametrize("df", [1, 4, 16])
def test_the_tail_recovers_a_t(df):
    shape = np.array([[1, 0.9], [0.9, 2]])
    rows = stats.multivariate_t([0.2, 0], shape, df, seed=0).rvs(4000)
    fitted = fit_student(rows, observations_of(rows), np.full(2, 1e-3))
    assert fitted.df == df
    assert_allclose(fitted.location, [0.2, 0], atol=0.08)
    assert_allclose(fitted.factor @ fitted.factor.T, shape, rtol=0.15)
