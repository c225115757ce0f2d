"""One density for a table as it comes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._base.density import DensityEstimator
from .._checks import as_generator, check_integer
from .._data.frames import Table, column_numbers
from .._data.labels import (
    count_labels,
    factorize_objects,
    missing_labels,
    with_common_dtype,
)
from .._data.schema import check_resolution
from .._data.source import Batch, Source
from .._typing import FloatArray, RandomStateLike
from ..distributions._arrays import check_indices
from ..distributions._maps import EVERYWHERE
from ..distributions._table_columns import Column
from .description import Description, Given, check_levels
from .fit import fit_table
from .frames import as_times, build_table, label_kinds, split_table
from .kinds import LABELS, Declared, Rounding

MAX_COLUMNS = 256


class TableDensity(DensityEstimator):
    """One joint density for a table of mixed columns, with nothing to tune.

    Columns may be numbers, counts, categories, booleans, dates, durations or angles.
    Numbers may be skewed, bounded or rounded, or pile up on a value such as 0. Any
    cell may be missing, and a row then scores the density of its other cells.

    The model is an average of many mixtures, weighed by their held-out likelihood.
    Each component joins a Gaussian over the numbers, after an increasing map of each
    column, with von Mises densities for the angles and tables for the categories. A
    broad tail has the weight of one observation.

    Parameters
    ----------
    columns : dict, default=None
        Overrides what is inferred, by a column's name or position. An entry is a
        kind: "numeric", "count", "categorical", "boolean", "date", "duration" or
        "angle" (in radians). Or it is a dict with any of "kind", "period", "bounds"
        and "values", such as ``{"period": 24}`` or ``{"bounds": (0, None)}``. The
        values are ones that the column is known to take: all the labels of a category,
        even those that `X` lacks, or typical numbers, in case `X` has none.
    random_state : int, RandomState, Generator or None, default=None
        Decides the folds and the starts. Pass an integer for the same model on every
        fit.
    resolution : "auto", float or one a column, default="auto"
        The step to which each column was recorded; 0 is exact.
    n_threads : int, default=None
        The most threads that the compiled loops use. None means every core that
        the process may use.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    columns_ : dict
        The kind of every column, in the form that `columns` takes.
    resolution_ : ndarray of shape (n_features,)
        The width that a value stands for. A count or a point mass scores its
        probability over this. It is 0 for a category, and for exact numbers of which
        none repeats. If some do, it is a hundredth of the lower quartile of the gaps
        between them.
    rounding_ : list of dict
        The "step", "origin" and "decimals" to which `sample` rounds each column, and
        the start of the "turn" in which it gives an angle.
    template_ : array or frame of shape (0, n_features)
        None of the rows of `X`, which gives draws their form and dtypes.
    distribution_ : sklearn_dens.distributions.TableMixture
        The fitted distribution, for marginals, conditionals and the like.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if `X` had names that are all strings.

    Notes
    -----
    A table may have 256 columns, and 10,000 labels in all its categories together.
    A label that `fit` did not see scores a probability of ``1 / (n + 1)``, or of
    1e-6 if it is not among the column's declared values either.

    Draws stay within declared bounds, and within those that the data suggest: 0 if
    nothing is negative, 1 for shares, and a least or greatest value that repeats.
    Only beyond declared bounds is the density 0. Beyond a value that repeats lies
    less than a row's worth of mass, so that a new extreme scores finitely.

    References
    ----------
    - Smyth, P. and Wolpert, D. (1999). Linearly combining density estimators via
      stacking. *Machine Learning* 36.
    - Hunt, L. and Jorgensen, M. (2003). Mixture model clustering for mixed data with
      missing information. *Computational Statistics & Data Analysis* 41.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sklearn_dens import TableDensity
    >>> rng = np.random.default_rng(0)
    >>> is_dog = rng.random(300) < 0.5
    >>> pets = pd.DataFrame({
    ...     "kind": np.where(is_dog, "dog", "cat"),
    ...     "kilos": rng.normal(np.where(is_dog, 20, 4), 1).round(1),
    ...     "walks": rng.poisson(3 * is_dog),
    ... })
    >>> model = TableDensity(random_state=0).fit(pets)
    >>> model.columns_
    {'kind': 'categorical', 'kilos': 'numeric', 'walks': 'count'}
    >>> round(model.sample(1000, given={"kind": "dog"})["kilos"].median())
    20
    """

    def __init__(
        self,
        columns: Mapping[Any, Any] | None = None,
        random_state: RandomStateLike = None,
        *,
        resolution: Any = "auto",
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.columns = columns
        self.random_state = random_state
        self.resolution = resolution
        self.n_threads = n_threads
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _check_parameters(self) -> None:
        if not (self.columns is None or isinstance(self.columns, Mapping)):
            raise TypeError(f"columns must be a dict or None, got {self.columns!r}.")

    def _check_rows(self, X: ArrayLike, *, reset: bool = False) -> FloatArray:
        """Return rows of numbers, with a code for each label and NaN for each gap."""
        if not reset:
            self._check_fitted()
        cells, table = split_table(X)
        if reset:
            self._match_columns(X, table, reset=True)
            self._given = self._declare(cells, table)
            self.template_ = table.values
            columns = [Column(each.labels) for each in self._given]
        else:
            self._match_columns(X, table._replace(kinds=self.feature_kinds_in_), False)
            columns = self.distribution_._described
        rows, kinds = np.empty((len(cells[0]), len(cells))), []
        for j, column in enumerate(columns):
            kind = "number"
            if column.levels is None:
                rows[:, j], kind = column_numbers(cells[j], table.name_of(j))
            else:
                rows[:, j] = column.read(cells[j], table.name_of(j))
            # Cells that are all missing may have come in any dtype.
            if not reset and self.feature_kinds_in_ and np.isnan(rows[:, j]).all():
                kind = self.feature_kinds_in_[j]
            kinds.append(kind)
        times = None if set(kinds) == {"number"} else tuple(kinds)
        self._match_columns(X, table._replace(kinds=times), reset)
        self._refuse_gaps(rows, table)
        return rows

    def _declare(self, cells: list[np.ndarray], table: Table) -> list[Given]:
        """Join what the parameters and the dtypes say of each column."""
        d = len(cells)
        if d > MAX_COLUMNS:
            raise ValueError(f"X must have at most {MAX_COLUMNS} columns, got {d}.")
        entries = self._by_position("columns") or [None] * d
        steps = check_resolution(self._by_position("resolution", "auto"), d)
        given = []
        for j, inferred in enumerate(label_kinds(cells, table.values)):
            name, step, labels = table.name_of(j), steps[j], None
            declared = Declared.check(entries[j], name)
            is_open = declared.kind is None and declared.bounds == EVERYWHERE
            if is_inferred := is_open and inferred is not None:
                declared = declared._replace(kind=inferred)
            # Numbers in an array are their own codes, and so agree across partitions.
            if declared.kind in LABELS and not _is_numeric_array(table.values):
                seen = cells[j][~missing_labels(cells[j])]
                if seen.dtype.kind in "OSU":  # before they are sorted, which is slow
                    check_levels(len(factorize_objects(seen)[0]), name)
                if declared.values is not None:
                    seen = np.concatenate(with_common_dtype([seen, declared.values]))
                labels = count_labels(seen, None)[0] if len(seen) else seen
            is_text = labels is not None and any(isinstance(x, str) for x in labels)
            given.append(Given(name, declared, step, labels, is_inferred and is_text))
        return given

    def _fit(self, source: Source) -> None:
        table, rng = self._describe(source), as_generator(self.random_state)
        self._store(fit_table(source, table, rng, self._workers()))

    def _describe(self, source: Source) -> Description:
        """Set the attributes that tell of the columns alone."""
        given = self.__dict__.pop("_given")
        if not isinstance(source, Batch) and not _is_numeric_array(self.template_):
            raise TypeError(
                f"Partitioned X must hold numbers, got dtype {self.template_.dtype}. "
                "Code its labels as numbers, and declare them 'categorical' in columns."
            )
        for j, kind in enumerate(self.feature_kinds_in_ or ()):
            if kind != "number" and given[j].declared.kind is None:
                declared = given[j].declared._replace(kind=kind)
                given[j] = given[j]._replace(declared=declared)
        table = Description(source, given)
        keys = self._feature_names() or range(len(given))
        entries = (each.declared.entry() for each in table.columns)
        self.columns_ = dict(zip(keys, entries, strict=True))
        self.resolution_ = np.array([each.cell for each in table.columns])
        self.rounding_ = [each.rounding._asdict() for each in table.columns]
        return table

    def shared_params(
        self, X: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> dict[str, Any]:
        """Find the parameters under which fits to parts of a table score alike.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            All the rows, of every class or fold.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row was seen.

        Returns
        -------
        params : dict
            For ``set_params``: every column's kind, values and resolution.
        """
        model = TableDensity(self.columns, resolution=self.resolution)
        model._check_parameters()
        table = model._describe(model._check_batch(X, None, sample_weight, reset=True))
        columns = {}
        for (key, entry), each in zip(
            model.columns_.items(), table.columns, strict=True
        ):
            declared = entry if isinstance(entry, dict) else {"kind": entry}
            columns[key] = declared | {"values": each.examples}
        return {"columns": columns, "resolution": model.resolution_}

    def sample(
        self,
        n_samples: int = 1,
        random_state: RandomStateLike = None,
        given: Mapping[Any, Any] | None = None,
    ) -> Any:
        """Draw independent rows, in the form that `fit` was given.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int, RandomState, Generator or None, default=None
            Pass an integer for the same draws on every call. None is the
            estimator's own `random_state`.
        given : dict, default=None
            Values for some columns, by name or position. The others are drawn
            from their conditional distribution.

        Returns
        -------
        X : array or frame of shape (n_samples, n_features)
            With the dtypes, rounding and bounds of the training rows, and no gaps.
        """
        self._check_fitted()
        n_samples = check_integer("n_samples", n_samples, 0)
        rng = as_generator(self.random_state if random_state is None else random_state)
        if not (given is None or isinstance(given, Mapping)):
            raise TypeError(f"given must be a dict or None, got {given!r}.")
        workers, distribution = self._workers(), self.distribution_
        row = np.full(self.n_features_in_, np.nan)
        if given:
            known = check_indices(list(given), len(row), self._feature_names())
            values = np.array([list(given.values())], dtype=object)
            row[known] = distribution._read("given", values, known, gaps=True)[0]
            distribution._check_condition(row)
        draws = distribution._draw_given(row, n_samples, rng, workers)
        kinds = self.feature_kinds_in_ or ("number",) * len(row)
        cells = []
        for j, column in enumerate(distribution._described):
            x = draws[:, j]
            if column.levels is not None:
                cells.append(column.write(x))
                continue
            if np.isnan(row[j]):
                x = Rounding(**self.rounding_[j]).record(x, column)
            cells.append(x if kinds[j] == "number" else as_times(x, kinds[j]))
        return build_table(cells, self.template_)


def _is_numeric_array(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
