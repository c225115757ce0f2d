import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity

from sklearn_dens import DensityClassifier, GaussianDensity
from sklearn_dens.plot import CornerDisplay

IRIS, SPECIES = load_iris(as_frame=True, return_X_y=True)


@pytest.mark.parametrize("model", [GaussianDensity(), GaussianMixture(reg_covar=0)])
def test_curves_are_the_marginals_and_are_shaded_by_their_regions(model):
    display = CornerDisplay.from_estimator(model.fit(IRIS), figure=Figure())
    for j, name in enumerate(IRIS):
        law = stats.norm(*stats.norm.fit(IRIS[name]))
        x, y = display.lines_[j].get_data()
        assert_allclose(y, law.pdf(x))
        for band, share in zip(
            display.axes_[j, j].collections, [0.95, 0.68], strict=True
        ):
            ends = np.vstack([path.vertices for path in band.get_paths()])[:, 0]
            interval = ends.min(), ends.max()
            assert_allclose(interval, law.interval(share), atol=0.02 * law.std())


def test_panels_share_their_limits_and_only_outer_ones_are_named():
    frame = IRIS.set_axis([r"_a $\nope$", "b", "c", "d"], axis=1)
    names = ["d", frame.columns[0], "b"]
    display = CornerDisplay.from_estimator(
        GaussianDensity().fit(frame), frame, features=names, figure=Figure()
    )
    display.figure_.draw_without_rendering()
    axes = display.axes_
    assert [ax.get_xlabel() for ax in axes[2]] == names
    assert [ax.get_ylabel() for ax in axes[:, 0]] == ["", *names[1:]]
    assert list(axes[np.triu_indices(3, 1)]) == [None] * 3
    for i, j in [(1, 0), (2, 0), (2, 1)]:
        assert axes[i, j].get_xlim() == axes[j, j].get_xlim()
        assert axes[i, j].get_ylim() == axes[i, i].get_xlim()
        markers = axes[i, j].collections[0].get_offsets()
        assert_allclose(markers, frame[[names[j], names[i]]])


def test_classes_and_a_scale_for_each_column():
    model = DensityClassifier(GaussianDensity()).fit(IRIS, SPECIES)
    display = CornerDisplay.from_estimator(
        model, IRIS, SPECIES, features=[0, 2], scale=["linear", "log"], figure=Figure()
    )
    ax = display.axes_[1, 0]
    assert (ax.get_xscale(), ax.get_yscale()) == ("linear", "log")
    assert len(display.contours_[1, 0]) == len(display.lines_[1]) == 3
    names = [text.get_text() for text in display.figure_.legends[0].get_texts()]
    assert names == ["68% region", "95% region", "0", "1", "2"]


def test_bad_input():
    wide = np.random.default_rng(0).normal(size=(50, 13))
    with pytest.raises(ValueError, match="at most 12 columns, got 13"):
        CornerDisplay.from_estimator(GaussianDensity().fit(wide))
    with pytest.raises(ValueError, match="KernelDensity has no distribution_"):
        CornerDisplay.from_estimator(KernelDensity().fit(IRIS), IRIS)
