import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from sklearn_dens._mixture.objective import Rows
from sklearn_dens._mixture.seeding import Sampler, nearest_labels, partitions
from sklearn_dens._native.kmeans import PointTiles
from sklearn_dens._native.threads import Workers


@given(
    n=st.sampled_from([1, 7, 31, 32, 33, 65, 40_000]),
    d=st.sampled_from([1, 2, 17]),
    k=st.sampled_from([1, 2, 9]),
)
def test_kmeans_passes_match_plain_distances(cpu_target, n, d, k):
    rng = np.random.default_rng([n, d, k])
    points, weights = rng.normal(size=(n, d)), rng.uniform(1, 2, n)
    centres = rng.normal(size=(k, d))
    distances = cdist(centres, points, "sqeuclidean")
    tiles = PointTiles(points, weights, Workers(2))
    inertia, nearer = tiles.try_centres(centres, np.full(tiles.size, 1.5 * d))
    assert_allclose(nearer[:, :n], np.minimum(distances, 1.5 * d))
    assert_allclose(inertia, nearer[:, :n] @ weights)

    labels = np.full(tiles.size, -1)
    sums = tiles.assign(-centres, labels) + tiles.assign(centres, labels)
    assert_array_equal(labels[:n], distances.argmin(axis=0))
    assert_array_equal(labels[:n], nearest_labels(points, centres, Workers()))
    members = (labels[:n] == np.arange(k)[:, None]) * weights
    assert_allclose(sums, members @ np.column_stack([points, np.ones(n)]), atol=1e-8)


def test_clear_clusters_are_found_and_yielded_once():
    rng = np.random.default_rng(0)
    truth = np.arange(5).repeat(20)
    points = rng.normal(size=(100, 2)) + 100 * truth[:, None]
    (labels,) = partitions(points, np.ones(100), 5, 4, rng, Workers())
    assert_array_equal(labels, truth)


def test_too_few_distinct_points_give_fewer_labels():
    points, rng = np.array([[1.0], [1.0], [3.0]]), np.random.default_rng(0)
    (labels,) = partitions(points, np.ones(3), 3, 2, rng, Workers())
    assert_array_equal(labels, [0, 0, 1])


def test_a_subsample_keeps_the_weighted_moments_and_far_rows():
    rng = np.random.default_rng(0)
    X = np.append(np.sort(rng.normal(size=50_000)), 300)[:, None]
    weights = np.where(X[:, 0] < 0, 3.0, 1.0)
    rows = Rows(X, weights, weights.sum(), Workers())
    sample = Sampler(rows, lambda X: X).draw(1000, rng)
    assert sample.X.max() == 300
    for power in (1, 2):
        expected = np.average(X**power, axis=0, weights=weights)
        assert_allclose(sample.weights @ sample.X**power, expected, rtol=0.02)
