"""Pickles functions, items, results and exceptions.

cloudpickle sends a class that cannot be imported, such as one from a notebook, as its whole
definition. Loading that is slow, and replaces the methods of the class if it is there already. So
each such class has a key, and its definition is loaded only where the key is unknown.
"""

import builtins
import contextlib
import functools
import os
import pickle
import reprlib
import sys
import weakref
from collections.abc import Callable
from types import CodeType, SimpleNamespace
from typing import Any, NoReturn

import cloudpickle  # type: ignore[import-untyped]

from ._errors import NotPortable, describe
from ._records import Piece

# Values of these types cannot change, and plain pickle can take them.
NUMBERS = frozenset({int, float, bool, type(None)})
TEXTS = frozenset({str, bytes})

# From this size on, a pickle refers to its object's own buffer, and so must be sent at once.
LARGE = 64 * 1024

# The engine's limit, less the space for headers.
LARGEST = (2 << 30) - 1024

_CACHED: Any = type(functools.cache(len))

_classes: "weakref.WeakValueDictionary[str, type]" = weakref.WeakValueDictionary()

# In a worker: the classes that have come from the caller, with their keys.
received: dict[type, str] = {}


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """`known` has the keys of the classes that the other side has already."""

    def __init__(self, known: dict[type, str]) -> None:
        self.known = known
        self._written: list[Any] = []
        super().__init__(SimpleNamespace(write=self._written.append), protocol=5)

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, type) and value in self.known:
            return _find_class, (self.known[value],)
        if isinstance(value, CodeType):
            # cloudpickle drops the file's name, which a traceback needs.
            make, parts = self.dispatch_table[CodeType](value)
            return make, tuple(value.co_filename if it == "<dynamic-code>" else it for it in parts)
        if isinstance(value, _CACHED) and _cannot_be_imported(value):
            # Pickle would send only its name. Each slot gets an empty cache.
            return _add_cache, (value.__wrapped__, value.cache_parameters())
        reduced = super().reducer_override(value)
        # Only a definition has a state.
        is_definition = reduced is not NotImplemented and len(reduced) > 2
        return self.reduce_definition(value, reduced) if is_definition else reduced

    def reduce_definition(self, value: Any, reduced: Any) -> Any:
        """Is called for each function or class that cannot be imported."""
        return reduced

    def dump_pieces(self, value: object, name: str) -> tuple[list[Piece], int]:
        """The pickle and its length. Large buffers are not copied. Errors call the value `name`."""
        try:
            self.dump(value)
            pieces = [it if type(it) is bytes else _as_bytes(it) for it in self._written]
        except Exception as error:
            raise NotPortable(
                f"{name} ({_show(value)}) cannot be pickled: {describe(error)}"
            ) from None
        finally:
            self._written.clear()
            # `clear_memo` would stay as slow as the largest value has made it.
            self.memo: dict[int, Any] = {}
        length = sum(map(len, pieces))
        if length > LARGEST:
            raise NotPortable(f"{name} takes {length:,} bytes, and the limit is 2 GiB")
        return pieces, length

    def dump_exception(self, error: Exception) -> bytes:
        name = "its exception"
        with contextlib.suppress(Exception):
            data = b"".join(self.dump_pieces(error, name)[0])
            if describe(pickle.loads(data)) == describe(error):
                return data
        # Pickle calls the class with `args`, which is wrong if it takes other arguments.
        args = _builtin_base(type(error)).__reduce__(error)[1]
        copy = _Reduced(_rebuild_exception, (type(error), args, vars(error)), error)
        return b"".join(self.dump_pieces(copy, name)[0])


class ItemPickler(Pickler):
    """Any worker may get an item, so it carries the classes that the function's pickle lacks."""

    def __init__(self, known: dict[type, str]) -> None:
        super().__init__(known)
        self._definitions: dict[type, tuple[str, bytes]] = {}

    def reduce_definition(self, value: Any, reduced: Any) -> Any:
        if not isinstance(value, type):
            return reduced
        if value not in self._definitions:
            self._definitions[value] = (_new_key(value), cloudpickle.dumps(value))
        return _find_class, self._definitions[value]

    def dump_item(self, item: object) -> tuple[list[Piece], int]:
        """An item that cannot be pickled keeps its place, as a pickle that raises the error."""
        try:
            return self.dump_pieces(item, "it")
        except NotPortable as error:
            return self.dump_pieces(_Reduced(_raise, (error,), item), "it")


class _FunctionPickler(Pickler):
    def __init__(self) -> None:
        super().__init__({})
        self.definitions: list[tuple[Any, str]] = []

    def reduce_definition(self, value: Any, reduced: Any) -> Any:
        self.definitions.append((value, _new_key(value) if isinstance(value, type) else ""))
        return reduced


def dump_function(function: Callable[..., Any]) -> tuple[bytes, dict[type, str]]:
    """The pickle, and the keys of the classes that it defines."""
    pickler = _FunctionPickler()
    # The list has been filled by the time that the pickler gets to it.
    both = _Reduced(_define, (function, pickler.definitions), function)
    try:
        data = b"".join(pickler.dump_pieces(both, "the function")[0])
    except NotPortable as error:
        advice = "create files, connections and locks in a class's __init__, and pass the class"
        raise pickle.PicklingError(f"{error}; {advice}") from None
    return data, {value: key for value, key in pickler.definitions if key}


class _Reduced:
    """Is unpickled as `make(*arguments)`. In messages it stands for `original`."""

    def __init__(self, make: Callable[..., Any], arguments: tuple[Any, ...], original: Any) -> None:
        self._reduced, self.original = (make, arguments), original

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


def _define(function: Any, definitions: list[tuple[Any, str]]) -> Any:
    for value, key in definitions:
        if key:
            _classes[key], received[value] = value, key
        # If the function starts a pool, plain pickle looks for these under their names.
        if value.__module__ == "__main__" and value.__qualname__.isidentifier():
            setattr(sys.modules["__main__"], value.__qualname__, value)
    return function


def _cannot_be_imported(value: Any) -> bool:
    return value.__module__ == "__main__" or "<locals>" in getattr(value, "__qualname__", "")


def _add_cache(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _find_class(key: str, definition: bytes = b"") -> type:
    found = _classes.get(key)
    if found is None:
        found = _classes[key] = pickle.loads(definition)
        received[found] = key
    return found


def _new_key(value: type) -> str:
    key = os.urandom(8).hex()
    _classes[key] = value
    return key


def _rebuild_exception(kind: type[Exception], args: tuple[Any, ...], state: Any) -> Exception:
    """The built-in base sets the fields that `vars` does not show, such as `errno`."""
    base = _builtin_base(kind)
    error: Exception = base.__new__(kind, *args)
    base.__init__(error, *args)
    vars(error).update(state)
    return error


def _builtin_base(kind: Any) -> Any:
    return kind if vars(builtins).get(kind.__name__) is kind else _builtin_base(kind.__base__)


def _raise(error: Exception) -> NoReturn:
    raise error


def _as_bytes(buffer: Any) -> memoryview:
    return pickle.PickleBuffer(buffer).raw()


def _show(value: object) -> str:
    value = value.original if isinstance(value, _Reduced) else value
    if isinstance(value, BaseException):
        return describe(value)
    short = reprlib.Repr()
    short.maxother = 100
    return short.repr(value)
