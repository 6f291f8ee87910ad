"""`python -m fanpipe MODULE:FUNCTION`"""

import argparse
import importlib
import os
import sys
import traceback
from collections.abc import Callable
from operator import attrgetter

from . import _ending, _exchange, _streams
from ._errors import describe


def load(
    target: str, parser: argparse.ArgumentParser, streams: _streams.Streams
) -> Callable[[str], object]:
    """Imports the function. An error inside its module keeps its traceback, or names its line."""
    module_name, _, name = target.partition(":")
    if not all(module_name.split(".")) or not name or "/" in module_name:
        parser.error(f"expected MODULE:FUNCTION, such as score:predict, but got {target!r}")
    if module_name.endswith(".py") and os.path.isfile(module_name):
        parser.error(f"name the module without .py: {module_name[:-3]}:{name}")
    # Python leaves the working folder out under -I, -P and PYTHONSAFEPATH.
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            place = traceback.extract_tb(error.__traceback__)[-1]
            _streams.refuse(streams, f"{describe(error)} ({place.filename}, line {place.lineno})")
        parser.error(f"no module {module_name!r} is in {os.getcwd()} or on Python's path")
    try:
        function: Callable[[str], object] = attrgetter(name)(module)
    except AttributeError:
        parser.error(f"{module!r} has no function {name!r}")
    if not callable(function):
        parser.error(f"{target} is not a function: its type is {type(function).__name__}")
    return function


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m fanpipe",
        description="Calls a function with each job. Run it under `fanpipe-consumer --persistent`.",
    )
    parser.add_argument("target", metavar="MODULE:FUNCTION", help="for example, score:predict")
    target = parser.parse_args().target
    # Before the import, which may print or read.
    streams = _streams.take()
    with _ending.despite_threads():
        try:
            _exchange.run(load(target, parser, streams), streams)
        except KeyboardInterrupt:
            sys.exit(130)
    if not _ending.run_exit_handlers():
        sys.exit(1)


if __name__ == "__main__":
    main()
