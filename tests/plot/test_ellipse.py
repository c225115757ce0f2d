import numpy as np
import pytest
from matplotlib.dates import date2num
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_dens import GaussianDensity, GradientGMM, VonMisesFit
from sklearn_dens.distributions import Gaussian, Mixture
from sklearn_dens.plot import EllipseDisplay

IRIS = load_iris(as_frame=True).data


def test_ellipses_are_the_marginal_quantiles_in_the_callers_units(ax):
    names = [IRIS.columns[3], IRIS.columns[0]]
    model = make_pipeline(StandardScaler(), GaussianDensity()).fit(IRIS)
    display = EllipseDisplay.from_estimator(model, IRIS, features=names, ax=ax)
    X = IRIS[names].to_numpy()
    precision = np.linalg.inv(np.cov(X.T, ddof=0))
    for outline, share in zip(display.ellipses_[0], (0.5, 0.95), strict=True):
        gaps = outline.get_xy() - X.mean(axis=0)
        assert_allclose(
            np.sum(gaps @ precision * gaps, axis=1), stats.chi2.ppf(share, 2)
        )
    assert [ax.get_xlabel(), ax.get_ylabel()] == names
    assert_allclose(display.data_.get_offsets(), X)


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("mixture", [GradientGMM, GaussianMixture])
def test_rows_take_the_colour_of_their_component(ax, mixture, kind):
    model = mixture(3, covariance_type=kind, random_state=0).fit(IRIS)
    display = EllipseDisplay.from_estimator(model, IRIS, ax=ax)
    colors = np.array([each[0].get_edgecolor()[:3] for each in display.ellipses_])
    assert_array_equal(
        display.data_.get_facecolors()[:, :3], colors[model.predict(IRIS)]
    )
    assert EllipseDisplay.from_estimator(model, ax=ax).labels == list(IRIS.columns[:2])


def test_many_components_each_have_a_colour_of_their_own(ax):
    parts = [Gaussian([k, 0], 1) for k in range(12)]
    display = EllipseDisplay(mixture=Mixture([1] * 12, parts), labels="xy").plot(ax)
    assert len({each[0].get_edgecolor() for each in display.ellipses_}) == 12


def test_dates_are_drawn_as_dates(ax):
    frame = IRIS.assign(when=np.datetime64("2020-01-01") + np.arange(150))
    model = GaussianDensity().fit(frame)
    display = EllipseDisplay.from_estimator(model, frame, features=[4, 0], ax=ax)
    assert_allclose(display.data_.get_offsets()[:, 0], date2num(frame["when"]))
    assert_allclose(display.mixture.mean[0], date2num(frame["when"]).mean())
    ax.figure.draw_without_rendering()
    assert "Mar" in [text.get_text() for text in ax.get_xticklabels()]


@pytest.mark.parametrize("features", [(0, 0), (0, 4), (0, "stem"), (0, 1, 2), 1])
def test_bad_features(features):
    with pytest.raises(ValueError, match="features must"):
        EllipseDisplay.from_estimator(GaussianDensity().fit(IRIS), features=features)


def test_other_densities_are_refused():
    with pytest.raises(TypeError, match="got VonMisesFit"):
        EllipseDisplay.from_estimator(VonMisesFit(2).fit(IRIS))
