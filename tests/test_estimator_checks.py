"""scikit-learn's own checks, and its tools that our estimators are used with."""

import inspect

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from problems import three_peaks
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from subjects import ESTIMATOR_CLASSES, UNBOUNDED, each, rows_for

from sklearn_dens import (
    DensityClassifier,
    DensityOutlierDetector,
    GaussianDensity,
    GradientGMM,
    HistogramDensity,
    KNNDensity,
    ParzenKDE,
)


# The checks feed plain numbers to VonMisesFit.
@pytest.mark.filterwarnings("ignore:.*period:UserWarning")
@pytest.mark.parametrize("cls", ESTIMATOR_CLASSES)
def test_check_estimator(cls):
    results = check_estimator(cls(), on_skip=None)
    unpassed = {check["check_name"] for check in results if check["status"] != "passed"}
    assert unpassed <= {"check_array_api_input"}  # runs only with SCIPY_ARRAY_API set


@pytest.mark.parametrize("cls", ESTIMATOR_CLASSES)
def test_every_parameter_is_documented(cls):
    for name in inspect.signature(cls).parameters:
        assert f"{name} :" in cls.__doc__


@each([UNBOUNDED[0], KNNDensity(), GaussianDensity(), HistogramDensity()])
def test_weights_are_routed_to_fit_and_score(model):
    X = rows_for(model)
    weights = np.random.default_rng(0).integers(1, 4, len(X))
    train, test = next(KFold(3).split(X))
    expected = model.fit(X[train], sample_weight=weights[train]).score(
        X[test], sample_weight=weights[test]
    )
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        found = cross_validate(model, X, cv=KFold(3), params={"sample_weight": weights})
    assert_allclose(found["test_score"][0], expected)


@pytest.mark.parametrize("wrapper", [DensityClassifier, DensityOutlierDetector])
def test_weights_are_routed_through_a_wrapped_pipeline(wrapper):
    X = rows_for(None)
    y, weights = np.arange(len(X)) % 2, np.arange(len(X)) % 3 + 1
    with sklearn.config_context(enable_metadata_routing=True):
        steps = StandardScaler(), GaussianDensity("spherical")
        steps = [step.set_fit_request(sample_weight=True) for step in steps]
        weighted = wrapper(make_pipeline(*steps)).fit(X, y, sample_weight=weights)
        repeated = clone(weighted).fit(X.repeat(weights, axis=0), y.repeat(weights))
        assert_allclose(weighted.score_samples(X), repeated.score_samples(X))


def test_one_search_compares_every_kind_of_density():
    train, validation, true_density = three_peaks()
    candidates = [
        GaussianDensity(),
        GradientGMM(3, random_state=0),
        ParzenKDE(),
        HistogramDensity(),
        KNNDensity(),
    ]
    split = np.arange(len(train)), len(train) + np.arange(len(validation))
    search = GridSearchCV(
        Pipeline([("density", ParzenKDE())]), {"density": candidates}, cv=[split]
    )
    scores = search.fit(np.vstack([train, validation])).cv_results_["mean_test_score"]
    truth = np.log(true_density(validation)).mean()
    assert_allclose(truth, -1.6955, atol=5e-5)
    assert np.all((scores > truth - 0.4) & (scores < truth))
