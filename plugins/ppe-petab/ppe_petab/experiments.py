"""The conditions of each experiment, alike for both versions of the format."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from ppe_petab.formulas import NAME, parse, quoted
from ppe_petab.tables import Files, Row

Changes = dict[str, str]  # a formula for each symbol


class Experiment(NamedTuple):
    """It begins with the `first` changes. If it `settles`, it runs to a steady state before its
    `start`. `later` has the changes that follow, by their times.
    """

    start: float
    settles: bool
    first: Changes
    later: dict[float, Changes]


def label_of(measurement: Row, version: str) -> str:
    if version == "2":
        return measurement.get("experimentId", "")
    before = measurement.get("preequilibrationConditionId")
    return f"{before} then " * bool(before) + measurement["simulationConditionId"]


def read_experiments(
    files: Files, measurements: list[Row], scope: Mapping[str, str]
) -> dict[str, Experiment]:
    """Those that have measurements, by label."""
    conditions, periods = _conditions(files, scope), defaultdict(list)
    for row in files.rows("experiment"):
        periods[row["experimentId"]].append((row.number("time"), row.get("conditionId"), row))
    found = {}
    for label, row in {label_of(row, files.version): row for row in measurements}.items():
        if files.version == "1":
            periods[label] = [(0.0, row["simulationConditionId"], row)]
            if before := row.get("preequilibrationConditionId"):
                periods[label].append((-math.inf, before, row))
        elif label and label not in periods:
            raise row.fault(f"there is no experiment {label}.")
        changes: dict[float, Changes] = {}
        for time, name, source in periods[label] or [(0.0, None, row)]:
            if name and name not in conditions:
                raise source.fault(f"there is no condition {name}.")
            own = conditions[name] if name else {}
            for target in changes.setdefault(time, {}).keys() & own.keys():
                raise source.fault(f"two conditions set {target} at the same time.")
            changes[time] |= own
        first, *others = sorted(changes)
        start = first if first > -math.inf else min(others, default=0.0)
        found[label] = Experiment(start, first < start, changes.pop(first), changes)
    return found


def _conditions(files: Files, scope: Mapping[str, str]) -> dict[str, Changes]:
    found: dict[str, Changes] = {}
    rows = files.by_id("condition").values() if files.version == "1" else files.rows("condition")
    for row in rows:
        cells = {k: v for k, v in row.items() if k not in ("conditionId", "conditionName")}
        changes = found.setdefault(row["conditionId"], {})
        if files.version == "2":
            cells = {row["targetId"]: row["targetValue"]} if "targetId" in row else {}
        for name, text in cells.items():
            target = NAME.fullmatch(scope.get(name, quoted(name)))
            if not target or target[1] in changes:
                raise row.fault(f"{name!r} is not an id, or is set twice.")
            changes[target[1]] = parse(text, row.place, scope)
    return found
