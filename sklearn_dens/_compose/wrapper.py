"""The base of the estimators that wrap a density."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import Tags, check_array, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)

from .._base.density import DensityEstimator
from .._base.estimator import Estimator
from .._data.frames import Table, as_frame, column_names, unmasked
from .._data.labels import missing_labels
from .._data.weights import as_frequencies, check_sample_weight
from .._kde.estimator import ParzenKDE
from .._persistence import derived
from .._table.estimator import TableDensity
from .._table.frames import label_kinds, split_table
from .._typing import FloatArray
from ..distributions import Distribution
from .any_density import (
    Training,
    check_density,
    log_likelihoods,
    takes_gaps,
    takes_labels,
)
from .chain import Chain
from .units import (
    chain_log_jacobians,
    conditionable,
    keeps_information,
    own_distribution,
)


class DensityWrapper(MetaEstimatorMixin, Estimator):
    """An estimator whose `estimator` is a density, or None for the default."""

    estimator: Any
    estimator_: Any
    includes_jacobian_: bool

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = self.estimator is None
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

    def _new_density(self, X: Any) -> Any:
        """Return an unfitted copy of the density."""
        if self.estimator is None:
            return self._default_density(X)
        return check_density(self.estimator)

    def _default_density(self, X: Any) -> Any:
        columns, empty = split_table(X)
        has_labels = "categorical" in label_kinds(columns, empty.values)
        if has_labels or any(missing_labels(cells).any() for cells in columns):
            return TableDensity(random_state=0)
        return ParzenKDE()

    @derived
    def _joint(self) -> Distribution:
        return conditionable(self.estimator_)

    def _queries(self, X: Any) -> Table:
        self._check_fitted()
        return self._check_table(X, self.estimator_)

    def _record_units(self, density: Any, table: Table) -> None:
        self.includes_jacobian_ = keeps_information(Chain(density), table.values)

    def _scores_marginals(self, density: Any) -> bool:
        """Return whether a row with gaps gets the density of its other cells."""
        chain = Chain(density)
        if own_distribution(chain.model) is None or (
            chain.transformers and not self.includes_jacobian_
        ):
            return False
        return self.estimator is None or takes_gaps(density)

    def _log_likelihoods(self, density: Any, table: Table) -> FloatArray:
        """Return each row's log density, in its own units where they can be kept."""
        if (
            self.estimator is None
            and not takes_gaps(density)
            and np.isnan(table.values.min())
        ):
            return density.distribution_.marginal_logpdf(table.values)
        scores = log_likelihoods(density, table)
        if self.includes_jacobian_:
            scores = scores + chain_log_jacobians(Chain(density), table.values)
        return scores

    def _check_training(
        self, X: Any, density: Any, sample_weight: Any, params: dict[str, Any]
    ) -> Training:
        """Return all the rows, those without weight too."""
        table = self._check_table(X, density, reset=True)
        weights = as_frequencies(check_sample_weight(sample_weight, len(table.values)))
        if params and get_config()["enable_metadata_routing"]:
            params = process_routing(self, "fit", **params).estimator.fit
        return Training(table, weights, params)

    def _check_table(self, X: Any, density: Any, *, reset: bool = False) -> Table:
        """Return rows for `density`, leaving it whatever it may want to interpret."""
        if isinstance(density, DensityEstimator) and not takes_labels(density):
            rows = self._check_rows(X, reset=reset)
            return Table(rows, self._feature_names(), self.feature_kinds_in_)
        if (frame := as_frame(X)) is None:
            given = unmasked(X)
            X = check_array(given, dtype=None, ensure_all_finite=False, estimator=self)
            if X.dtype.kind == "U" and not isinstance(given, np.ndarray):
                X = np.array(given, dtype=object)  # numbers beside strings stay numbers
        self._match_columns(X, Table(X, column_names(frame)), reset)
        return Table(X, self._feature_names())
