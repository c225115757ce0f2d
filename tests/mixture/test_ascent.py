from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_dens._gaussian.moments import summarize
from sklearn_dens._mixture.ascent import Ascent, Curvature
from sklearn_dens._mixture.gaussian_forms import (
    COVARIANCE_TYPES,
    DIAGONAL_TYPES,
    gaussian_components,
)
from sklearn_dens._mixture.objective import Objective, Rows
from sklearn_dens._mixture.search import start_from
from sklearn_dens._native.threads import Workers

each_type = pytest.mark.parametrize("kind", COVARIANCE_TYPES)


def problem(kind, rows_type=Rows):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=200)
    X = rng.normal(size=(200, 4)) + labels[:, None]
    X[:, 3] = 2  # a constant column, so that the ridge is in play
    weights = rng.uniform(0.5, 2, 200)
    moments = summarize(X, weights, Workers(), diagonal=kind in DIAGONAL_TYPES)
    family = gaussian_components(
        kind, moments, np.ones(4), None, np.array([3, 1.7, 0, 0])
    )
    # So few observations make the prior large enough to check.
    objective = Objective(family, rows_type(X, weights, weights.sum(), Workers()), 1.0)
    return objective, start_from(objective, labels, 3)


@each_type
def test_gradient_matches_finite_differences(cpu_target, kind):
    objective, start = problem(kind)
    size = len(objective.at(start).gradient)

    def symmetric(step):
        if kind not in DIAGONAL_TYPES:
            matrices = step[15:].reshape(-1, 4, 4)
            matrices[:] = (matrices + matrices.transpose(0, 2, 1)) / 2
        return step

    start = objective.move(start, symmetric(np.sin(np.arange(size)) / 4))
    differences = [
        objective.at(objective.move(start, step)).value
        - objective.at(objective.move(start, -step)).value
        for step in map(symmetric, 1e-5 * np.eye(size))
    ]
    assert_allclose(
        objective.at(start).gradient, np.divide(differences, 2e-5), atol=1e-8
    )


@each_type
def test_the_top_is_a_fixed_point_of_stochastic_steps(kind):
    objective, start = problem(kind)
    top = Ascent(objective, start).climb(1e-14, 1000).point.parameters
    for rate in (0.1, 1.0):
        for name, values in objective.step(top, rate).items():
            assert_allclose(values, top[name], atol=1e-5)


def test_passes_may_be_summed_over_partitions():
    class Halves(Rows):
        def add_up(self, statistics):
            a, b = (
                statistics(self.X[part], self.weights[part], self.workers)
                for part in (slice(70), slice(70, None))
            )
            return a[0] + b[0], a[1] + b[1]

    whole, halves = (Ascent(*problem("full", kind)) for kind in (Rows, Halves))
    assert_allclose(whole.climb(0, 8).values, halves.climb(0, 8).values, 1e-12)


@pytest.mark.parametrize("n_steps", [1, 4, 37])
def test_compact_form_matches_dense_bfgs_updates(n_steps):
    rng = np.random.default_rng(0)
    hessian, metric = np.diag(rng.uniform(1, 3, 50)), rng.uniform(1, 2, 50)
    curvature, steps = Curvature(50), rng.normal(size=(n_steps, 50))
    for step in steps:
        old = SimpleNamespace(gradient=step, inverse_fisher=metric)
        new = SimpleNamespace(gradient=step - hessian @ step, inverse_fisher=metric)
        curvature.learn(step, 1.0, old, new)
    inverse = np.diag(metric)
    for step in steps[-30:]:
        product = step @ hessian @ step
        projection = np.eye(50) - np.outer(step, hessian @ step) / product
        inverse = projection @ inverse @ projection.T + np.outer(step, step) / product
    assert_allclose(curvature.direction(new), inverse @ new.gradient, atol=1e-10)
