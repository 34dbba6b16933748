"""`ppe choose`: which of several models, or noises, the data in a file prefer."""

import re
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import Annotated

import ppe_framework as ppe
from ppe_framework.base.silence import silenced
from ppe_framework.cli import arguments, outputs
from ppe_framework.cli.options import (
    AsJson,
    Data,
    Draws,
    Method,
    Plot,
    Seed,
    Statement,
    Texts,
    flag,
    option,
    stating_a_problem,
)
from ppe_framework.cli.terminal import note, remedies_as_options, say, say_json
from ppe_framework.config.calls import read_model
from ppe_framework.config.rivals import build_rivals

LABELLED = re.compile(r"\s*(?P<label>[\w -]+):\s+(?P<text>.+)", re.S)


@stating_a_problem
def choose(
    *,
    data: Data,
    model: Annotated[list[str], option("MODEL", 'A rival, as for ppe fit; "NAME: ..." names it.')],
    noise: Annotated[Texts, option("NAME", "A noise model. Repeat it to compare noises.")] = None,
    statement: Statement,
    estimator: Method = "auto",
    draws: Draws = 4000,
    seed: Seed = None,
    loo: Annotated[bool, flag("--loo", "Add leave-one-out scores, from ArviZ.")] = False,
    as_json: AsJson = False,
    plot: Plot = None,
) -> None:
    """Fit each model, with each noise, to a data file, and say which the data prefer."""
    out = statement.output
    outputs.require_writable({"--table": out, "--plot": plot}, [data])
    with redirect_stdout(sys.stderr), remedies_as_options():
        method, recipes = arguments.method(estimator), {}
        for name, text in map(_labelled, model):
            for family in noise or [""]:
                parts = [name] * (len(model) > 1) + [family] * (len(noise or ()) > 1)
                if (label := ", ".join(map(str, parts))) in recipes:
                    raise ppe.InputError(f"The rival {label!r} is given twice.")
                recipes[label] = statement.recipe(read_model(text), family)
        if len(recipes) < 2:
            raise ppe.InputError("Give --model or --noise at least twice, once for each rival.")
        problems, usage = build_rivals(recipes, table := statement.load(data))
        statement.require_clear(table, usage)
        with silenced(category=ppe.CheckWarning):  # the table names them
            choice = ppe.choose(problems, **method, draws=draws, seed=seed, loo=loo)
    try:
        outputs.write_table(out, lambda: choice.table.reset_index())
        outputs.write_plot(plot, choice.plot)
    finally:
        if as_json:
            members = {name: getattr(choice, name) for name in ("best", "verdict", "criterion")}
            say_json(members | {"table": choice.table.to_dict("index"), "data": asdict(usage)})
            note(usage)
        else:
            say(f"{usage}\n{choice}")


def _labelled(text: str) -> tuple[str, str]:
    match = LABELLED.fullmatch(text)
    return (match["label"].strip(), match["text"]) if match else (" ".join(text.split()), text)
