import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sklearn_dens._native import tree as module
from sklearn_dens._native.threads import Workers
from sklearn_dens._native.tree import MAX_DEPTH, build_tree, group_rows

DATA = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "cauchy": lambda rng, shape: rng.standard_cauchy(shape),
    "identical": lambda rng, shape: np.full(shape, 1.7e9),
    "rounded": lambda rng, shape: rng.normal(size=shape).round(),
    "adjacent": lambda rng, shape: 1 + rng.integers(2, size=shape) * 2.0**-52,
    "geometric": lambda rng, shape: 10 ** rng.uniform(-300, 300, shape),
    "huge": lambda rng, shape: 1.7e308 * rng.uniform(-1, 1, shape),
}


def check_tree(X, tree, leaf_size):
    """Assert the whole contract, and return the depth."""
    n = len(X)
    assert tree.columns.shape[1] >= n + 32
    assert np.isfinite(tree.columns).all()
    assert_array_equal(np.sort(tree.order), np.arange(n))
    points = X[tree.order]
    assert_array_equal(tree.columns[:, :n].T, points)
    assert tuple(tree.nodes[0, :2]) == (0, n)
    depths = {0: 0}
    for node, (start, stop, child) in enumerate(tree.nodes):
        inside = points[start:stop]
        assert np.array_equal(tree.boxes[node], [inside.min(0), inside.max(0)])
        assert node in depths
        assert (child == 0) == (stop - start <= leaf_size)
        if child:
            left, right = tree.nodes[child : child + 2]
            assert (left[0], left[1], right[1]) == (start, right[0], stop)
            depths[child] = depths[child + 1] = depths[node] + 1
    return max(depths.values())


@given(
    kind=st.sampled_from(list(DATA)),
    n=st.integers(1, 600),
    d=st.integers(1, 9),
    leaf_size=st.sampled_from([1, 7, 32]),
)
def test_contract(cpu_target, kind, n, d, leaf_size):
    X = DATA[kind](np.random.default_rng(n), (n, d))
    assert check_tree(X, build_tree(X, leaf_size, Workers(1)), leaf_size) <= MAX_DEPTH


@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize("subtree_values", [2**15, 2**19], ids=["levels", "halves"])
def test_large_tree_is_shallow_and_the_same_on_any_threads(
    monkeypatch, kind, subtree_values
):
    monkeypatch.setattr(module, "_SUBTREE_VALUES", subtree_values)
    X = DATA[kind](np.random.default_rng(0), (70_000, 4))
    tree = build_tree(X, 256, Workers(3))
    assert check_tree(X, tree, 256) <= 60
    for threaded, serial in zip(tree, build_tree(X, 256, Workers(1)), strict=True):
        assert_array_equal(threaded, serial)


def test_depth_is_bounded_when_each_cut_peels_off_one_point():
    X = np.eye(300)
    assert 60 < check_tree(X, build_tree(X, 1, Workers(1)), 1) <= MAX_DEPTH


@pytest.mark.parametrize("column", [0, 1])
def test_scale_chooses_the_column_to_cut(column):
    X = np.random.default_rng(0).random((100, 2))
    tree = build_tree(X, 99, Workers(1), scale=np.where(np.arange(2) == column, 9.0, 1))
    assert tree.boxes[1, 1, column] < tree.boxes[2, 0, column]


@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize("n", [1, 33, 5000])
def test_grouped_rows_form_a_tree_that_is_the_same_on_any_threads(
    cpu_target, monkeypatch, kind, n
):
    monkeypatch.setattr(module, "_SUBTREE_VALUES", 2**13)
    X = DATA[kind](np.random.default_rng(0), (n, 11))
    order, nodes = group_rows(X, 32, Workers(3))
    assert_array_equal(np.sort(order), np.arange(n))
    assert tuple(nodes[0, :2]) == (0, n)
    for start, stop, child in nodes:
        assert (child == 0) == (stop - start <= 32)
        if child:
            left, right = nodes[child : child + 2]
            assert (left[0], left[1], right[1]) == (start, right[0], stop)
            below, above = X[order[start : left[1]]], X[order[left[1] : stop]]
            assert kind == "identical" or (below.max(0) < above.min(0)).any()
    assert_array_equal(order, group_rows(X, 32, Workers(1))[0])


def test_rows_are_grouped_by_their_widest_column():
    X = np.random.default_rng(0).random((500, 9)) * np.where(np.arange(9) == 6, 9, 1)
    order, nodes = group_rows(X, 499, Workers(1))
    below, above = np.split(X[order, 6], [nodes[1, 1]])
    assert below.max() < above.min()
