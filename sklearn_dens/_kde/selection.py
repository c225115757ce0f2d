"""Run a search for a kernel on a sample of the distinct rows, and finish it on all."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._data.schema import Schema
from .._data.weights import merge_duplicates
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray
from .leave_one_out import Kernel, LeaveOneOut
from .observations import Observations, group_near_copies
from .search import narrowed, on_all_rows
from .space import Space
from .widths import point_mass_scale

# So many rows choose the kernel's form, and all of them its size. A kernel of fixed
# width has one form to try, and so can afford more.
ADAPTIVE_SAMPLE, FIXED_SAMPLE = 2048, 8192


class Sample(NamedTuple):
    """Wrapped rows of positive frequency: this `share` of the training rows."""

    X: FloatArray
    weights: FloatArray | None
    schema: Schema
    share: float
    workers: Workers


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

    def __init__(self, data: Sample, n_sampled: int) -> None:
        X, weights, schema, share, workers = data
        self.rows, totals, self._places = merge_duplicates(X, weights)
        self._resolution, self._n_sampled = schema.resolution, n_sampled
        everything = Observations.of(self.rows, totals, self._resolution)
        if share < 1:  # distinct rows grow as a power: the part of them seen once
            share **= np.mean(np.bincount(self._places) == 1)
        self.size, self._share = everything.size / share, share
        self._smoothed = self._observations = everything.without_point_masses()
        self.sample = self._observations.sample(n_sampled)
        self._groups: IndexArray | None = None
        self._workers = workers

    def merge_near_copies(self, space: Space) -> None:
        """Hold out together the rows that nearly coincide in this space."""
        if self._smoothed.counts.max() > 1:  # on so crowded a grid, all rows are near
            return
        rows = space.rows_of(self._smoothed)
        self._groups = group_near_copies(rows, self._workers.silent())
        if self._groups is not None:
            firsts = self._smoothed.places[
                np.unique(self._groups, return_index=True)[1]
            ]
            totals = np.bincount(self._groups, self._smoothed.weights).astype(
                np.float64
            )
            merged = Observations.of(self.rows[firsts], totals, self._resolution)
            self._observations = merged._replace(places=firsts)
            self.sample = self._observations.sample(self._n_sampled)

    def search(
        self,
        spaces: Sequence[Space],
        log_tail: Callable[[FloatArray, Workers], FloatArray],
        find: Callable[[LeaveOneOut], Kernel],
    ) -> tuple[int, Kernel]:
        """Return which of the spaces has the best kernel that is found, and that."""
        quiet, observations, sample = (
            self._workers.silent(),
            self._observations,
            self.sample,
        )

        def criterion(space: Space, rows: Observations, n_held_out: int) -> LeaveOneOut:
            return LeaveOneOut(
                space, rows, lambda i: log_tail(self.rows[i], quiet), n_held_out, quiet
            )

        if len(sample.places) == 1:
            return 0, Kernel(spaces[0].narrowest, spaces[0].narrowest)
        bar = self._workers.progress("Choosing the bandwidth", len(spaces) + 1)
        with bar, quiet.held():
            kernels = []
            for space in spaces:
                kernels.append(
                    find(criterion(space, sample, _n_held_out(spaces[0])[0]))
                )
                bar.update()
            best = int(np.argmax([kernel.score for kernel in kernels]))
            space, kernel = spaces[best], kernels[best]
            if (share := len(sample.places) / len(observations.places)) < 1:
                whole = criterion(space, observations, _n_held_out(space)[1])
                kernel = on_all_rows(whole, kernel, share)
            bar.update()
        return best, narrowed(kernel, self._share, space)

    def scales(self, kernel: Kernel, space: Space) -> FloatArray | None:
        """Return the kernel's scale at each row of the sample; None if all are 1."""
        n_rows, smoothed = len(self.rows), self._smoothed.places
        if kernel.scales is None and len(smoothed) == n_rows:
            return None
        scales = np.full(n_rows, point_mass_scale(kernel, space))
        if kernel.scales is None:
            scales[smoothed] = 1
        else:
            groups = slice(None) if self._groups is None else self._groups
            scales[smoothed] = kernel.scales[groups]
        return scales[self._places]


def _n_held_out(space: Space) -> tuple[int, int]:
    """Return how many rows to score among the sample, and among all the rows."""
    if space.rows.shape[1] == len(space.domain.folded) == 2:  # each has many images
        return 512, 4096
    if space.rows.shape[1] <= 2:  # the criterion is flattest here, and grids are quick
        return 8192, 2**15
    if space.on_sphere:
        return 2048, 4096
    return (1024, 1024) if len(space.domain.folded) < 3 else (256, 128)
