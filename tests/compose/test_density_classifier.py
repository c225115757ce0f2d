import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import kstest, multivariate_normal, norm
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.metrics import log_loss
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_dens import (
    DensityClassifier,
    DiscreteDensity,
    GaussianDensity,
    GradientGMM,
    HistogramDensity,
    KNNDensity,
    ParzenKDE,
)

X, y = load_iris(return_X_y=True)
DENSITIES = {
    "default": None,
    "gaussian": GaussianDensity(),
    "neighbours": KNNDensity(),
    "histogram": HistogramDensity(2),
    "foreign": KernelDensity(bandwidth=0.3),
    "no weights": GaussianMixture(),
    "pipeline": make_pipeline(StandardScaler(), ParzenKDE()),
    "pipeline, no weights": make_pipeline("passthrough", GaussianMixture()),
    "search": GridSearchCV(ParzenKDE(), {"bandwidth": [0.3, 30]}, cv=2),
}
each_density = pytest.mark.parametrize("density", DENSITIES.values(), ids=DENSITIES)


@pytest.mark.parametrize("load", [load_digits, load_wine])
def test_the_default_is_accurate_on_unscaled_real_data(load):
    X, y = load(return_X_y=True)
    seen, fresh = next(StratifiedKFold(2, shuffle=True, random_state=0).split(X, y))
    assert DensityClassifier().fit(X[seen], y[seen]).score(X[fresh], y[fresh]) >= 0.95


@pytest.mark.parametrize("priors", [None, [0.7, 0.2, 0.1]])
def test_bayes_rule(priors):
    model = DensityClassifier(GaussianDensity(), priors).fit(X[30:], y[30:])
    classes = [X[30:50], X[50:100], X[100:]]
    joint = np.log(priors or [2 / 12, 5 / 12, 5 / 12]) + np.transpose(
        [multivariate_normal(c.mean(0), np.cov(c.T, ddof=0)).logpdf(X) for c in classes]
    )
    evidence = logsumexp(joint, axis=1)
    assert_allclose(model.score_samples(X), evidence)
    assert_allclose(model.predict_log_proba(X), joint - evidence[:, None], atol=1e-10)
    assert_allclose(model.predict_proba(X), softmax(joint, axis=1))
    assert_array_equal(model.predict(X), joint.argmax(axis=1))


@each_density
def test_weights_equal_repeats(density):
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    weighted = DensityClassifier(density).fit(X, y, counts)
    repeated = DensityClassifier(density).fit(X.repeat(counts, 0), y.repeat(counts))
    assert weighted.score(X, y) > 0.9
    assert_allclose(weighted.score_samples(X), repeated.score_samples(X), atol=1e-6)


@each_density
def test_samples_are_seeded_and_resemble_their_class(density):
    model = DensityClassifier(density).fit(X, y)
    drawn, labels = model.sample(600, 0, return_y=True)
    assert_array_equal(drawn, model.sample(600, 0))
    assert not np.isin(model.sample(600, 1), drawn).any()
    for label in range(3):
        assert_allclose(drawn[labels == label].mean(0), X[y == label].mean(0), atol=0.3)
    assert model.sample(0).shape == (0, 4)


def test_samples_follow_the_priors_in_any_stretch():
    model = DensityClassifier(GaussianDensity(), [0.2, 0.8])
    drawn = model.fit([[-1], [1], [4], [6]], [0, 0, 1, 1]).sample(9000, 0)[:3000, 0]
    assert (
        kstest(drawn, lambda x: 0.2 * norm.cdf(x) + 0.8 * norm.cdf(x, 5)).pvalue > 0.01
    )


def test_a_row_that_no_class_can_produce_gets_the_priors():
    density = KernelDensity(kernel="tophat")
    model = DensityClassifier(density, [0.25, 0.75, 0]).fit([[0], [5], [9]], [0, 1, 2])
    rows = [[0], [9], [99]]
    assert_allclose(model.predict_proba(rows), [[1, 0, 0]] + [[0.25, 0.75, 0]] * 2)
    assert_allclose(model.score_samples(rows), [np.log(0.125), -np.inf, -np.inf])


def test_priors_survive_huge_log_densities():
    model = DensityClassifier(GaussianDensity(), [0.25, 0.75])
    model.fit([[-1], [1]] * 2, [0, 0, 1, 1])
    assert_allclose(model.predict_proba([[1e100]]), [[0.25, 0.75]])


def test_a_gap_in_the_histograms_goes_to_the_nearer_class():
    model = DensityClassifier(HistogramDensity()).fit(
        [[0], [1], [8], [9]], list("aabb")
    )
    assert model.predict([[3], [6]]).tolist() == ["a", "b"]


@pytest.mark.parametrize("name", ["default", "gaussian", "histogram", "pipeline"])
def test_constant_columns_and_tiny_classes_do_not_depend_on_units(name):
    rows = np.vstack([X[:, :3], [[9, 9, 9]], [[0, 0, 0], [0, 1, 0.5]]])
    rows[:50, 1], labels = 3.4, [*y, 3, 4, 4]
    fresh, units = rows + 0.013, np.array([1e-9, 1e6, 1])
    model = DensityClassifier(DENSITIES[name])
    expected = model.fit(rows, labels).predict_proba(fresh)
    assert_array_equal(model.predict(rows[[0, -3, -2, -1]]), [0, 3, 4, 4])
    found = model.fit(rows * units, labels).predict_proba(fresh * units)
    assert_allclose(found, expected, atol=1e-5)


def test_a_chosen_constant_scale_is_kept():
    model = DensityClassifier(GaussianDensity(constant_scale=2)).fit([[0], [9]], [0, 1])
    assert_allclose(model.estimators_[0].covariance_, 4)


@pytest.mark.parametrize("searched", [False, True])
def test_classes_share_the_transformers_of_a_pipeline(searched):
    density = Pipeline([("scale", StandardScaler()), ("density", GaussianDensity())])
    if searched:
        density = GridSearchCV(density, {"density__ddof": [0]})
    found = DensityClassifier(density).fit(X, y).predict_proba(X)
    expected = DensityClassifier(GaussianDensity()).fit(X, y).predict_proba(X)
    assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_reach_a_pipeline_with_their_names(frame):
    table = frame({"length": X[:, 2], "width": X[:, 3], "note": ["text"] * 150})
    select = make_column_transformer((StandardScaler(), ["length", "width"]))
    model = DensityClassifier(make_pipeline(select, ParzenKDE())).fit(table, y)
    assert model.score(table, y) > 0.9
    assert model.feature_names_in_.tolist() == ["length", "width", "note"]


@pytest.mark.parametrize("container", [list, np.array, pd.DataFrame])
def test_labels_as_features(container):
    rows = [["red", "round"], ["red", "long"], ["green", "long"], ["green", "long"]]
    model = DensityClassifier(DiscreteDensity()).fit(container(rows), list("aabb"))
    fresh = container([["red", "round"], ["green", "long"], ["blue", "round"]])
    assert model.predict(fresh).tolist() == ["a", "b", "a"]
    assert set(model.sample(50, 0)[:, 0]) == {"red", "green"}


def test_a_class_of_no_weight_stays_with_no_probability():
    model = DensityClassifier(GaussianDensity()).fit(X, y, y / 150)
    assert_array_equal(model.classes_, [0, 1, 2])
    assert_allclose(model.class_prior_, [0, 1 / 3, 2 / 3])
    assert not model.predict_proba(X)[:, 0].any()
    assert 0 not in model.sample(100, 0, return_y=True)[1]


def test_class_weights_need_no_support_from_the_density():
    model = DensityClassifier(GaussianMixture()).fit(X, y, y + 1.5)
    assert_allclose(model.estimators_[0].means_[0], X[:50].mean(axis=0))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"priors": [0.5, 0.5]}, "priors must be 3"),
        ({"priors": [0.5, 0.5, 0.5]}, "priors.*sum to 1"),
        ({"priors": [1.5, -0.5, 0]}, "priors"),
        ({"priors": [np.nan, 0.5, 0.5]}, "priors"),
        ({"priors": "equal"}, "priors.*'equal'"),
        ({"estimator": StandardScaler()}, "estimator must be.*score_samples"),
        ({"estimator": GaussianMixture()}, "class 0.*sample_weight must be whole"),
        (
            {
                "estimator": GridSearchCV(
                    DENSITIES["pipeline"], {"standardscaler": [None]}
                )
            },
            "share the transformers.*'standardscaler'",
        ),
    ],
)
def test_a_bad_parameter_is_named_and_changes_nothing(parameters, message):
    model = DensityClassifier(GaussianDensity()).fit(X[:, :2], y)
    expected = model.predict_proba(X[:, :2])
    with pytest.raises((TypeError, ValueError), match=message):
        model.set_params(**parameters).fit(X, y, X[:, 0])
    assert_array_equal(model.predict_proba(X[:, :2]), expected)


def test_the_default_separates_classes_in_many_columns():
    labels = np.arange(800) % 2
    rows = np.random.default_rng(0).normal(size=(800, 200)) + 0.5 * labels[:, None]
    model = DensityClassifier().fit(rows[:200], labels[:200])
    assert model.score(rows[200:], labels[200:]) > 0.93


@pytest.mark.parametrize(
    "density",
    [None, ParzenKDE("sj"), HistogramDensity(), GradientGMM(2, "diag", random_state=0)],
    ids=repr,
)
def test_a_rare_class_gains_nothing_from_indicators_that_it_never_shows(density):
    rng = np.random.default_rng(0)
    labels = rng.random(2000) < 0.05
    rows = np.c_[rng.normal(size=2000) + 3 * labels, rng.random((2000, 20)) < 0.01]
    model = DensityClassifier(density).fit(rows[:1000], labels[:1000])
    assert model.score(rows[1000:], labels[1000:]) > 0.9


def test_columns_that_never_vary_favour_no_class():
    rows = np.hstack([X[:110], np.zeros((110, 30))])
    model = DensityClassifier().fit(rows, y[:110])
    assert_allclose([each.bandwidth_[4:] for each in model.estimators_], 1)


@pytest.mark.parametrize("alpha", [0, 1])
def test_a_rare_class_gains_nothing_from_labels_that_it_never_saw(alpha):
    rng = np.random.default_rng(0)
    labels = rng.random(4000) < 0.05
    rows = np.c_[labels ^ (rng.random(4000) < 0.02), rng.integers(0, 5000, (4000, 3))]
    model = DensityClassifier(DiscreteDensity(alpha=alpha))
    model.fit(rows[:2000], labels[:2000])
    assert model.score(rows[2000:], labels[2000:]) > 0.96


@pytest.mark.parametrize("flipped", [0, 0.02])
@pytest.mark.parametrize("density", [None, ParzenKDE("sj")], ids=repr)
def test_an_indicator_of_the_class_outvotes_the_prior(density, flipped):
    rng = np.random.default_rng(0)
    labels = rng.random(1000) < 0.2
    rows = np.c_[labels ^ (rng.random(1000) < flipped), rng.normal(size=1000)]
    model = DensityClassifier(density).fit(rows[:500], labels[:500])
    assert model.score(rows[500:], labels[500:]) > 0.96


@pytest.mark.parametrize("bounds", [None, (0, 1)])
def test_an_indicator_has_one_width_in_every_class(bounds):
    rng = np.random.default_rng(0)
    labels = np.arange(1008) >= 1000
    rows = np.c_[rng.random(1008), (rng.random((1008, 2)) < 0.1) & ~labels[:, None]]
    model = DensityClassifier(ParzenKDE(bounds=bounds)).fit(rows, labels)
    assert_allclose([each.bandwidth_[1:] for each in model.estimators_], 12**-0.5)


@pytest.mark.parametrize("density", [None, GaussianDensity("diag")], ids=repr)
def test_a_column_that_is_constant_in_one_class_is_evidence(density):
    rng = np.random.default_rng(0)
    labels = np.arange(1400) % 2
    rows = np.c_[rng.normal(size=1400), rng.normal(0, 5, 1400) * labels]
    model = DensityClassifier(density).fit(rows[:400], labels[:400])
    assert model.score(rows[400:], labels[400:]) > 0.95


@pytest.mark.parametrize("density", [None, GaussianDensity("diag")], ids=repr)
def test_a_rare_class_gains_nothing_from_amounts_that_are_mostly_zero(density):
    rng = np.random.default_rng(0)
    labels = rng.random(2000) < 0.03
    amounts = rng.exponential(size=(2000, 10)) * (rng.random((2000, 10)) < 0.01)
    rows = np.c_[rng.normal(size=2000) + 3 * labels, amounts]
    model = DensityClassifier(density).fit(rows[:1000], labels[:1000])
    assert model.score(rows[1000:], labels[1000:]) > 0.9


def test_the_default_probabilities_are_calibrated():
    rows, labels = load_breast_cancer(return_X_y=True)
    losses = [
        log_loss(
            labels[1::2], model.fit(rows[::2], labels[::2]).predict_proba(rows[1::2])
        )
        for model in (DensityClassifier(), DensityClassifier(calibrate=False))
    ]
    assert losses[0] < min(0.16, losses[1] / 2)


def test_calibration_finds_the_true_probabilities():
    rng = np.random.default_rng(0)
    labels = rng.random(4000) < 0.3
    rows = rng.normal(size=(4000, 4)) + 0.6 * labels[:, None]
    truth = softmax(np.c_[np.zeros(4000), 0.6 * rows.sum(1) - 0.72 + np.log(3 / 7)], 1)
    model = DensityClassifier().fit(rows[:1500], labels[:1500])
    assert np.abs(model.predict_proba(rows) - truth).mean() < 0.035


def test_without_calibration_it_is_bayes_rule():
    model = DensityClassifier(calibrate=False).fit(X, y)
    joint = np.transpose([each.score_samples(X) for each in model.estimators_])
    assert_allclose(model.predict_proba(X), softmax(joint, axis=1), atol=1e-12)
    assert DensityClassifier(ParzenKDE()).fit(X, y).exponents_ is None
    assert DensityClassifier(KNNDensity(), calibrate=True).fit(
        X, y
    ).exponents_.shape == (1,)


def test_near_copies_do_not_flatter_the_calibration():
    rng = np.random.default_rng(0)
    y = np.arange(3200) % 2
    X = rng.normal(size=(3200, 2)) + np.outer(y, [1.5, 0])
    copies = X[:200].repeat(3, axis=0) + rng.normal(0, 1e-3, (600, 2))
    once, thrice = (
        log_loss(y[200:], DensityClassifier().fit(*seen).predict_proba(X[200:]))
        for seen in [(X[:200], y[:200]), (copies, y[:200].repeat(3))]
    )
    assert thrice < once + 0.02
