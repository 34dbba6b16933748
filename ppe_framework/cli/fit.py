"""`ppe fit`: from data files and a model to a checked distribution."""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import ppe_framework as ppe
from ppe_framework.cli import arguments, outputs
from ppe_framework.cli.one_fit import OneFit
from ppe_framework.cli.options import (
    AsJson,
    Count,
    Data,
    Draws,
    Method,
    Plot,
    Seed,
    Statement,
    Text,
    Texts,
    flag,
    option,
    stating_a_problem,
)
from ppe_framework.cli.terminal import note, remedies_as_options, say, say_json
from ppe_framework.config.calls import read_model
from ppe_framework.config.selection import Usage
from ppe_framework.estimation.estimate import estimate_quietly
from ppe_framework.tables import list_tables

if TYPE_CHECKING:  # one fit should not wait for the code for many, with its process pools
    from ppe_framework.cli.many_fits import ManyFits


@stating_a_problem
def fit(
    *,
    data: Annotated[
        list[str], typer.Argument(metavar="DATA...", help="Tables, or - for standard input.")
    ],
    model: Annotated[str, option("MODEL", 'A formula, "gaussian + polynomial", or an ODE.')],
    noise: Annotated[Text, option("NAME", "A noise model, such as poisson.")] = None,
    statement: Statement,
    estimator: Method = "auto",
    solver: Annotated[Text, option("NAME", "The estimator's least-squares solver.")] = None,
    setting: Annotated[Texts, option("KEY=VALUE", "An option of the method.", "--option")] = None,
    draws: Draws = 4000,
    seed: Seed = None,
    max_seconds: Annotated[float | None, option("S", "Give up after this time.")] = None,
    workers: Annotated[Count, option("N", "Fit many data sets in N processes.")] = None,
    derive: Annotated[Texts, option("NAME=FORMULA", "A function of the parameters.")] = None,
    invert: Annotated[Texts, option("Y", 'The x that gave a reading, or "Y Y" repeats.')] = None,
    budget: Annotated[bool, flag("--budget", "Print the uncertainty budgets.")] = False,
    verbose: Annotated[bool, flag("--verbose", "Print every check.")] = False,
    as_json: AsJson = False,
    save: Annotated[Path | None, option("R.nc", "Save the result, for ppe.load.")] = None,
    report: Annotated[Path | None, option("R.html", "Write a report with plots.")] = None,
    plot: Plot = None,
    xscale: Annotated[Text, option("linear|log", "The plot's x axis.")] = None,
    yscale: Annotated[Text, option("linear|log", "The plot's y axis.")] = None,
) -> None:
    """Fit a model to a data file, or to each of several, or to each data set in one."""
    files, out = arguments.files(data), statement.output
    written = {"--save": save, "--report": report, "--plot": plot, "--table": out}
    outputs.require_writable(written, files)
    wanted = arguments.Wanted.read(derive, invert)
    scales = arguments.scale("--xscale", xscale), arguments.scale("--yscale", yscale)
    settings: dict[str, Any] = {"draws": draws, "seed": seed, "max_seconds": max_seconds}
    # A backend may print, and standard output is for the answer alone.
    with redirect_stdout(sys.stderr), remedies_as_options():
        recipe, is_several = statement.recipe(read_model(model), noise), files[1:] or files != data
        is_many = bool(is_several or recipe.by is not None) and not recipe.ties_sets
        settings |= arguments.method(estimator, solver, setting, is_many)
        if is_many:
            from ppe_framework.cli.many_fits import fit_each

            single = {"--budget": budget, "--report": report}
            _refuse_for_many(single | {"--xscale": xscale, "--yscale": yscale})
        if is_several:
            from ppe_framework.cli.many_fits import gather

            selection = gather(files, recipe, statement)
        else:
            selection = recipe.select(table := statement.load(files[0]))
            statement.require_clear(table, selection.usage)
        if is_many:
            fits = fit_each(recipe, selection, wanted, workers, settings)
        else:
            problem = recipe.problem(selection)
            try:
                found = OneFit(estimate_quietly(problem, **settings), selection.usage)
            except ppe.Error:
                note(selection.usage)  # the wrong columns are a likely cause
                raise
    if is_many:
        return _deliver_many(fits, selection.usage, written, as_json)
    try:
        if save:
            found.result.save(save)
        with remedies_as_options():
            found.compute(wanted, bool(recipe.local))
        outputs.write_table(out, found.table)
        outputs.write_plot(plot, lambda: found.figure(*scales))
        if report:
            found.report(report)
    finally:
        if as_json:
            found.show_json(budget=budget)
        else:
            found.show(verbose=verbose, budget=budget)


def tables(data: Data) -> None:
    """List the tables in a data file, with their numbers for ppe fit --table."""
    say("\n".join(f"{n}: {text}" for n, text in list_tables(data).items()) or "There are none.")


def _refuse_for_many(given: dict[str, Any]) -> None:
    for name in (name for name, value in given.items() if value):
        raise ppe.InputError(
            f"{name} is for one fit, and these are many. Fit one file, or tie the data sets "
            "together with --local or --random."
        )


def _deliver_many(
    many: "ManyFits", usage: Usage, written: dict[str, Path | None], as_json: bool
) -> None:
    fits = many.fits
    try:
        if save := written["--save"]:
            fits.save(save)
        outputs.write_table(written["--table"], lambda: many.table.reset_index())
        outputs.write_plot(None if many.stop else written["--plot"], fits.plot_fits)
    finally:
        if as_json:
            members = {name: getattr(fits, name) for name in ("method", "seed", "names")}
            say_json(members | {"sets": many.table.to_dict("index"), "data": asdict(usage)})
            note(usage)
        else:
            say(f"{usage}\n{many}")
    if many.stop:
        raise many.stop
    if not fits.ok.any():
        raise ppe.Error("No data set has an answer.")
