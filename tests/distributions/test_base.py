import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_dens.distributions import (
    ExponentialFamily,
    Gaussian,
    Mixture,
    Transformed,
    VonMises,
)


class Pareto(ExponentialFamily):
    """A family as a user writes it, with a fixed parameter."""

    n_features = 1

    def __init__(self, index, start=1.0):
        self.index = index
        self.start = start

    fixed_parameters = property(lambda self: {"start": self.start})
    natural_parameters = property(lambda self: np.array([-self.index]))
    statistics_mean = property(lambda self: np.array([1 / self.index]))
    statistics_covariance = property(lambda self: np.array([[self.index**-2]]))

    @classmethod
    def from_natural(cls, natural_parameters, start=1.0):
        return cls(-natural_parameters[0], start)

    @classmethod
    def from_moments(cls, statistics_mean, start=1.0):
        return cls(1 / statistics_mean[0], start)

    def log_normalizer(self):
        return -np.log(self.index)

    @classmethod
    def _statistics(cls, X, start=1.0):
        return np.log(X / start)

    def _log_base_measure(self, X):
        return np.where(X[:, 0] >= self.start, -np.log(np.abs(X[:, 0])), -np.inf)

    def _mean_log_base_measure(self):
        return -np.log(self.start) - 1 / self.index

    def _draw(self, n_samples, rng):
        return self.start * (1 + rng.pareto(self.index, (n_samples, 1)))


def test_a_subclass_inherits_density_entropy_and_divergence():
    ours, theirs = Pareto(3.0, 2.0), stats.pareto(3.0, scale=2.0)
    x = [-1, 1, 2, 2.5, 1e9]
    assert_allclose(ours.logpdf(x), theirs.logpdf(x))
    assert ours.entropy() == pytest.approx(theirs.entropy())
    assert ours.kl_divergence(Pareto(1.0, 2.0)) == pytest.approx(np.log(3) - 2 / 3)
    assert repr(ours) == "Pareto(index=3.0, start=2.0)"


def test_a_subclass_inherits_weighted_fits():
    x = 2 * np.exp([1, 2, -50])
    assert Pareto.from_data(x, [3, 1, 0], start=2.0).index == pytest.approx(4 / 5)
    with pytest.raises(ValueError, match="X must lie in the support of Pareto"):
        Pareto.from_data([1, 100], start=2.0)
    with pytest.raises(ValueError, match="at least one row"):
        Pareto.from_data([])
    with pytest.raises(ValueError, match="sample_weight must be non-negative"):
        Pareto.from_data([2, 3], [1, -1])


def test_divergence_needs_the_same_family():
    with pytest.raises(ValueError, match="same family"):
        Pareto(3.0, 2.0).kl_divergence(Pareto(3.0, 1.0))
    with pytest.raises(TypeError, match="same family"):
        Pareto(3.0).kl_divergence(Gaussian(0, 1))


@pytest.mark.parametrize(
    "restore", [lambda x: x, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_immutable(restore):
    mean, covariance = np.zeros(2), np.eye(2)
    gaussian = restore(Gaussian(mean, covariance))
    mean += 1
    covariance *= 2
    assert_allclose(gaussian.logpdf([0, 0]), -np.log(2 * np.pi))
    for name in ("mean", "covariance", "precision"):
        with pytest.raises(AttributeError, match="immutable"):
            setattr(gaussian, name, 1)
        with pytest.raises(AttributeError, match="immutable"):
            delattr(gaussian, name)
        with pytest.raises(ValueError, match="read-only"):
            getattr(gaussian, name)[0] = 1


def test_pickles_name_no_private_module():
    mixture = Mixture([1, 2], [Gaussian([0, 1], 2), Gaussian([1, 1], np.eye(2))])
    expected = mixture.logpdf([[1, 2]])
    stored = pickle.dumps(mixture)
    assert b"distributions._" not in stored
    assert_array_equal(pickle.loads(stored).logpdf([[1, 2]]), expected)


def test_any_container_gives_the_same_answer():
    gaussian = Gaussian([0, 1], [[2, 1], [1, 2]])
    X = np.arange(6.0).reshape(3, 2)
    expected = gaussian.logpdf(X)
    for rows in [
        X.tolist(),
        X.astype("f4"),
        X.astype(int),
        pd.DataFrame(X),
        X.T.copy().T,
    ]:
        assert_array_equal(gaussian.logpdf(rows), expected)
    assert_array_equal(gaussian.logpdf(X[1]), expected[[1]])
    assert gaussian.logpdf(X[:0]).shape == (0,)
    assert Gaussian(0, 1).logpdf([1, 2, 3]).shape == (3,)


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ([[0, np.inf]], ValueError, "X must be finite, got inf"),
        ([[0, 1, 2]], ValueError, r"shape \(n_samples, 2\), got \(1, 3\)"),
        (np.zeros((1, 1, 2)), ValueError, "dimensions"),
        ([["0", "1"]], TypeError, "real numbers"),
        ([[1j, 0]], TypeError, "real numbers"),
        ([[0, 1], [2]], TypeError, "real numbers"),
    ],
)
def test_bad_rows(X, error, message):
    with pytest.raises(error, match=message):
        Gaussian([0, 0], 1).logpdf(X)


@pytest.mark.parametrize("gap", [np.nan, None])
def test_only_gaussians_score_rows_with_gaps(gap):
    assert_allclose(Gaussian([0, 0], 1).logpdf([[0, gap]]), stats.norm.logpdf(0))
    with pytest.raises(ValueError, match="X must be finite, got nan"):
        Pareto(3.0).logpdf([2, gap])


def test_sample_arguments():
    gaussian = Gaussian([0, 0], 1)
    assert_array_equal(gaussian.sample(3, 7), gaussian.sample(3, 7))
    assert gaussian.sample(0).shape == (0, 2)
    with pytest.raises(ValueError, match="n_samples"):
        gaussian.sample(-1)


def test_a_missing_category_in_a_frame_is_refused():
    frame = pd.DataFrame({"a": pd.Categorical([1, None, 3, 2]), "b": [1, 5, 2, 4]})
    with pytest.raises(ValueError, match="X must not hold missing values"):
        Gaussian.from_data(frame)


NAMED = Gaussian([10, 5, 0], [[1, 1, 0], [1, 5, 1], [0, 1, 2]]).with_names([*"abc"])


@pytest.mark.parametrize("kind", [pd.Series, dict])
def test_a_row_with_labels_is_read_by_them(kind):
    row = kind({"c": 1, "a": 9, "b": 4})
    assert NAMED.logpdf(row) == NAMED.logpdf([9, 4, 1])
    assert NAMED.cdf(row) == NAMED.cdf([9, 4, 1])
    expected = NAMED.conditional([0, 1], [9, 4]).mean
    assert NAMED.conditional(["a", "b"], kind({"b": 4, "a": 9})).mean == expected
    assert NAMED.conditional({"b": 4, 0: 9}).mean == pytest.approx(expected)
    with pytest.raises(ValueError, match=r"columns \('a', 'b'\), got \('c', 'a'\)"):
        NAMED.conditional(["a", "b"], kind({"c": 4, "a": 9}))
    with pytest.raises(TypeError, match="needs values"):
        NAMED.conditional("a")


def test_an_error_about_a_cell_names_its_column():
    with pytest.raises(ValueError, match="got nan in column 'b'"):
        NAMED.cdf([[0, 0, 0], [0, np.nan, 0]])
    with pytest.raises(ValueError, match="got inf in column 'a'"):
        NAMED.conditional(["c", "a"], [0, np.inf])


def test_swapped_columns_are_refused():
    frame, swapped = pd.DataFrame(np.eye(3), columns=[*"bac"]), NAMED.marginal([*"bac"])
    for ask in (NAMED.logpdf_gradient, NAMED.sufficient_statistics, NAMED.mahalanobis):
        with pytest.raises(ValueError, match="X must have the columns"):
            ask(frame)
    for ask in (
        NAMED.kl_divergence,
        NAMED.__add__,
        lambda x: Mixture([1, 1], [NAMED, x]),
    ):
        with pytest.raises(ValueError, match="one order"):
            ask(swapped)


def test_a_box_by_name_is_one_number():
    assert NAMED.probability({"a": 10}, {}) == 0.5
    assert type(NAMED.probability({"a": 10}, {})) is float
    assert NAMED.probability({"a": None}, {"a": 10}) == 0.5
    assert NAMED.probability({"a": 9}, {0: 11}) == pytest.approx(0.682689492)
    assert NAMED.probability({}, {}) == 1
    assert_array_equal(
        NAMED.conditionals([[1, 2, 3]] * 2, 0).cdf([-np.inf, np.inf]), [0, 1]
    )


def test_a_cholesky_factor_must_be_lower_triangular():
    with pytest.raises(ValueError, match="cholesky must be the factor"):
        Gaussian([0, 0], np.eye(2), cholesky=[[0.6, 0.8], [-0.8, 0.6]])


def test_a_mixture_of_two_periods_only_scores_and_draws():
    mixture = Mixture([1, 1], [VonMises(0, 5, 24), Gaussian(100, 1)])
    assert np.isfinite(mixture.logpdf(mixture.sample(3, 0))).all()
    with pytest.raises(ValueError, match="same periods"):
        mixture.modes()


def test_a_region_finer_than_its_draws_is_refused():
    mixture = Mixture([1, 1], [Gaussian([0, 0], 1), Gaussian([1, 1], 2)])
    with pytest.raises(ValueError, match="found from 65536 draws"):
        mixture.region(1 - 1e-9)


@pytest.mark.parametrize("variance", [1, 4, 25])
def test_the_mode_of_a_wide_log_normal(variance):
    covariance = variance * np.array([[1, 0.25], [0.25, 1]])
    modes = Transformed(Gaussian([0, 0], covariance), "log").modes()
    assert_allclose(modes, np.exp(-covariance.sum(axis=1))[None], rtol=1e-5)
