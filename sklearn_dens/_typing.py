"""Type aliases that the whole package shares."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.float64]
IndexArray: TypeAlias = NDArray[np.intp]
RandomStateLike: TypeAlias = int | np.random.RandomState | np.random.Generator | None
