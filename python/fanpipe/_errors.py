"""The package's exceptions, and short descriptions of other people's."""

import contextlib
from typing import Optional


class JobError(Exception):
    """A failure that is not the function's own exception, such as a crash or a timeout."""

    __module__ = "fanpipe"

    index: Optional[int] = None
    """The item's place in the input, counted from 0. It is `None` if the whole run has failed."""


class WorkerTraceback(Exception):
    """The cause of an exception that was raised in a worker. Its text is the traceback there."""


class NotPortable(Exception):
    """A value cannot pass between two processes. The caller makes a `JobError` of this."""


def describe(error: BaseException) -> str:
    """The type and the message."""
    description = type(error).__name__
    # An exception's own __str__ can fail too.
    with contextlib.suppress(Exception):
        if message := str(error):
            description += f": {message}"
    return description.encode(errors="backslashreplace").decode()
