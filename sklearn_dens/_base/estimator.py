"""The base of every estimator: checked input, threads, and fits that are atomic."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from numbers import Integral
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .._checks import check_flag, check_integer
from .._data.frames import Table, as_frame, cells_of, is_missing, read_numbers
from .._data.schema import Schema, by_position, check_constant_scale
from .._data.source import Batch, PartitionedQuery, Source
from .._data.weights import check_sample_weight
from .._native.finite import all_finite, in_row_order
from .._native.threads import Workers
from .._persistence import Persistent, is_ours
from .._typing import FloatArray

Method = TypeVar("Method", bound=Callable[..., Any])


def atomic(fit: Method) -> Method:
    """Make a fitting method all or nothing.

    It runs on a shallow copy, whose state replaces the estimator's in one step.
    So the method must rebind attributes, and never change their arrays in place.
    """

    @wraps(fit)
    def fit_a_copy(self: Estimator, *args: Any, **kwargs: Any) -> Estimator:
        draft = object.__new__(type(self))
        draft.__dict__ = {**vars(self), "_derived": {}}
        draft.__dict__.pop("_partitioned", None)
        fit(draft, *args, **kwargs)
        self.__dict__ = draft.__dict__
        return self

    return cast(Method, fit_a_copy)


class Estimator(BaseEstimator, Persistent):
    """Validation, threads and storage for every estimator in the package."""

    n_features_in_: int
    # As `Table.kinds`.
    feature_kinds_in_: tuple[str, ...] | None
    # Set in place of the rows, by a fit that would keep them but cannot hold them.
    _partitioned: PartitionedQuery | None = None

    def _check_parameters(self) -> None:
        """Raise if a parameter is invalid, as far as that is known without data."""

    def _check_fitted(self) -> None:
        if "n_features_in_" not in vars(self):
            check_is_fitted(self, "n_features_in_")
        if self._partitioned is not None:
            self._partitioned.refuse()

    def _workers(self) -> Workers:
        """Return the threads and progress bars of one call."""
        n_threads = getattr(self, "n_threads", None)
        if n_threads is not None:
            is_all = isinstance(n_threads, Integral) and n_threads == -1  # as n_jobs
            n_threads = None if is_all else check_integer("n_threads", n_threads)
        return Workers(n_threads, check_flag("verbose", getattr(self, "verbose", 0)))

    def _feature_names(self) -> tuple[str, ...] | None:
        names = vars(self).get("feature_names_in_")
        return None if names is None else tuple(names.tolist())

    def _by_position(self, name: str, default: Any = None) -> Any:
        """Return a parameter that has an entry for each column, and may be a dict."""
        value, d = getattr(self, name, default), self.n_features_in_
        return by_position(name, value, vars(self).get("feature_names_in_"), d, default)

    def _constant_scale(self) -> FloatArray:
        scale = self._by_position("constant_scale", "auto")
        return check_constant_scale(scale, self.n_features_in_)

    def _schema(self, X: FloatArray, frequencies: FloatArray | None) -> Schema:
        """Describe the columns, by whichever of these parameters the estimator has."""
        return Schema(
            X,
            frequencies,
            self._by_position("bounds"),
            self._by_position("period"),
            self._by_position("resolution", "auto"),
            self._by_position("constant_scale", "auto"),
        )

    def _check_batch(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        *,
        reset: bool,
        allow_zero: bool = False,
    ) -> Batch:
        """Return training rows with their weights, and a classifier's labels."""
        rows = self._check_rows(X, reset=reset)
        weights = check_sample_weight(sample_weight, len(rows), allow_zero=allow_zero)
        return Batch(rows, weights, self._check_labels(y, rows))

    def _check_labels(self, y: Any, rows: Any) -> np.ndarray | None:
        if not isinstance(self, ClassifierMixin):
            return None
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is "
                "None: y must hold a label for each row of X."
            )
        frame = as_frame(y)
        cells = cells_of(y if frame is None or frame.shape[1] != 1 else frame[:, 0])
        labels = column_or_1d(cells if frame is None else cells[:, None], warn=True)
        if labels.dtype == object and any(map(is_missing, labels)):
            raise ValueError("y must not hold missing values, such as NaN or None.")
        labels = check_array(labels, ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(labels)
        check_consistent_length(rows, labels)
        return labels

    def _check_rows(self, X: ArrayLike, *, reset: bool = False) -> np.ndarray:
        """Return C-ordered float64 rows, which may be the caller's array."""
        workers = self._workers()
        return in_row_order(self._check_numbers(X, reset, workers), workers)

    def _check_numbers(self, X: Any, reset: bool, workers: Workers) -> np.ndarray:
        """Return rows of float64 or of integers, in any memory order.

        They are finite, but for NaN if the estimator's tags allow it.
        """
        if not reset:
            self._check_fitted()
        table = read_numbers(X)
        rows = table.values
        # scikit-learn's check takes longer than scoring thousands of rows.
        if not _is_plain(rows):
            rows = check_array(
                rows, dtype=np.float64, ensure_all_finite=False, estimator=self
            )
        self._match_columns(X, Table(rows, *table[1:]), reset)
        if rows.dtype.kind == "f":
            if rows.dtype != np.float64 or not rows.flags.aligned:
                rows = in_row_order(rows, workers)
            if not all_finite(rows, workers):
                self._refuse_gaps(rows, table)
        return rows

    def _refuse_gaps(self, rows: FloatArray, table: Table) -> None:
        if (infinite := np.isinf(rows).any(axis=0)).any():
            name = table.name_of(infinite.argmax())
            raise ValueError(f"Column {name} of X must be finite, got infinity.")
        if not get_tags(self).input_tags.allow_nan:
            raise ValueError(
                f"Column {table.name_of(np.isnan(rows).any(axis=0).argmax())} of X "
                f"holds missing values (NaN), which {type(self).__name__} does not "
                "take. TableDensity, GradientGMM and GaussianDensity do."
            )

    def _match_columns(self, X: Any, table: Table, reset: bool) -> None:
        """Record the columns of `X`, which was read as `table`, or compare them."""
        n_columns = table.values.shape[1]
        if reset:
            self._record_columns(n_columns, table.names, table.kinds)
            return
        known = self._feature_names()
        if (n_columns, table.names) != (self.n_features_in_, known):
            given = table.values if as_frame(X) is None else X
            validate_data(self, given, reset=False, skip_check_array=True)
            if known and table.names:  # older releases do not see every frame's names
                raise ValueError(f"X must have the columns {known}, got {table.names}.")
        if table.kinds != self.feature_kinds_in_:
            numbers = ("number",) * n_columns
            seen, found = self.feature_kinds_in_ or numbers, table.kinds or numbers
            j = next(j for j in range(n_columns) if seen[j] != found[j])
            raise ValueError(
                f"Column {table.name_of(j)} of X holds {found[j]}s, but "
                f"{type(self).__name__} was fitted on {seen[j]}s there."
            )

    def _record_columns(self, n_columns: int, names: Any, kinds: Any) -> None:
        self.n_features_in_, self.feature_kinds_in_ = n_columns, kinds
        self.__dict__.pop("feature_names_in_", None)
        if names:
            self.feature_names_in_ = np.array(names, dtype=object)


def _is_plain(rows: Any) -> bool:
    """Return whether this is a table of ordinary numbers, and not empty."""
    return (
        type(rows) is np.ndarray
        and rows.dtype.kind in "biuf"
        and rows.itemsize <= 8
        and rows.ndim == 2
        and rows.size > 0
        and rows.flags.aligned
    )


def overrides(estimator: Any, *methods: str) -> bool:
    """Return whether a user's class has its own version of one of these methods."""
    classes = type(estimator).__mro__
    first = next((i for i, cls in enumerate(classes) if is_ours(cls)), len(classes))
    return any(name in vars(cls) for cls in classes[:first] for name in methods)


class SourceEstimator(Estimator):
    """An estimator that sees its rows only as a `Source`, and so also fits on Dask."""

    def _fit(self, source: Source) -> None:
        """Set the fitted attributes."""
        raise NotImplementedError
