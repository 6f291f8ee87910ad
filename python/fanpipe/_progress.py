"""The progress bar, and the workers' messages that must not run into it."""

import importlib.util
import sys
from typing import Any, Optional


class Bar:
    """It shows only if it is wanted. tqdm is imported only then, as that takes a while."""

    def __init__(self, is_wanted: Optional[bool], total: Optional[int]) -> None:
        self._bar: Any = None
        in_notebook = _is_in_notebook()
        if is_wanted is None:
            is_wanted = in_notebook or (sys.stderr is not None and sys.stderr.isatty())
        if is_wanted:
            # tqdm.auto would choose in the same way, but with a warning.
            has_widgets = in_notebook and importlib.util.find_spec("ipywidgets")
            tqdm = importlib.import_module("tqdm.notebook" if has_widgets else "tqdm").tqdm
            # Quick items must not make it skip the updates of slow ones.
            self._bar = tqdm(total=total, miniters=1)

    def __enter__(self) -> "Bar":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def add(self, count: int) -> None:
        if self._bar is not None:
            self._bar.update(count)

    def write(self, text: str) -> None:
        if self._bar is None:
            sys.stderr.write(text)
        else:
            self._bar.write(text, file=sys.stderr, end="")
        sys.stderr.flush()


def _is_in_notebook() -> bool:
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return get_shell is not None and hasattr(get_shell(), "kernel")
