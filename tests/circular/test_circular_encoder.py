import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from sklearn_dens import CircularEncoder


def test_quarter_turns_are_exact(cpu_target):
    degrees = [[0], [90], [180], [270], [-90], [450]]
    encoder = CircularEncoder(360)
    points = encoder.fit_transform(degrees)
    assert_array_equal(points, [[1, 0], [0, 1], [-1, 0], [0, -1], [0, -1], [0, 1]])
    assert_array_equal(encoder.inverse_transform(points), np.mod(degrees, 360))


def test_timestamps_give_the_time_of_day_exactly(cpu_target):
    seconds = np.random.default_rng(0).integers(1.6e9, 1.8e9, (100, 1))
    encoder = CircularEncoder(86400).fit(seconds)
    assert_array_equal(encoder.transform(seconds), encoder.transform(seconds % 86400))


@pytest.mark.parametrize("container", ["pandas", "polars"])
def test_frames_keep_their_names(container):
    frame = pd.DataFrame({"hour": [1, 23], "weekday": np.float32([0.5, 6])})
    encoder = CircularEncoder([24, 7]).set_output(transform=container)
    points = encoder.fit_transform(frame)
    assert list(points.columns) == [
        "hour_cos",
        "hour_sin",
        "weekday_cos",
        "weekday_sin",
    ]
    assert_allclose(points["weekday_sin"], np.sin(np.array([0.5, 6]) * 2 * np.pi / 7))
    assert_allclose(encoder.inverse_transform(points), frame)
    with pytest.raises(ValueError, match="input_features"):
        encoder.get_feature_names_out(["a", "b"])


def test_the_fitted_period_holds_until_a_fit_succeeds():
    period = np.array([24.0])
    encoder = CircularEncoder(period).fit([[0.0]])
    period[0] = 5
    with pytest.raises(ValueError, match=r"period must be .* got -1"):
        encoder.set_params(period=-1).fit([[0.0, 1.0]])
    assert_array_equal(encoder.transform([[6]]), [[0, 1]])


def test_bad_points():
    with pytest.raises(NotFittedError):
        CircularEncoder().inverse_transform([[1, 0]])
    encoder = CircularEncoder().fit([[0.0]])
    with pytest.raises(ValueError, match=r"shape \(n_samples, 2\)"):
        encoder.inverse_transform([[1, 0, 0]])
    with pytest.raises(ValueError, match="must be finite"):
        encoder.inverse_transform([[1, np.nan]])
