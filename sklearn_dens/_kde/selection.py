"""Run a search for a kernel on a sample of the distinct rows, and finish it on all."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from .._data.domain import Domain
from .._data.near_copies import group_near_copies
from .._data.nearest import borrow
from .._data.schema import Schema
from .._data.weights import merge_duplicates
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray
from .leave_one_out import Kernel, LeaveOneOut
from .observations import Observations
from .search import adaptive_kernel, fixed_kernel, narrowed, resized
from .shrinkage import Shrinkage, best_widening, shrunk
from .space import Space
from .widths import point_mass_scale

_MOST_ROWS = 2**18  # that are given scales of their own, which bounds the memory
_MOST_MOVED = 2**23  # values; the centres are one more copy of the rows
_ENOUGH_FOR_SHAPE = 2 / 3  # of the held-out rows that chose it

# The tail's log density at some rows, in the units of the data.
LogTail = Callable[[FloatArray, Workers], FloatArray]


class Sample(NamedTuple):
    """Wrapped rows of positive frequency: this `share` of the training rows."""

    X: FloatArray
    weights: FloatArray | None
    schema: Schema
    share: float
    workers: Workers


class Choice(NamedTuple):
    """The number of the best space, the kernel there, and how its centres move."""

    space: int
    kernel: Kernel
    shrinkage: Shrinkage | None = None


class Selection:
    """The evidence in a sample, and the searches on it.

    Attributes
    ----------
    rows : ndarray of shape (n_distinct, n_features)
        The distinct rows, in order.
    sample : Observations
        Those that choose the kernel's form.
    size : float
        The effective number of observations in all the training rows.
    """

    def __init__(self, data: Sample, *, adapts: bool, on_sphere: bool = False) -> None:
        X, weights, schema, share, workers = data
        self.rows, totals, self._places = merge_duplicates(X, weights)
        self._resolution = schema.resolution
        self._budget = _Budget.of(schema.domain, on_sphere)
        self._adapts = adapts
        # A kernel of fixed width has one form to try, and so can afford more rows.
        self._n_sampled = self._budget.sampled * (1 if adapts or on_sphere else 4)
        everything = Observations.of(self.rows, totals, self._resolution)
        if share < 1:  # distinct rows grow as a power: the part of them seen once
            share **= np.mean(np.bincount(self._places) == 1)
        self.size, self._share = everything.size / share, share
        self._smoothed = self._observations = everything.without_point_masses()
        self._has_point_masses = self._smoothed is not everything
        self.sample = self._observations.sample(self._n_sampled)
        self._groups: IndexArray | None = None
        self._workers = workers

    def merge_near_copies(self, space: Space) -> None:
        """Hold out together the rows that nearly coincide in this space."""
        if self._smoothed.counts.max() > 1:  # on so crowded a grid, all rows are near
            return
        rows = space.rows_of(self._smoothed)
        self._groups = group_near_copies(rows, self._workers.silent())
        if self._groups is not None:
            places, weights = self._smoothed[:2]
            firsts = places[np.unique(self._groups, return_index=True)[1]]
            totals = np.bincount(self._groups, weights).astype(np.float64)
            merged = Observations.of(self.rows[firsts], totals, self._resolution)
            self._observations = merged._replace(places=firsts)
            self.sample = self._observations.sample(self._n_sampled)

    @cached_property
    def _searched(self) -> Observations:
        """The rows that choose the kernel's size."""
        observations = self._observations
        return observations.sample(_MOST_ROWS) if self._adapts else observations

    def _may_shrink(self, space: Space) -> bool:
        """Return whether kernels may leave their rows, as a point mass must not."""
        is_fixed = not self._adapts or space.on_sphere or self._has_point_masses
        return not is_fixed and self.rows.size <= _MOST_MOVED

    def search(self, spaces: Sequence[Space], log_tail: LogTail) -> Choice:
        """Return the best kernel in any of the spaces."""
        if len(self.sample.places) == 1:
            least = spaces[0].narrowest
            return Choice(0, Kernel(least, least))
        quiet = self._workers.silent()
        find = adaptive_kernel if self._adapts else fixed_kernel
        criterion = partial(
            LeaveOneOut, log_tail=lambda i: log_tail(self.rows[i], quiet), workers=quiet
        )
        bar = self._workers.progress("Choosing the bandwidth", len(spaces) + 1)
        with bar:
            found, n_held_out = [], self._budget.held_out_of_sample
            for space in spaces:
                sampled = criterion(space, self.sample, n_held_out=n_held_out)
                found.append((find(sampled), sampled))
                bar.update()
            best = int(np.argmax([kernel.score for kernel, _ in found]))
            choice = self._finish(best, *self._resize(*found[best], criterion))
            bar.update()
        return choice

    def _resize(
        self,
        kernel: Kernel,
        sampled: LeaveOneOut,
        criterion: Callable[..., LeaveOneOut],
    ) -> tuple[Kernel, LeaveOneOut]:
        """Carry a kernel and its criterion from the sample to all the searched rows."""
        share = len(self.sample.places) / len(self._searched.places)
        if share == 1:
            return kernel, sampled
        # Of a tilted kernel only the size is left to find, from fewer rows.
        n_held_out = self._budget.held_out_of_all // (1 if kernel.axes is None else 2)
        whole = criterion(sampled.space, self._searched, n_held_out=n_held_out)
        start = narrowed(kernel._replace(scales=None), share, whole.space)
        # Fewer held-out rows than chose the shape cannot improve on it.
        keep_shape = whole.n_scored < _ENOUGH_FOR_SHAPE * sampled.n_scored
        return resized(whole, start, keep_shape=keep_shape), whole

    def _finish(self, number: int, kernel: Kernel, whole: LeaveOneOut) -> Choice:
        """Place the centres, and narrow the kernel for all the rows."""
        widening = (
            best_widening(whole, kernel) if self._may_shrink(whole.space) else None
        )
        share = len(self._searched.places) / len(self._observations.places)
        kernel = narrowed(kernel, share * self._share, whole.space)
        if widening is None:
            return Choice(number, kernel)
        return Choice(number, *shrunk(whole, kernel, widening))

    def scales(self, kernel: Kernel, space: Space) -> FloatArray | None:
        """Return the kernel's scale at each row of the sample; None if all are 1."""
        scales, searched = kernel.scales, self._searched
        if scales is not None and searched is not self._observations:
            rows = space.rows_of(searched), space.rows_of(self._observations)
            scales = borrow(scales, *rows, kernel.deviations, self._workers.silent())
        if scales is not None and self._groups is not None:
            scales = scales[self._groups]
        if self._has_point_masses:
            others = 1 if scales is None else scales
            scales = np.full(len(self.rows), point_mass_scale(kernel, space))
            scales[self._smoothed.places] = others
        return None if scales is None else scales[self._places]


class _Budget(NamedTuple):
    """How many rows choose a kernel's form, and how many are scored at each stage."""

    sampled: int
    held_out_of_sample: int
    held_out_of_all: int

    @classmethod
    def of(cls, domain: Domain, on_sphere: bool) -> _Budget:
        """Return the budget for rows in this domain."""
        n_features, n_folded = len(domain.low), len(domain.folded)
        if on_sphere:
            return cls(2048, 2048, 4096)
        if n_folded > 2:  # a pair of rows costs ten times as much
            return cls(1024, 256, 64)
        if n_features > 2:
            return cls(2048, 1024, 1024)
        # The criterion is flattest here, and grids are quick, if images are few.
        return cls(2048, 512, 4096) if n_folded == 2 else cls(2048, 8192, 2**15)
