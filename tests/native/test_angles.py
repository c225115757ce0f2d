from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp, softmax

from sklearn_dens._native import angles
from sklearn_dens._native.threads import Workers

pytestmark = pytest.mark.usefixtures("cpu_target")

SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 511, 512, 513, 1030]
PERIODS = np.array([2 * np.pi, 360, 0.1])
finite = st.floats(allow_nan=False, allow_infinity=False)


def exact_arc(start, end, period):
    arc, period = Fraction(end) - Fraction(start), Fraction(period)
    return arc - round(arc / period) * period


def make_rows(n_rows, n_columns):
    period = PERIODS[:n_columns]
    rng = np.random.default_rng(n_rows)
    return rng.uniform(-2, 2, (n_rows, n_columns)) * period, period


@given(start=finite, end=finite, period=st.floats(1e-250, 1e250))
def test_arcs_are_exact_for_any_floats(start, end, period):
    got = angles.arcs(start, np.array([end]), np.array([period]))[0]
    assert_allclose(abs(got), abs(float(exact_arc(start, end, period))), rtol=1e-15)


@pytest.mark.parametrize("period", [2 * np.pi, 360.0, 0.1, 86400.0])
def test_whole_periods_are_removed_exactly(period):
    x = np.random.default_rng(0).normal(size=400) * np.logspace(0, 20, 400)
    want = [float(exact_arc(0, value, period)) for value in x]
    assert_array_equal(angles.arcs(0.0, x[:, None], np.array([period]))[:, 0], want)


@pytest.mark.parametrize("where", [0, 0.5, 1, -7.5])
def test_short_arcs_across_a_cut_keep_their_digits(where):
    start, end = 2 * np.pi * where + np.array([-1.3e-9, 0.7e-9])
    got = angles.arcs(start, np.array([end]), PERIODS[:1])
    assert_allclose(got, float(exact_arc(start, end, 2 * np.pi)), rtol=3e-16)


@pytest.mark.parametrize("period", PERIODS)
def test_sine_and_cosine_are_right_to_rounding_even_near_their_zeros(period):
    rng = np.random.default_rng(0)
    turns = rng.integers(-8, 8, 300) / 4 + rng.normal(size=300) * np.logspace(
        -12, 1, 300
    )
    x = turns * period
    with mpmath.workdps(50):
        halves = [2 * mpmath.mpf(value) / period for value in x]
        want = [[float(mpmath.cospi(h)), float(mpmath.sinpi(h))] for h in halves]
    got = angles.encode(x[:, None], np.array([period]), Workers())
    assert_allclose(got, want, rtol=7e-16)


@pytest.mark.parametrize("n_columns", [1, 3])
@pytest.mark.parametrize("n_rows", SIZES)
def test_loops_match_numpy(n_rows, n_columns):
    X, period = make_rows(n_rows, n_columns)
    points = angles.encode(X, period, Workers())
    assert_allclose(points[:, ::2], np.cos(2 * np.pi * X / period), atol=1e-14)
    assert_allclose(points[:, 1::2], np.sin(2 * np.pi * X / period), atol=1e-14)
    decoded = angles.decode(3 * points, period, Workers())
    assert_allclose(decoded / period, X % period / period, rtol=0, atol=4e-16)

    centre = 0.7 * period
    radians = 2 * np.pi * (X - centre) / period
    for weights in (None, np.arange(1.0, n_rows + 1)):
        total = n_rows if weights is None else weights.sum()
        sums = angles.deviation_sums(X, weights, total, period, centre, Workers())
        want = np.average([1 - np.cos(radians), np.sin(radians)], 1, weights)
        assert_allclose([sums.versine, sums.sine], want, atol=1e-13)
        longest = np.abs(np.angle(np.exp(1j * radians))).max(axis=0)
        assert_allclose(sums.longest, longest * period / (2 * np.pi))
        assert_array_equal([sums.low, sums.high], [X.min(axis=0), X.max(axis=0)])


@pytest.mark.parametrize(("n_components", "n_columns"), [(1, 1), (1, 3), (3, 2)])
@pytest.mark.parametrize("n_rows", [*SIZES, 40_000])
def test_the_mixture_loops_match_numpy(n_rows, n_components, n_columns):
    X, period = make_rows(n_rows, n_columns)
    rng = np.random.default_rng(0)
    centres = rng.uniform(-0.5, 0.5, (n_components, n_columns)) * period
    log_peaks, kappa = rng.normal(size=n_components), rng.uniform(0, 9, centres.shape)
    radians = 2 * np.pi * (X[:, None] - centres) / period
    joint = log_peaks - np.sum(kappa * (1 - np.cos(radians)), axis=2)
    log_density, shares = logsumexp(joint, axis=1), softmax(joint, axis=1)
    loops = angles.VonMisesLoops(period, log_peaks, centres, kappa)
    assert_allclose(loops.log_density(X, Workers()), log_density, atol=1e-12)
    assert_allclose(loops.responsibilities(X, Workers()), shares, rtol=1e-11)

    pairs = np.stack([1 - np.cos(radians), np.sin(radians)], axis=-1)
    terms = np.dstack([np.ones_like(joint), pairs.reshape(*joint.shape, -1)])
    for weights in (None, rng.uniform(0, 2, n_rows)):
        counts = np.ones(n_rows) if weights is None else weights
        log_likelihood, sums = loops.statistics(X, weights, Workers())
        assert_allclose(log_likelihood, counts @ log_density)
        want = np.einsum("n,nk,nki->ki", counts, shares, terms)
        assert_allclose(sums, want, atol=1e-13 * n_rows)


def test_threads_do_not_change_the_sums():
    X, period = make_rows(200_000, 3)
    one, two = (
        angles.deviation_sums(X, None, len(X), period, X[0], Workers(n)) for n in (1, 2)
    )
    assert_array_equal(one, two)
    assert_allclose(one.sine, np.sin(2 * np.pi * (X - X[0]) / period).mean(axis=0))
    assert_array_equal([one.low, one.high], [X.min(axis=0), X.max(axis=0)])


@given(x=finite, y=finite)
def test_any_point_decodes_onto_the_circle(x, y):
    got = angles.decode(np.array([[x, y]]), np.ones(1), Workers())[0, 0]
    assert 0 <= got < 1
    want = np.arctan2(y, x) / (2 * np.pi) if x or y else 0
    assert abs(exact_arc(got, want, 1)) < 3e-16


@pytest.mark.parametrize("kappa", [0, 1e-300, 1e-3, 0.5, 3, 40, 1e4, 1e12, 1e18])
def test_draws_follow_the_density(kappa):
    period, centre = np.array([360.0, 24.0]), np.array([0.0, -11.0])
    draws = angles.draw(
        30_000, period, centre, np.full(2, kappa), np.random.default_rng(1)
    )
    assert np.all((draws >= 0) & (draws < period))
    radians = angles.arcs(centre, draws, period) / period * 2 * np.pi
    if kappa < 1e-100:
        law = stats.uniform(-np.pi, 2 * np.pi)
    else:
        law = stats.vonmises(kappa) if kappa < 1e6 else stats.norm(0, kappa**-0.5)
    assert stats.kstest(radians.ravel(), law.cdf).pvalue > 1e-3
    assert abs(np.corrcoef(radians.T)[0, 1]) < 0.03
