"""A progress bar for long runs, on a terminal or in a notebook, and never in a pipe."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

PATIENCE = 1.0  # seconds before a bar appears: sooner, it would flicker in every quick fit

_one_bar = threading.Lock()  # the outermost run shows its bar, and those inside it keep quiet


@contextmanager
def progress(description: str) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the share of the work that is done, from 0 to 1."""
    with ExitStack() as stack:
        if not _is_watched() or not _one_bar.acquire(blocking=False):
            yield lambda share: None
            return
        stack.callback(_one_bar.release)
        began = time.monotonic()
        show: Callable[[float], None] | None = None

        def report(share: float) -> None:
            nonlocal show
            if show is None and time.monotonic() - began > PATIENCE:
                bar = _in_notebook if _is_notebook() else _in_terminal
                show = stack.enter_context(bar(description))
            if show:
                show(share)

        yield report


def _is_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def _is_watched() -> bool:
    return _is_notebook() or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def _in_terminal(description: str) -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(description), total=1)
        yield lambda share: bar.update(task, completed=share)


@contextmanager
def _in_notebook(description: str) -> Iterator[Callable[[float], None]]:
    """Plain HTML, as Rich's own bar needs ipywidgets there."""
    from html import escape

    display = sys.modules["IPython"].display
    handle, shown = display.display(display.HTML(""), display_id=True), -1

    def show(share: float) -> None:
        nonlocal shown
        if int(100 * share) != shown:
            shown = int(100 * share)
            bar = f'<progress max="100" value="{shown}"></progress>'
            handle.update(display.HTML(f"{escape(description)} {bar} {shown}%"))

    try:
        yield show
    finally:
        handle.update(display.HTML(""))
