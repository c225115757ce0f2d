"""Frames, scales and units."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num
from matplotlib.path import Path
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_dens import (
    DensityClassifier,
    DensityOutlierDetector,
    GaussianDensity,
    GradientGMM,
    ParzenKDE,
    TableDensity,
    TransformedDensity,
    VonMisesFit,
)
from sklearn_dens.distributions import Gaussian, KernelMixture, Mixture
from sklearn_dens.plot import DensityDisplay

ROWS = np.random.default_rng(0).normal(size=(400, 2))


def draw(model, X, ax, **options):
    return DensityDisplay.from_estimator(model.fit(X), X, ax=ax, **options)


def notes(ax):
    return [artist.txt.get_text() for artist in ax.artists]


def test_weighted_rows_are_framed_by_their_mass(ax):
    X = np.random.default_rng(0).normal(0, 5, (4000, 2))
    weights = np.exp(-0.48 * np.sum(X**2, axis=1))
    model = GaussianDensity().fit(X, sample_weight=weights)
    display = DensityDisplay.from_estimator(model, X, sample_weight=weights, ax=ax)
    limits = np.abs([ax.get_xlim(), ax.get_ylim()])
    assert np.all((limits > 2.5) & (limits < 4.5))
    markers, areas = display.data_.get_offsets(), display.data_.get_sizes()
    assert_allclose(np.cov(markers.T, aweights=areas), np.eye(2), atol=0.15)


def test_a_far_row_does_not_squash_the_picture_and_is_counted(ax):
    draw(ParzenKDE(), np.vstack([ROWS, [1000, -500]]), ax)
    assert np.abs([ax.get_xlim(), ax.get_ylim()]).max() < 6
    assert notes(ax) == ["1 row beyond the axes"]


def test_a_second_density_keeps_the_first_in_sight(ax):
    draw(GaussianDensity(), ROWS, ax)
    draw(GaussianDensity(), ROWS + 20, ax)
    assert (
        ax.get_xlim()[0] < ROWS[:, 0].min() < ROWS[:, 0].max() + 20 < ax.get_xlim()[1]
    )


@pytest.mark.parametrize(("first", "name"), [(-180, "\N{MINUS SIGN}175"), (0, "185")])
def test_longitudes_across_the_date_line_stay_together(ax, first, name):
    X = ROWS * 4 + [180, -20]
    X[:, 0] = first + (X[:, 0] - first) % 360
    display = draw(ParzenKDE(2.0, period=[360, None]), X, ax)
    assert np.ptp(ax.get_xlim()) < 40
    assert np.ptp(display.data_.get_offsets()[:, 0]) < 40
    assert len(display.contours_.allsegs[0]) == 1
    assert ax.xaxis.get_major_formatter()(185) == name
    assert not notes(ax)


def test_radians_have_ticks_at_the_quarters(ax):
    draw(VonMisesFit(), ROWS[:, :1] % (2 * np.pi), ax)
    names = map(ax.xaxis.get_major_formatter(), np.pi * np.array([1, 1.5, 2.5]))
    assert list(names) == ["π", "3π/2", "π/2"]


def test_a_cycle_is_not_cut_at_its_peak(ax):
    x, y = draw(ParzenKDE(period=24), 2 * ROWS[:, :1] % 24, ax).line_.get_data()
    assert x[-1] - x[0] == 24
    assert y[0] < y.max() / 50


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_dates_are_dates_and_the_density_is_per_day(ax, unit):
    days = pd.to_timedelta(30 * ROWS[:, 0], "D").round("s")
    frame = pd.DataFrame({"when": pd.Timestamp("2020-06-15") + days})
    frame = frame.astype(f"datetime64[{unit}]")
    model = GaussianDensity()
    x, y = draw(model, frame, ax).line_.get_data()
    assert_allclose(y, stats.norm.pdf(x, *stats.norm.fit(date2num(frame["when"]))))
    ax.figure.draw_without_rendering()
    assert "Jul" in [text.get_text() for text in ax.get_xticklabels()]
    assert ax.get_ylabel() == "Density per day"
    with pytest.raises(ValueError, match=r"holds numbers, but .* on dates"):
        DensityDisplay.from_estimator(model, frame.astype(int), ax=ax)
    with pytest.raises(ValueError, match="scale must be 'linear' for 'when'"):
        DensityDisplay.from_estimator(model, frame, scale="log", ax=ax)


def test_durations_take_a_unit_that_suits_them(ax):
    frame = pd.DataFrame({"wait": pd.to_timedelta(ROWS[:, 0] + 8, "h")})
    x, y = draw(GaussianDensity(), frame, ax).line_.get_data()
    assert_allclose(y, stats.norm.pdf(x, *stats.norm.fit(ROWS[:, 0] + 8)), rtol=1e-6)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("wait (hours)", "Density per hour")


def test_a_transformed_density_is_in_the_original_units(ax):
    X = 10 ** ROWS[:, :1]
    model = TransformedDensity(GaussianDensity(), "log")
    x, y = draw(model, X, ax).line_.get_data()
    assert_allclose(y[1:], stats.lognorm.pdf(x[1:], *stats.lognorm.fit(X, floc=0)))
    ax.clear()
    display = draw(model, X, ax, scale="log")
    x, y = display.line_.get_data()
    assert_allclose(y, stats.norm.pdf(np.log10(x), *stats.norm.fit(ROWS[:, 0])))
    assert (ax.get_xscale(), ax.get_ylabel()) == ("log", "Density per decade")
    areas = [
        bar.get_height() * np.log10(1 + bar.get_width() / bar.get_x())
        for bar in display.data_
    ]
    assert_allclose(sum(areas), 1)


def test_a_point_mass_does_not_flatten_the_curve(ax):
    X = np.vstack([1 + 0.05 * ROWS[:280, :1], 200 + 40 * ROWS[280:, :1]])
    x, y = draw(GradientGMM(2, random_state=0), X, ax).line_.get_data()
    assert_allclose(integrate.trapezoid(y, x), 1, atol=0.005)
    assert 1 < ax.get_ylim()[1] / y[x > 100].max() < 2
    assert [text.get_text() for text in ax.texts] == ["70%"]


def test_the_labels_of_many_spikes_keep_apart(ax):
    X = np.vstack([ROWS[:, :1], np.linspace(-2, 2, 20).repeat(20)[:, None]])
    model = ParzenKDE().fit(X)
    spikes = KernelMixture(X[400:], 1e-4)
    model.distribution_ = Mixture([1, 1], [Gaussian(0, 1), spikes])
    DensityDisplay.from_estimator(model, ax=ax)
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len(boxes) > 2
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_the_numbers_of_a_table_with_labels_and_gaps(ax):
    frame = pd.DataFrame({"kind": np.where(ROWS[:, 0] > 0, "a", "b"), "u": ROWS[:, 0]})
    frame = frame.assign(flag=ROWS[:, 1] > 0, v=np.where(ROWS[:, 1] > 2, np.nan, 5.0))
    frame["v"] += ROWS[::-1, 0]
    model = TableDensity(random_state=0)
    display = draw(model, frame, ax)
    assert display.labels == ["u", "v"]
    assert_allclose(display.data_.get_offsets(), frame[["u", "v"]].dropna())
    logs = model.distribution_.marginal(["u", "v"]).logpdf
    draws = model.sample(4000, random_state=1)[["u", "v"]]
    held = [np.mean(logs(draws) > np.log(level)) for level in display.contours_.levels]
    assert_allclose(held, display.probabilities_, atol=0.025)
    with pytest.raises(ValueError, match=r"numbers or times, of \['u', 'v'\]"):
        DensityDisplay.from_estimator(model, frame, features="kind", ax=ax)


def test_the_frame_of_a_count_holds_its_first_and_last_cells(ax):
    years = pd.DataFrame({"year": np.resize([2007, 2008, 2009], 300)})
    x, y = draw(TableDensity({"year": "count"}, 0), years, ax).line_.get_data()
    assert_allclose(integrate.trapezoid(y, x), 1, atol=0.05)


@pytest.mark.parametrize("scale", ["linear", "log"])
def test_the_heaps_of_a_table_are_smoothed_over(ax, scale):
    income = np.exp(3 + ROWS[:, 0] / 2)
    income[:300] = np.maximum(income[:300] / 4, 1).round() * 4
    X = np.column_stack([income, 10 + ROWS.sum(axis=1)])
    model = TableDensity(random_state=0).fit(X)
    display = DensityDisplay.from_estimator(model, scale=scale, ax=ax)
    draws = model.sample(4000, random_state=1)
    for lines, share in zip(
        display.contours_.allsegs, display.probabilities_, strict=True
    ):
        assert len(lines) <= 3
        inside = sum(Path(line).contains_points(draws) for line in lines) % 2
        assert inside.mean() == pytest.approx(share, abs=0.025)
    ax.clear()
    curve = DensityDisplay.from_estimator(model, features=0, scale=scale, ax=ax)
    x, y = curve.line_.get_data()
    area = integrate.trapezoid(y, np.log10(x) if scale == "log" else x)
    assert area == pytest.approx(1, abs=0.02)
    assert np.abs(np.diff(y)).sum() < 4 * y.max()


def test_the_curves_of_classes_add_up_to_the_evidence(ax):
    y = ROWS[:, 1] > 0.5
    X = 50 * ROWS[:, :1] + 100 * y[:, None]
    model = DensityClassifier(make_pipeline(StandardScaler(), GaussianDensity()))
    display = DensityDisplay.from_estimator(model.fit(X, y), X, y, ax=ax)
    for line, rows in zip(display.line_, [X[~y], X[y]], strict=True):
        law = stats.norm(*stats.norm.fit(rows))
        assert_allclose(
            line.get_ydata(), len(rows) / len(X) * law.pdf(line.get_xdata())
        )
    assert_allclose(sum(line.get_ydata() for line in display.line_), display.density)


@pytest.mark.parametrize(
    "model",
    [
        DensityOutlierDetector(GaussianDensity()),
        make_pipeline(FunctionTransformer(np.negative), GaussianDensity()),
    ],
)
def test_a_marginal_through_a_detector_or_a_reversed_scale(ax, model):
    x, y = draw(model, ROWS + 3, ax, features=1).line_.get_data()
    assert_allclose(y, stats.norm.pdf(x, *stats.norm.fit(ROWS[:, 1] + 3)))


def test_a_subclass_is_drawn_by_its_own_scores(ax):
    class Shifted(GaussianDensity):
        def score_samples(self, X):
            return super().score_samples(np.asarray(X) - 1)

    x, y = draw(Shifted(), ROWS[:, :1], ax).line_.get_data()
    assert_allclose(y, stats.norm.pdf(x - 1, *stats.norm.fit(ROWS[:, 0])))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": [0, 0]}, "features must be different"),
        ({"features": "stem"}, "features must be different"),
        ({"features": []}, "features must be different"),
        ({"features": 2}, "features must"),
        ({"scale": "sqrt"}, "scale must"),
        ({"scale": ["log"] * 3}, "scale must"),
        ({"scale": "log"}, "needs positive values of 'x0'"),
        ({"sample_weight": np.ones(3)}, "need the rows X"),
    ],
)
def test_bad_options(ax, options, message):
    with pytest.raises(ValueError, match=message):
        DensityDisplay.from_estimator(
            GaussianDensity().fit(ROWS - 99), ax=ax, **options
        )
    assert not ax.has_data()
