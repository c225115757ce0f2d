"""The lines on the page hold the mass on their labels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.path import Path
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity

from sklearn_dens import (
    DensityClassifier,
    GaussianDensity,
    GradientGMM,
    HistogramDensity,
    KNNDensity,
    ParzenKDE,
)
from sklearn_dens.plot import CornerDisplay, DensityDisplay

ROWS = np.random.default_rng(0).normal(size=(1000, 2))
TIGHT = np.vstack([0.03 * ROWS[:500], 30 + 5 * ROWS[500:]])
SHARES = [0.95, 0.75, 0.5, 0.25]


def within(outlines, points):
    """Return the share of the points inside an odd number of the outlines."""
    return np.mean(sum(Path(each).contains_points(points) for each in outlines) % 2)


def shaded(surface, points):
    """Return the share of the points in each band of shading and those inside it."""
    bands = [within(outlines, points) for outlines in surface.allsegs]
    return np.cumsum(bands[::-1])[::-1]


@pytest.mark.parametrize("model", [GradientGMM(2, random_state=0), ParzenKDE()])
def test_a_tight_cluster_beside_a_broad_one(ax, model):
    display = DensityDisplay.from_estimator(model.fit(TIGHT), TIGHT, ax=ax)
    draws = model.sample(5000, random_state=1)
    held = [within(lines, draws) for lines in display.contours_.allsegs]
    assert_allclose(held, SHARES, atol=0.025)
    assert_allclose(display.probabilities_, SHARES)
    assert sorted(text.get_text() for text in ax.texts) == ["25%", "50%", "75%", "95%"]
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert all(ax.bbox.contains(*box.corners().mean(axis=0)) for box in boxes)


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (
            GradientGMM(2, random_state=0),
            np.vstack([1e-7 * ROWS[:500], ROWS[500:] + 3]),
        ),
        (ParzenKDE(0.02), ROWS / np.hypot(*ROWS.T)[:, None]),
        (ParzenKDE(bounds=(0, None)), np.abs(ROWS[:200])),
        (ParzenKDE(0.5, period=[None, 7]), ROWS[:200] * 2 % 7),
        (ParzenKDE(1.0, "box"), ROWS[:8]),
        (ParzenKDE(), stats.cauchy.ppf(stats.norm.cdf(ROWS[:30]))),
        (HistogramDensity(4), ROWS),
    ],
    ids=["speck", "ring", "bounds", "period", "box", "heavy tails", "histogram"],
)
def test_the_shading_holds_its_share_of_draws(ax, model, X):
    display = DensityDisplay.from_estimator(model.fit(X), X, ax=ax)
    held = shaded(display.surface_, model.sample(4000, random_state=1))
    assert_allclose(held, display.probabilities_, atol=0.025)


@settings(max_examples=4)
@given(st.floats(0, np.pi), st.floats(-4, 0), st.integers(10, 40))
def test_an_ellipse_of_any_thinness_has_its_area(angle, log_width, resolution):
    turn = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    X = ROWS * [1, 10**log_width] @ turn
    display = DensityDisplay.from_estimator(
        GaussianDensity().fit(X),
        probabilities=0.9,
        grid_resolution=resolution,
        ax=Figure().add_subplot(),
    )
    area = sum(
        np.sum(x[:-1] * y[1:] - x[1:] * y[:-1]) / 2
        for x, y in map(np.transpose, display.contours_.allsegs[0])
    )
    root = np.sqrt(np.linalg.det(np.cov(X.T, ddof=0)))
    assert_allclose(area, np.pi * stats.chi2.ppf(0.9, 2) * root, rtol=0.02)


def test_the_steps_of_a_histogram_are_traced_closely_with_few_vertices(ax):
    model = HistogramDensity([[0, 1, 2], [0, 1, 2]]).fit([[0, 0], [0, 2], [2, 0]])
    display = DensityDisplay.from_estimator(model, probabilities=0.9, ax=ax)
    (outline,) = display.contours_.allsegs[0]
    assert display.probabilities_ == [1]
    assert np.abs(outline - outline.round()).min(axis=1).max() < 1e-3
    assert len(outline) < 8000


def test_levels_are_those_of_the_marginals_regions(ax):
    X = np.column_stack([ROWS, ROWS.prod(axis=1)])[:200]
    kde = ParzenKDE().fit(X)
    display = DensityDisplay.from_estimator(kde, X, features=[2, 0], ax=ax)
    pair = kde.distribution_.marginal([2, 0])
    levels = [pair.region(share).log_level for share in SHARES]
    for lines, level in zip(display.contours_.allsegs, levels, strict=True):
        assert_allclose(pair.logpdf(np.vstack(lines)), level, atol=0.01)
    assert_allclose(display.data_.get_offsets(), X[:, [2, 0]])


def test_two_columns_can_be_swapped_without_a_marginal(ax):
    X = ROWS[:50] * [1, 10]
    kde = ParzenKDE([1, 10], "epanechnikov").fit(X)
    display = DensityDisplay.from_estimator(kde, X, features=[1, 0], ax=ax)
    draws = kde.sample(4000, random_state=1)[:, ::-1]
    assert_allclose(shaded(display.surface_, draws), SHARES, atol=0.025)


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (KernelDensity(bandwidth=0.05), TIGHT[::50]),
        (KernelDensity(), ROWS[:5] * [100, 0.001]),
        (GaussianMixture(2, random_state=0), TIGHT),
    ],
)
def test_densities_of_scikit_learn(ax, model, X):
    display = DensityDisplay.from_estimator(model.fit(X), X, grid_resolution=10, ax=ax)
    is_mixture = isinstance(model, GaussianMixture)
    draws = model.sample(4000)[0] if is_mixture else model.sample(4000, 0)
    assert_allclose(shaded(display.surface_, draws), SHARES, atol=0.03)


def test_a_display_made_from_a_grid(ax):
    grid = [np.linspace(-5, 5, 80), np.linspace(-10, 10, 90)]
    density = np.outer(stats.norm.pdf(grid[0]), stats.norm.pdf(grid[1], scale=2))
    display = DensityDisplay(grid=grid, density=density, labels=["a", "b"]).plot(ax)
    assert_allclose(shaded(display.surface_, ROWS * [1, 2]), SHARES, atol=0.03)
    assert ax.get_ylim() == (-10, 10)


def test_log_axes_show_the_regions_of_the_logarithms(ax):
    X = 10 ** (ROWS[:300] @ [[1, 0.5], [0, 0.5]])
    kde = ParzenKDE(bounds=(0, None)).fit(X)
    display = DensityDisplay.from_estimator(kde, X, scale="log", ax=ax)
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    draws = kde.sample(4000, random_state=1)
    assert_allclose(shaded(display.surface_, draws), SHARES, atol=0.025)
    line = np.vstack(display.contours_.allsegs[-1])
    per_decade = np.exp(kde.score_samples(line)) * line.prod(axis=1) * np.log(10) ** 2
    assert_allclose(per_decade, display.contours_.levels[-1], rtol=0.01)


def test_a_label_leaves_out_the_mass_that_a_log_axis_cannot_show(ax):
    model = GaussianDensity().fit(ROWS + 1)
    display = DensityDisplay.from_estimator(
        model, scale=["log", "linear"], probabilities=[0.5, 0.95], ax=ax
    )
    positive = stats.norm.sf(0, ROWS[:, 0].mean() + 1, ROWS[:, 0].std())
    assert_allclose(display.probabilities_, [positive, 0.5], atol=0.01)


def test_each_class_has_its_own_contours(ax):
    y = np.repeat(["_tight $\\nope$", "broad", "unseen"], [300, 400, 300])
    model = DensityClassifier(GaussianDensity())
    X = ROWS * np.where(y == "broad", 3, 0.5)[:, None] + (y == "broad")[:, None]
    display = DensityDisplay.from_estimator(model.fit(X, y, y != "unseen"), X, y, ax=ax)
    ax.figure.draw_without_rendering()
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert names == display.classes_ == [y[0], "broad"]
    markers = display.data_.get_facecolors()[:, :3]
    for k, lines in enumerate(display.contours_):
        draws = model.estimators_[k].sample(4000, random_state=1)
        held = [within(outlines, draws) for outlines in lines.allsegs]
        assert_allclose(held, [0.95, 0.5], atol=0.025)
        has_its_colour = np.all(markers == lines.get_edgecolor()[0, :3], axis=1)
        assert np.array_equal(has_its_colour, y == names[k])


@pytest.mark.parametrize("period", [None, 360])
def test_a_map_across_the_date_line(ax, period):
    degrees = ROWS[:200] * [3, 8] + [60, 180]
    degrees[:, 1] = (degrees[:, 1] + 180) % 360 - 180
    unit = 1 if period else np.pi / 180
    kde = ParzenKDE(metric="haversine", period=period).fit(degrees * unit)
    display = DensityDisplay.from_estimator(kde, degrees * unit, ax=ax)
    (west, east), middle = ax.get_xlim(), np.mean(ax.get_ylim())
    assert east - west < 90
    assert ax.get_aspect() == pytest.approx(1 / np.cos(np.radians(middle)))
    latitude, longitude = kde.sample(4000, random_state=1).T / unit
    draws = np.column_stack([west + (longitude - west) % 360, latitude])
    assert_allclose(shaded(display.surface_, draws), SHARES, atol=0.025)
    assert list(map(ax.xaxis.get_major_formatter(), [170, 180, 190])) == [
        "170°E",
        "180°",
        "170°W",
    ]
    assert ax.yaxis.get_major_formatter()(-5) == "5°S"


def test_a_region_around_a_pole(ax):
    X = np.column_stack([90 - 10 * np.hypot(*ROWS[:200].T), 100 * ROWS[200:400, 0]])
    kde = ParzenKDE(metric="haversine", period=360).fit(X)
    display = DensityDisplay.from_estimator(kde, ax=ax)
    west, east = ax.get_xlim()
    assert (east - west, ax.get_ylim()[1]) == (360, 90)
    latitude, longitude = kde.sample(4000, random_state=1).T
    draws = np.column_stack([west + (longitude - west) % 360, latitude])
    assert_allclose(shaded(display.surface_, draws), SHARES, atol=0.025)


@pytest.mark.parametrize(
    "model",
    [
        KernelDensity(metric="haversine", bandwidth=0.3),
        KNNDensity(10, metric="haversine"),
    ],
)
def test_other_densities_on_the_globe_hold_their_mass_by_area(ax, model):
    X = np.column_stack([1.5 - np.abs(ROWS[:20, 0]) / 2, ROWS[:20, 1]])
    display = DensityDisplay.from_estimator(
        model.fit(X), X, probabilities=0.5, grid_resolution=10, ax=ax
    )
    heights, turns = np.random.default_rng(0).uniform(-1, 1, (2, 30_000))
    even = np.column_stack([np.arcsin(heights), np.pi * turns])
    density = np.exp(getattr(model, "log_likelihood", model.score_samples)(even))
    held = np.average(density > display.contours_.levels[0], weights=density)
    assert held == pytest.approx(0.5, abs=0.03)
    with pytest.raises(ValueError, match="on the globe has no marginals"):
        DensityDisplay.from_estimator(model, X, features=0, ax=ax)


def test_directions_are_refused():
    with pytest.raises(TypeError, match="KNNDensity of directions"):
        DensityDisplay.from_estimator(KNNDensity(5, metric="cosine").fit(ROWS))


def test_each_panel_of_a_corner_holds_its_share():
    X = np.column_stack([ROWS * [1, 100], ROWS[:, 0] ** 2 + ROWS[::-1, 1]])[:300]
    kde = ParzenKDE().fit(X)
    display = CornerDisplay.from_estimator(kde, figure=Figure())
    draws = kde.sample(4000, random_state=1)
    for i, j in [(1, 0), (2, 0), (2, 1)]:
        lines = display.contours_[i, j].allsegs
        held = [within(outlines, draws[:, [j, i]]) for outlines in lines]
        assert_allclose(held, [0.95, 0.68], atol=0.025)
