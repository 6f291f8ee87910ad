"""What each slot is sent before its first item, and how it makes itself at home with that."""

import binascii
import contextlib
import os
import pickle
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
)


class Sources(NamedTuple):
    """Python files, by their paths below a folder that is on the caller's `sys.path`."""

    folder: str
    files: dict[str, bytes]


class Setup(NamedTuple):
    function: bytes
    tries: int
    argv: list[str]
    path: list[str]
    working_folder: str
    sources: list[Sources]
    """For other hosts: cloudpickle's, and then the function's own if it is not from a library."""


def make(function: Callable[..., Any], pickled: bytes, tries: int, is_local: bool) -> bytes:
    """The setup as text, which is how the engine passes it to its workers."""
    modules = [] if is_local else ["cloudpickle", *_own_module(function)]
    sources = [_read_sources(name) for name in modules]
    path = [os.fspath(folder) for folder in sys.path]
    setup = Setup(pickled, tries, sys.argv, path, "" if is_local else os.getcwd(), sources)
    return binascii.b2a_base64(pickle.dumps(setup))


def apply(text: bytes, modules_folder: str) -> Setup:
    """`modules_folder` is the worker's private folder if this is another host, or else empty."""
    setup: Setup = pickle.loads(binascii.a2b_base64(text))
    _share_cores()
    sys.argv = setup.argv
    if not modules_folder:
        sys.path[:] = setup.path
        return setup
    with contextlib.suppress(OSError):
        os.chdir(setup.working_folder)
    sys.path.insert(1, os.getcwd())
    for index, sources in enumerate(setup.sources):
        # In its own place, the function's file finds the files beside it.
        if index > 0 and _are_in_place(sources):
            sys.path.insert(1, sources.folder)
        else:
            _write_sources(sources, modules_folder)
    # The folder's listing was cached when this package was imported from it.
    sys.path_importer_cache.pop(modules_folder, None)
    return setup


def cores() -> int:
    allowed = getattr(os, "sched_getaffinity", None)
    return len(allowed(0)) if allowed else os.cpu_count() or 1


def _share_cores() -> None:
    share = max(1, cores() // int(os.environ["FANPIPE_SLOTS"]))
    # The other libraries follow OpenMP's count, unless they have one of their own.
    if not os.environ.get("OMP_NUM_THREADS"):
        os.environ.update({name: os.environ.get(name) or str(share) for name in THREAD_COUNTS})


def _own_module(function: Any) -> list[str]:
    """The function's top-level module, if that is the user's and can be imported."""
    import functools
    import sysconfig

    while isinstance(function, functools.partial):
        function = function.func
    name = (getattr(function, "__module__", None) or "__main__").partition(".")[0]
    paths = list(_files_of(name).values())
    standard = os.path.join(sysconfig.get_path("stdlib"), "")
    is_library = any(path.startswith(standard) or "-packages/" in path for path in paths)
    return [name] if paths and not is_library and name != "__main__" else []


def _files_of(top: str) -> dict[str, str]:
    """The files of a module, or of the loaded modules in a package, by their paths for `import`."""
    files = {}
    for name, module in sys.modules.copy().items():
        path = getattr(module, "__file__", None) if name.partition(".")[0] == top else None
        if path and path.endswith(".py"):
            ending = "/__init__.py" if hasattr(module, "__path__") else ".py"
            files[name.replace(".", "/") + ending] = os.path.abspath(path)
    return files


def _read_sources(top: str) -> Sources:
    folder, files = "", {}
    for name, path in _files_of(top).items():
        folder = path.removesuffix(name)
        with open(path, "rb") as file:
            files[name] = file.read()
    return Sources(folder, files)


def _are_in_place(sources: Sources) -> bool:
    try:
        for name, content in sources.files.items():
            with open(os.path.join(sources.folder, name), "rb") as file:
                if file.read() != content:
                    return False
    except OSError:
        return False
    return True


def _write_sources(sources: Sources, folder: str) -> None:
    for name, content in sources.files.items():
        path = os.path.join(folder, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        # Another slot may be importing the file, so it gets its name only when it is whole.
        with open(partial := f"{path}.{os.getpid()}", "wb") as file:
            file.write(content)
        os.replace(partial, path)
