import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn.exceptions import ConvergenceWarning

from sklearn_dens import VonMisesFit
from sklearn_dens.distributions import Mixture, VonMises

DEGREES = [[350], [355], [5], [10], [20]]


def column(values):
    return np.reshape(values, (-1, 1))


def wind(n=2000, seed=0):
    """Blows from 350 degrees 60% of the time, and otherwise from 200."""
    rng = np.random.default_rng(seed)
    north = rng.random(n) < 0.6
    radians = rng.vonmises(np.deg2rad(np.where(north, 350, 200)), np.where(north, 8, 3))
    return column(np.rad2deg(radians) % 360)


def assert_is_wind(model):
    order = np.argsort(-model.weights_)
    assert_allclose(model.weights_[order], [0.6, 0.4], atol=0.03)
    assert_allclose(model.mean_direction_[order, 0], [350, 200], atol=3)
    assert_allclose(model.concentration_[order, 0], [8, 3], rtol=0.15)


def test_degrees(cpu_target):
    model = VonMisesFit(period=360).fit(DEGREES)
    assert_allclose(model.mean_direction_, [[3.991392890]], rtol=1e-9)
    assert_allclose(model.concentration_, [[29.19712475]], rtol=1e-9)
    assert_allclose(model.score_samples(model.mean_direction_), -3.284487705719, 1e-12)
    assert_allclose(model.loss_curve_, -model.score(DEGREES))
    assert_allclose(model.aic(DEGREES), 4 - 10 * model.score(DEGREES))
    assert_array_equal(model.predict_proba([[0], [180]]), [[1], [1]])


def test_published_angles():
    model = VonMisesFit(period=360).fit(column([130, 90, 0, 145]))
    assert_allclose(model.mean_direction_, 101.169, atol=5e-4)
    assert_allclose(model.concentration_, 1.50026, atol=5e-6)


def test_seeded_angles():
    degrees = np.rad2deg(np.random.default_rng(29).vonmises(np.deg2rad(-15), 5, 30))
    model = VonMisesFit(period=360).fit(column(degrees))
    assert_allclose(model.mean_direction_, 348.4, atol=0.05)
    assert_allclose(model.resultant_length_, 0.9113, atol=5e-5)
    assert_allclose(model.concentration_, 5.933, atol=5e-4)


def test_extreme_concentration_whole_and_streamed(cpu_target):
    X = column([-1e-7, 0, 1e-7])
    streamed = VonMisesFit()
    for row in X:
        streamed.partial_fit([row])
    for model in (VonMisesFit().fit(X), streamed):
        assert_allclose(model.concentration_, 1.5e14, rtol=1e-13)
    assert VonMisesFit().fit(X * 1e-170).concentration_ == 1e18


@pytest.mark.parametrize("n_components", [1, 2])
def test_degrees_given_as_radians_warn(n_components):
    with pytest.warns(UserWarning, match="from 5 to 355.*period=360") as caught:
        VonMisesFit(n_components, random_state=0).fit(DEGREES)
    assert [warning.filename for warning in caught] == [__file__]
    streamed = VonMisesFit(n_components, random_state=0).partial_fit(DEGREES[:2])
    with pytest.warns(UserWarning, match="period"):
        streamed.partial_fit(DEGREES[2:4])
    VonMisesFit(n_components).fit(DEGREES, sample_weight=[1, 1, 0, 0, 0])


@given(
    n_rows=st.sampled_from([1, 2, 5, 17, 40]),
    n_columns=st.sampled_from([1, 3, 50]),
    unit=st.sampled_from([1e-150, 1.0, 1e150]),
    weight=st.sampled_from([1e-300, 1.0, 1e200]),
    n_batches=st.integers(1, 5),
)
def test_streams_weights_and_units_give_one_fit(
    n_rows, n_columns, unit, weight, n_batches
):
    rng = np.random.default_rng(n_rows)
    X, counts = rng.normal(20, 4, (n_rows, n_columns)), rng.integers(1, 4, n_rows)
    whole = VonMisesFit(period=24).fit(X.repeat(counts, axis=0))
    streamed = VonMisesFit(period=24 * unit, constant_scale=unit)
    for batch in np.array_split(rng.permutation(n_rows), min(n_batches, n_rows)):
        streamed.partial_fit(X[batch] * unit, sample_weight=counts[batch] * weight)
    assert_allclose(streamed.concentration_, whole.concentration_, rtol=1e-10)
    assert_allclose(streamed.mean_direction_ / unit, whole.mean_direction_, rtol=1e-11)
    rescaled = streamed.score_samples(X * unit) + n_columns * np.log(unit)
    assert_allclose(rescaled, whole.score_samples(X), rtol=1e-9)


@pytest.mark.parametrize("n_components", [1, 2])
def test_a_constant_column_takes_its_scale(n_components):
    X = np.hstack([wind(), np.resize([[10], [370], [-350]], (2000, 1))])
    model = VonMisesFit(n_components, 360, 0, constant_scale=2).fit(X)
    assert_allclose(model.concentration_[:, 1], np.deg2rad(2) ** -2)
    assert_allclose(model.mean_direction_[:, 1], 10)
    alone = VonMisesFit(n_components, 360, 0).fit(X[:, :1])
    assert_allclose(model.concentration_[:, :1], alone.concentration_, rtol=1e-3)


@pytest.mark.parametrize("n_components", [2, "auto"])
@pytest.mark.parametrize("step", [1e-9, 10, 22.5])
def test_two_winds_are_recovered_even_if_rounded(cpu_target, n_components, step):
    X = np.round(wind() / step) * step
    model = VonMisesFit(n_components, period=360, random_state=0).fit(X)
    assert model.n_components_ == 2
    assert_is_wind(model)
    north = model.weights_.argmax()
    assert_array_equal(model.predict([[-10], [0], [200]]), [north, north, 1 - north])


def test_a_stream_of_two_winds():
    model = VonMisesFit(2, period=360, random_state=0)
    for batch in np.array_split(wind(10_000), 200):
        model = pickle.loads(pickle.dumps(model)).partial_fit(batch)
    assert_is_wind(model)


@pytest.mark.parametrize(
    ("weights", "means", "kappas"),
    [([0.6, 0.4], [0, 1], [4, 2]), ([0.3, 0.7], [6, 0], [30, 0])],
)
def test_the_ascent_reaches_the_maximum_likelihood(weights, means, kappas):
    X = Mixture(weights, map(VonMises, means, kappas)).sample(3000, random_state=0)

    def loss(p):
        terms = stats.vonmises.logpdf(X, np.abs(p[4:]), p[2:4])
        return -special.logsumexp(terms + special.log_softmax(p[:2]), axis=1).mean()

    best = optimize.minimize(loss, np.r_[np.log(weights), means, np.add(kappas, 0.1)])
    model = VonMisesFit(2, random_state=0).fit(X)
    assert model.score(X) > -best.fun - 1e-5
    assert model.n_parameters_ == 5


@pytest.mark.parametrize("kappas", [(1e17, 1e16), (1e12, 3), (1e6, 50)])
def test_components_of_very_unlike_widths(kappas):
    X = Mixture([1, 1], map(VonMises, [0, 3], kappas)).sample(2000, random_state=0)
    model = VonMisesFit(2, random_state=0).fit(X)
    assert_allclose(np.sort(model.concentration_[:, 0])[::-1], kappas, rtol=0.15)


def test_no_component_collapses_onto_a_rounded_value():
    hours = column(np.round(np.random.default_rng(0).normal(23, 1.5, 5000)) % 24)
    for seed in range(3):
        model = VonMisesFit(6, period=24, random_state=seed).fit(hours)
        assert model.concentration_.max() <= (24 / (2 * np.pi * 0.7)) ** 2 * (1 + 1e-12)
    assert VonMisesFit("auto", period=24, random_state=0).fit(hours).n_components_ == 1


def test_mixture_weights_are_repeats():
    X, counts = wind(100), np.arange(100) % 3
    weighted = VonMisesFit(3, 360, 0).fit(X, sample_weight=counts)
    repeated = VonMisesFit(3, 360, 0).fit(X.repeat(counts, axis=0)[::-1])
    assert_allclose(weighted.score_samples(X), repeated.score_samples(X), rtol=1e-9)


@given(
    n_rows=st.sampled_from([3, 4, 17, 100]),
    n_columns=st.sampled_from([1, 2, 20]),
    spread=st.sampled_from([0, 1e-150, 1e-9, 0.01, 1, 1e150]),
    rounded=st.booleans(),
    weight_range=st.sampled_from([0, 100]),
    n_components=st.sampled_from([2, 3, "auto"]),
)
def test_awkward_mixtures_are_finite(
    n_rows, n_columns, spread, rounded, weight_range, n_components
):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(n_rows, n_columns))
    X = spread * (X.round() if rounded else X)
    weights = 10 ** rng.uniform(-weight_range, weight_range, n_rows)
    model = VonMisesFit(n_components, 7, 0, max_components=4).fit(
        X, sample_weight=weights
    )
    assert np.isfinite(model.score_samples(X)).all()
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert np.all((model.mean_direction_ >= 0) & (model.mean_direction_ < 7))


def test_a_period_for_each_named_column():
    truth = VonMises([23, 0.5], [5, 2], [24, 7])
    frame = pd.DataFrame(truth.sample(5000, random_state=0), columns=["hour", "day"])
    model = VonMisesFit(period=[24, 7]).fit(frame)
    assert_allclose(model.mean_direction_, [[23, 0.5]], atol=0.1)
    draws = model.sample(5000, random_state=0)
    assert_allclose(
        VonMises.from_data(draws, period=[24, 7]).concentration, [5, 2], 0.1
    )


def test_a_stream_keeps_its_fitted_period_and_a_refit_forgets():
    X = wind()
    model = VonMisesFit("auto", 360, 0).fit(X).set_params(n_components=1).fit(X[:50])
    assert not hasattr(model, "bic_path_")
    model.set_params(period=24).partial_fit(X[50:])
    assert_allclose(model.score(X), VonMisesFit(period=360).fit(X).score(X))


def test_a_fit_that_stops_early_warns():
    with pytest.warns(ConvergenceWarning):
        assert not VonMisesFit(3, 360, 0, max_iter=1).fit(wind()).converged_


@pytest.mark.parametrize(
    "bad",
    [
        {"period": 0},
        {"period": np.nan},
        {"period": "degrees"},
        {"period": [360, 360]},
        {"n_components": 0},
        {"n_components": 6},
        {"constant_scale": -1},
        {"random_state": "seed"},
    ],
)
def test_a_bad_parameter_is_named_and_leaves_the_model(bad):
    model = VonMisesFit(period=360).fit(DEGREES)
    before = model.score_samples(DEGREES)
    with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
        model.set_params(**{"n_components": 2, **bad}).fit(DEGREES)
    assert_array_equal(model.score_samples(DEGREES), before)


def test_a_wind_that_appears_late_does_not_displace_the_first():
    X = np.vstack(
        [VonMises(*pair, 360).sample(3000, 0) for pair in [(350, 8), (200, 3)]]
    )
    model = VonMisesFit(2, 360, 0)
    for batch in np.split(X, 12):
        model.partial_fit(batch)
    assert model.score(X) > VonMisesFit(2, 360, 0).fit(X).score(X) - 0.02


def test_a_few_values_off_the_grid_do_not_hide_the_rounding():
    hours = np.round(np.random.default_rng(0).normal(12, 2, 5000))
    hours[:3] = hours.mean()  # imputed
    model = VonMisesFit(5, 24, 0).fit(column(hours))
    assert model.concentration_.max() <= (24 / (2 * np.pi * 0.7)) ** 2 * (1 + 1e-9)


def test_a_column_may_stop_being_constant_in_a_stream():
    X = np.hstack([wind(6000), np.random.default_rng(1).normal(0, 1e-3, (6000, 1))])
    X[:300, 1] = 0
    model = VonMisesFit(2, 360, 0)
    for batch in np.split(X, 20):
        model.partial_fit(batch)
    assert model.score(X) > VonMisesFit(2, 360, 0).fit(X[300:]).score(X) - 0.05


def test_bic_finds_few_components_in_a_handful_of_angles():
    for seed in range(8):
        X = np.random.default_rng(seed).vonmises(0, 2, (8, 1))
        assert VonMisesFit("auto", random_state=0).fit(X).n_components_ <= 2
