"""The cost model that decides whether to grid, and which part of space.

It looks at a small sample of the points and the queries. Heavy
tails and far outliers are trimmed off the grid, and go to the tree.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._typing import FloatArray
from .grid import MAX_NODES, MIN_RTOL, Recipe, has_exact_nodes, recipes
from .histogram import column_extremes
from .threads import Workers

SHARED_RANGE = 2  # the ratio of the bandwidths that one spread serves in a search
GOLDEN_RATIO = (math.sqrt(5) - 1) / 2  # its multiples spread evenly, modulo 1

# Costs are rough nanoseconds; only their ratios matter.
_PAIR_COST = 0.9
_QUERY_COST = 500
_GRID_OVERHEAD = 500_000
_TRIMMING_COST = 100_000  # of looking for a smaller grid
_SAMPLED_QUERIES = 64
_SAMPLED_POINTS = 256


class Plan(NamedTuple):
    """A recipe, the box of the grid, and the part of it that answers queries."""

    recipe: Recipe
    box: FloatArray
    core: FloatArray


def bounding_box(X: FloatArray) -> FloatArray:
    """Return the low and high corners of some rows."""
    return np.array(column_extremes(X, Workers(1)))


def could_pay(n_points: int, queries: FloatArray, rtol: float) -> bool:
    """Return whether a grid is allowed, and the job large enough to plan one."""
    n_queries, n_features = queries.shape
    worst_case = n_queries * (_QUERY_COST + _PAIR_COST * n_points)
    return n_features <= 2 and rtol >= MIN_RTOL and worst_case > 2 * _GRID_OVERHEAD


def plan_grid(
    points: FloatArray,
    points_box: FloatArray,
    queries: FloatArray,
    bandwidth: FloatArray,
    rtol: float,
    with_gradient: bool,
    has_floors: bool,
) -> Plan | None:
    """Return the grid that saves the most time, or None if the tree is faster.

    Queries that have floors can be answered even where their sums are tiny.
    """
    (n_points, n_features), n_queries = points.shape, len(queries)
    choices = list(recipes(n_points, n_features, rtol, with_gradient))
    if not choices:
        return None
    sample = _sample(queries, _SAMPLED_QUERIES)
    outward = np.array([[-1.0], [1.0]]) * bandwidth
    # A grid for gradients is kept, and must serve the wider kernels of a search too.
    cutoff = choices[0].cutoff * (SHARED_RANGE if with_gradient else 1)
    best_saving, best_plan, is_small = float(_GRID_OVERHEAD), None, False
    with np.errstate(over="ignore", invalid="ignore"):
        tree_costs = _tree_costs(points, sample, bandwidth, rtol) * n_queries
        reach = cutoff if has_floors else choices[0].reach
        answerable = _overlap(bounding_box(queries), points_box + reach * outward)
        for wanted, saved in _cores(sample, tree_costs / len(sample), bandwidth):
            if saved <= best_saving:
                break
            core = _overlap(wanted, answerable)
            if not np.all(core[0] <= core[1]):
                continue
            near = _overlap(core + cutoff * outward, points_box)
            box = np.array([np.minimum(core[0], near[0]), np.maximum(core[1], near[1])])
            sides = ((box[1] - box[0]) / bandwidth).tolist()
            for recipe in choices:
                n_nodes = math.prod(
                    (side + recipe.cutoff) / recipe.spacing + recipe.window
                    for side in sides
                )
                node_cost = n_nodes * recipe.node_cost(n_features)
                point_cost = (n_points + n_queries) * recipe.point_cost(n_features)
                saving = saved - point_cost - node_cost
                if (
                    saving > best_saving
                    and n_nodes <= MAX_NODES
                    and has_exact_nodes(recipe, bandwidth, box)
                ):
                    best_saving, best_plan = saving, Plan(recipe, box, core)
                    is_small = node_cost < _TRIMMING_COST
            if is_small:
                break
    return best_plan


def _sample(rows: FloatArray, size: int) -> FloatArray:
    """Return rows at steps of the golden ratio, which no mesh can fall in step with."""
    if len(rows) <= size:
        return rows
    return rows[(np.arange(size) * GOLDEN_RATIO % 1 * len(rows)).astype(np.intp)]


def _overlap(first: FloatArray, second: FloatArray) -> FloatArray:
    return np.array([np.maximum(first[0], second[0]), np.minimum(first[1], second[1])])


def _tree_costs(
    points: FloatArray, queries: FloatArray, bandwidth: FloatArray, rtol: float
) -> FloatArray:
    """Return the time that the tree would take for each query."""
    sample = _sample(points, _SAMPLED_POINTS)
    squared = sum(
        np.square((queries[:, j, None] - sample[:, j]) / h)
        for j, h in enumerate(bandwidth)
    )
    share = np.mean(squared < 2 * (5 - math.log(rtol)), axis=1)
    return _QUERY_COST + _PAIR_COST * len(points) * share


def _cores(
    sample: FloatArray, tree_costs: FloatArray, bandwidth: FloatArray
) -> Iterator[tuple[FloatArray, float]]:
    """Yield shrinking boxes around the dearest query, with the time that each saves."""
    total = float(tree_costs.sum())
    yield np.array([[-np.inf], [np.inf]]), total
    distances = np.abs((sample - sample[tree_costs.argmax()]) / bandwidth).max(axis=1)
    order = np.argsort(distances, kind="stable")
    # Each box holds a share of the sample, and then grows by so many times its size.
    trimmed = [(share, 0.3) for share in (1, 0.9, 0.7, 0.45, 0.3, 0.15)]
    for share, growth in [(1, 4), (1, 1), *trimmed]:
        kept = order[: math.ceil(share * len(order))]
        low, high = sample[kept].min(axis=0), sample[kept].max(axis=0)
        # The sample misses the rarest queries; more growth leaves out fewer.
        missed = len(kept) ** -1.0 / (1 + 4 * growth)
        room = growth * (high - low) / 2
        yield np.array([low - room, high + room]), tree_costs[kept].sum() * (1 - missed)
