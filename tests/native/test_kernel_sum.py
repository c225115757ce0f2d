import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from kde_oracle import assert_within, log_sums, log_terms
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from sklearn_dens._native.grid import Grid, recipes
from sklearn_dens._native.grid_plan import bounding_box
from sklearn_dens._native.kernel_sum import KernelSum, Queries
from sklearn_dens._native.threads import Workers
from sklearn_dens.distributions._kernels import KERNELS

SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "heavy": lambda rng, size: rng.standard_cauchy(size),
    "rounded": lambda rng, size: np.round(4 * rng.normal(size=size)) / 4,
    "identical": lambda rng, size: np.ones(size),
    "offset": lambda rng, size: rng.normal(size=size) + 1.7e9,
    "apart": lambda rng, size: (
        rng.normal(size=size) + 1e9 * rng.integers(2, size=(size[0], 1))
    ),
}
EDGE_SIZES = [1, 2, 7, 8, 9, 15, 16, 17, 31, 32, 33, 127, 128, 129, 257, 700]


def evaluate(points, queries, bandwidth, rtol, kernel="gaussian", weights=None, **more):
    source = KernelSum(points, weights, kernel, bandwidth)
    queries = queries if isinstance(queries, Queries) else Queries(queries)
    return source.evaluate(queries, bandwidth, rtol, Workers(), **more)


@pytest.mark.parametrize("kernel", KERNELS)
@given(
    seed=st.integers(0, 2**16),
    n_points=st.sampled_from(EDGE_SIZES),
    n_queries=st.sampled_from(EDGE_SIZES[:11]),
    n_features=st.sampled_from([1, 2, 3, 9, 40]),
    shape=st.sampled_from(list(SHAPES)),
    width=st.sampled_from([1e-6, 0.03, 0.53, 7.1, 1e6]),
    unit=st.sampled_from([1e-150, 1, 1e150]),
    same_widths=st.booleans(),
    weight_range=st.sampled_from([None, 1, 100]),
    rtol=st.sampled_from([0, 1e-10, 1e-2]),
)
@example(
    seed=451, n_points=31, n_queries=16, n_features=2, shape="normal", width=0.53,
    unit=1e-150, same_widths=True, weight_range=100, rtol=0,
)  # fmt: skip
def test_tree_matches_the_plain_sum(
    cpu_target, kernel, seed, n_points, n_queries, n_features, shape, width, unit,
    same_widths, weight_range, rtol,
):  # fmt: skip
    rng = np.random.default_rng(seed)
    points, queries = (
        unit * SHAPES[shape](rng, (n, n_features)) for n in (n_points, n_queries)
    )
    bandwidth = unit * width * rng.uniform(1, 1 if same_widths else 3, n_features)
    weights = weight_range and 10 ** rng.uniform(-weight_range, weight_range, n_points)
    found = evaluate(points, queries, bandwidth, rtol, kernel, weights).logs
    expected = log_sums(points, queries, bandwidth, kernel, weights)
    # Near the edge of its support, a kernel magnifies the rounding of the radius.
    assert_within(found, expected, 1e-11 if KERNELS[kernel].is_compact else rtol)


@pytest.mark.parametrize("n_features", [1, 2])
@pytest.mark.parametrize("rtol", [1e-2, 1e-6, 1e-10, 1e-12])
@pytest.mark.parametrize("offset", [0, 1.7e9])
@pytest.mark.parametrize("widening", [1, 2])
def test_every_grid_recipe_meets_its_bound(
    cpu_target, n_features, rtol, offset, widening
):
    """A lone point is the worst case, as no errors cancel."""
    rng = np.random.default_rng(0)
    bandwidth = np.array([0.3, 7.0])[:n_features]
    point = offset + rng.normal(size=(1, n_features))
    queries = point + bandwidth * rng.uniform(-12, 12, (3000, n_features))
    source = KernelSum(point, None, "gaussian", bandwidth)
    expected = log_sums(point, queries, bandwidth)
    choices = list(recipes(1, n_features, rtol, False))
    assert choices
    for recipe in choices:
        box = bounding_box(queries)
        grid = Grid(point, None, recipe, bandwidth / widening, box, Workers())
        sums, _ = source._sum_on_grid(grid, box, Queries(queries), bandwidth, False)
        answered = ~np.isnan(sums.logs)
        assert answered[expected > -7.9].all()
        assert_within(sums.logs[answered], expected[answered], rtol)


@pytest.fixture
def grids(monkeypatch):
    """The grids that a test used."""
    used, original = [], KernelSum._sum_on_grid

    def record(self, grid, *arguments):
        used.append(grid)
        return original(self, grid, *arguments)

    monkeypatch.setattr(KernelSum, "_sum_on_grid", record)
    return used


@pytest.mark.parametrize("n_features", [1, 2])
@pytest.mark.parametrize("shape", list(SHAPES))
@pytest.mark.parametrize("weighted", [False, True])
def test_large_jobs_use_the_grid_and_are_right_in_the_tails(
    cpu_target, grids, n_features, shape, weighted
):
    rng = np.random.default_rng(1)
    points, queries = (SHAPES[shape](rng, (n, n_features)) for n in (12000, 9000))
    queries[:60] += np.linspace(-30, 30, 60)[:, None]
    weights = 10 ** rng.uniform(-30, 30, len(points)) if weighted else None
    bandwidth = np.array([0.4, 0.6])[:n_features]
    found = evaluate(points, queries, bandwidth, 1e-10, weights=weights).logs
    assert grids
    assert not np.isnan(found).any()
    expected = log_sums(points, queries[:120], bandwidth, weights=weights)
    assert_within(found[:120], expected, 1e-10)


@pytest.mark.parametrize(("n_points", "n_features"), [(300, 5), (9000, 1), (9000, 2)])
def test_own_weights_and_spreads(cpu_target, grids, n_points, n_features):
    rng = np.random.default_rng(2)
    points = rng.standard_t(4, (n_points, n_features))
    points[0] = 15
    weights, bandwidth = rng.uniform(1, 3, n_points), rng.uniform(0.3, 0.6, n_features)
    own_weights = np.where(np.arange(n_points) % 2, weights - 1, 0)
    queries = Queries(points, None, np.arange(n_points), own_weights)
    sums = evaluate(
        points, queries, bandwidth, 1e-9, weights=weights, with_gradient=True
    )
    assert bool(grids) == (n_features <= 2)

    pair_weights = np.tile(weights, (100, 1))
    np.fill_diagonal(pair_weights, own_weights)
    with np.errstate(divide="ignore"):
        terms = log_terms(points, points[:100], bandwidth) + np.log(pair_weights)
    squares = ((points[:100, None] - points) / bandwidth) ** 2
    assert_within(sums.logs[:100], logsumexp(terms, axis=1), 1e-9)
    expected = np.einsum("qn,qnj->qj", softmax(terms, axis=1), squares)
    assert_allclose(sums.gradients[:100], expected, rtol=1e-6)


@pytest.mark.parametrize("n_features", [2, 4])
def test_answers_do_not_depend_on_the_thread_count(n_features):
    points = np.random.default_rng(3).normal(size=(20000, n_features))
    bandwidth = np.full(n_features, 0.3)
    one, three = (
        KernelSum(points, None, "gaussian", bandwidth)
        .evaluate(Queries(points[:4000]), bandwidth, 1e-10, Workers(n_threads))
        .logs
        for n_threads in (1, 3)
    )
    assert_array_equal(one, three)


def test_a_search_spreads_once_for_nearby_bandwidths(grids):
    points = np.random.default_rng(4).normal(size=(20000, 2))
    source = KernelSum(points, None, "gaussian", np.ones(2))
    for bandwidth in np.array([[0.4, 0.4], [0.3, 0.5], [0.1, 0.4]]):
        sums = source.evaluate(Queries(points), bandwidth, 1e-6, Workers(), True)
        assert_within(sums.logs[:50], log_sums(points, points[:50], bandwidth), 1e-6)
    assert grids[0] is grids[1]
    assert grids[-1] is not grids[0]


def test_queries_on_a_mesh_are_gridded(grids):
    points = np.random.default_rng(5).normal(size=(100000, 2))
    mesh = np.mgrid[-6:6:256j, -6:6:256j].reshape(2, -1).T.copy()
    evaluate(points, mesh, np.full(2, 0.2), 1e-10)
    assert grids


@pytest.mark.parametrize("kernel", ["gaussian", "exponential"])
@pytest.mark.parametrize("shrinkage", [1, 300])
def test_a_tree_made_for_a_wide_kernel_serves_any(cpu_target, kernel, shrinkage):
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(9000, 3)), 10 ** rng.uniform(-9, 9, 9000)
    queries, wide = rng.standard_cauchy((70, 3)), np.full(3, 4.0)
    source = KernelSum(points, weights, kernel, wide)
    source.evaluate(Queries(queries), wide, 0, Workers())
    sums = source.evaluate(Queries(queries), wide / shrinkage, 1e-10, Workers())
    expected = log_sums(points, queries, wide / shrinkage, kernel, weights)
    assert_within(sums.logs, expected, 1e-10)


def scaled_terms(points, queries, bandwidth, scales):
    falls = log_terms(points, queries, bandwidth) / scales**2
    return falls - points.shape[1] * np.log(scales)


@given(
    seed=st.integers(0, 2**16),
    n_points=st.sampled_from(EDGE_SIZES),
    n_features=st.sampled_from([1, 2, 3, 9, 40]),
    shape=st.sampled_from(list(SHAPES)),
    width=st.sampled_from([1e-6, 0.03, 0.53, 1e6]),
    scale_range=st.sampled_from([0.1, 1, 12]),
    rtol=st.sampled_from([0, 1e-10, 1e-2]),
)
def test_points_with_scales_of_their_own(
    cpu_target, seed, n_points, n_features, shape, width, scale_range, rtol
):
    rng = np.random.default_rng(seed)
    points, queries = (SHAPES[shape](rng, (n, n_features)) for n in (n_points, 70))
    bandwidth = width * rng.uniform(1, 3, n_features)
    weights, scales = 10 ** rng.uniform(-scale_range, scale_range, (2, n_points))
    source = KernelSum(points, weights, "gaussian", bandwidth, scales)
    found = source.evaluate(Queries(queries), bandwidth, rtol, Workers()).logs
    terms = scaled_terms(points, queries, bandwidth, scales) + np.log(weights)
    assert_within(found, logsumexp(terms, axis=1), rtol)


@pytest.mark.parametrize(("n_points", "n_features"), [(300, 5), (20000, 1), (20000, 2)])
def test_a_ladder_of_scales_uses_a_grid_for_each(
    cpu_target, grids, n_points, n_features
):
    rng = np.random.default_rng(6)
    points = rng.standard_t(4, (n_points, n_features))
    points[0] = 150
    scales = 2 ** np.log2(1 + np.linalg.norm(points, axis=1)).round()
    weights, bandwidth = rng.uniform(1, 3, n_points), rng.uniform(0.2, 0.3, n_features)
    own_weights = np.where(np.arange(n_points) % 2, weights - 1, 0)
    queries = Queries(points, None, np.arange(n_points), own_weights)
    source = KernelSum(points, weights, "gaussian", bandwidth, scales)
    sums = source.evaluate(queries, bandwidth, 1e-9, Workers(), with_gradient=True)
    assert (len(grids) > 1) == (n_features <= 2)

    pair_weights = np.tile(weights, (100, 1))
    np.fill_diagonal(pair_weights, own_weights)
    with np.errstate(divide="ignore"):
        terms = scaled_terms(points, points[:100], bandwidth, scales)
        terms += np.log(pair_weights)
    squares = ((points[:100, None] - points) / bandwidth / scales[:, None]) ** 2
    assert_within(sums.logs[:100], logsumexp(terms, axis=1), 1e-9)
    expected = np.einsum("qn,qnj->qj", softmax(terms, axis=1), squares)
    assert_allclose(sums.gradients[:100], expected, rtol=1e-6)


def test_a_rough_sum_has_a_gradient_that_a_search_can_follow(cpu_target):
    points, queries = np.random.default_rng(0).normal(size=(2, 1000, 3))
    bandwidth = np.full(3, 0.2)
    source = KernelSum(points, None, "gaussian", bandwidth)
    rough, exact = (
        source.evaluate(Queries(queries), bandwidth, rtol, Workers(), True).gradients
        for rtol in (1e-3, 0)
    )
    assert_allclose(rough, exact, atol=1e-3)
