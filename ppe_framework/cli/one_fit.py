"""`ppe fit` for one problem."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import pandas as pd

from ppe_framework.base.errors import Error
from ppe_framework.cli.arguments import Derivations
from ppe_framework.cli.outputs import Outputs, aside, note
from ppe_framework.cli.tables import PrintedBudget, budget_of, with_intervals
from ppe_framework.config.selection import Usage
from ppe_framework.estimation.estimate import estimate_quietly
from ppe_framework.problem.statement import Problem
from ppe_framework.results.result import Result

# What --json gives of a result, and of each derived quantity.
MEMBERS = (
    *("method", "meaning", "names", "best", "mean", "median", "std", "cov", "corr", "dof"),
    *("seed", "uses_prior", "linear_holds", "evaluations", "options", "versions"),
)
SUMMARY = ("mean", "median", "std", "low", "high", "unit")
COLUMNS = {"best": "", "mean": "_mean", "std": "_std", "low": "_low", "high": "_high"}


def fit_one(
    problem: Problem, usage: Usage, settings: Any, wanted: Derivations, outputs: Outputs
) -> None:
    with aside():
        try:
            result = estimate_quietly(problem, **{"draws": None} | settings)
        except Error:
            note(usage)  # the wrong columns are a likely cause
            raise
    groups: Any = getattr(result, "groups", None)
    derived = None
    try:
        if outputs.save:
            result.save(outputs.save)
        if wanted:  # with local parameters there is no typical curve, so each group has an inverse
            is_local = problem.grouping and problem.grouping.local
            derived = wanted.of(result, list(groups.labels) if is_local else ())
        outputs.write(
            lambda: _table(result, groups, derived, wanted), lambda: _figure(result, outputs)
        )
        if outputs.report:
            result.report(outputs.report, derived, source=str(usage))
    finally:
        _show(result, groups, derived, usage, wanted, outputs)


def _table(result: Result, groups: Any, derived: Any, wanted: Derivations) -> pd.DataFrame:
    """A row for each quantity, or else for each group, with what they share in every row."""
    frame = pd.concat([result.to_frame(*wanted.interval), derived.to_frame() if derived else None])
    if not groups:
        return frame.rename_axis("name").reset_index()
    table, columns = groups.to_frame(*wanted.interval), {}
    frame["best"] = frame["best"].fillna(frame["mean"])
    frame = frame[~frame.index.duplicated()]
    first, own = f"[{table.index[0]}]", set()
    for name in (name.removesuffix(first) for name in frame.index if name.endswith(first)):
        if set(rows := [f"{name}[{label}]" for label in table.index]) <= set(frame.index):
            columns[name] = frame.loc[rows]
            own.update(rows)
    for name in (name for name in frame.index if name not in own):
        columns[f"{name} (typical)" if name in table else name] = frame.loc[[name] * len(table)]
    added = {
        name + suffix: rows[part].to_numpy()
        for name, rows in columns.items()
        for part, suffix in COLUMNS.items()
    }
    return table.assign(**added).reset_index()


def _figure(result: Result, outputs: Outputs) -> Any:
    from ppe_framework.results.plots.figures import new_figure

    above, below = new_figure((6.4, 5.4)).subplots(2, height_ratios=[3, 1])
    models = (one.model for one in result.problem.datasets)
    has_parts = all(hasattr(model, "components") for model in models)
    result.plot_fit(above, outputs.xscale, outputs.yscale, has_parts).set_xlabel("")
    below.set_xlim(above.get_xlim())
    if legend := result.plot_residuals(below, outputs.xscale).get_legend():
        legend.remove()  # the one above serves both
    return below.figure


def _show(
    result: Result, groups: Any, derived: Any, usage: Usage, wanted: Derivations, outputs: Outputs
) -> None:
    def parts() -> Iterator[object]:  # one by one, so that a budget's failure loses nothing else
        yield (result.explain if outputs.verbose else result.summary)(*wanted.interval)
        if groups:
            yield from with_intervals(groups, wanted)
        if derived:
            yield derived
        if outputs.budget:
            yield PrintedBudget(budget_of(result, derived))

    def members() -> dict[str, Any]:
        found = {member: getattr(result, member) for member in MEMBERS}
        found["interval"] = result.interval(*wanted.interval)
        found["checks"] = {
            name: {key: value for key, value in asdict(check).items() if value != {}}
            for name, check in result.checks.items()
        }
        named = (derived or {}).items()
        found["derived"] = {name: {m: getattr(one, m) for m in SUMMARY} for name, one in named}
        if groups:
            found["groups"] = groups.to_frame(*wanted.interval).to_dict("index")
        if outputs.budget:
            found["budget"] = budget_of(result, derived).to_dict("records")
        return found

    outputs.show(usage, parts(), members)
    for check in result.checks.values():
        if outputs.as_json and not check.passed:
            note(f"Warning: {check.message}")
