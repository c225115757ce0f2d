"""The distributions that are made of points, cells or other distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from subjects import CONTINUOUS, each, rows_for

from sklearn_dens import KNNDensity
from sklearn_dens.distributions import (
    Gaussian,
    Histogram,
    KernelMixture,
    Poisson,
    Product,
    StudentT,
    Transformed,
    VonMises,
)

X = np.random.default_rng(0).normal(size=(50, 2))
SHAPE = [[2, 1.2], [1.2, 1]]


@each(CONTINUOUS)
def test_every_density_holds_its_distribution(model):
    rows = rows_for(model)
    model.fit(rows)
    score = (
        model.log_likelihood if isinstance(model, KNNDensity) else model.score_samples
    )
    assert_allclose(model.distribution_.logpdf(rows + 0.1), score(rows + 0.1))


@pytest.mark.parametrize("df", [0.5, 3, 100])
def test_student_t(df):
    t = StudentT([1, 2], SHAPE, df)
    assert_allclose(t.logpdf(X), stats.multivariate_t([1, 2], SHAPE, df).logpdf(X))
    assert stats.kstest(t.sample(3000, 0)[:, 1] - 2, "t", [df]).pvalue > 0.01
    near, far = t.logpdf([[1e100, 0], [1e300, 0]])
    assert_allclose(near - far, (df + 2) * np.log(1e200))


def test_product():
    gaussian, angle = Gaussian([0, 9], SHAPE), VonMises(1, 2, 24)
    joint = Product([gaussian, angle], [[2, 0], [1]])
    rows = joint.sample(2000, 0)
    expected = gaussian.logpdf(rows[:, [2, 0]]) + angle.logpdf(rows[:, 1])
    assert_allclose(joint.logpdf(rows), expected)
    assert_allclose(rows[:, [2, 0]].mean(axis=0), [0, 9], atol=0.1)
    assert joint.domain.period.tolist() == [0, 24, 0]
    with pytest.raises(ValueError, match="columns must share out"):
        Product([gaussian, angle], [[0, 1], [1]])


@pytest.mark.parametrize(
    ("maps", "peer"),
    [
        ("log", stats.lognorm(1)),
        ([("logit", 2, 3)], stats.johnsonsb(0, 1, 2, 3)),
        ([("asinh", 2, 3)], stats.johnsonsu(0, 1, 2, 3)),
        ([("identity", 2, 3)], stats.norm(2, 3)),
    ],
)
def test_transformed(maps, peer):
    mapped, x = Transformed(Gaussian(0, 1), maps), np.linspace(-1, 6, 29)
    assert_allclose(mapped.logpdf(x), peer.logpdf(x))
    assert stats.kstest(mapped.sample(2000, 0)[:, 0], peer.cdf).pvalue > 0.01
    assert_allclose(mapped.domain.bounds[0], peer.support())


def test_bad_arguments_are_named():
    for make, text in [
        (lambda: Transformed(Poisson(1), "log"), "continuous columns"),
        (lambda: Transformed(Gaussian(0, 1), "sqrt"), "must be one of"),
        (lambda: Histogram([[0, 1]], [1], [1]), "numbers of bins"),
        (lambda: Histogram([[1, 0]], [0], [1]), "edges must increase"),
        (lambda: KernelMixture([1, -1], 1, bounds=(0, None)), "within bounds"),
        (lambda: Gaussian([0, 0], SHAPE, cholesky=np.eye(2)), "cholesky must be"),
        (lambda: Gaussian([0, 0], 1).with_names("aa"), "distinct names"),
    ]:
        with pytest.raises(ValueError, match=text):
            make()
