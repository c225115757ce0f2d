"""What a pickle holds: public class names, plain state and a format version.

Fitted state is built from arrays, numbers, strings, plain containers and public
objects. Whatever depends on the CPU or on a private class, such as a search
tree, is `derived`: never stored, and made again on first use.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

FORMAT_VERSION = 1


def public(module: str) -> Callable[[type[T]], type[T]]:
    """Make pickles name a class by its public `module`, so that its file can move."""

    def rename(cls: type[T]) -> type[T]:
        cls.__module__ = module
        return cls

    return rename


class Persistent:
    """Mixin that writes and checks the format version, and omits `derived` values."""

    _derived: dict[str, Any]

    def __dir__(self) -> list[str]:
        # Tools that list attributes also read them, which would make each of these.
        return [
            name
            for name in super().__dir__()
            if not isinstance(getattr(type(self), name, None), derived)
        ]

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_format_version": FORMAT_VERSION}
        state.pop("_derived", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {**state, "_derived": {}}
        version = state.pop("_format_version")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {version}, but the "
                f"installed sklearn_dens reads formats up to {FORMAT_VERSION}. "
                "Upgrade sklearn_dens to load it."
            )
        vars(self).update(state)


class derived(Generic[T]):
    """A cached property of a `Persistent` object, dropped by pickling and refitting."""

    def __init__(self, make: Callable[[Any], T]) -> None:
        self._make = make
        self.__doc__ = make.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        values = vars(instance).setdefault("_derived", {})
        name = self._make.__name__
        if name not in values:
            # Threads that race here compute equal values, so no lock is needed.
            values[name] = self._make(instance)
        return values[name]
