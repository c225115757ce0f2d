"""Choose, at run time, the build of the kernels that suits the CPU."""

import os
from functools import cache
from importlib import import_module
from typing import Any

try:
    USABLE_TARGETS: tuple[str, ...] = import_module(
        "._cpu", __package__
    ).usable_targets()
except ModuleNotFoundError as error:
    raise ImportError(
        "sklearn_dens was imported from its source folder, which holds no compiled "
        "code. Run `pip install .` there, then start Python from another folder."
    ) from error

WIDEST_TILE = 32  # TILE of src/tile.pxd, for the target with the most lanes

target = os.environ.get("SKLEARN_DENS_CPU") or USABLE_TARGETS[0]
if target not in USABLE_TARGETS:
    raise ImportError(
        f"SKLEARN_DENS_CPU must be one of {USABLE_TARGETS} with this CPU and build, "
        f"got {target!r}."
    )


def compiled(kernel: str) -> Any:
    """Return the module built from ``src/<kernel>.pyx`` for the current target."""
    return _load(kernel, target)


@cache
def _load(kernel: str, target: str) -> Any:
    return import_module(f"._{kernel}_{target}", __package__)
