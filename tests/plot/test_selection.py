import matplotlib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_dens import GaussianDensity, GradientGMM, ParzenKDE
from sklearn_dens.plot import SelectionCurveDisplay

X = np.random.default_rng(0).normal(size=(100, 2)) + np.resize([[0], [8]], (100, 1))


def test_a_search_shows_the_best_score_of_each_value(ax):
    grid = {"bandwidth": [10, 0.1, 1.0], "kernel": ["box", "gaussian"]}
    search = GridSearchCV(ParzenKDE(), grid, cv=3).fit(X)
    scores = search.cv_results_["mean_test_score"].reshape(3, 2)
    display = SelectionCurveDisplay.from_estimator(search, ax=ax)
    assert_array_equal(
        display.line_.get_data(), [[0.1, 1, 10], scores.max(1)[[1, 2, 0]]]
    )
    best = search.best_params_["bandwidth"], search.best_score_
    assert_array_equal(display.marker_.get_xydata(), [best])
    assert ax.get_xscale() == "log"
    with pytest.raises(ValueError, match="param_name must be one of 'bandwidth'"):
        SelectionCurveDisplay.from_estimator(search, param_name="rtol")


def test_values_that_are_not_numbers_stay_text(ax):
    name = r"_$\nope$"
    grid = {f"{name}__bandwidth": ["scott", 50.0]}
    search = GridSearchCV(Pipeline([(name, ParzenKDE())]), grid, cv=2).fit(X)
    SelectionCurveDisplay.from_estimator(search, ax=ax)
    ax.figure.draw_without_rendering()
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["scott", "50"]
    assert ax.get_legend().get_texts()[0].get_text() == "Chosen: scott"
    assert ax.get_xlabel() == f"{name}__bandwidth"


def test_the_bic_path_in_a_pipeline(ax):
    model = make_pipeline(StandardScaler(), GradientGMM("auto", random_state=0)).fit(X)
    display = SelectionCurveDisplay.from_estimator(model, ax=ax)
    assert_array_equal(display.line_.get_ydata(), model[-1].bic_path_)
    assert_array_equal(display.marker_.get_xydata(), [[2, model[-1].bic_path_.min()]])


@pytest.mark.parametrize(
    ("bandwidth", "four_times"), [(0.5, 2.0), (np.eye(2) / 4, 4 * np.eye(2))]
)
def test_a_bandwidth_is_scored_by_leaving_one_out(ax, bandwidth, four_times):
    weights = np.arange(100) % 3
    kde = ParzenKDE(bandwidth).fit(X, sample_weight=weights)
    display = SelectionCurveDisplay.from_estimator(kde, ax=ax)
    wide = ParzenKDE(four_times).fit(X, sample_weight=weights).score_leave_one_out()
    assert_allclose(
        display.line_.get_xydata()[-1], [4, np.average(wide, weights=weights)]
    )
    assert display.values[display.chosen] == 1


def test_an_estimator_that_chose_nothing_is_refused():
    with pytest.raises(TypeError, match="got GaussianDensity"):
        SelectionCurveDisplay.from_estimator(GaussianDensity().fit(X))


def test_the_legend_is_framed_in_any_style(ax):
    mixture = GradientGMM("auto", random_state=0).fit(X)
    with matplotlib.rc_context({"legend.frameon": False}):
        SelectionCurveDisplay.from_estimator(mixture, ax=ax)
    assert ax.get_legend().get_frame_on()


@pytest.mark.parametrize(
    "options", [{}, {"bounds": (0, None)}, {"metric": "haversine", "period": 360}]
)
def test_the_default_estimate_is_on_its_own_curve(ax, options):
    kde = ParzenKDE(**options).fit(np.exp(X / 3))
    display = SelectionCurveDisplay.from_estimator(kde, ax=ax)
    assert_allclose(display.marker_.get_ydata(), kde.score_leave_one_out().mean())
    assert abs(display.scores.argmax() - display.chosen) <= 2
