"""Keep BLAS's threads from taking the cores of the compiled loops.

OpenBLAS wakes them even for the tiny matrices of L-BFGS, and they then spin for a tenth
of a second. That nearly doubled the time of a kernel estimate on two cores.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_WIDE = 128  # columns, from which BLAS's threads earn their keep

# The limit is the whole process's, so the last caller to leave lifts it.
_lock, _limit, _callers = Lock(), ExitStack(), set[object]()


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(threading_layer="pthreads")


@contextmanager
def serial_blas(n_features: int) -> Iterator[None]:
    """Give BLAS one thread, unless the rows are wide."""
    caller = object()
    try:
        if n_features < _WIDE:
            with _lock:
                if not _callers:
                    _limit.enter_context(_libraries().limit(limits=1))
                _callers.add(caller)
        yield
    finally:
        with _lock:
            _callers.discard(caller)
            if not _callers:
                _limit.close()
