"""The pass over rows with gaps, against a row and a component at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp, softmax

from sklearn_dens._native import gaps, gaussian
from sklearn_dens._native.threads import Workers


def problem(n_rows, n_components, d, share, diagonal=False, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, d))
    X[rng.random(X.shape) < share] = np.nan
    whitening = np.tril(rng.normal(size=(n_components, d, d)), -1) / (d + 1)
    diagonals = rng.uniform(0.5, 2, (n_components, d))
    whitening = diagonals if diagonal else whitening + diagonals[:, None] * np.eye(d)
    constants = np.log(rng.dirichlet(np.ones(n_components)))
    constants += np.log(diagonals).sum(axis=1) - d * np.log(2 * np.pi) / 2
    return X, (constants, rng.normal(size=(n_components, d)), whitening)


def plainly(X, constants, means, whitening):
    """Return the log joint, and the mean and covariance of each row given its cells."""
    d = means.shape[1]
    joint = np.empty((len(X), len(means)))
    filled, spread = np.empty((*joint.shape, d)), np.empty((*joint.shape, d, d))
    for i, k in np.ndindex(joint.shape):
        W = np.diag(whitening[k]) if whitening.ndim == 2 else whitening[k]
        covariance, seen = np.linalg.inv(W.T @ W), ~np.isnan(X[i])
        block, offset = covariance[np.ix_(seen, seen)], (X[i] - means[k])[seen]
        slopes = covariance[:, seen] @ np.linalg.inv(block)
        filled[i, k] = means[k] + slopes @ offset
        spread[i, k] = covariance - slopes @ covariance[seen]
        joint[i, k] = constants[k] + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
        joint[i, k] -= np.linalg.slogdet(2 * np.pi * block)[1] / 2
        joint[i, k] -= offset @ np.linalg.inv(block) @ offset / 2
    return joint, filled, spread


def plain_sums(shares, filled, spread, means, whitening):
    d = means.shape[1]
    W = whitening[:, None] * np.eye(d) if whitening.ndim == 2 else whitening
    z = np.insert(np.einsum("kab,ikb->ika", W, filled - means), 0, 1, axis=2)
    sums = np.einsum("ik,ika,ikb->kab", shares, z, z)
    sums[:, 1:, 1:] += W @ np.einsum("ik,ikab->kab", shares, spread) @ W.swapaxes(1, 2)
    if whitening.ndim == 3:
        return sums
    return np.hstack([sums[:, 0], sums.diagonal(axis1=1, axis2=2)[:, 1:]])


def check(X, model):
    weights, workers = np.linspace(0.5, 2, len(X)), Workers(1)
    joint, filled, spread = plainly(X, *model)
    log_density, shares = logsumexp(joint, axis=1), softmax(joint, axis=1)
    found = gaps.MixtureLoops(*model).log_density(X, workers)
    assert_allclose(found, log_density, atol=1e-10)
    assert_allclose(gaps.responsibilities(X, *model, workers), shares, atol=1e-10)
    total, sums = gaps.mixture_statistics(X, weights, *model, workers)
    assert_allclose(total, weights @ log_density, atol=1e-9)
    expected = plain_sums(shares * weights[:, None], filled, spread, *model[1:])
    assert_allclose(sums, expected, atol=1e-8)


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("shape", [(70, 11, 4, 0.3), (5, 1, 1, 0.5), (9, 2, 40, 0.6)])
def test_equals_the_marginal_of_each_row(shape, diagonal, cpu_target):
    check(*problem(*shape, diagonal))


@given(st.integers(1, 40), st.integers(1, 9), st.integers(1, 7), st.floats(0, 1))
def test_any_shape_and_share_of_gaps(n_rows, n_components, d, share):
    X, model = problem(n_rows, n_components, d, share)
    check(X[np.lexsort(np.isnan(X).T)], model)  # so that patterns come in runs


def test_complete_rows_and_threads_change_nothing():
    X, model = problem(20_000, 3, 5, 0)
    expected = gaussian.mixture_statistics(X, None, *model, Workers(1))
    one, two = (gaps.mixture_statistics(X, None, *model, Workers(n)) for n in (1, 2))
    assert_allclose(one[0], expected[0])
    assert_allclose(one[1], expected[1], atol=1e-7)
    assert one[0] == two[0]
    assert np.array_equal(one[1], two[1])


def test_units_and_far_rows():
    X, (constants, means, whitening) = problem(30, 3, 3, 0.3)
    units, workers = np.array([1e150, 1e-150, 1]), Workers(1)
    scaled = constants, means * units, whitening / units
    assert_allclose(
        gaps.MixtureLoops(*scaled).log_density(X * units, workers),
        gaps.MixtureLoops(constants, means, whitening).log_density(X, workers)
        - ~np.isnan(X) @ np.log(units),
        atol=1e-10,
    )
    far = np.array([[np.nan, 1e300, 0], [1.7e308, np.nan, -1.7e308]])
    assert np.all(gaps.MixtureLoops(*scaled).log_density(far, workers) == -np.inf)
    assert_allclose(gaps.responsibilities(far, *scaled, workers).sum(axis=1), 1)


@pytest.mark.parametrize("d", [0, 3])
def test_members_with_features_and_tables(d, cpu_target):
    rng = np.random.default_rng(1)
    X, model = problem(45, 3 * gaps.MEMBERS, d, 0.3)
    terms = rng.normal(size=(3 * gaps.MEMBERS, 7))
    features, indices = rng.normal(size=(45, 2)), rng.integers(2, 7, (45, 2))
    design = np.eye(7)[indices].sum(axis=1)
    design[:, :2] = features
    joint, filled, spread = plainly(X, *model)
    joint = (joint + design @ terms.T).reshape(45, 3, gaps.MEMBERS)
    weights = rng.random((45, gaps.MEMBERS))
    shares = softmax(joint, axis=1)
    shares[shares < 1e-3 * shares.max(axis=1, keepdims=True)] = 0
    shares = (shares * weights[:, None]).reshape(45, -1)

    loops = gaps.MixtureLoops(*model, terms, 2)
    rows = np.hstack([X, features, indices])
    log_density, sums, others = loops.statistics(rows, weights, Workers(1))
    assert_allclose(log_density, logsumexp(joint, axis=1))
    alone = [member.log_density(rows, Workers(1)) for member in loops.members()]
    assert_allclose(np.transpose(alone), log_density)
    assert_allclose(sums, plain_sums(shares, filled, spread, *model[1:]), atol=1e-9)
    assert_allclose(others, shares.T @ design, atol=1e-9)


def test_conditional_of_one_column(cpu_target):
    X, model = problem(40, 11, 5, 0.3)
    found = gaps.MixtureLoops(*model).conditional(X, 1, Workers(1))
    X[:, 1] = np.nan
    joint, filled, spread = plainly(X, *model)
    expected = logsumexp(joint, 1), softmax(joint, 1), filled[..., 1], spread[..., 1, 1]
    for each, right in zip(found, expected, strict=True):
        assert_allclose(each, right, atol=1e-10)


EDGES = np.array([-np.inf, -1, 0.2, 0.2001, 2, np.inf])


@pytest.mark.parametrize("shift", [0, 30])
def test_one_cell_has_its_mass_and_moments(shift, cpu_target):
    X, model = problem(21, 11, 4, 0.3)
    X[:, 1] = np.nan
    joint, filled, spread = plainly(X, *model)
    edges = shift + EDGES[np.arange(21)[:, None] % 5 + [0, 1]]
    centres, deviations = filled[..., 1], np.sqrt(spread[..., 1, 1])
    low, high = (edges.T[..., None] - centres) / deviations
    within = stats.truncnorm(low, high, centres, deviations)
    inner = np.clip(centres, edges[:, :1], edges[:, 1:])
    joint += stats.norm.logpdf(inner, centres, deviations) - within.logpdf(inner)

    X[:, 1] = 0  # any number, as the cell stands in for it
    loops, cells = gaps.MixtureLoops(*model), gaps.Cells(np.array([1]), edges[:, None])
    found = loops.log_density(X, Workers(1), cells=cells)
    assert_allclose(found, logsumexp(joint, axis=1), atol=1e-8)
    best = np.arange(21), joint.argmax(axis=1)
    means, variances = loops.locate(X, cells, best[1])
    within = stats.truncnorm(low[best], high[best], centres[best], deviations[best])
    with np.errstate(invalid="ignore"):  # in SciPy's skewness
        expected = within.stats()
    assert_allclose([means[:, 1], variances[:, 1]], expected, atol=1e-6)


def test_boxes_add_up_to_the_density_of_the_other_values(cpu_target):
    X, model = problem(1, 11, 5, 0)
    X[0, 2] = np.nan
    places = np.indices([5, 5, 5]).reshape(3, -1).T
    cells = gaps.Cells(np.array([0, 3, 4]), EDGES[places[..., None] + [0, 1]].copy())
    loops, rows = gaps.MixtureLoops(*model), X.repeat(len(places), axis=0)
    logs, shares, means, _ = loops.conditional(rows, 2, Workers(1), cells)
    X[0, cells.columns] = np.nan
    joint, filled, _ = plainly(X, *model)
    assert_allclose(logsumexp(logs), logsumexp(joint), atol=1e-9)
    mean = softmax(logs) @ (shares * means).sum(axis=1)
    assert_allclose(mean, softmax(joint[0]) @ filled[0, :, 2], atol=1e-7)


def test_rows_with_cells_do_not_depend_on_their_company(cpu_target):
    X, model = problem(60, 11, 3, 0.2)
    rng = np.random.default_rng(0)
    edges = EDGES[rng.integers(5, size=(60, 2, 1)) + np.arange(2)]
    edges[np.isnan(X[:, 1:]) | (rng.random((60, 2)) < 0.2)] = np.nan
    loops, columns = gaps.MixtureLoops(*model), np.array([1, 2])
    together = loops.conditional(X, 0, Workers(1), gaps.Cells(columns, edges))
    for i in range(len(X)):
        alone = loops.conditional(
            X[[i]], 0, Workers(1), gaps.Cells(columns, edges[[i]])
        )
        assert_allclose(alone[0], together[0][i], atol=1e-10)
        for each, all_rows in zip(alone[2:], together[2:], strict=True):
            assert_allclose(alone[1] * each, together[1][[i]] * all_rows[i], atol=1e-9)
