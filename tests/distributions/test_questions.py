"""Each question on each distribution, against quadrature of its density or draws."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_dens.distributions import (
    Bernoulli,
    Binomial,
    Categorical,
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

RNG = np.random.default_rng(0)
S = np.array([[1, 0.6, -0.3], [0.6, 2, 0.5], [-0.3, 0.5, 0.8]])
POINTS = RNG.normal(size=(30, 3)) + 3 * (np.arange(30) % 2)[:, None]
UNIT, WEIGHTS, SCALES = RNG.random((30, 3)), RNG.random(30), RNG.uniform(0.5, 3, 30)
GAUSSIANS = Mixture([1, 2], [Gaussian([0, 0, 0], S), Gaussian([3, -2, 1], [1, 0.5, 2])])
TAILED = Mixture(
    [30, 1],
    [KernelMixture(POINTS / 4, S / 20, scales=SCALES), StudentT([0, 0, 0], S / 4, 5)],
    has_tail=True,
)
FOLDED = {"bounds": [(0, 1), None, (0, None)], "period": [None, 1, None]}

# These have marginals and conditionals.
JOINT = {
    "gaussian": Gaussian([1, 0, -1], S),
    "gaussian, diagonal": Gaussian([1, 0, -1], [1, 4, 0.25]),
    "student": StudentT([1, 0, -1], S, 9),
    "von mises": VonMises([350, 3, 1], [4, 0.5, 90], [360, 24, 7]),
    "gaussians": GAUSSIANS,
    "von mises mixture": Mixture(
        [2, 1], [VonMises([0.2, 1, 6], 5), VonMises([2, 2, 1], 2)]
    ),
    "kernels": KernelMixture(POINTS, [0.5, 0.8, 0.6], WEIGHTS),
    "kernels, matrix": KernelMixture(POINTS, S / 3, WEIGHTS, scales=SCALES),
    "kernels, folded": KernelMixture(UNIT**2, 0.1, WEIGHTS, scales=SCALES, **FOLDED),
    "boxes": KernelMixture(POINTS, 3.0, kernel="box"),
    "boxes, folded": KernelMixture(UNIT**2, [2.5, 0.5, 0.7], kernel="box", **FOLDED),
    "tailed": TAILED,
    "histogram": Histogram(
        [[0, 1, 3, 4], [-1, 0, 0.5, 2], [0, 1, 2, 3]], UNIT * 3 // 1, WEIGHTS
    ),
    "product": Product([Gaussian([0, 1], S[:2, :2]), VonMises(6, 3)], [[2, 0], [1]]),
    "transformed": Transformed(
        Gaussian([0, 0.5, 0], S / 8), ["log", ("logit", 1, 2), ("asinh", 0, 3)]
    ),
    "transformed, tailed": Transformed(TAILED, ["logit", ("identity", 1, 2), "logit"]),
    "transformed, folded": Transformed(
        KernelMixture(UNIT**2, 0.2, **FOLDED),
        [("negative_log", 5, 1), ("identity", 3, 8), "asinh"],
    ),
    "bernoulli": Bernoulli([0.2, 0.7, 0.4]),
    "binomial": Binomial([10, 40, 3], [0.25, 0.9, 0.4]),
    "poisson": Poisson([0.5, 7.5, 30.5]),
    "categorical": Categorical([[0.5, 0.1, 0.4], [0.3, 0.7], [0.1, 0, 0.6, 0.3]]),
    "multinomial": Multinomial(12, [0.2, 0.5, 0.3]),
    "poissons": Mixture([1, 1], [Poisson([1.5, 2.5, 9.5]), Poisson([20.5, 5.5, 2.5])]),
}
ROUND = "tophat", "epanechnikov", "exponential", "linear", "cosine"
SEVERAL = {
    **JOINT,
    **{f"{name}, pair": each.marginal([2, 1]) for name, each in JOINT.items()},
    "epanechnikov, pair": KernelMixture(POINTS[:, :2], S[:2, :2], kernel=ROUND[1]),
    "neighbors, pair": NearestNeighbor(POINTS[:, :2], 6),
}
SINGLE = {
    **{f"{name}, 0": each.marginal(0) for name, each in JOINT.items()},
    **{
        f"{name}, 1": each.marginal(1)
        for name, each in JOINT.items()
        if "folded" in name or "transformed" in name or name == "binomial"
    },
    **{name: KernelMixture(POINTS[:9, 0], 0.7, kernel=name) for name in ROUND},
    **{
        f"{name}, bounded": KernelMixture(UNIT[:9, 0], 0.7, kernel=name, bounds=(0, 1))
        for name in ROUND
    },
    "one factor": Product([Gaussian(1, 4)]),
    "neighbors": NearestNeighbor(POINTS[:, 0], 6),
}
ALL = {**SINGLE, **SEVERAL}
N_DRAWS = 50_000
BY_DRAWS = 0.012  # four standard errors, of these draws and of the distribution's own


@cache
def draws(name):
    return ALL[name].sample(N_DRAWS, random_state=1).astype(float)


def arcs(distribution, gaps):
    return distribution.domain.wrap(np.atleast_2d(gaps))


@pytest.mark.parametrize("name", SINGLE)
def test_cdf_is_the_integral_of_the_density(name):
    ours = SINGLE[name]
    low, high = np.quantile(draws(name), [0.01, 0.99])
    x = np.arange(low, high + 1) if ours.is_discrete else np.linspace(low, high, 20_001)
    middles = x[1:] if ours.is_discrete else (x[:-1] + x[1:]) / 2
    integral = np.cumsum(np.exp(ours.logpdf(middles)) * np.diff(x))
    step = 1 if ours.is_discrete else 500
    below, above = ours.cdf(x[::step]), ours.sf(x[::step])
    has_jumps = name.startswith(("box", "hist", "tophat", "neighbors"))
    tolerance = 2e-4 if has_jumps else 2e-7
    if name == "neighbors":  # whose own normaliser is an estimate
        integral *= (below[-1] - below[0]) / integral[-1]
        assert below[-1] - below[0] == pytest.approx(0.98, abs=0.003)
    assert_allclose(below[1:] - below[0], integral[step - 1 :: step], atol=tolerance)
    assert_allclose(below + above, 1, atol=1e-9)
    assert_allclose(below[0], np.mean(draws(name) <= low), atol=BY_DRAWS)
    assert_array_equal(ours.cdf([-np.inf, np.inf]), [0, 1])


@pytest.mark.parametrize("name", SINGLE)
def test_ppf_inverts_the_cdf(name):
    ours, q = SINGLE[name], np.array([1e-6, 0.01, 0.33, 0.5, 0.77, 0.99, 1 - 1e-6])
    x = ours.ppf(q)
    if ours.is_discrete:
        assert_array_equal(x, x.round())
        assert (ours.cdf(x - 1) < q).all()
        assert (q <= ours.cdf(x) + 1e-13).all()
        assert_array_equal(ours.ppf(ours.cdf(x[:5])), x[:5])
    else:
        assert_allclose(ours.cdf(x), q, rtol=1e-7)
        assert_allclose(ours.sf(x), 1 - q, rtol=1e-7)
    assert_allclose(ours.interval(0.98), x[[1, 5]], rtol=1e-8)
    low, high = ours.ppf([0, 1])
    assert low <= draws(name).min() <= draws(name).max() <= high


@pytest.mark.parametrize("name", ALL)
def test_boxes_hold_their_share_of_draws(name):
    ours, X = ALL[name], draws(name)
    low, high = np.sort([X[:6], X[6:12]], axis=0)
    low[0], high[1], low[2, 0], high[2, 0] = -np.inf, np.inf, -np.inf, np.inf
    inside = ((low[:, None] <= X) & (high[:, None] >= X)).all(axis=2)
    assert_allclose(ours.probability(low, high), inside.mean(axis=1), atol=BY_DRAWS)
    below = (high[:, None] >= X).all(axis=2)
    assert_allclose(ours.cdf(high), below.mean(axis=1), atol=BY_DRAWS)
    assert ours.probability(-np.inf, np.inf) == 1


@pytest.mark.parametrize("name", [name for name in ALL if "neighbors" not in name])
def test_moments_are_those_of_draws(name):
    ours = typical = ALL[name]
    if name.startswith("tailed"):
        typical = ours.components[0]
    elif name.startswith("transformed, tailed"):
        typical = Transformed(ours.base.components[0], ours.maps)
    gaps = arcs(ours, typical.sample(N_DRAWS, random_state=1) - ours.mean)
    deviations, period = np.sqrt(ours.variance), ours.domain.period
    # An angle's mean is the direction about which the sines cancel.
    turn = np.where(period > 0, period, 1) / (2 * np.pi)
    balance = np.where(period > 0, np.sin(gaps / turn) * turn, gaps).mean(axis=0)
    assert_allclose(balance / deviations, 0, atol=0.02)
    assert_allclose(np.mean(gaps**2, axis=0), ours.variance, rtol=0.05)
    correlation = ours.covariance / deviations / deviations[:, None]
    assert_allclose(correlation, np.corrcoef(gaps.T), atol=0.025)


@pytest.mark.parametrize("name", ALL)
def test_a_region_holds_its_share_of_draws(name):
    ours, X = ALL[name], draws(name)[:30_000]
    region, logs = ours.region(0.8), ours.logpdf(X)
    inside = region.contains(X)
    assert np.mean(logs > region.log_level + 1e-6) - BY_DRAWS < 0.8
    assert inside.mean() + BY_DRAWS > 0.8
    assert region.volume == pytest.approx(np.mean(inside * np.exp(-logs)), rel=0.04)
    if ours.n_features == 1:
        low, high = region.intervals.T
        assert_array_equal(inside, ((low <= X) & (high >= X)).any(axis=1))
        if not (ours.is_discrete or name.startswith(("box", "hist", "top", "neigh"))):
            assert ours.probability(low, high).sum() == pytest.approx(0.8, abs=1e-8)


@pytest.mark.parametrize(
    "name", [name for name in ALL if name in SINGLE or "box" not in name]
)
def test_modes_are_local_maxima_and_the_first_is_highest(name):
    ours, X = ALL[name], draws(name)[:5000]
    modes = ours.modes()
    logs = ours.logpdf(modes)
    assert np.diff(logs).max(initial=0) <= 1e-8
    # The neighbour estimate is rough, with a cusp at each peak.
    slack = 0.02 if "neighbors" in name else 1e-8
    assert logs[0] >= ours.logpdf(X).max() - slack
    step = (
        1
        if ours.is_discrete
        else 1e-5 * np.ptp(np.quantile(X, [0.1, 0.9], axis=0), axis=0)
    )
    for move in np.vstack([np.eye(ours.n_features), -np.eye(ours.n_features)]):
        assert (ours.logpdf(modes + step * move) <= logs + slack).all()
    assert len(np.unique(modes.round(3), axis=0)) == len(modes)


@pytest.mark.parametrize("given", [[1], [2, 0]])
@pytest.mark.parametrize("name", JOINT)
def test_joint_is_marginal_times_conditional(name, given):
    ours, X = JOINT[name], draws(name)[:3]
    rest = np.delete(np.arange(3), given)
    marginal, means = ours.marginal(given), ours.conditional_mean(given, X[:, given])
    for row, mean in zip(X, means, strict=True):
        conditional = ours.conditional(given, row[given])
        product = marginal.logpdf(row[given]) + conditional.logpdf(row[rest])
        assert_allclose(product, ours.logpdf(row), atol=1e-8)
        assert_allclose(arcs(conditional, conditional.mean - mean), 0, atol=1e-7)
    corners = draws(name)[:5, given]
    below = (corners[:, None] >= draws(name)[:, given]).all(axis=2).mean(axis=1)
    assert_allclose(marginal.cdf(corners), below, atol=BY_DRAWS)


@pytest.mark.parametrize("name", JOINT)
def test_many_rows_agree_with_one_at_a_time(name):
    ours, X = JOINT[name], draws(name)[:5].copy()
    y = X[:, 1].copy()
    X[1, 0] = X[2, 2] = X[3] = X[4, 1] = np.nan
    many, q = ours.conditionals(X, 1), [0.1, 0.55]
    found = [many.mean(), many.cdf(y), many.sf(y), many.logpdf(y), *many.ppf(q).T]
    for i, row in enumerate(X):
        known = [j for j in (0, 2) if not np.isnan(row[j])]
        one = ours.marginal([*known, 1])
        one = one.conditional(range(len(known)), row[known]) if known else one
        expected = [one.mean, one.cdf(y[i]), one.sf(y[i]), one.logpdf(y[i]), one.ppf(q)]
        assert_allclose(np.array(found)[:, i], np.hstack(expected), atol=1e-7)
        seen = np.flatnonzero(~np.isnan(row))
        log_density = ours.marginal(seen).logpdf(row[seen])[0] if len(seen) else 0
        assert_allclose(ours.marginal_logpdf(X)[i], log_density, atol=1e-8)
    shares = np.mean(many.sample(4000, random_state=0) <= y[:, None], axis=1)
    assert_allclose(shares, many.cdf(y), atol=0.035)
    assert_allclose(ours.impute(X)[3:, 1], many.mean()[3:], atol=1e-9)


@pytest.mark.parametrize("strategy", ["mean", "median", "draw"])
@pytest.mark.parametrize("name", JOINT)
def test_imputing_fills_the_gaps_alone(name, strategy):
    ours, X = JOINT[name], draws(name)[:3].copy()
    X[0, 0] = X[1, 1:] = np.nan
    filled = ours.impute(X, strategy, random_state=0)
    assert np.isfinite(filled).all()
    assert_array_equal(filled[~np.isnan(X)], X[~np.isnan(X)])
    if strategy == "draw":
        assert np.isfinite(ours.logpdf(filled)).all()


@pytest.mark.parametrize("name", ["gaussians", "tailed", "student", "transformed"])
def test_drawn_gaps_restore_the_joint_distribution(name):
    ours, X = JOINT[name], draws(name)[:20_000].copy()
    X[np.random.default_rng(2).random(X.shape) < 0.6] = np.nan
    filled, corners = ours.impute(X, "draw", random_state=0), draws(name)[-20:]
    below = (corners[:, None] >= filled).all(axis=2).mean(axis=1)
    assert_allclose(below, ours.cdf(corners), atol=BY_DRAWS)
