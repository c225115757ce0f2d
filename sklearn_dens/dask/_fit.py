"""Choose how an estimator is fitted to partitions."""

from __future__ import annotations

from typing import Any

from sklearn.base import clone

from .._base.estimator import atomic
from .._base.streaming import SummaryDensity
from .._circular.estimator import VonMisesFit
from .._gaussian.estimator import GaussianDensity
from .._histogram.estimator import HistogramDensity
from .._kde.estimator import ParzenKDE
from .._mixture.estimator import MixtureDensity
from .._neighbors.classifier import KNNClassifier
from .._neighbors.density import KNNDensity
from ._arrays import aligned_blocks, as_table
from ._kernel_sums import fit_kernel_estimate
from ._mixtures import fit_mixture
from ._neighbors import fit_neighbors
from ._partitions import CountedPartitions, Partitions, for_tasks
from ._summaries import fit_histogram, fit_moving_average, summary_of

FITTABLE = (SummaryDensity, MixtureDensity, ParzenKDE, KNNDensity, KNNClassifier)


@atomic
def fit_partitions(estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
    """Fit one of `FITTABLE`."""
    estimator._check_parameters()
    estimator._workers()  # checks n_threads and verbose before any task runs
    if not isinstance(estimator, KNNClassifier):
        y = None
    elif y is None:
        raise ValueError("y must hold a label for each row of X, got None.")
    X = as_table(X)
    vars(estimator).pop("feature_names_in_", None)
    estimator.n_features_in_ = X.shape[1]
    source = (
        for_tasks(clone(estimator)),
        aligned_blocks(X, sample_weight=sample_weight, y=y),
    )

    if isinstance(estimator, VonMisesFit):
        estimator._record(summary_of(estimator, Partitions(*source)))
        if estimator.n_components == 1:
            estimator._fit_summary(estimator._summary)
            return
    if isinstance(estimator, MixtureDensity):
        fit_mixture(estimator, CountedPartitions(*source))
    elif isinstance(estimator, ParzenKDE):
        fit_kernel_estimate(estimator, CountedPartitions(*source))
    elif isinstance(estimator, KNNDensity | KNNClassifier):
        fit_neighbors(estimator, CountedPartitions(*source))
    elif isinstance(estimator, HistogramDensity):
        fit_histogram(estimator, CountedPartitions(*source))
    elif isinstance(estimator, GaussianDensity) and estimator.step_size is not None:
        fit_moving_average(estimator, CountedPartitions(*source))
    else:
        estimator._adopt(summary_of(estimator, Partitions(*source)))
