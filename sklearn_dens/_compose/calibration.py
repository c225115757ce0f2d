"""Choose a classifier's exponents, on rows that its densities did not see."""

from __future__ import annotations

import numpy as np

from .._typing import FloatArray, IndexArray
from ..distributions import KernelMixture
from .any_density import Scorer, Training
from .class_densities import ClassDensities
from .exponents import compress, fit_exponents
from .folds import Folds
from .pooled_kernel import fit_pooled_kernel

_N_FOLDS = 4  # each costs a fit of every class
_ENOUGH_ROWS = 2000  # held-out ones, for two exponents


def calibrate(
    densities: ClassDensities,
    data: Training,
    codes: IndexArray,
    score: Scorer,
    *,
    pooled: bool,
) -> tuple[FloatArray | None, list[KernelMixture] | None]:
    """Return the exponents and, if `pooled`, the estimates that share one kernel.

    There are none if no row can be held out.
    """
    folds = Folds(data.table.values, data.weights, codes, density=densities.density)
    classes = np.unique(codes[folds.rows], return_inverse=True)[1]
    places, scores = _cross_validate(densities, data, codes, folds, score)
    if not places:
        return None, None
    tested, evidence, shared = np.concatenate(places), [np.hstack(scores)], None
    if pooled:
        # The first of some near copies stands for them all, and leaves with them.
        leaders, groups = folds.leaders, folds.groups[tested]
        X = data.table.values[folds.rows[leaders]]
        masses = np.bincount(folds.groups, folds.weights).astype(np.float64)
        removed = masses[groups] / folds.n_parts[tested]
        if found := fit_pooled_kernel(X, classes[leaders], masses, groups, removed):
            shared = found[0]
            evidence.append(found[1])
    # A row that recurs is shared between folds.
    weights = folds.weights[tested] / np.bincount(tested)[tested]
    totals = np.bincount(classes, folds.weights)
    compressed = np.array(list(map(compress, evidence)))
    exponents, _ = fit_exponents(
        compressed, classes[tested], weights, totals / totals.sum()
    )
    return exponents, shared


def _cross_validate(
    densities: ClassDensities,
    data: Training,
    codes: IndexArray,
    folds: Folds,
    score: Scorer,
) -> tuple[list[IndexArray], list[list[FloatArray]]]:
    """Return some held-out rows of each fold, and their scores under each class."""
    own_codes = codes[folds.rows]
    places, scores = [], []
    for training, held_out in folds.deal(_N_FOLDS):
        # A class keeps its only row, which then says nothing of the exponents.
        is_alone = np.bincount(own_codes, training)[own_codes] == 0
        candidates = np.flatnonzero(held_out * ~is_alone)
        if not len(candidates):
            continue
        part, rows = folds.training(data, np.where(is_alone, folds.weights, training))
        fitted = densities.fit(part, codes[rows])
        places.append(candidates[:: len(candidates) // _ENOUGH_ROWS + 1])
        table = data.table.take(folds.rows[places[-1]])
        scores.append([score(each, table) for each in fitted if each is not None])
        if sum(map(len, places)) >= _ENOUGH_ROWS / 2:
            break
    return places, scores
