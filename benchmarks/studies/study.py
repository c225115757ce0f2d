"""What a row of the quality benchmark is made of."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

Figures = dict[str, float]


@dataclass
class Check:
    """One figure that sums up all the tables, and the range that it must lie in."""

    what: str
    ours: float
    low: float = -math.inf
    high: float = math.inf
    peer: str = ""

    @property
    def met(self) -> bool:
        return bool(self.low <= self.ours <= self.high)

    @property
    def target(self) -> str:
        if self.high == math.inf:
            return f"≥ {self.low:.3g}"
        if self.low == -math.inf:
            return f"≤ {self.high:.3g}"
        return f"{self.low:.3g} to {self.high:.3g}"


@dataclass
class Study:
    """One default, measured on each of some tables."""

    work: str
    tables: dict[str, Callable[[], Any]]
    ours: Callable[[Any], Figures]
    judge: Callable[[pd.DataFrame], list[Check]]  # of all figures, a table a row
    peers: Callable[[Any], Figures] | None = None  # run only to record them
    quoted: dict[str, Figures] | None = None  # by table: peers that need R or PyTorch
