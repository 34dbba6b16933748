"""A progress bar for long runs, on a terminal or in a notebook, and never in a pipe."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta

PATIENCE = 1.0  # seconds before a bar appears: sooner, it would flicker in every quick fit

Show = Callable[[str, float], None]

_one_bar = threading.Lock()  # the outermost run shows its bar, and those inside it keep quiet


@dataclass
class _Phase:
    """Its `share` is reported, or else that of the `expected` calls that are `made`."""

    description: str
    expected: int
    began: float
    made: int = 0
    share: float = 0.0


class _Bar:
    """It shows the last of its `phases`, and takes further ones while it `is_open`."""

    def __init__(self, stack: ExitStack) -> None:
        self.phases: list[_Phase] = []
        self.calls, self.is_open, self._stack = 0, True, stack
        self._show: Show | None = None

    def report(self, share: float) -> None:
        phase, now = self.phases[-1], time.monotonic()
        phase.share = share
        if now - self.phases[0].began <= PATIENCE:
            return
        if self._show is None:
            self._show = self._stack.enter_context(
                _in_notebook() if _is_notebook() else _in_terminal()
            )
        text = phase.description + (f": {self.calls:,} calls" if self.calls else "")
        if 0 < share < 1 and (left := round((now - phase.began) * (1 - share) / share)):
            text += f", about {timedelta(seconds=left)} left"
        self._show(text, share)


_bar: ContextVar[_Bar | None] = ContextVar("bar", default=None)


@contextmanager
def progress(
    description: str, calls: int = 0, has_phases: bool = False
) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the share of the work that is done, from 0 to 1.

    Work that is a known number of `calls` of a slow model need not call it. In work that
    `has_phases`, the bar shows each `progress` inside it in turn.
    """
    with ExitStack() as stack:
        if not (bar := _bar.get()) and _is_watched() and _one_bar.acquire(blocking=False):
            stack.callback(_one_bar.release)
            stack.callback(_bar.reset, _bar.set(bar := _Bar(stack)))
        if not (bar and bar.is_open):
            yield lambda share: None
            return
        bar.phases.append(_Phase(description, calls, time.monotonic()))
        bar.is_open = has_phases
        try:
            yield bar.report
        finally:
            bar.phases.pop()
            bar.is_open = True


def count_call() -> None:
    """Note one call of a model that takes one point at a time."""
    if bar := _bar.get():
        phase = bar.phases[-1]
        bar.calls, phase.made = bar.calls + 1, phase.made + 1
        bar.report(min(phase.made / phase.expected, 1) if phase.expected else phase.share)


def _is_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def _is_watched() -> bool:
    return _is_notebook() or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def _in_terminal() -> Iterator[Show]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1, visible=False)

        def show(text: str, share: float) -> None:
            is_new = not bar.tasks[0].visible
            bar.update(task, description=text, completed=share, visible=True, refresh=is_new)

        yield show


@contextmanager
def _in_notebook() -> Iterator[Show]:
    """Plain HTML, as Rich's own bar needs ipywidgets there."""
    from html import escape

    display = sys.modules["IPython"].display
    handle, due = display.display(display.HTML(""), display_id=True), 0.0

    def show(text: str, share: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due, percent = time.monotonic() + 0.1, int(100 * share)
            bar = f'<progress max="100" value="{percent}"></progress>'
            handle.update(display.HTML(f"{escape(text)} {bar} {percent}%"))

    try:
        yield show
    finally:
        handle.update(display.HTML(""))
