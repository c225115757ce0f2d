"""Known answers to the questions, their accuracy in the tails, and their errors."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_dens import GaussianDensity, ParzenKDE
from sklearn_dens.distributions import (
    Binomial,
    Categorical,
    ExponentialFamily,
    Gaussian,
    Histogram,
    KernelMixture,
    Mixture,
    Multinomial,
    NearestNeighbor,
    Poisson,
    Product,
    StudentT,
    Transformed,
    VonMises,
)

S = np.array([[2, 1.2], [1.2, 1]])
POINTS = np.random.default_rng(0).multivariate_normal([0, 0], S, 40)


def users_family(oracle, **parameters):
    """Return a family with a density, draws and parameters, and nothing else."""

    class Family(ExponentialFamily):
        n_features = 1
        natural_parameters = statistics_mean = statistics_covariance = None
        from_natural = from_moments = log_normalizer = _statistics = None
        _log_base_measure = None

        def __init__(self):
            for name, value in parameters.items():
                setattr(self, name, value)

        def _log_density(self, X, workers):
            return (getattr(oracle, "logpmf", None) or oracle.logpdf)(X[:, 0])

        def _draw(self, n_samples, rng):
            return oracle.rvs((n_samples, 1), random_state=rng)

    return Family()


def test_three_rows():
    ours = ParzenKDE(1.0).fit([[0], [1], [3]]).distribution_
    assert_allclose(ours.cdf(2), 0.659083, atol=5e-7)
    assert_allclose(ours.sf(30), 2.46316e-161, rtol=3e-6)


def test_two_bumps():
    ours = Mixture([1, 1], [Gaussian(-5, 1), Gaussian(5, 1)])
    assert_allclose(ours.modes(), [[-5], [5]], atol=1e-6)
    expected = [[-6.64485, -3.35515], [3.35515, 6.64485]]
    assert_allclose(ours.region(0.9).intervals, expected, atol=5e-6)


def test_area_of_an_ellipse():
    area = np.pi * -2 * np.log(0.05) * np.sqrt(0.56)  # 14.08565
    assert Gaussian([0, 0], S).region(0.95).volume == pytest.approx(area, rel=1e-12)


@pytest.mark.filterwarnings("ignore:An integral in _mvn")  # from an older SciPy
@pytest.mark.parametrize("d", [1, 2, 3])
def test_boxes_and_marginals_are_scipys(d):
    X = np.random.default_rng(d).normal(size=(20, d)) @ np.triu(np.ones((d, d)))
    theirs = stats.gaussian_kde(X.T)
    ours = ParzenKDE(theirs.covariance).fit(X).distribution_
    low, high = np.full(d, -1.0), np.arange(1.0, d + 1)
    expected = theirs.integrate_box(low, high, maxpts=50_000)
    assert ours.probability(low, high) == pytest.approx(expected, abs=3e-5)
    x = np.linspace(-9, 9, 7)
    assert_allclose(ours.marginal(d - 1).logpdf(x), theirs.marginal(d - 1).logpdf(x))


ORACLES = [
    (Gaussian(1, 4), stats.norm(1, 2)),
    (KernelMixture([1], 2), stats.norm(1, 2)),
    (KernelMixture([1], 2, kernel="exponential"), stats.laplace(1, 2)),
    (KernelMixture([0], 2, bounds=(0, None)), stats.halfnorm(0, 2)),
    (StudentT(1, 4, 5), stats.t(5, 1, 2)),
    (Transformed(Gaussian(0, 4), "log"), stats.lognorm(2)),
    (Transformed(Gaussian(1, 1), "asinh"), stats.johnsonsu(-1, 1)),
    (Poisson(300.5), stats.poisson(300.5)),
    (Binomial(1000, 0.7), stats.binom(1000, 0.7)),
    *(
        (users_family(oracle), oracle)
        for oracle in [
            stats.expon(0, 3),
            stats.gamma(3),
            stats.pareto(4),
            stats.geom(0.3),
        ]
    ),
]


@pytest.mark.parametrize(("ours", "theirs"), ORACLES)
def test_both_tails_keep_their_digits(ours, theirs):
    q = np.array([1e-12, 1e-5, 0.31, 0.6, 1 - 1e-9])
    low, high = theirs.ppf(q), theirs.isf(q)
    assert_allclose(ours.cdf(low), theirs.cdf(low), rtol=1e-8, atol=1e-15 * abs(low[0]))
    assert_allclose(ours.sf(high), theirs.sf(high), rtol=1e-8)
    assert_allclose(ours.sf(2 * high[0]), theirs.sf(2 * high[0]), rtol=1e-8)
    assert_allclose(ours.ppf(q), low, rtol=1e-6, atol=1e-15)
    assert_allclose([ours.mean[0], ours.variance[0]], theirs.stats(), rtol=1e-8)


def test_far_side_of_a_circle_keeps_its_digits():
    ours = KernelMixture([180], 10, period=360)
    expected = stats.norm.cdf(-15) - stats.norm.cdf(-21)  # with its image at -180
    assert_allclose([ours.cdf(30), ours.sf(330)], expected, rtol=1e-9)


def test_arcs():
    wind = VonMises(0, 4, period=360)
    assert_allclose(wind.cdf([0, 180, 360, -180, 540]), [0, 0.5, 1, 0.5, 0.5])
    expected = 1 - 2 * stats.vonmises(4).cdf(-np.pi / 6)
    assert_allclose(wind.probability([-30, 330, 330], [30, 30, 390]), expected)
    assert wind.probability(10, 370) == 1
    assert_allclose(wind.region(expected).intervals, [[0, 30], [330, 360]])
    assert_allclose(wind.variance, np.degrees(stats.vonmises(4).std()) ** 2)
    rows = [[np.nan]] * 2
    assert_allclose(
        wind.conditionals(rows, 0).tail_probability([30, 330]), 1 - expected
    )
    assert_allclose(np.cos(np.radians(wind.impute(rows, "median"))), 1)
    both = Mixture([1, 1], [VonMises(330, 9, 360), VonMises(10, 9, 360)])
    assert_allclose(both.mean, 350)


def test_counts_include_both_ends():
    ours, theirs = Poisson(3.5), stats.poisson(3.5)
    assert_allclose(
        ours.probability([2, 2], [2, 4]), theirs.cdf([2, 4]) - theirs.cdf(1)
    )
    assert_array_equal(ours.region(0.5).intervals, [[2, 4]])
    assert ours.region(0.5).volume == 3
    found = ours.conditionals([[np.nan]] * 2, 0).tail_probability([0, 9])
    assert_allclose(found, [2 * theirs.cdf(0), 2 * theirs.sf(8)])
    assert_array_equal(Categorical([0.3, 0.1, 0.6]).modes(), [[2], [0]])


def test_moments_leave_out_the_tail():
    kernels = KernelMixture(POINTS, 0.5)
    ours = Mixture([40, 1], [kernels, StudentT([0, 0], S, 0.5)], has_tail=True)
    assert_allclose(ours.covariance, np.cov(POINTS.T, bias=True) + 0.25 * np.eye(2))
    for x in (0.3, 1e3):
        expected = kernels.conditional(0, x).mean
        assert_allclose(ours.conditional(0, x).mean, expected)
        assert_allclose(ours.conditional_mean(0, x)[0], expected)
    assert ours.marginal(0).sf(1e6) > 1e-6
    assert np.isfinite(Transformed(ours, "log").covariance).all()


def test_moments_that_do_not_exist():
    for heavy in StudentT(0, 1, 1), users_family(stats.cauchy()):
        assert_array_equal([heavy.mean, heavy.variance], [[np.nan], [np.inf]])
    assert Transformed(StudentT(0, 1, 9), "log").variance == np.inf


def test_covariance_of_a_lognormal():
    mean = np.exp(S.diagonal() / 2)
    ours = Transformed(Gaussian([0, 0], S), "log")
    assert_allclose(ours.covariance, np.outer(mean, mean) * np.expm1(S), rtol=1e-10)


def test_a_narrow_bump_is_not_missed():
    for d in (1, 2):
        parts = [Gaussian([0] * d, 1e-8), Gaussian([3] * d, 25), Gaussian([1e4] * d, 1)]
        modes = Mixture([1, 1, 1e-6], parts).modes()
        assert_allclose(modes, np.outer([0, 3, 1e4], [1] * d), atol=1e-5)


def test_ridges_that_cross_make_a_third_mode():
    ours = Mixture([1, 1], [Gaussian([1, 0], [1, 0.01]), Gaussian([0, 1], [0.01, 1])])
    assert_allclose(ours.modes(), [[0, 0], [0, 1], [1, 0]], atol=0.02)


def test_a_tail_makes_no_mode():
    parts = [KernelMixture([-50, 50], 1, [1, 2]), StudentT(0, 100, 2)]
    assert_allclose(Mixture([9, 1], parts, has_tail=True).modes(), [[50], [-50]], 1e-4)


def test_a_flat_top_is_one_mode():
    ours = Histogram([np.arange(8)], range(7), [1, 3, 3, 1, 2, 2, 5])
    assert_allclose(ours.modes(), [[6.5], [1.5]])


@settings(max_examples=15)
@given(power=st.integers(-140, 140), offset=st.sampled_from([0, 1e4]))
def test_units_and_origins_do_not_matter(power, offset):
    def answers(unit, origin):
        kernels = KernelMixture((POINTS[:8] + origin) * unit, S * unit**2 / 9)
        tail = StudentT(np.full(2, origin * unit), S * unit**2, 3)
        ours = Mixture([8, 1], [kernels, tail], has_tail=True)
        one = ours.conditional(0, (origin + 0.3) * unit)
        places = [one.ppf(0.3), one.mean, one.region(0.5).intervals, ours.modes()]
        masses = ours.cdf([(origin + 0.2) * unit] * 2)
        return np.hstack([*(np.ravel(x) / unit - origin for x in places), masses])

    assert_allclose(answers(10.0**power, offset), answers(1, 0), atol=1e-5)


def test_integer_weights_are_repeated_rows():
    weights = np.arange(40) % 3
    pair = (
        KernelMixture(POINTS, 0.4, weights),
        KernelMixture(POINTS.repeat(weights, 0), 0.4),
    )
    for ask in (
        lambda ours: ours.cdf(POINTS),
        lambda ours: ours.modes(),
        lambda ours: ours.conditional(0, 1).ppf([0.1, 0.7]),
        lambda ours: ours.marginal(1).region(0.5).intervals,
    ):
        assert_allclose(*map(ask, pair), atol=1e-6)


def test_columns_by_name():
    frame = pd.DataFrame(np.hstack([POINTS, POINTS[::-1, :1]]), columns=list("abc"))
    ours = GaussianDensity().fit(frame).distribution_
    assert ours.marginal(["c", "a"]).feature_names == ("c", "a")
    assert ours.conditional("b", 1).feature_names == ("a", "c")
    expected = ours.conditional_mean([2, 0], frame[["c", "a"]].to_numpy())
    assert_array_equal(ours.conditional_mean(["c", "a"], frame[["c", "a"]]), expected)
    assert_allclose(ours.conditionals(frame, "b").mean(), expected[:, 0])
    assert pickle.loads(pickle.dumps(ours.marginal("b"))).feature_names == ("b",)
    with pytest.raises(ValueError, match=r"must have the columns \('c', 'a'\)"):
        ours.conditional_mean(["c", "a"], frame[["a", "c"]])


def test_a_users_parameter_may_have_the_name_of_a_question():
    ours = users_family(stats.expon(0, 2), mean=2.0, probability=0.1, interval=7)
    assert (ours.mean, ours.probability, ours.interval) == (2.0, 0.1, 7)
    assert_allclose(Mixture([1, 1], [ours, Gaussian(0, 1)]).mean, 1)
    with pytest.raises(AttributeError, match="immutable"):
        ours.mean = 3.0
    with pytest.raises(AttributeError, match="immutable"):
        KernelMixture([0], 1).mean = 3.0


@pytest.mark.parametrize("ours", [Gaussian([0, 0], S), KernelMixture(POINTS, S)])
def test_no_rows(ours):
    X, one = np.empty((0, 2)), ours.marginal(0)
    for empty in ours.cdf(X), ours.marginal_logpdf(X), one.ppf([]), one.sf([]):
        assert empty.shape == (0,)
    assert (
        ours.impute(X).shape == ours.conditionals(X, 0).ppf([0.1, 0.9]).shape == (0, 2)
    )


PAIR, ONE = Gaussian([0, 0], S), Gaussian(0, 1)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: ONE.ppf([0.5, 1.5]), r"probabilities in \[0, 1\], got 1.5"),
        (lambda: ONE.ppf(np.nan), r"probabilities in \[0, 1\], got nan"),
        (lambda: ONE.interval(-0.1), r"probability must be a number in \[0, 1\]"),
        (lambda: PAIR.region(95), r"probability must be a number in \(0, 1\)"),
        (lambda: PAIR.conditionals([0, 0], 0).ppf(2), "probabilities in"),
        (lambda: PAIR.conditionals(POINTS, 0).cdf([1, 2]), "each of the 40 rows"),
        (lambda: PAIR.ppf(0.5), "ppf needs one column, got 2"),
        (lambda: PAIR.sf([0, 0]), "sf needs one column"),
        (lambda: PAIR.cdf([0, np.nan]), "must not hold missing values"),
        (lambda: PAIR.probability([0, 1], [1, 0]), "low must not exceed high"),
        (lambda: PAIR.probability(POINTS, POINTS[:2]), "got 40 and 2 rows"),
        (lambda: PAIR.marginal("height"), "no column 'height'"),
        (lambda: PAIR.impute(POINTS, "mode"), "strategy must be one of"),
        (lambda: KernelMixture([0], 1, scales=[0]), "scales must be from"),
        (lambda: KernelMixture([0], 1, scales=1, kernel="box"), "scales need"),
        (lambda: Mixture([0, 1], [ONE, ONE], has_tail=True), "need weight"),
    ],
)
def test_bad_questions(ask, message):
    with pytest.raises(ValueError, match=message):
        ask()


@pytest.mark.parametrize(
    "ours",
    [
        KernelMixture([[0, 0]], 1, kernel="box"),
        KernelMixture([[0, 0]], 1, bounds=(0, 1)),
        Histogram([[0, 1], [0, 1]], [[0, 0]], [1]),
        Transformed(PAIR, "log"),
        Product([Poisson(1), ONE]),
        Mixture([1, 1], [Poisson([1, 2]), Poisson([3, 4])]),
        Multinomial(3, [0.5, 0.5]),
    ],
)
def test_a_condition_of_zero_density(ours):
    for ask in ours.conditional, ours.conditional_mean:
        with pytest.raises(ValueError, match="zero density"):
            ask(0, -2)
    with pytest.raises(ValueError, match="zero density"):
        ours.impute([[-2, np.nan]], "draw")
    assert ours.marginal_logpdf([[-2, np.nan]]) == -np.inf


@pytest.mark.parametrize(
    ("ours", "advice"),
    [
        (NearestNeighbor(POINTS, 5), "use ParzenKDE"),
        (KernelMixture(POINTS, 1, kernel="epanechnikov"), "Use kernel='gaussian'"),
        (KernelMixture(POINTS, S, kernel="box"), "one bandwidth a column"),
    ],
)
def test_what_cannot_be_done_says_what_to_use(ours, advice):
    with pytest.raises(NotImplementedError, match=advice):
        ours.marginal(0)
    with pytest.raises(NotImplementedError, match=advice):
        ours.conditional(0, 0)
