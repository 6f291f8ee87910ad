"""The signature of `fanpipe.map`, and the checks of its arguments."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterable
from operator import index
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

Item = TypeVar("Item")
Result = TypeVar("Result")

if TYPE_CHECKING:
    from typing_extensions import TypedDict, Unpack

    class Options(TypedDict, total=False):
        """The arguments that do not change the type of the results."""

        jobs: int | None
        on: str | Iterable[str] | None
        tries: int
        timeout: float | None
        ordered: bool
        progress: bool | None
        ssh: str | None
        python: str | None


@overload
def map(
    function: type[Any],
    items: Iterable[object],
    *,
    batch: int | None = None,
    errors: Literal["raise", "return"] = "raise",
    **options: Unpack[Options],
) -> Generator[Any, None, None]: ...
@overload
def map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    batch: None = None,
    errors: Literal["raise"] = "raise",
    **options: Unpack[Options],
) -> Generator[Result, None, None]: ...
@overload
def map(
    function: Callable[[list[Item]], Iterable[Result]],
    items: Iterable[Item],
    *,
    batch: int,
    errors: Literal["raise"] = "raise",
    **options: Unpack[Options],
) -> Generator[Result, None, None]: ...
@overload
def map(
    function: Callable[[Any], object],
    items: Iterable[object],
    *,
    batch: int | None = None,
    errors: Literal["raise", "return"] = "raise",
    **options: Unpack[Options],
) -> Generator[Any, None, None]: ...
def map(
    function: Callable[..., Any],
    items: Iterable[object],
    *,
    jobs: int | None = None,
    on: str | Iterable[str] | None = None,
    batch: int | None = None,
    tries: int = 1,
    timeout: float | None = None,
    ordered: bool = True,
    errors: Literal["raise", "return"] = "raise",
    progress: bool | None = None,
    ssh: str | None = None,
    python: str | None = None,
) -> Generator[Any, None, None]:
    """Calls `function` with each item, in other processes, and yields the results.

    The work starts when the first result is asked for. Closing the iterator ends it.

    Args:
        function: Any callable. A class is instantiated once in each process, and that instance is
            called.
        items: Any iterable of picklable objects. A thread reads it, a little ahead of the work.
        jobs: How many processes work on each machine. The default is one for each core.
        on: The ssh hosts to work on, each as "HOST" or "SLOTS/HOST". ":" is this machine.
        batch: The function gets a list of up to this many items, and returns as many results.
            The list is shorter if items come slowly, or take more than about 4 MiB together.
        tries: How many runs a failing item gets in all.
        timeout: The seconds after which a call is ended, and its item fails with a `JobError`.
            Loading does not count.
        ordered: Whether results come in the order of the items, and not as soon as they can.
        errors: Whether a failed item's exception is raised, or returned in place of its result.
        progress: Whether to show a bar. The default is to do so in a terminal or a notebook.
        ssh: The command to use in place of ssh, such as "ssh -p 2222". FANPIPE_SSH sets it too.
        python: The interpreter on the hosts. The default is "python3".
    """
    # Every worker imports this module too, and should not pay for these.
    from ._call import Call

    if not callable(function):
        raise TypeError(f"function must be callable, but its type is {type(function).__name__}")
    if errors not in ("raise", "return"):
        raise ValueError(f'errors must be "raise" or "return", not {errors!r}')
    for name, count in (("jobs", jobs), ("batch", batch), ("tries", tries)):
        if count is not None and not hasattr(count, "__index__"):
            raise TypeError(f"{name} must be a whole number, not {count!r}")
        if count is not None and index(count) < 1:
            raise ValueError(f"{name} must be at least 1, not {count}")
    if timeout is not None and not 0 < timeout < math.inf:
        raise ValueError(f"timeout must be a number of seconds above 0, not {timeout}")
    hosts = on if on is None or isinstance(on, str) else ",".join(on)
    if hosts == "":
        raise ValueError("on names no host")

    flags = {
        "on": hosts,
        "ssh": ssh,
        "python": python or "python3",
        "timeout": None if timeout is None else f"{math.ceil(timeout * 1000)}ms",
    }
    call = Call(function, items, jobs=jobs, batch=batch, tries=tries, flags=flags)
    return call.results(ordered=ordered, raises=errors == "raise", progress=progress)
