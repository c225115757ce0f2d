"""Score each training row by a density that has not seen it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, TypedDict

import numpy as np
from sklearn.base import clone

from .._data.frames import Table
from .._data.hashing import Digests, hash_rows
from .._data.robust import sort_column, sorted_quantiles
from .._typing import FloatArray, IndexArray
from .any_density import (
    Scorer,
    Training,
    fit_density,
    given_to,
    share_params,
    takes_labels,
)
from .chain import Chain
from .folds import N_FOLDS, Folds
from .units import own_distribution

# With fewer rows a column, bandwidths tuned on them flatter leave-one-out scores.
_LEAVE_ONE_OUT_ROWS = 100
# This many held-out rows below the threshold fix its rate to 5% of itself.
_ENOUGH_FLAGGED = 400
_FEWEST_FOLDS, _MOST_FOLDS = 3, 100
# Few enough to store. On long real tables they set the threshold that ten would.
_KEPT_FOLDS = 5
# From here on, a fit to two thirds of the rows is nearly as good as one to all.
_MANY_ROWS = 50_000
_TIE = 1e-8  # a score that equals the threshold but for rounding is not below it
_LOWEST_SCORE = -1e300  # stands for -inf, between which no quantile can interpolate

# A density that was fitted to a fold, and the weight of each row that it has not seen.
FoldFit = tuple[Any, FloatArray]


class HeldOutRows(TypedDict, total=False):
    """What is kept of the distinct training rows, in the order of their hashes."""

    hashes: Digests
    scores: FloatArray  # NaN where `leave_out` finds them on demand
    removed: FloatArray  # the weight that it takes away
    # What `unseen_by` returns. A density that holds its rows anyway can wait for that
    # until it is wanted, and keeps the rows, in any order, with their weights.
    fits: tuple[list[Any], IndexArray]
    rows: tuple[FloatArray, FloatArray]


def held_out_scores(
    density: Any, fitted: Any, data: Training, rate: float, score: Scorer
) -> tuple[HeldOutRows | None, Table, FloatArray, FloatArray]:
    """Return what to keep, and enough held-out rows with their scores and weights."""
    folds = Folds(data.table.values, data.weights, density=fitted)
    chain = Chain(fitted)
    if folds.n_parts.sum() < 2:
        raise ValueError(
            "X must hold at least 2 observations, so that one can be held out, "
            "got n_samples=1."
        )
    distinct, removed = data.table.take(folds.rows), folds.part_weights
    if chain.is_frozen:
        return None, distinct, score(fitted, distinct), folds.weights
    hashes, kept = hash_rows(distinct.values), HeldOutRows()
    order, few = hashes.argsort(), []
    n_rows, n_features = distinct.values.shape
    n_folds = _n_folds(chain, n_rows, n_features)
    if _holds_rows(chain):
        kept["rows"] = distinct.values, folds.weights
    elif _keeps_fits(chain):
        n_kept = n_folds if n_folds <= _KEPT_FOLDS else _FEWEST_FOLDS
        few = list(_fit_folds(density, data, folds, n_kept))
        kept["fits"] = _by_row(few, order)
    # A row's near copies stay in the fit that it leaves, and vouch for it. But fits to
    # folds would each put a new label at a level of their own.
    is_fair = _holds_rows(chain) and _is_long(n_rows, n_features)
    needs_folds = not (folds.leaders.all() and (is_fair or _counts_labels(chain)))
    found: list[tuple[FloatArray, IndexArray, FloatArray]] = []
    if needs_folds:
        fits = few if len(few) == n_folds else _fit_folds(density, data, folds, n_folds)
        scores = _cross_validate(fits, distinct, folds.weights, score)
        found.append((scores, np.arange(n_rows), folds.weights))
    if _holds_rows(chain) or not needs_folds:
        tested, weights = folds.sample(int(_ENOUGH_FLAGGED / rate))
        scores = np.full(n_rows, np.nan)
        scores[tested] = leave_out(fitted, distinct.take(tested), removed[tested])
        found.append((scores, tested, weights))
    # Leaving one out can only flatter. So if it sets the lower threshold, the folds
    # have chosen another kind of kernel than all the rows did, and tell nothing of it.
    levels = [threshold(scores[rows], weights, rate) for scores, rows, weights in found]
    scores, tested, weights = found[np.argmin(levels)]
    kept |= {
        "hashes": hashes[order],
        "scores": scores[order],
        "removed": removed[order],
    }
    return kept, distinct.take(tested), scores[tested], weights


def threshold(scores: FloatArray, weights: FloatArray, rate: float) -> float:
    """Return the score that a fresh one falls below at the given rate.

    It falls below the k-th lowest of N with probability k / (N + 1).
    """
    says_something = scores < np.inf
    scores, weights = scores[says_something], weights[says_something]
    total = float(weights.sum())
    level = max(rate * (total + 1) - 1, 0) / max(total - 1, 1)
    ascending = sort_column(np.maximum(scores, _LOWEST_SCORE), weights)
    return float(sorted_quantiles(*ascending, [level])[0]) - _TIE


def find_rows(kept: HeldOutRows, table: Table) -> tuple[IndexArray, np.ndarray]:
    """Return the place of each row among those kept, and whether it is there."""
    hashes = hash_rows(table.values)
    places = kept["hashes"][:-1].searchsorted(hashes)
    return places, kept["hashes"][places] == hashes


def unseen_by(
    kept: HeldOutRows, fitted: Any, names: tuple[str, ...] | None
) -> tuple[list[Any], IndexArray]:
    """Return a few fits, and for each kept row the one that has not seen it."""
    if "fits" in kept:
        return kept["fits"]
    rows, weights = kept["rows"]
    data = Training(Table(rows, names), weights, {})
    folds = Folds(rows, weights, density=fitted)
    few = list(_fit_folds(fitted, data, folds, _FEWEST_FOLDS))
    return _by_row(few, hash_rows(rows)[folds.rows].argsort())


def _by_row(fits: list[FoldFit], order: IndexArray) -> tuple[list[Any], IndexArray]:
    densities, held_out = zip(*fits, strict=True)
    return list(densities), np.argmax(held_out, axis=0)[order]


def leave_out(fitted: Any, table: Table, removed: FloatArray) -> FloatArray:
    """Return the log-likelihood of training rows, each less the weight `removed`."""
    chain = Chain(fitted)
    rows = chain.transform(given_to(fitted, table))
    return chain.model.held_out_log_likelihood(rows, removed)


def _counts_labels(chain: Chain) -> bool:
    """Return whether the density is one of labels, which can leave a row out."""
    return hasattr(chain.model, "held_out_log_likelihood") and takes_labels(chain.model)


def _holds_rows(chain: Chain) -> bool:
    """Return whether the density is made of the rows as they were given."""
    if chain.transformers or chain.searches or _counts_labels(chain):
        return False
    return hasattr(chain.model, "held_out_log_likelihood")


def _is_long(n_rows: int, n_features: int) -> bool:
    return n_rows >= _LEAVE_ONE_OUT_ROWS * n_features


def _keeps_fits(chain: Chain) -> bool:
    """Return whether fits to folds are stored, to explain the training rows by."""
    leaves_out = _holds_rows(chain) or _counts_labels(chain)
    return bool(own_distribution(chain.model)) and not leaves_out


def _n_folds(chain: Chain, n_rows: int, n_features: int) -> int:
    """Return enough folds for each fit to be nearly as good as the one on all rows.

    Every row matters to a covariance when there are about as many as columns.
    """
    is_long = _is_long(n_rows, n_features)
    if is_long and n_rows >= _MANY_ROWS:
        return _FEWEST_FOLDS
    if is_long and _keeps_fits(chain):
        return _KEPT_FOLDS
    if not hasattr(chain.model, "bic"):
        return N_FOLDS
    wanted = _MOST_FOLDS * min(n_rows, n_features) // max(abs(n_rows - n_features), 1)
    return min(max(wanted, N_FOLDS), _MOST_FOLDS)


def _fit_folds(
    density: Any, data: Training, folds: Folds, n_folds: int
) -> Iterator[FoldFit]:
    density = clone(density)
    share_params(density, data.table, data.weights)
    for training, held_out in folds.deal(n_folds):
        yield fit_density(density, folds.training(data, training)[0]), held_out


def _cross_validate(
    fits: Iterable[FoldFit], distinct: Table, weights: FloatArray, score: Scorer
) -> FloatArray:
    """Return each distinct row's score: the mean over the folds that hold it."""
    scores = np.zeros(len(weights))
    for density, held_out in fits:
        tested = np.flatnonzero(held_out)
        found = score(density, distinct.take(tested))
        scores[tested] += found * (held_out[tested] / weights[tested])
    return scores
