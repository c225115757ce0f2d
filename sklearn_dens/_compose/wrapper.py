"""The base of the estimators that wrap a density."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import Tags, check_array, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)

from .._base.density import DensityEstimator
from .._base.estimator import Estimator
from .._data.frames import Table, as_frame, cells_of, column_names
from .._data.weights import as_frequencies, check_sample_weight
from .._kde.estimator import ParzenKDE
from .any_density import Training


class DensityWrapper(MetaEstimatorMixin, Estimator):
    """An estimator whose `estimator` parameter is a density, or None for a KDE."""

    estimator: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            accepted = get_tags(self.estimator).input_tags
            for name in ("allow_nan", "categorical", "positive_only", "string"):
                setattr(tags.input_tags, name, getattr(accepted, name))
        return tags

    def get_metadata_routing(self) -> MetadataRouter:
        """Return how the metadata of `fit` reach the density."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        to_fit = MethodMapping().add(caller="fit", callee="fit")
        router.add(estimator=self.estimator, method_mapping=to_fit)
        return router

    def _new_density(self) -> Any:
        """Return an unfitted copy of the density."""
        if self.estimator is None:
            return ParzenKDE()
        if not all(hasattr(self.estimator, name) for name in ("fit", "score_samples")):
            raise TypeError(
                "estimator must be None or a density with fit and score_samples, got "
                f"{self.estimator!r}."
            )
        return clone(self.estimator)

    def _check_training(
        self, X: Any, density: Any, sample_weight: Any, params: dict[str, Any]
    ) -> tuple[Training, Any]:
        """Return the rows of positive weight, and where they were."""
        table = self._check_table(X, density, reset=True)
        weights = as_frequencies(check_sample_weight(sample_weight, len(table.values)))
        if params and get_config()["enable_metadata_routing"]:
            params = process_routing(self, "fit", **params).estimator.fit
        data = Training(table, weights, params)
        if weights is None or weights.all():
            return data, slice(None)
        return data.take(np.flatnonzero(weights)), weights > 0

    def _check_table(self, X: Any, density: Any, *, reset: bool = False) -> Table:
        """Return rows for `density`, leaving it whatever it may want to interpret."""
        if (
            isinstance(density, DensityEstimator)
            and not get_tags(density).input_tags.string
        ):
            rows = self._check_rows(X, reset=reset)
            return Table(rows, self._feature_names(), self.feature_kinds_in_)
        if (frame := as_frame(X)) is None:
            given = cells_of(X) if np.ma.isMaskedArray(X) else X
            X = check_array(given, dtype=None, ensure_all_finite=False, estimator=self)
            if X.dtype.kind == "U" and not isinstance(given, np.ndarray):
                X = np.array(given, dtype=object)  # numbers beside strings stay numbers
        self._match_columns(X, Table(X, column_names(frame)), reset)
        return Table(X, self._feature_names())
