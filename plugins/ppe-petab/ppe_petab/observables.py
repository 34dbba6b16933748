"""What each measurement observes and with what noise, once its overrides are put in."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ppe_petab.formulas import NAME, number, parse, substituted, symbol
from ppe_petab.noise import DISTRIBUTIONS
from ppe_petab.parameters import LOG_BASES
from ppe_petab.tables import Row


class Reading(NamedTuple):
    """`label` names the observable with its overrides. In `scale`, x is the `formula`'s value."""

    label: str
    formula: str
    scale: str
    distribution: str


class Observable:
    def __init__(self, row: Row, scope: Mapping[str, str]) -> None:
        self.name, self._scope = row["observableId"], scope
        self.formula = parse(row["observableFormula"], row.place, scope)
        self.scale = parse(row["noiseFormula"], row.place, scope)
        self.distribution = row.choice("noiseDistribution", {n: n for n in DISTRIBUTIONS}, "normal")
        if base := row.choice("observableTransformation", LOG_BASES, "lin"):
            self.distribution = "log-" + self.distribution.removeprefix("log-")
            self.scale = self.scale if base == 1 else f"({self.scale} * {number(base)})"
        self.reads = set(NAME.findall(self.formula + self.scale))
        self._placeholders = {kind: self._listed(row, kind) for kind in ("observable", "noise")}

    def reading(self, measurement: Row) -> Reading:
        overrides = {}
        for kind, names in self._placeholders.items():
            texts = _split(measurement.get(f"{kind}Parameters", ""))
            if len(texts) != len(names):
                raise measurement.fault(
                    f"it has {len(texts)} {kind}Parameters, but {self.name} takes {len(names)}."
                )
            for name, text in zip(names, texts, strict=True):
                overrides[symbol(name)] = parse(text, measurement.place, self._scope)
        formula, scale = (
            substituted(one, lambda name: overrides.get(name, f"`{name}`"))
            for one in (self.formula, self.scale)
        )
        if NAME.search(formula):
            scale = re.sub(rf"(?<!\w){re.escape(formula)}", "x", scale)
        own = ";".join(_split(measurement.get("observableParameters", "")))
        label = f"{self.name}[{own}]" if own else self.name
        return Reading(label, formula, scale.replace(f"`{self.name}`", "x"), self.distribution)

    def _listed(self, row: Row, kind: str) -> list[str]:
        """Version 2 lists its placeholders, and version 1 numbers them."""
        if f"{kind}Placeholders" in row:
            return _split(row[f"{kind}Placeholders"])
        found = (
            re.fullmatch(rf"{kind}Parameter(\d{{1,4}})_{re.escape(self.name)}", n)
            for n in self.reads
        )
        count = max((int(match[1]) for match in found if match), default=0)
        return [f"{kind}Parameter{i + 1}_{self.name}" for i in range(count)]


def _split(text: str) -> list[str]:
    return [part.strip() for part in text.split(";") if part.strip()]
