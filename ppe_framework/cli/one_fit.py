"""What `ppe fit` shows and writes for one problem."""

from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from ppe_framework.cli.arguments import Wanted
from ppe_framework.cli.terminal import complain, note, say, say_json
from ppe_framework.config.selection import Usage
from ppe_framework.results.result import Result
from ppe_framework.results.text import rounded

MEMBERS = (
    *("method", "meaning", "names", "best", "mean", "median", "std", "cov", "corr", "dof"),
    *("seed", "uses_prior", "linear_holds", "evaluations", "options", "versions"),
)
SUMMARY = ("mean", "median", "std", "low", "high", "unit")
COLUMNS = {"best": "", "mean": "_mean", "std": "_std", "low": "_low", "high": "_high"}


@dataclass
class OneFit:
    """`derived` holds what `--derive` and `--invert` ask for, once `compute` has run."""

    result: Result
    usage: Usage
    derived: Any = None

    @property
    def groups(self) -> Any:
        return getattr(self.result, "groups", None)

    def compute(self, wanted: Wanted, has_local: bool) -> None:
        """With local parameters there is no typical curve, so each group has its own inverse."""
        if wanted:
            self.derived = wanted.of(self.result, list(self.groups.labels) if has_local else ())

    def report(self, path: Any) -> None:
        self.result.report(path, self.derived, source=str(self.usage))

    def table(self) -> pd.DataFrame:
        """A row for each quantity, or else for each group, with what they share in every row."""
        frame = pd.concat([one.to_frame() for one in (self.result, self.derived) if one])
        if not self.groups:
            return frame.rename_axis("name").reset_index()
        table, columns = self.groups.table, {}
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

    def figure(self, xscale: str | None, yscale: str | None) -> Any:
        from ppe_framework.results.figures import new_figure

        above, below = new_figure((6.4, 5.4)).subplots(2, height_ratios=[3, 1])
        models = (one.model for one in self.result.stated_problem.datasets)
        has_parts = all(hasattr(model, "components") for model in models)
        self.result.plot_fit(above, xscale, yscale, has_parts).set_xlabel("")
        below.set_xlim(above.get_xlim())
        if legend := self.result.plot_residuals(below, xscale).get_legend():
            legend.remove()  # the one above serves both
        return below.figure

    def show(self, *, verbose: bool, budget: bool) -> None:
        say(f"{self.usage}\n{self.result.explain() if verbose else self.result}")
        for part in filter(None, (self.groups, self.derived)):
            say(f"\n{part}")
        if budget:
            say(f"\n{_as_text(self._budget())}")

    def show_json(self, *, budget: bool) -> None:
        result, derived = self.result, self.derived or {}
        found = {member: getattr(result, member) for member in MEMBERS}
        found |= {"interval": result.interval(), "data": asdict(self.usage)}
        found["checks"] = {name: asdict(check) for name, check in result.checks.items()}
        found["derived"] = {n: {m: getattr(one, m) for m in SUMMARY} for n, one in derived.items()}
        if self.groups:
            found["groups"] = self.groups.table.to_dict("index")
        if budget:
            found["budget"] = self._budget().to_dict("records")
        say_json(found)
        note(self.usage)
        for check in result.checks.values():
            if not check.passed:
                complain(check.message, "Warning")

    def _budget(self) -> pd.DataFrame:
        own = self.result.stated_problem.parameters
        return (self.derived or self.result.derive(list(own.names[: own.model_size]))).budget()


def _as_text(budget: pd.DataFrame) -> str:
    formats = {
        "share": "{:.1%}".format,
        "contribution": lambda value: rounded(value, value),
        "dof": "{:.3g}".format,
    }
    return str(budget.to_string(index=False, formatters=formats))
