"""Log masses, losses, totals and draws; ``src/discrete.pyx`` has the mathematics.

Tables with a different length for each column are stored end to end, and column
j owns ``table[edges[j]:edges[j + 1]]``.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._typing import FloatArray, IndexArray
from .dispatch import compiled
from .threads import Workers


def make_cells(
    n: float | FloatArray, p: FloatArray, log_p: FloatArray, p_error: Any = 0.0
) -> FloatArray:
    """Return the cells of the expected counts ``n * (p + p_error)``.

    Rounding the product would cost a log mass about ``sqrt(n)`` roundings, so
    what it drops is recovered from the halves of the factors, by Dekker's method.
    """
    mean = n * p
    (n_high, n_low), (p_high, p_low) = _halves(n), _halves(p)
    dropped = (n_high * p_high - mean) + n_high * p_low + n_low * p_high + n_low * p_low
    with np.errstate(divide="ignore"):
        log_mean = np.log(n) + log_p
    return np.stack([mean, dropped + n * p_error, log_mean], axis=-1).reshape(-1, 3)


def _halves(x: Any) -> tuple[Any, Any]:
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def stirling_remainders(counts: FloatArray) -> FloatArray:
    """Return ``log k! - k log k + k`` for each count k, which must not be negative."""
    loop, flat = compiled("discrete").stirling_remainders, counts.ravel()
    out = np.empty(counts.size)
    Workers().map(lambda i: loop(flat[i], out[i]), counts.size, 3)
    return out.reshape(counts.shape)


def deviances(counts: FloatArray, cells: FloatArray) -> FloatArray:
    """Return ``k log(k / m) + m - k`` for each count k and its cell's mean m."""
    out = np.empty(len(cells))
    compiled("discrete").deviances(np.ascontiguousarray(counts), cells, out)
    return out


def poisson_log_mass(
    X: FloatArray, cells: FloatArray, workers: Workers, total: int | None = None
) -> FloatArray:
    """Return the log mass of Poisson columns; given a `total`, it is multinomial."""
    loop = compiled("discrete").poisson_log_mass
    return _by_rows(loop, X, (cells, -1 if total is None else total), 6, workers)


def binomial_log_mass(
    X: FloatArray, cells: FloatArray, trials: FloatArray, workers: Workers
) -> FloatArray:
    """Return the log mass of binomial columns, with two cells each: failures first."""
    loop = compiled("discrete").binomial_log_mass
    return _by_rows(loop, X, (cells, trials), 12, workers)


def table_log_mass(
    X: FloatArray | IndexArray, table: FloatArray, edges: IndexArray, workers: Workers
) -> FloatArray:
    """Sum the entries that each row indexes; any other value counts as ``-inf``."""
    return _by_rows(compiled("discrete").table_log_mass, X, (table, edges), 1, workers)


def _by_rows(
    loop: Callable, X: np.ndarray, arguments: tuple, cost: float, workers: Workers
) -> FloatArray:
    out = np.empty(len(X))
    workers.map(
        lambda rows: loop(X[rows], *arguments, out[rows]), len(X), cost * X.shape[1]
    )
    return out


def sum_counts(
    X: FloatArray | IndexArray,
    weights: FloatArray | None,
    limits: FloatArray,
    workers: Workers,
) -> FloatArray | None:
    """Return the weighted sums of ``limits - X`` and of `X`, a row for each column.

    Return None unless every value is a whole number from 0 to its limit, and below
    2**52 if `X` holds integers.
    """
    loop = compiled("discrete").sum_counts
    return _add_up(loop, X, weights, limits, (X.shape[1], 2), 0.4, workers)


def count_categories(
    X: FloatArray | IndexArray,
    weights: FloatArray | None,
    edges: IndexArray,
    workers: Workers,
) -> FloatArray | None:
    """Return the weight in each table entry, or None if a value is not an index."""
    loop = compiled("discrete").count_categories
    return _add_up(loop, X, weights, edges, (edges[-1],), 1.0, workers)


def _add_up(
    loop: Callable,
    X: np.ndarray,
    weights: FloatArray | None,
    ranges: np.ndarray,
    shape: tuple[int, ...],
    cost: float,
    workers: Workers,
) -> FloatArray | None:
    def add_rows(rows: slice) -> FloatArray | None:
        totals = np.zeros(shape)
        part = None if weights is None else weights[rows]
        return totals if loop(X[rows], part, ranges, totals) else None

    # No chunk is shorter than its totals, so that they take little memory.
    parts: list[Any] = workers.map(
        add_rows, len(X), cost * X.shape[1], multiple=shape[0]
    )
    with np.errstate(over="ignore"):
        return None if any(part is None for part in parts) else sum(parts[1:], parts[0])


def draw_from_tables(
    cumulative: FloatArray, edges: IndexArray, n_samples: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw an index into each column's table of cumulative probabilities."""
    loop = compiled("discrete").invert_cumulative
    n_columns = len(edges) - 1
    out = np.empty((n_samples, n_columns), dtype=np.int64)

    def draw(rows: slice) -> None:
        loop(rng.random(out[rows].shape), cumulative, edges, out[rows])

    Workers(1).map(draw, n_samples, 20 * n_columns)  # one stream, so one thread
    return out


def number_labels(column: np.ndarray) -> tuple[IndexArray, IndexArray]:
    """Return the first row with each distinct label, and each row's label number."""
    loop = compiled("discrete").number_labels
    places: dict[Any, int] = {}
    codes = np.empty(len(column), dtype=np.intp)

    def number(rows: slice) -> IndexArray:
        firsts = loop(column[rows].tolist(), places, codes[rows])
        return np.array(firsts, dtype=np.intp) + rows.start

    return np.concatenate(Workers(1).map(number, len(column), 30)), codes


def elementwise_loss(
    name: str, predictions: FloatArray, targets: FloatArray, gradient: bool
) -> FloatArray:
    """Return "binary_cross_entropy" or "poisson_loss", or its gradient, for vectors."""
    loop = getattr(
        compiled("discrete" if name == "poisson_loss" else "cross_entropy"), name
    )
    out = np.empty(len(targets))
    Workers().map(
        lambda i: loop(predictions[i], targets[i], gradient, out[i]), len(out), 5
    )
    return out


def cross_entropy(
    logits: FloatArray, targets: FloatArray, gradient: bool
) -> FloatArray:
    """Return a column of losses, or the gradient; one column of targets is classes."""
    loop = compiled("cross_entropy").cross_entropy
    n_rows, n_classes = logits.shape
    out = np.empty((n_rows, n_classes if gradient else 1))
    Workers().map(
        lambda i: loop(logits[i], targets[i], gradient, out[i]), n_rows, 3 * n_classes
    )
    return out
