"""Start the `ppe` command. It stands outside the package, so as to run before any slow import."""

import atexit
import gc
import os
import signal
import sys


def main() -> None:
    on_interrupt = signal.getsignal(signal.SIGINT)
    if on_interrupt is signal.default_int_handler:
        # An extension module would turn a KeyboardInterrupt into an ImportError.
        signal.signal(signal.SIGINT, lambda *_: os._exit(128 + signal.SIGINT))
    # Imports make no garbage, yet looking for it takes a fifth of a fit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    from ppe_framework import cli

    cli.app.load(sys.argv[1:2])
    signal.signal(signal.SIGINT, on_interrupt)
    cli.main()
