"""The `ppe` command. This module imports little, so that Ctrl-C is answered from the start."""

import atexit
import gc
import io
import os
import signal
import sys
from importlib import import_module

INTERRUPTED = 130  # as Typer answers too


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit. Without `arguments`, the process is the command's own to set up."""
    on_interrupt = signal.getsignal(signal.SIGINT)
    takes_signal = arguments is None and on_interrupt is signal.default_int_handler
    if takes_signal:  # an extension module would turn a KeyboardInterrupt into an ImportError
        signal.signal(signal.SIGINT, lambda *_: os._exit(INTERRUPTED))
    if arguments is None:
        arguments = sys.argv[1:]
        _set_up_process()
    commands = import_module(f"{__name__}.app")
    app = commands.load(arguments[:1])
    try:
        if takes_signal:
            signal.signal(signal.SIGINT, on_interrupt)
        commands.run(app, arguments)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _set_up_process() -> None:
    # Imports make no garbage, yet looking for it takes a fifth of a fit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
