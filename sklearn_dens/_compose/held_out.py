"""Score each training row by a density that has not seen it."""

from __future__ import annotations

from typing import Any, TypedDict

import numpy as np
from sklearn.base import clone

from .._data.frames import Table
from .._data.hashing import Digests, hash_rows
from .._typing import FloatArray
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

# With fewer rows a column, bandwidths tuned on them flatter leave-one-out scores.
_LEAVE_ONE_OUT_ROWS = 100
# This many held-out rows below the threshold fix its rate to 5% of itself.
_ENOUGH_FLAGGED = 400
_FEWEST_FOLDS, _MOST_FOLDS = 3, 100
# From here on, a fit to two thirds of the rows is nearly as good as one to all.
_MANY_ROWS = 50_000


class HeldOutRows(TypedDict):
    """What is kept of the distinct training rows, in the order of their hashes."""

    hashes: Digests
    scores: FloatArray  # NaN where `leave_out` finds them on demand
    removed: FloatArray  # the weight that it takes away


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
    tested, weights = np.arange(len(removed)), folds.weights
    # A row's near copies would stay in the fit, and vouch for it.
    if folds.leaders.all() and _can_leave_out(chain, *distinct.values.shape):
        tested, weights = folds.sample(int(_ENOUGH_FLAGGED / rate))
        scores = np.full(len(removed), np.nan)
        scores[tested] = leave_out(fitted, distinct.take(tested), removed[tested])
    else:
        scores = _cross_validate(density, data, folds, score)
    hashes = hash_rows(distinct.values)
    order = hashes.argsort()
    kept = HeldOutRows(
        hashes=hashes[order], scores=scores[order], removed=removed[order]
    )
    return kept, distinct.take(tested), scores[tested], weights


def leave_out(fitted: Any, table: Table, removed: FloatArray) -> FloatArray:
    """Return the log-likelihood of training rows, each less the weight `removed`."""
    chain = Chain(fitted)
    rows = chain.transform(given_to(fitted, table))
    return chain.model.held_out_log_likelihood(rows, removed)


def _can_leave_out(chain: Chain, n_rows: int, n_features: int) -> bool:
    """Return whether a row that is taken out of the fit is as good as a fresh one."""
    if not hasattr(chain.model, "held_out_log_likelihood"):
        return False
    if takes_labels(chain.model):
        return True  # fits to folds would each put a new label at a level of their own
    is_bare = not (chain.transformers or chain.searches)
    return is_bare and n_rows >= _LEAVE_ONE_OUT_ROWS * n_features


def _n_folds(density: Any, n_rows: int, n_features: int) -> int:
    """Return enough folds for each fit to be nearly as good as the one on all rows.

    Every row matters to a covariance when there are about as many as columns.
    """
    if n_rows >= max(_MANY_ROWS, _LEAVE_ONE_OUT_ROWS * n_features):
        return _FEWEST_FOLDS
    if not hasattr(Chain(density).model, "bic"):
        return N_FOLDS
    wanted = _MOST_FOLDS * min(n_rows, n_features) // max(abs(n_rows - n_features), 1)
    return min(max(wanted, N_FOLDS), _MOST_FOLDS)


def _cross_validate(
    density: Any, data: Training, folds: Folds, score: Scorer
) -> FloatArray:
    """Return each distinct row's score: the mean over the folds that hold it."""
    scores, density = np.zeros(len(folds.rows)), clone(density)
    share_params(density, data.table, data.weights)
    n_folds = _n_folds(density, len(scores), data.table.values.shape[1])
    for training, held_out in folds.deal(n_folds):
        part = folds.training(data, training)[0]
        tested = np.flatnonzero(held_out)
        found = score(fit_density(density, part), data.table.take(folds.rows[tested]))
        scores[tested] += found * (held_out[tested] / folds.weights[tested])
    return scores
