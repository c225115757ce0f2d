import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_dens import GaussianDensity, ParzenKDE, VonMisesFit
from sklearn_dens.plot import PolarDensityDisplay

DEGREES = np.random.default_rng(0).normal(-20, 30, (500, 1)).round(-1)


@pytest.mark.parametrize(
    "model",
    [
        VonMisesFit(2, 360, 0),
        ParzenKDE(period=360),
        make_pipeline(FunctionTransformer(np.deg2rad), VonMisesFit()),
    ],
)
def test_area_is_probability_on_a_compass(polar_ax, model):
    display = PolarDensityDisplay.from_estimator(
        model.fit(DEGREES), DEGREES, ax=polar_ax
    )
    theta, radius = display.line_.get_data()
    assert_allclose(integrate.trapezoid(radius**2, np.rad2deg(theta)), 1, rtol=1e-4)
    assert_allclose(np.rad2deg(theta[radius.argmax()]), 340, atol=10)
    widths = np.rad2deg([bar.get_width() for bar in display.data_])
    assert_allclose(widths @ [bar.get_height() ** 2 for bar in display.data_], 1)
    assert_allclose(widths, widths.round(-1))
    assert polar_ax.get_theta_direction() == -1
    assert polar_ax.get_xticklabels()[2].get_text() == "90"


def test_a_narrow_peak_in_radians_without_data(polar_ax):
    model = VonMisesFit().fit([[1.0], [1.01]])
    display = PolarDensityDisplay.from_estimator(model, ax=polar_ax)
    assert_allclose(integrate.trapezoid(display.density, display.angles), 1, rtol=1e-3)
    assert polar_ax.get_theta_direction() == 1
    assert polar_ax.get_xticklabels()[2].get_text() == "π/2"


def test_bad_input(ax):
    model = VonMisesFit(period=360).fit(DEGREES)
    with pytest.raises(TypeError, match="ax must be polar"):
        PolarDensityDisplay.from_estimator(model, ax=ax)
    with pytest.raises(ValueError, match="period must be 360"):
        PolarDensityDisplay.from_estimator(model, period=24)
    with pytest.raises(ValueError, match="period must be given"):
        PolarDensityDisplay.from_estimator(GaussianDensity().fit(DEGREES))
    with pytest.raises(ValueError, match="one column, got 2"):
        PolarDensityDisplay.from_estimator(VonMisesFit().fit(np.eye(2)))
