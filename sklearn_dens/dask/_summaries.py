"""Fits that merge the summaries of `partial_fit`."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from .._base.streaming import SummaryDensity
from .._circular.estimator import VonMisesFit
from .._gaussian.estimator import GaussianDensity
from .._gaussian.moments import Moments
from .._histogram.estimator import HistogramDensity
from ._partitions import Batch, CountedPartitions, Partitions, for_tasks
from ._sampling import draw_sample, sample_size


def summary_of(estimator: SummaryDensity | VonMisesFit, data: Partitions) -> Any:
    """Return the estimator's summary of all the rows, from one pass."""
    model = for_tasks(estimator)
    return data.reduce(partial(_summarize, model), model._merge)


def _summarize(model: SummaryDensity | VonMisesFit, batch: Batch) -> Any:
    return model._summarize(batch.rows, batch.weights)


def fit_moving_average(estimator: GaussianDensity, data: CountedPartitions) -> None:
    """Fit a Gaussian that forgets, as if the partitions arrived in order."""
    model = for_tasks(estimator)
    estimator._adopt(data.reduce(partial(_summarize_in_turn, model), model._merge))


def _summarize_in_turn(model: GaussianDensity, batch: Batch) -> Moments:
    past: Any = {"n_rows": batch.rows_before, "weight": batch.weight_before}
    return model._summarize(batch.rows, batch.weights, past)


def fit_histogram(estimator: HistogramDensity, data: CountedPartitions) -> None:
    """Lay out the bins on a sample, then count every row."""
    bins: Any = estimator.bins
    entries = bins if np.iterable(bins) and not isinstance(bins, str) else [bins]
    rules = [entry for entry in entries if isinstance(entry, str)]
    size = sample_size(estimator.n_features_in_) if rules else 1  # and the extremes
    # It would take the noise of the sample for detail.
    if "stone" in rules and data.n_rows > size:
        raise ValueError(
            f"bins='stone' needs all rows in one process, so at most {size} of them, "
            f"got {data.n_rows}. Use another rule, a number of bins, or edges."
        )
    rows, weights = draw_sample(data, size)
    estimator._fix_edges(rows, data.to_frequencies(weights))
    estimator._adopt(summary_of(estimator, data))
