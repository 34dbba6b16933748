"""The `ppe` command."""

import io
import sys

from ppe_framework.cli import app

INTERRUPTED = 130  # as Typer answers too


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit. Without `arguments`, the process is the command's own to set up."""
    if arguments is None:
        arguments = sys.argv[1:]
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
    try:
        app.run(app.load(arguments[:1]), arguments)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
