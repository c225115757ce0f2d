"""BLAS gets its threads back, however the calls that took them overlap or end."""

import pytest
from threadpoolctl import ThreadpoolController

from sklearn_dens._native.blas import serial_blas

LIBRARIES = ThreadpoolController().select(threading_layer="pthreads")


def n_threads():
    return {library.num_threads for library in LIBRARIES.lib_controllers}


@pytest.mark.skipif(not len(LIBRARIES), reason="This BLAS has no threads of its own.")
def test_the_last_caller_to_leave_lifts_the_limit():
    with LIBRARIES.limit(limits=2):
        with serial_blas(1000):
            assert n_threads() == {2}
        first, second = serial_blas(3), serial_blas(3)
        first.__enter__()
        with pytest.raises(KeyboardInterrupt), second:
            first.__exit__(None, None, None)
            assert n_threads() == {1}
            raise KeyboardInterrupt
        assert n_threads() == {2}
