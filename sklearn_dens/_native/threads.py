"""Run compiled loops over chunks of rows, on threads that belong to one call.

OpenMP and persistent pools hang in a forked child, so each thread ends with the
call that started it. The calling thread takes chunks too, and sees Ctrl-C
between them. Chunks depend on the size of the job alone, so a sum over them is
the same for any number of threads.
"""

from __future__ import annotations

import _thread
import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

T = TypeVar("T")

# Costs are nanoseconds of one core. Starting a thread takes about 100,000.
_SHORTEST_CHUNK = 150_000
_SHORTEST_JOB = 3 * _SHORTEST_CHUNK  # that is worth cutting up
_LONGEST_CHUNK = 30_000_000
_USUAL_CHUNKS = 32
_BLOCK_VALUES = 2**22
_NESTED_THREADS = ContextVar("nested_threads", default=0)


@cache
def _machine() -> tuple[int, list[Any]]:
    openmp = ThreadpoolController().select(user_api="openmp")
    return cpu_count(), openmp.lib_controllers


@contextmanager
def using_threads(n_threads: int | None) -> Iterator[None]:
    """Set the default number of threads for nested calls, and silence their bars."""
    token = _NESTED_THREADS.set(n_threads or _NESTED_THREADS.get())
    try:
        yield
    finally:
        _NESTED_THREADS.reset(token)


def blocks(n_items: int, item_size: float, most: int | None = None) -> Iterator[slice]:
    """Cut items into blocks of about `most` values, to bound memory and Ctrl-C."""
    step = int((most or _BLOCK_VALUES) // item_size) + 1
    return (slice(i, min(i + step, n_items)) for i in range(0, n_items, step))


def default_thread_count() -> int:
    """Return the usable cores, capped by ``OMP_NUM_THREADS`` and threadpoolctl."""
    if n_threads := _NESTED_THREADS.get():
        return n_threads
    n_cores, openmp_libraries = _machine()
    # threadpool_limits leaves its mark on the OpenMP that scikit-learn loads.
    limits = [n_cores, *(library.num_threads for library in openmp_libraries)]
    variable = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if variable.isdigit():
        limits.append(int(variable))
    return max(1, min(limits))


class Workers:
    """The threads and the progress bar of one call.

    Parameters
    ----------
    n_threads : int, optional
        The most threads to use, the caller's included.
    verbose : bool, default=False
        Whether to show progress bars.
    """

    def __init__(self, n_threads: int | None = None, verbose: bool = False) -> None:
        self._n_threads = n_threads
        self.verbose = verbose and not _NESTED_THREADS.get()

    @property
    def n_threads(self) -> int:
        """The number of threads; looked up late, as small jobs never need it."""
        if self._n_threads is None:
            self._n_threads = default_thread_count()
        return self._n_threads

    def as_default(self) -> AbstractContextManager[None]:
        """Hold calls that are given no workers to the same number of threads."""
        return using_threads(self._n_threads)

    def silent(self) -> Workers:
        """Return workers like these, without progress bars."""
        return Workers(self._n_threads)

    def progress(self, label: str, total: int | None = None) -> tqdm:
        """Return a progress bar, which is silent unless `verbose`."""
        return _Bar(desc=label, total=total, disable=not self.verbose)

    def map(
        self,
        task: Callable[[slice], T],
        n_items: int,
        item_cost: float,
        *,
        multiple: int = 1,
        label: str | None = None,
    ) -> list[T]:
        """Call `task` on slices that cover ``range(n_items)``; list the results.

        Parameters
        ----------
        task : callable
            Does the work of one slice, with the GIL released.
        n_items : int
            The number of items.
        item_cost : float
            The rough nanoseconds an item takes. Overestimate if unsure: the
            length of a chunk is how long Ctrl-C can wait.
        multiple : int, default=1
            Every slice starts at a multiple of this.
        label : str, optional
            The title of the progress bar; without one there is no bar.
        """
        if n_items * item_cost < _SHORTEST_JOB and not self.verbose:
            return [task(slice(0, n_items))]

        chunks = _split(n_items, item_cost, multiple)
        waiting = deque(enumerate(chunks))
        results: list[Any] = [None] * len(chunks)
        helpers: list[_thread.LockType] = []  # each is locked until its thread ends
        errors: list[BaseException] = []
        bar = self.progress(label, n_items) if label and self.verbose else None

        def next_chunk() -> tuple[int, slice] | None:
            with suppress(IndexError):
                return waiting.popleft()
            return None

        def drain() -> None:
            try:
                for index, chunk in iter(next_chunk, None):
                    results[index] = task(chunk)
                    if bar is not None:
                        bar.update(chunk.stop - chunk.start)
            finally:
                waiting.clear()  # after an error, the other threads stop too

        def assist(running: _thread.LockType) -> None:
            try:
                drain()
            except BaseException as error:
                errors.append(error)
            finally:
                running.release()

        try:
            for _ in range(min(self.n_threads, len(chunks)) - 1):
                running = _thread.allocate_lock()
                running.acquire()
                # A threading.Thread would keep the caller waiting until it has woken,
                # which on a virtual machine takes as long as a short job.
                _thread.start_new_thread(assist, (running,))
                helpers.append(running)
            drain()
        finally:
            waiting.clear()
            for running in helpers:
                running.acquire()
            if bar is not None:
                bar.close()
        if errors:
            raise errors[0]
        return results


class _Bar(tqdm):
    monitor_interval = 0  # tqdm's monitor is a thread that would outlive the call


def _split(n_items: int, item_cost: float, multiple: int) -> list[slice]:
    cost = n_items * item_cost
    if cost < _SHORTEST_JOB:
        return [slice(0, n_items)]
    chunk_cost = min(max(cost / _USUAL_CHUNKS, _SHORTEST_CHUNK), _LONGEST_CHUNK)
    size = multiple * (int(chunk_cost / item_cost / multiple) + 1)
    return [slice(i, min(i + size, n_items)) for i in range(0, n_items, size)]
