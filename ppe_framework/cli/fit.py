"""`ppe fit`: from data files and a model to a checked distribution."""

from pathlib import Path
from typing import Annotated, Any

import typer

import ppe_framework as ppe
from ppe_framework.cli import arguments
from ppe_framework.cli.one_fit import fit_one
from ppe_framework.cli.options import (
    AsJson,
    Count,
    Data,
    Draws,
    Method,
    Plot,
    ProblemOptions,
    Seed,
    Text,
    Texts,
    flag,
    option,
    stating_a_problem,
)
from ppe_framework.cli.outputs import Outputs, aside, say
from ppe_framework.cli.workers import executor_for
from ppe_framework.config.problem_files import read_problem_file, reader_for
from ppe_framework.config.selection import Usage
from ppe_framework.tables import list_tables


@stating_a_problem
def fit(
    *,
    data: Annotated[
        list[str], typer.Argument(metavar="DATA...", help="Tables, or - for standard input.")
    ],
    model: Annotated[
        Text, option("MODEL", 'A formula, "gaussian + polynomial", or an ODE.')
    ] = None,
    noise: Annotated[Text, option("NAME", "A noise model, such as poisson.")] = None,
    statement: ProblemOptions,
    estimator: Method = "auto",
    solver: Annotated[Text, option("NAME", "The least-squares solver.")] = None,
    search: Annotated[Text, option("NAME", "The search for the best optimum.")] = None,
    setting: Annotated[Texts, option("KEY=VALUE", "An option of the method.", "--option")] = None,
    draws: Draws = None,
    seed: Seed = None,
    max_seconds: Annotated[float | None, option("S", "Give up after this time.")] = None,
    workers: Annotated[
        Count, option("N", "Call a slow model, or fit sets, in N processes.")
    ] = None,
    scheduler: Annotated[Text, option("ADDRESS", "The same, on this Dask cluster.")] = None,
    checkpoint: Annotated[Path | None, option("DIR", "Keep the work here, to resume it.")] = None,
    derive: Annotated[Texts, option("NAME=FORMULA", "A function of the parameters.")] = None,
    invert: Annotated[Texts, option("[NAME=]Y", 'The x of a reading, or of repeats "Y Y".')] = None,
    inputs: Annotated[Texts, option("NAME=DIST", "A further input of --derive.", "--input")] = None,
    level: Annotated[float, option("P", "The probability of each interval.")] = 0.95,
    side: Annotated[str, option("both|upper|lower", "For one-sided limits.")] = "both",
    budget: Annotated[bool, flag("--budget", "Print the uncertainty budgets.")] = False,
    verbose: Annotated[bool, flag("--verbose", "Print every check.")] = False,
    as_json: AsJson = False,
    save: Annotated[Path | None, option("R.nc", "Save the result, for ppe.load.")] = None,
    report: Annotated[Path | None, option("R.html", "Write a report with plots.")] = None,
    plot: Plot = None,
    xscale: Annotated[Text, option("linear|log", "The plot's x axis.")] = None,
    yscale: Annotated[Text, option("linear|log", "The plot's y axis.")] = None,
) -> None:
    """Fit a model to a data file, or to each of several, or to each data set in one.

    A file that states a whole problem needs no --model, if the plugin that reads it is installed.
    """
    files = arguments.files(data)
    scales = arguments.scale("--xscale", xscale), arguments.scale("--yscale", yscale)
    outputs = Outputs(statement.output, plot, as_json, save, report, budget, verbose, *scales)
    outputs.require_writable(files)
    wanted = arguments.Derivations.read(derive, invert, inputs, level, side)
    settings: dict[str, Any] = {"seed": seed, "max_seconds": max_seconds, "checkpoint": checkpoint}
    settings |= {} if draws is None else {"draws": draws}
    with aside():
        settings |= arguments.method(estimator, setting, solver=solver, search=search)
        problem: ppe.Problem | None
        if model is None:
            problem, usage = _whole_problem(files, noise, statement)
        else:
            recipe = statement.recipe(model, noise)
            if is_several := len(files) > 1 or files != data:
                selection = statement.select_all(recipe, files)
            else:
                selection = statement.select(recipe, files[0])
            is_many = (is_several or recipe.by is not None) and not recipe.ties_sets
            problem, usage = None if is_many else recipe.problem(selection), selection.usage
    with executor_for(workers, scheduler) as settings["executor"]:
        if problem:
            return fit_one(problem, usage, settings, wanted, outputs)
        from ppe_framework.cli.many_fits import fit_each  # one fit need not wait for its imports

        fit_each(recipe, selection, settings, wanted, outputs)


def _whole_problem(
    files: list[str], noise: str | None, statement: ProblemOptions
) -> tuple[ppe.Problem, Usage]:
    """The one that a file states, with the settings that were given for its parameters."""
    if files[1:] or not reader_for(path := Path(files[0])):
        raise ppe.InputError(
            "Missing option '--model'. It can be left out only for one file that states a whole "
            "problem, and whose plugin is installed: see ppe list reader."
        )
    defaults, allowed = vars(ProblemOptions()), {"start", "bound", "fix", "prior", "table"}
    given = {name for name, value in vars(statement).items() if value != defaults[name]}
    if refused := sorted(given - allowed) + (["noise"] if noise else []):
        name = refused[0].replace("_", "-")
        raise ppe.InputError(f"{path} states the whole problem. Leave out --{name}.")
    (problem, usage), recipe = read_problem_file(path), statement.recipe(None, None)
    stated = problem.arguments.given if problem.arguments else {}
    changes = {
        key: {**(stated.get(key) or {}), **own}
        for key in ("start", "bounds", "fixed", "prior")
        if (own := getattr(recipe, key))
    }
    return problem.replace(**changes) if changes else problem, usage


def tables(data: Data) -> None:
    """List the tables in a data file, with their numbers for ppe fit --table."""
    say("\n".join(f"{n}: {text}" for n, text in list_tables(data).items()) or "There are none.")
