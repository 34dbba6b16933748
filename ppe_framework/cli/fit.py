"""`ppe fit`: from a data file and a formula to a checked distribution."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

import ppe_framework as ppe
from ppe_framework.cli import arguments
from ppe_framework.cli.terminal import complain, note, say, say_json
from ppe_framework.config.calls import Choice, create_estimator, read_distribution, read_model
from ppe_framework.config.recipe import Recipe, Usage
from ppe_framework.estimation.estimate import estimate_quietly
from ppe_framework.tables import list_tables, load_table

MEMBERS = (
    *("method", "meaning", "names", "best", "mean", "median", "std", "cov", "corr", "dof"),
    *("seed", "uses_prior", "linear_holds", "evaluations", "options", "versions"),
)
# The library's remedies, as one types them here.
REMEDIES = {
    "ppe.noise.Poisson()": "--noise poisson",
    "ppe.noise.Gaussian(0.1)": "--sigma 0.1",
    "start= or bounds=": "--start or --bound",
    "use fixed=": "use --fix",
    "Raise max_evaluations": "Raise --option max_evaluations=N",
    " The draws so far are in this error's result.": "",
}


def _option(metavar: str, help: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help)


Text: TypeAlias = str | None
Texts: TypeAlias = list[str] | None


def fit(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A table, or - for standard input.")],
    model: Annotated[str, _option("FORMULA", 'The model, such as "a*exp(-k*x)".')],
    x: Annotated[Text, _option("COL", "The column of x, by name or number from 1.", "--x")] = None,
    y: Annotated[Text, _option("COL", "The column of y. The default is the second.", "--y")] = None,
    sigma: Annotated[Text, _option("COL|NUMBER", "Uncertainty of y; else estimated.")] = None,
    x_sigma: Annotated[Text, _option("COL|NUMBER", "Uncertainty of x.")] = None,
    noise: Annotated[Text, _option("NAME", "A noise model, such as poisson.")] = None,
    start: Annotated[Texts, _option("NAME=VALUE", "A start. Repeat it for others.")] = None,
    bound: Annotated[Texts, _option("NAME=LOW:HIGH", "Bounds; k=0: has no upper one.")] = None,
    fix: Annotated[Texts, _option("NAME=VALUE", "Hold a parameter at a value.")] = None,
    prior: Annotated[Texts, _option("NAME=DIST", 'As in "k=lognorm(1, scale=0.3)".')] = None,
    default_prior: Annotated[str, _option("NAME", "For the rest: jeffreys or flat.")] = "jeffreys",
    estimator: Annotated[str, _option("NAME", "The method; see ppe list.")] = "auto",
    solver: Annotated[Text, _option("NAME", "The estimator's least-squares solver.")] = None,
    option: Annotated[Texts, _option("KEY=VALUE", "An option of the estimator.")] = None,
    draws: Annotated[int, _option("N", "How many draws.")] = 4000,
    seed: Annotated[int | None, _option("N", "The same seed gives the same result.")] = None,
    max_seconds: Annotated[float | None, _option("S", "Give up after this time.")] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Print every check.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    save: Annotated[Path | None, _option("R.nc", "Save the result, for ppe.load.")] = None,
    report: Annotated[Path | None, _option("R.html", "Write a report with plots.")] = None,
    drop_missing: Annotated[
        bool, typer.Option("--drop-missing", help="Leave out rows with a gap, and count them.")
    ] = False,
    decimal: Annotated[Text, _option("MARK", "The decimal mark: . or ,")] = None,
    delimiter: Annotated[Text, _option("SIGN", "One character, tab or space.")] = None,
    header: Annotated[int | None, _option("LINE", "The line of the names; 0 for none.")] = None,
    sheet: Annotated[Text, _option("NAME", "The sheet of a workbook.")] = None,
    table: Annotated[int | None, _option("N", "Which of a file's tables; see ppe tables.")] = None,
    totals: Annotated[int | None, _option("N", "How many closing rows are not data.")] = None,
    encoding: Annotated[Text, _option("CODEC", "The text's encoding, such as cp1251.")] = None,
) -> None:
    """Fit a formula to a data file. Columns' names and x are data; other names are parameters."""
    arguments.require_writable({"--save": save, "--report": report}, data)
    # A backend may print, and standard output is for the answer alone.
    with redirect_stdout(sys.stderr), _remedies_as_options():
        method = _estimator(estimator, solver, option)
        formula = read_model(model)
        form = {"decimal": decimal, "delimiter": delimiter, "header": header, "encoding": encoding}
        loaded = load_table(data, sheet=sheet, table=table, totals=totals, **form)
        of_y, of_x = arguments.noises(noise, sigma, x_sigma, loaded)
        problem, usage = Recipe(
            model=formula,
            x=x,
            y=y,
            noise=of_y,
            x_noise=of_x,
            start=arguments.by_name("--start", start, arguments.number),
            bounds=arguments.by_name("--bound", bound, arguments.limits),
            fixed=arguments.by_name("--fix", fix, arguments.number),
            prior=arguments.by_name("--prior", prior, read_distribution),
            default_prior=default_prior,
            drop_missing=drop_missing,
        ).build(loaded)
        for flag, text in (("--sigma", sigma), ("--x-sigma", x_sigma)):
            arguments.refuse_if_column(flag, text, loaded, [*usage.columns.values(), loaded.index])
        try:
            result = estimate_quietly(
                problem, method, draws=draws, seed=seed, max_seconds=max_seconds
            )
        except ppe.Error:
            note(usage)  # the wrong columns are a likely cause
            raise
    try:
        if save:
            result.save(save)
        if report:
            result.report(report, source=str(usage))
    finally:
        _show(result, usage, as_json, verbose)


def tables(data: Annotated[str, typer.Argument(metavar="DATA")]) -> None:
    """List the tables in a data file, with their numbers for ppe fit --table."""
    say("\n".join(f"{n}: {text}" for n, text in list_tables(data).items()) or "There are none.")


def _estimator(name: str, solver: str | None, texts: list[str] | None) -> Any:
    if "(" in name:
        raise ppe.InputError("--estimator takes a name. Give its options as --option KEY=VALUE.")
    options = arguments.by_name("--option", texts, arguments.setting)
    inner = {key[7:]: options.pop(key) for key in list(options) if key.startswith("solver.")}
    solver = solver or options.pop("solver", None)
    if inner and not solver:
        raise ppe.InputError(f"--option solver.{next(iter(inner))} needs --solver, to say whose.")
    if solver:
        options["solver"] = {"name": solver, **inner} if inner else solver
        if name == "auto" and not hasattr(ppe.estimator(name), "solver"):
            raise ppe.InputError("auto takes no solver. Add --estimator linear, or one that does.")
    return create_estimator(Choice(name, options))


@contextmanager
def _remedies_as_options() -> Iterator[None]:
    try:
        yield
    except ppe.Error as error:
        for python, shell in REMEDIES.items():
            error.args = (str(error).replace(python, shell),)
        raise


def _show(result: ppe.Result, usage: Usage, as_json: bool, verbose: bool) -> None:
    if not as_json:
        return say(f"{usage}\n{result.explain() if verbose else result}")
    say_json(
        {member: getattr(result, member) for member in MEMBERS}
        | {"interval": result.interval(), "data": asdict(usage)}
        | {"checks": {name: asdict(check) for name, check in result.checks.items()}}
    )
    note(usage)
    for check in result.checks.values():
        if not check.passed:
            complain(check.message, "Warning")
