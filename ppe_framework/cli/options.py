"""The options that state a problem, which `ppe fit` and `ppe choose` share."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

from ppe_framework.base.errors import InputError
from ppe_framework.base.progress import progress
from ppe_framework.cli import arguments
from ppe_framework.config.calls import read_distribution
from ppe_framework.config.equations import with_doses
from ppe_framework.config.likelihoods import LikelihoodRecipe, read_kind
from ppe_framework.config.recipe import Recipe, populations
from ppe_framework.config.selection import Selection, Usage, joined
from ppe_framework.tables import Table, load_table

Text: TypeAlias = str | None
Texts: TypeAlias = list[str] | None
Count: TypeAlias = int | None


def option(metavar: str, help: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help)


def flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


Data: TypeAlias = Annotated[str, typer.Argument(metavar="DATA", help="A table, or - for input.")]
Method: TypeAlias = Annotated[str, option("NAME", "The method; see ppe list.")]
Plot: TypeAlias = Annotated[Path | None, option("FIG.png", "Draw the fit, as PNG, PDF or SVG.")]
Draws: TypeAlias = Annotated[Count, option("N", "How many draws; by default 4,000.")]
Seed: TypeAlias = Annotated[Count, option("N", "The same seed gives the same result.")]
AsJson: TypeAlias = Annotated[bool, flag("--json", "Print one JSON object.")]


@dataclass(frozen=True, kw_only=True)
class ProblemOptions:
    x: Annotated[Text, option("COL", "The column of x, by name or number from 1.", "--x")] = None
    y: Annotated[Texts, option("COL", "The column of y. The default is the second.", "--y")] = None
    sigma: Annotated[Text, option("COL|NUMBER", "Uncertainty of y; else estimated.")] = None
    x_sigma: Annotated[Text, option("COL|NUMBER", "Uncertainty of x.")] = None
    kind: Annotated[
        Text, option("KIND", "With no curve: distribution, events or log-likelihood.", "--from")
    ] = None
    upper: Annotated[Text, option("COL", "In a sample, each value lies from x to this.")] = None
    censored: Annotated[Text, option("FORMULA", 'Rows above their x, as in "failed == 0".')] = None
    within: Annotated[Text, option("LOW:HIGH", "Where values or events could be seen.")] = None
    start: Annotated[Texts, option("NAME=VALUE", "A start. Repeat it for others.")] = None
    bound: Annotated[Texts, option("NAME=LOW:HIGH", "Bounds; k=0: has no upper one.")] = None
    fix: Annotated[Texts, option("NAME=VALUE", "Hold a parameter at a value.")] = None
    tie: Annotated[Texts, option("NAME=FORMULA", 'Tie it to others, as in "b=a + gap".')] = None
    where: Annotated[Text, option("FORMULA", 'The rows to fit, as in "2 < x < 10".')] = None
    prior: Annotated[Texts, option("NAME=DIST", 'As in "k=lognorm(1, scale=0.3)".')] = None
    default_prior: Annotated[str, option("NAME", "For the rest: jeffreys or flat.")] = "jeffreys"
    unit: Annotated[Texts, option("NAME=UNIT", "A unit for tables and axes, as in tau=ns.")] = None
    doses: Annotated[Text, option("FILE", "A table of doses, for an ODE.")] = None
    by: Annotated[Text, option("COL", "The column that labels each row's data set.")] = None
    local: Annotated[Texts, option("NAMES", "Free in each set; the rest are shared.")] = None
    random: Annotated[Texts, option("NAME", "Varies between sets: A, A=lognormal or a,b.")] = None
    drop_missing: Annotated[bool, flag("--drop-missing", "Leave out rows with a gap.")] = False
    decimal: Annotated[Text, option("MARK", "The decimal mark: . or ,")] = None
    delimiter: Annotated[Text, option("SIGN", "One character, tab or space.")] = None
    header: Annotated[Count, option("LINE", "The line of the names; 0 for none.")] = None
    sheet: Annotated[Text, option("NAME", "The sheet of a workbook.")] = None
    table: Annotated[
        Texts, option("OUT.csv|N", "Write the answers here. A number picks a table in DATA.")
    ] = None
    totals: Annotated[Count, option("N", "How many closing rows are not data.")] = None
    encoding: Annotated[Text, option("CODEC", "The text's encoding, such as cp1251.")] = None

    @property
    def output(self) -> Path | None:
        return arguments.table_and_output(self.table)[1]

    def require_clear(self, table: Table, usage: Usage) -> None:
        """A whole number could also be the place of a column of numbers that has no other role."""
        used = {*usage.columns.values(), table.index}
        for flag, text in (("--sigma", self.sigma), ("--x-sigma", self.x_sigma)):
            for number, name in enumerate(table.names, start=1):
                is_named = (text or "").strip() == str(number)
                if is_named and name not in used and table.holds_numbers(name):
                    raise InputError(
                        f"{flag} {text} could be a value or the column {name!r}. Write {number}.0 "
                        f"for the value, or '#{number}' for the column."
                    )

    def select(self, recipe: Recipe, file: str) -> Selection:
        selection = recipe.select(table := self.load(file))
        self.require_clear(table, selection.usage)
        return selection

    def select_all(self, recipe: Recipe, files: list[str]) -> Selection:
        """All the files as one long table. One that can't be read is among its `faults`."""
        if self.kind:
            raise InputError(f"--from {self.kind} takes one file.")
        parts: dict[str, Selection | str] = {}
        with progress(f"Reading {len(files):,} files") as report:
            for file in files:
                try:
                    parts[file] = self.select(recipe, file)
                except (InputError, OSError) as error:
                    parts[file] = str(error)
                report(len(parts) / len(files))
        return joined(parts)

    def load(self, data: str) -> Table:
        keys = ("decimal", "delimiter", "header", "sheet", "totals", "encoding")
        number, _ = arguments.table_and_output(self.table)
        return load_table(data, table=number, **{key: getattr(self, key) for key in keys})

    def recipe(self, model: str | None, noise: str | None) -> Recipe:
        of_y, of_x = arguments.noises(noise, self.sigma, self.x_sigma)
        own: dict[str, Any] = {"upper": self.upper, "censored": self.censored}
        own["within"] = self.within and _range(self.within)
        for name in (name for name, value in own.items() if value and not self.kind):
            raise InputError(f"--{name} needs --from distribution, or --from events.")
        make = partial(LikelihoodRecipe, kind=self.kind, **own) if self.kind else Recipe
        read = read_kind(self.kind)
        stated = None if model is None else read(model)
        return make(
            model=with_doses(stated, load_table(self.doses)) if stated and self.doses else stated,
            x=self.x,
            y=self.y[0] if self.y and len(self.y) == 1 else [*(self.y or ())] or None,
            noise=of_y,
            x_noise=of_x,
            start=arguments.by_name("--start", self.start, arguments.number),
            bounds=arguments.by_name("--bound", self.bound, arguments.limits),
            fixed=arguments.by_name("--fix", self.fix, arguments.number),
            tied=arguments.by_name("--tie", self.tie, str),
            where=self.where,
            prior=arguments.by_name("--prior", self.prior, read_distribution),
            default_prior=self.default_prior,
            by=self.by,
            local=[name.strip() for name in ",".join(self.local or ()).split(",") if name.strip()],
            random=populations(self.random or ()),
            units=arguments.by_name("--unit", self.unit, str),
            drop_missing=self.drop_missing,
        )


def _range(text: str) -> tuple[Any, ...]:
    """Each end is a number, a column, or empty."""
    if text.count(":") != 1:
        raise InputError("--within is LOW:HIGH, with either left empty if it is open, as in 0:")
    ends: list[Any] = [end.strip() or None for end in text.split(":")]
    for i, end in enumerate(ends):
        with suppress(ValueError):
            ends[i] = end and float(end)
    return tuple(ends)


def stating_a_problem(command: Callable[..., None]) -> Callable[..., None]:
    """Put the fields of `ProblemOptions` in the place of a command's argument `statement`."""
    shared = inspect.signature(ProblemOptions).parameters
    own = inspect.signature(command).parameters.values()
    spelt_out = [p for one in own for p in (shared.values() if one.name == "statement" else [one])]

    @wraps(command)
    def run(**values: Any) -> None:
        command(statement=ProblemOptions(**{name: values.pop(name) for name in shared}), **values)

    run.__signature__ = inspect.Signature(spelt_out)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in spelt_out}
    return run
