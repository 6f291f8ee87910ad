"""Calls a function with a batch, and finds an outcome for each of its items."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import Any, Optional, TypeVar

Input = TypeVar("Input")


def call(
    function: Callable[[list[Any]], Any], inputs: Sequence[Input], load: Callable[[Input], Any]
) -> Iterator[tuple[Any, Optional[Exception]]]:
    """Yields each item's result and exception. `load` makes a new item of an input each time."""
    try:
        returned = function([load(each) for each in inputs])
        results = list(returned) if _is_sequence(returned) else None
    except Exception as error:
        if len(inputs) == 1:
            yield None, error
            return
    else:
        if results is not None and len(results) == len(inputs):
            yield from ((result, None) for result in results)
            return
        # Trying them one by one would hide the mistake of a function that always returns one value.
        what = f"a {type(returned).__name__}" if results is None else f"{len(results)} results"
        text = f"the function returned {what} for a batch of {len(inputs)}, and not one result each"
        yield from ((None, ValueError(text)) for _ in inputs)
        return
    for each in inputs:
        yield from call(function, [each], load)


def _is_sequence(value: object) -> bool:
    """Iterating over the others would give characters, keys, any order, or names of columns."""
    is_other = isinstance(value, (str, bytes, Mapping, Set)) or hasattr(value, "columns")
    return not is_other and (hasattr(value, "__iter__") or hasattr(value, "__getitem__"))
