"""What a pickle holds: public class names, public state and a format version.

An estimator stores its parameters and fitted attributes, and a distribution its
constructor's arguments. Whatever depends on the CPU or on a private class, such as
a search tree, is `derived`: never stored, and made again on first use.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar

T = TypeVar("T")
State: TypeAlias = dict[str, Any]

FORMAT_VERSION = 2

# For each earlier format, what turns an object's state into that of the next.
MIGRATIONS: dict[int, Callable[[type, State], State]] = {}
_CLASSES: dict[str, type] = {}


def restore(name: str) -> Any:
    """Return an empty object of the package's class with this name."""
    if name not in _CLASSES:
        raise ValueError(f"To load a stored {name}, upgrade sklearn_dens.")
    return object.__new__(_CLASSES[name])


# Pickles find it there, so that no file's path is part of the format.
restore.__module__, restore.__qualname__ = "sklearn_dens", "_restore"


def is_ours(cls: type) -> bool:
    """Return whether a class is the package's own, and not a user's subclass."""
    return _CLASSES.get(cls.__name__) is cls


class Persistent:
    """Mixin that writes and checks the format version, and omits `derived` values."""

    _derived: dict[str, Any]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("sklearn_dens."):
            _CLASSES[cls.__name__] = cls

    def __dir__(self) -> list[str]:
        # Tools that list attributes also read them, which would make each of these.
        return [
            name
            for name in super().__dir__()
            if not isinstance(getattr(type(self), name, None), derived)
        ]

    def __copy__(self) -> Any:
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), _derived=dict(vars(self).get("_derived", {})))
        return copy

    def __reduce_ex__(self, protocol: Any) -> Any:
        if not is_ours(type(self)):
            return super().__reduce_ex__(protocol)
        return restore, (type(self).__name__,), self.__getstate__()

    def __getstate__(self) -> State:
        return {**self._state(), "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        version = state.pop("_format_version")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {version}, but the "
                f"installed sklearn_dens reads formats up to {FORMAT_VERSION}. "
                "Upgrade sklearn_dens to load it."
            )
        for older in range(version, FORMAT_VERSION):
            state = MIGRATIONS[older](type(self), state)
        self._set_state(state)

    def _state(self) -> State:
        return {name: value for name, value in vars(self).items() if name != "_derived"}

    def _set_state(self, state: State) -> None:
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
