"""A density that is written as doc/contributing.rst says needs no edit elsewhere."""

import operator

import dask
import dask.array as da
import numpy as np
from matplotlib.figure import Figure
from matplotlib.path import Path
from numpy.testing import assert_allclose
from scipy import special, stats

import sklearn_dens.dask
from sklearn_dens import DensityClassifier, DensityOutlierDetector, TransformedDensity
from sklearn_dens._base.density import DensityEstimator
from sklearn_dens.distributions import Distribution
from sklearn_dens.plot import DensityDisplay

X = np.random.default_rng(0).laplace([0, 5], [1, 2], (400, 2))


class Laplace(Distribution):
    def __init__(self, centre, scale):
        self.centre, self.scale, self.n_features = centre, scale, len(centre)

    def _log_density(self, X, workers):
        return -np.sum(abs(X - self.centre) / self.scale + np.log(2 * self.scale), 1)

    def _draw(self, n_samples, rng):
        return rng.laplace(self.centre, self.scale, (n_samples, self.n_features))


class LaplaceDensity(DensityEstimator):
    def _fit(self, source):
        def mean(function):
            total = source.reduce(
                lambda batch: batch.weights.each @ function(batch.X), operator.add
            )
            return total / source.weights.total

        centre = mean(lambda rows: rows)
        self._store(Laplace(centre, mean(lambda rows: abs(rows - centre))))


def expected_scores(rows, queries):
    centre = rows.mean(axis=0)
    law = stats.laplace(centre, abs(rows - centre).mean(axis=0))
    return law.logpdf(queries).sum(axis=1)


def test_a_classifier_applies_bayes_rule_to_it():
    y = np.arange(len(X)) % 2
    rows = X + y[:, None]
    scores = np.column_stack([expected_scores(rows[y == k], X) for k in (0, 1)])
    model = DensityClassifier(LaplaceDensity()).fit(rows, y)
    assert_allclose(model.predict_proba(X), special.softmax(scores, axis=1))


def test_a_detector_flags_its_share():
    detector = DensityOutlierDetector(LaplaceDensity(), contamination=0.1).fit(X)
    assert_allclose(detector.score_samples(X + 1), expected_scores(X, X + 1))
    assert_allclose(np.mean(detector.predict(X) < 0), 0.1, atol=0.01)


def test_a_transform_carries_it_back():
    model = TransformedDensity(LaplaceDensity(), "log").fit(np.exp(X))
    assert_allclose(model.score_samples(np.exp(X)), expected_scores(X, X) - X.sum(1))
    draws = np.log(model.sample(4000, random_state=0))
    assert_allclose(draws.mean(axis=0), X.mean(axis=0), atol=0.15)


def test_its_contour_holds_the_mass_on_the_label():
    model = LaplaceDensity().fit(X)
    display = DensityDisplay.from_estimator(
        model, X, probabilities=0.8, ax=Figure().add_subplot()
    )
    (outline,) = display.contours_.allsegs[0]
    inside = Path(outline).contains_points(model.sample(4000, random_state=1))
    assert_allclose(inside.mean(), 0.8, atol=0.02)


def test_it_fits_and_scores_on_dask():
    rows, weights = da.from_array(X, (150, 2)), np.arange(len(X)) % 3
    with dask.config.set(scheduler="synchronous"):
        model = sklearn_dens.dask.fit(LaplaceDensity(), rows, sample_weight=weights)
        scores = sklearn_dens.dask.score_samples(model, rows).compute()
    assert_allclose(scores, expected_scores(X.repeat(weights, axis=0), X))
