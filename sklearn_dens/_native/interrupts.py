"""Let Ctrl-C end the wait for matrix algebra, which cannot be cut into chunks."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

_LARGE = 2**20  # entries; smaller matrices take a fraction of a second


def interruptible(function: Function) -> Function:
    """Run a function without side effects on its own thread, if an array is large.

    After Ctrl-C the caller goes on, and the thread ends when the function does.
    """

    @wraps(function)
    def call(*args: Any) -> Any:
        for argument in args:
            if type(argument) is np.ndarray and argument.size >= _LARGE:
                pool = ThreadPoolExecutor(1)
                result = pool.submit(copy_context().run, function, *args)
                pool.shutdown(wait=False)
                # In steps: once polars is imported, a plain wait is deaf to Ctrl-C.
                while not result.done():
                    wait([result], timeout=0.1)
                return result.result()
        return function(*args)

    return cast(Function, call)


product = interruptible(np.matmul)
