import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from sklearn_dens._native.finite import all_finite
from sklearn_dens._native.threads import Workers, default_thread_count


@given(st.integers(0, 3000), st.sampled_from([1, 1e3, 1e6, 1e9]), st.integers(1, 40))
def test_chunks_cover_the_items_in_order_for_any_thread_count(n_items, cost, multiple):
    one, three = (
        Workers(n).map(lambda rows: rows, n_items, cost, multiple=multiple)
        for n in (1, 3)
    )
    items = list(range(n_items))
    assert one == three
    assert [item for rows in one for item in items[rows]] == items
    assert all(rows.start % multiple == 0 for rows in one)


def test_threads_run_together_and_end_with_the_call():
    meeting = threading.Barrier(3, timeout=30)
    arrivals = dict(
        Workers(3).map(lambda rows: (threading.get_ident(), meeting.wait()), 3, 1e9)
    )
    assert sorted(arrivals.values()) == [0, 1, 2]
    for _ in range(1000):  # a thread may still have to return from its last line
        if len(alive := sys._current_frames().keys() & arrivals) > 1:
            threading.Event().wait(0.01)
    assert alive == {threading.get_ident()}


def test_an_error_in_another_thread_reaches_the_caller():
    meeting = threading.Barrier(2, timeout=30)

    def task(rows):
        meeting.wait()
        if threading.get_ident() != threading.main_thread().ident:
            raise MemoryError

    with pytest.raises(MemoryError):
        Workers(2).map(task, 2, 1e9)


def test_the_default_respects_outside_limits(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with threadpool_limits(cpu_count() + 1):
        assert default_thread_count() == cpu_count()
    with threadpool_limits(1):
        assert default_thread_count() == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1,4")
    assert default_thread_count() == 1


@pytest.mark.parametrize("size", [1, 7, 16, 33, 100])
def test_the_scan_finds_a_bad_value_in_any_place(cpu_target, size):
    values = np.full(size, 1e308)
    assert all_finite(values, Workers())
    for place in range(size):
        for bad in (np.nan, np.inf, -np.inf):
            spoiled = np.where(np.arange(size) == place, bad, values)
            assert not all_finite(spoiled, Workers())
