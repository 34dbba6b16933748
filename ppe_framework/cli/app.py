"""Each subcommand is a module, whose function is registered here."""

import os
import sys
import warnings
from pkgutil import resolve_name
from typing import Annotated

import typer

import ppe_framework as ppe
from ppe_framework.cli.outputs import as_command, note

NO_ANSWER, BAD_INPUT = 1, 2  # exit statuses
COMMANDS = {
    "fit": "fit:fit",
    "choose": "choose:choose",
    "tables": "fit:tables",
    "run": "run:run",
    "list": "listing:list_plugins",
    "new-plugin": "new_plugin:new_plugin",
    "check": "check:check",
}


def load(chosen: list[str]) -> typer.Typer:
    """Only the chosen command is imported, or all if there is none."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,  # which would read a user's "[red]" as markup
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(invoke_without_command=True)(_root)
    for name in COMMANDS.keys() & chosen or COMMANDS:
        app.command(name)(resolve_name(f"{__package__}.{COMMANDS[name]}"))
    return app


def _root(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Parameter estimation under uncertainty: one model, every method, checked."""
    if version:
        print(f"ppe {ppe.__version__}")
        raise typer.Exit


def run(app: typer.Typer, arguments: list[str]) -> None:
    """Run a command and exit. An error is one message, unless PPE_TRACEBACK is set."""
    path = list(sys.path)  # a study adds the folder of its model
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: note(f"Warning: {message}")
            # Calling the app itself would replace sys.excepthook.
            typer.main.get_command(app)(arguments, prog_name="ppe")
    except Exception as error:  # a user sees no traceback, whoever is at fault
        if os.environ.get("PPE_TRACEBACK"):
            raise
        message = " ".join([as_command(error), *getattr(error, "__notes__", ())])
        if not isinstance(error, ppe.Error | OSError):
            message = f"{type(error).__name__}: {message} (For details, set PPE_TRACEBACK=1.)"
        note(f"Error: {message}")
        is_bad_input = isinstance(error, ppe.InputError | ppe.PluginError | OSError)
        sys.exit(BAD_INPUT if is_bad_input else NO_ANSWER)
    finally:
        sys.path[:] = path
