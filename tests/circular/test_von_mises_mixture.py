import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_dens._circular.components import (
    VonMisesComponents,
    concentration_caps,
)
from sklearn_dens._data.schema import Schema
from sklearn_dens._mixture.objective import Objective, Rows
from sklearn_dens._native.threads import Workers
from sklearn_dens.distributions import Mixture, VonMises
from sklearn_dens.distributions._circular import summarize_angles

PERIOD = np.array([360.0, 24.0])


def problem(kappa):
    parameters = {
        "log_weights": np.log([0.3, 0.7]),
        "directions": np.array([[-179.0, 3.0], [0.0, 11.0]]),
        "concentrations": np.array([[kappa, 2.0], [0.5, kappa]]),
        "anchor": np.full((2, 2), 0.1 / (1 + kappa)),
    }
    pairs = zip(parameters["directions"], parameters["concentrations"], strict=True)
    components = [VonMises(direction, k, PERIOD) for direction, k in pairs]
    X = Mixture([1, 1], components).sample(50, random_state=0)
    resultant = summarize_angles(X, None, PERIOD, Workers())
    family = VonMisesComponents(resultant, np.full(2, 1e18))
    return Objective(family, Rows(X, np.full(50, 0.02), 1.0, Workers()), 50), parameters


@pytest.mark.parametrize("kappa", [1e-2, 1, 30, 1e6])
def test_the_gradient_matches_finite_differences(cpu_target, kappa):
    objective, parameters = problem(kappa)
    gradient = objective.at(parameters).gradient

    def value(step):
        return objective.at(objective.move(parameters, step)).value

    steps = 1e-5 * np.eye(len(gradient))
    assert_allclose(gradient, [(value(h) - value(-h)) / 2e-5 for h in steps], atol=1e-7)


@pytest.mark.parametrize("kappa", [0, 1, 1e12])
def test_em_climbs_to_where_the_gradient_vanishes(kappa):
    objective, parameters = problem(kappa)
    point = objective.at(parameters)
    for _ in range(500):
        new = objective.at(objective.em_step(point.parameters, point.sums))
        assert new.value >= point.value - 1e-12
        point = new
    assert_allclose(point.gradient, 0, atol=1e-4)


def test_caps_follow_the_rounding_step_and_the_constant_scale():
    X = np.array([[0, 10, 360, 350, 40], [5, 5, 5, 5, 365], [1, 1, 1, 90, 90]]).T
    X = X.astype(float, order="C")
    resultant = summarize_angles(X, None, np.full(3, 360.0), Workers())
    caps = concentration_caps(Schema(X, None, period=360, constant_scale=2), resultant)
    assert_allclose(caps, [np.deg2rad(7) ** -2, np.deg2rad(2) ** -2, 1e18])
