import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_dens import (
    DiscreteDensity,
    GaussianDensity,
    HistogramDensity,
    KNNDensity,
    ParzenKDE,
)
from sklearn_dens.plot import DensityDisplay

ROWS = np.random.default_rng(0).normal(size=(200, 2))


def draw(model, X, ax, **options):
    return DensityDisplay.from_estimator(model.fit(X), X, ax=ax, **options)


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (GaussianDensity(), ROWS * [1e-9, 1] + [0, 1.7e9]),
        (GaussianDensity(), ROWS * [1, 0]),
        (ParzenKDE(0.3), np.vstack([ROWS, [1000, -500]])),
        (ParzenKDE(0.3, bounds=(0, None)), np.abs(ROWS)),
        (ParzenKDE(0.5, period=[None, 7]), ROWS + np.array([0, 7])),
        (HistogramDensity(4), ROWS),
    ],
)
def test_contours_enclose_the_share_of_draws_on_their_labels(ax, model, X):
    display = draw(model, X, ax)
    density = np.exp(model.score_samples(model.sample(20_000, random_state=0)))
    enclosed = [np.mean(density > level) for level in display.contours_.levels]
    assert_allclose(display.probabilities_, enclosed, atol=0.02)
    names = {f"{share:.0%}" for share in display.probabilities_}
    assert {text.get_text() for text in ax.texts} <= names


def test_scalers_are_undone(ax):
    X = ROWS * [100, 3] + 50
    search = GridSearchCV(
        make_pipeline(StandardScaler(), GaussianMixture()),
        {"gaussianmixture__reg_covar": [0]},
    )
    display = draw(search, X, ax, probabilities=[0.5, 0.99])
    law = stats.multivariate_normal(X.mean(axis=0), np.cov(X.T, ddof=0))
    assert_allclose(
        display.contours_.levels / law.pdf(law.mean), [0.01, 0.5], rtol=0.03
    )
    assert sorted(text.get_text() for text in ax.texts) == ["50%", "99%"]


def test_other_steps_are_drawn_as_the_density_sees_them(ax):
    frame = pd.DataFrame({"price": np.exp(ROWS[:, 0])})
    display = draw(
        make_pipeline(FunctionTransformer(np.log), GaussianDensity()), frame, ax
    )
    law = stats.norm(*stats.norm.fit(ROWS[:, 0]))
    assert_allclose(display.density, law.pdf(display.grid[0]))
    assert ax.get_xlabel() == "price (transformed)"
    wide = np.hstack([ROWS, ROWS**2])
    assert draw(make_pipeline(PCA(2), GaussianDensity()), wide, ax).labels[1] == "pca1"


def test_a_curve_stays_within_bounds_or_one_period(ax):
    shares = stats.norm.cdf(ROWS[:, :1])
    for model, X, ends in [
        (ParzenKDE(bounds=(0, 1)), shares, (0, 1)),
        (ParzenKDE(period=24), 72 * shares, (0, 24)),
        (ParzenKDE(period=24), ROWS[:, :1], (-12, 12)),
    ]:
        x, y = draw(model, X, ax).line_.get_data()
        assert_allclose((x[0], x[-1]), ends, atol=1e-12)
        assert_allclose(integrate.trapezoid(y, x), 1, rtol=1e-3)


def test_a_neighbour_estimate_is_drawn_proper(ax):
    x, y = draw(KNNDensity(), ROWS[:, :1], ax).line_.get_data()
    assert_allclose(integrate.trapezoid(y, x), 1, atol=0.03)


def test_bars_follow_weights_and_the_rounding_step(ax):
    X = np.arange(31.0).repeat(3)[:, None]
    display = DensityDisplay.from_estimator(
        GaussianDensity().fit(X), X, sample_weight=X[:, 0] < 24, ax=ax, lw=5
    )
    heights = [bar.get_height() for bar in display.data_]
    assert_allclose(heights, 1 / 24)
    assert display.line_.get_linewidth() == 5


def test_names_stay_text(ax):
    frame = pd.DataFrame(ROWS, columns=[r"_cost $\nope$", "$ per $"])
    model = GaussianDensity()
    assert draw(model, frame, ax, show_data=False, cmap="viridis").data_ is None
    ax.figure.draw_without_rendering()  # as mathematics, the first name is an error
    assert [ax.get_xlabel(), ax.get_ylabel()] == list(frame.columns)
    with pytest.raises(ValueError, match="feature names"):
        DensityDisplay.from_estimator(model, frame.iloc[:, ::-1], ax=ax)


def test_a_new_figure_is_made_and_matplotlib_is_imported_late():
    matplotlib.use("agg")
    display = draw(GaussianDensity(), ROWS[:, :1], None)
    assert display.figure_.axes == [display.ax_]
    matplotlib.pyplot.close(display.figure_)
    code = "import sys, sklearn_dens.plot; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-I", "-c", code], check=True)


def test_bad_input(ax):
    with pytest.raises(NotFittedError):
        DensityDisplay.from_estimator(GaussianDensity(), ROWS)
    with pytest.raises(TypeError, match="score_samples, got StandardScaler"):
        draw(StandardScaler(), ROWS, ax)
    with pytest.raises(ValueError, match="one or two columns, got 4"):
        draw(GaussianDensity(), np.hstack([ROWS, ROWS**2]), ax)
    with pytest.raises(ValueError, match="probabilities must"):
        draw(GaussianDensity(), ROWS, ax, probabilities=95)
    with pytest.raises(ValueError, match="grid_resolution must"):
        draw(GaussianDensity(), ROWS, ax, grid_resolution=10**5)


def test_a_discrete_density_is_refused(ax):
    counts = np.round(ROWS[:, :1] ** 2)
    model = make_pipeline(DiscreteDensity("poisson")).fit(counts)
    with pytest.raises(TypeError, match="continuous density, got a DiscreteDensity"):
        DensityDisplay.from_estimator(model, counts, ax=ax)
