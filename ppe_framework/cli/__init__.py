"""The `ppe` command. Each subcommand is a module, whose function is registered here."""

import io
import os
import sys
import warnings
from typing import Annotated

import typer

import ppe_framework as ppe
from ppe_framework.cli import check, fit, listing, new_plugin, run
from ppe_framework.cli.terminal import complain

NO_ANSWER, BAD_INPUT, INTERRUPTED = 1, 2, 130

# Plain help and usage errors, as Rich would read a user's "[red]" as markup.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command("fit")(fit.fit)
app.command("run")(run.run)
app.command("list")(listing.list_plugins)
app.command("new-plugin")(new_plugin.new_plugin)
app.command("check")(check.check)


@app.callback(invoke_without_command=True)
def _root(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Parameter estimation under uncertainty: one model, every method, checked."""
    if version:
        print(f"ppe {ppe.__version__}")
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit. An error is one message, unless PPE_TRACEBACK is set."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: complain(str(message), "Warning")
            app(arguments, prog_name="ppe")
    except Exception as error:
        if os.environ.get("PPE_TRACEBACK"):
            raise
        if getattr(error, "interrupted", False):
            sys.exit(INTERRUPTED)
        message = " ".join([str(error), *getattr(error, "__notes__", ())])
        if not isinstance(error, ppe.Error | OSError):
            message = f"{type(error).__name__}: {message} (For details, set PPE_TRACEBACK=1.)"
        complain(message)
        is_bad_input = isinstance(error, ppe.InputError | ppe.PluginError | OSError)
        sys.exit(BAD_INPUT if is_bad_input else NO_ANSWER)
