"""Type aliases that the whole package shares."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.float64]
IndexArray: TypeAlias = NDArray[np.intp]
Function: TypeAlias = Callable[[FloatArray], FloatArray]
RandomStateLike: TypeAlias = int | np.random.RandomState | np.random.Generator | None
