"""`ppe choose`: which of several models, or noises, the data in a file prefer."""

import re
from typing import Annotated

import ppe_framework as ppe
from ppe_framework.base.silence import silenced
from ppe_framework.cli import arguments
from ppe_framework.cli.options import (
    AsJson,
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
from ppe_framework.cli.outputs import Outputs, aside
from ppe_framework.config.rivals import build_rivals

LABELLED = re.compile(r"\s*(?P<label>[\w -]+):\s+(?P<text>.+)", re.S)


@stating_a_problem
def choose(
    *,
    data: Data,
    model: Annotated[list[str], option("MODEL", 'A rival, as for ppe fit; "NAME: ..." names it.')],
    noise: Annotated[Texts, option("NAME", "A noise model. Repeat it to compare noises.")] = None,
    statement: ProblemOptions,
    estimator: Method = "auto",
    solver: Annotated[Text, option("NAME", "The least-squares solver.")] = None,
    search: Annotated[Text, option("NAME", "The search for the best optimum.")] = None,
    draws: Draws = None,
    seed: Seed = None,
    loo: Annotated[bool, flag("--loo", "Add leave-one-out scores, from ArviZ.")] = False,
    as_json: AsJson = False,
    plot: Plot = None,
) -> None:
    """Fit each model, with each noise, to a data file, and say which the data prefer."""
    outputs = Outputs(statement.output, plot, as_json)
    outputs.require_writable([data])
    with aside():
        method, recipes = arguments.method(estimator, solver=solver, search=search), {}
        for name, text in map(_labelled, model):
            for family in noise or [""]:
                parts = [name] * (len(model) > 1) + [family] * (len(noise or ()) > 1)
                if (label := ", ".join(map(str, parts))) in recipes:
                    raise ppe.InputError(f"The rival {label!r} is given twice.")
                recipes[label] = statement.recipe(text, family)
        method |= {} if draws is None else {"draws": draws}
        if len(recipes) < 2:
            raise ppe.InputError("Give --model or --noise at least twice, once for each rival.")
        problems, usage = build_rivals(recipes, table := statement.load(data))
        statement.require_clear(table, usage)
        with silenced(category=ppe.CheckWarning):  # the table names them
            choice = ppe.choose(problems, **method, seed=seed, loo=loo)
    members = {name: getattr(choice, name) for name in ("best", "verdict", "criterion")}
    try:
        outputs.write(choice.table.reset_index, choice.plot)
    finally:
        outputs.show(usage, [choice], lambda: members | {"table": choice.table.to_dict("index")})


def _labelled(text: str) -> tuple[str, str]:
    match = LABELLED.fullmatch(text)
    return (match["label"].strip(), match["text"]) if match else (" ".join(text.split()), text)
