"""Covariances that share volume, shape or orientation, and the choice among them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

from sklearn_dens import GradientGMM
from sklearn_dens._mixture.gaussian_forms import COVARIANCE_TYPES

SHARING = [kind for kind in COVARIANCE_TYPES if kind.isupper()]
IRIS, SPECIES = load_iris(return_X_y=True)


def fit(X, *args, **options):
    return GradientGMM(*args, random_state=0, **options).fit(X)


@pytest.mark.parametrize("kind", SHARING)
def test_a_form_shares_what_its_letters_say(kind):
    model = fit(IRIS, 3, kind)
    frame = np.diag(IRIS.std(axis=0))
    if kind[2] == "V":
        frame = np.linalg.cholesky(np.cov(IRIS.T))
    inverse = np.eye(4) if kind == "EII" else np.linalg.inv(frame)
    matrices = (
        inverse
        @ [part.covariance for part in model.distribution_.components]
        @ inverse.T
    )
    variances = np.linalg.eigvalsh(matrices)
    volumes = variances.prod(axis=1, keepdims=True) ** 0.25
    first, second, _ = matrices
    equal = [
        np.allclose(volumes, volumes[0], rtol=1e-7, atol=0),
        np.allclose(variances / volumes, variances[0] / volumes[0], rtol=1e-7),
        np.allclose(first @ second, second @ first, atol=1e-10),
    ]
    assert equal == [letter != "V" for letter in kind]
    free = [{"I": 0, "E": 1, "V": 3}[letter] for letter in kind]
    assert model.n_parameters_ == 2 + 12 + np.dot(free, [1, 3, 6])
    assert np.shape(model.precisions_) == np.shape(model.covariances_)


@pytest.mark.parametrize("kind", SHARING)
def test_a_form_ignores_units_and_streams(kind):
    rng = np.random.default_rng(0)
    X = rng.normal([[0, 0], [6, 2]] * 1000, [[1, 1], [0.5, 2]] * 1000) @ [
        [1, 0.4],
        [0, 1],
    ]
    model, scale = fit(X, 2, kind), np.array([1e-9, 1e-9 if kind == "EII" else 1e50])
    scaled = fit(X * scale, 2, kind).score_samples(X * scale) + np.log(scale).sum()
    assert_allclose(scaled, model.score_samples(X), atol=1e-5)
    streamed = GradientGMM(2, kind, random_state=0)
    for batch in np.split(X, 8):
        streamed.partial_fit(batch)
    assert_allclose(streamed.score(X), model.score(X), atol=0.01)


@pytest.mark.parametrize("kind", SHARING)
@settings(max_examples=12)
@given(
    n=st.sampled_from([2, 3, 17, 40]),
    d=st.sampled_from([1, 2, 9]),
    scale=st.sampled_from([1e-150, 1.0, 1e150]),
    step=st.sampled_from([1e-9, 1.0, 100.0]),
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_awkward_data_give_a_finite_model(kind, n, d, scale, step):
    X = (
        np.round(np.random.default_rng([n, d]).normal(size=(n, d)) / step)
        * step
        * scale
    )
    assert np.isfinite(fit(X, 2, kind, max_iter=30).score_samples(X)).all()


@pytest.mark.parametrize("kind", SHARING)
def test_one_row_may_outweigh_the_others_by_far(kind):
    X = np.array([[15, 0, 41, 20, 1], [45, 0, 16, 12, 0], [-85, 0, 19, 5, 0]])
    model = GradientGMM("auto", kind, random_state=0, max_components=3)
    model.fit(X, sample_weight=[1e100, 1, 1])
    assert np.isfinite(model.score_samples(X)).all()


def test_auto_finds_the_species_of_iris():
    model = fit(IRIS, "auto", "auto", max_components=4)
    assert (model.covariance_type_, model.n_components_) == ("VEV", 3)
    assert adjusted_rand_score(SPECIES, model.predict(IRIS)) > 0.9
    assert_allclose(fit(IRIS, 3, "VEV").bic(IRIS), model.bic(IRIS), atol=0.01)


@pytest.mark.parametrize(("sizes", "kind"), [((1, 1), "tied"), ((1, 3), "VEE")])
def test_auto_finds_the_form_that_made_the_rows(sizes, kind):
    noise = np.random.default_rng(0).normal(size=(2, 400, 3)) @ np.triu(np.ones((3, 3)))
    X = np.vstack([sizes[0] * noise[0], sizes[1] * noise[1] + [15, 0, 0]])
    model = fit(X, 2, "auto", warm_start=True)
    assert model.covariance_type_ == kind
    assert not hasattr(model, "bic_path_")
    assert model.partial_fit(X[::4]).fit(X).covariance_type_ == kind


def test_auto_does_not_fit_a_matrix_to_fewer_rows_than_columns():
    X = np.random.default_rng(0).normal(size=(8, 20)) * np.arange(1, 21) ** 2
    assert fit(X, 1, "auto").covariance_type_ == "diag"
