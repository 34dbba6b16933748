"""A `ppe.Problem` from the files of a PEtab problem."""

import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import ppe_framework as ppe
from ppe_petab.equations import Equations
from ppe_petab.experiments import Experiment, label_of, read_experiments
from ppe_petab.formulas import NAME, RESERVED, TIME, number, quoted, symbol
from ppe_petab.noise import FormulaNoise
from ppe_petab.observables import Observable, Reading
from ppe_petab.parameters import ESTIMATED, Estimated, estimated, starts_of
from ppe_petab.sbml import Network
from ppe_petab.tables import Files, Row


def read_problem(path: Path, start: bool) -> ppe.Problem:
    files = Files(path)
    network, rows = Network(files.model), files.rows("measurement")
    if not rows:
        raise ppe.InputError(f"{path} has no measurements.")
    parameters, scope = _apply_parameters(files, network)
    observables = {name: Observable(one, scope) for name, one in files.by_id("observable").items()}
    experiments = read_experiments(files, rows, scope)
    _require_targets(experiments.values(), network, observables.values(), parameters)
    equations = Equations(network, [*experiments.values()], parameters, files.version == "1")
    labels = [label_of(row, files.version) for row in rows]
    readings = [
        _reading(row, observables, equations, experiments[label])
        for row, label in zip(rows, labels, strict=True)
    ]
    numbers = {label: float(i) for i, label in enumerate(experiments)}
    x = {
        "t": np.array([row.number("time") for row in rows]),
        "observable": np.array([one.label for one in readings]),
        "experiment": np.array(labels),
        "condition": np.array([numbers[label] for label in labels]),
        "started": np.ones(len(rows)),
    }
    model = equations.model({one.label: one.formula for one in readings})
    unread = {"condition", "started"} - {*model.parameters}
    starts = starts_of(parameters) if start else {}
    return ppe.Problem(
        model,
        {name: column for name, column in x.items() if name not in unread},
        [row.number("measurement") for row in rows],
        noise=_noise(readings, parameters, model.parameters, starts),
        prior={name: one.prior for name, one in parameters.items() if one.prior},
        default_prior="flat",
        bounds={name: one.bounds for name, one in parameters.items()},
        start=starts,
    )


def _apply_parameters(
    files: Files, network: Network
) -> tuple[dict[str, Estimated], dict[str, str]]:
    """Put the parameter table's values in the `network`. Returns the parameters that are estimated,
    and the formula that each id of the mapping table stands for.
    """
    table, parameters, scope = files.by_id("parameter"), {}, {}
    for name, row in table.items():
        if symbol(name) in network.rules:
            raise row.fault(f"{name} has an assignment rule in the model, so it takes no value.")
        if not row.choice("estimate", ESTIMATED):
            network.values[symbol(name)] = number(row.number("nominalValue"))
        elif name in RESERVED:
            raise ppe.UnsupportedError(
                f"{row.place}: rename {name}, as the name has a meaning here."
            )
        else:
            parameters[name] = estimated(row, files.version)
    network.tabulated = set(map(symbol, table))
    for row in files.rows("mapping"):
        alias = row["petabEntityId"]
        if (name := row.get("modelEntityId", alias)) == alias:
            continue
        if symbol(name) not in (*network.values, *network.rules):
            raise row.fault(f"the model has no {name}.")
        if alias in table:
            network.values[symbol(name)] = quoted(alias)
        else:
            scope[alias] = quoted(name)
    return parameters, scope


def _require_targets(
    experiments: Collection[Experiment],
    network: Network,
    observables: Collection[Observable],
    parameters: Collection[str],
) -> None:
    known = set(network.values).union(*(one.reads for one in observables))
    for one in experiments:
        for name in set(one.first).union(*one.later.values()):
            if name in network.rules or name in parameters:
                raise ppe.InputError(f"A condition sets {name}, which has a rule or is estimated.")
            if name not in known:
                raise ppe.InputError(f"A condition sets {name}, which the model does not have.")


def _reading(
    row: Row, observables: Mapping[str, Observable], equations: Equations, experiment: Experiment
) -> Reading:
    """With the noise's scale in the estimated parameters and the prediction alone."""
    if row["observableId"] not in observables:
        raise row.fault(f"there is no observable {row['observableId']}.")
    reading = observables[row["observableId"]].reading(row)
    if (time := row.number("time")) < experiment.start:
        raise row.fault(f"its time is before its experiment starts, at {experiment.start:g}.")
    y = row.number("measurement")
    if not math.isfinite(y) or (y <= 0 and reading.distribution.startswith("log")):
        raise row.fault(f"{reading.distribution} noise can't give the measurement {y:g}.")
    scale = TIME.sub(number(time), equations.written_out(reading.scale, experiment))
    for name in set(NAME.findall(scale)) & {*equations.states}:
        raise ppe.UnsupportedError(
            f"The noiseFormula of {row['observableId']} reads {name}, which changes in time. That "
            f"is supported only through the observable: write it in terms of {row['observableId']}."
        )
    return reading._replace(scale=scale)


def _noise(
    readings: Sequence[Reading],
    parameters: Mapping[str, Estimated],
    of_model: Collection[str],
    starts: Mapping[str, float],
) -> Any:
    """A parameter that nothing reads is kept as the noise's, since it may have a prior."""
    scales, distributions = [one.scale for one in readings], [one.distribution for one in readings]
    formulas = {text: ppe.formula(text) for text in scales}
    read = {name for one in formulas.values() for name in one.data}
    own = {name: one for name, one in parameters.items() if name in read or name not in of_model}
    known = {text: one.predict(0.0, {}) for text, one in formulas.items() if not one.data}
    for text in (text for text, scale in known.items() if not 0 < scale < math.inf):
        label = readings[scales.index(text)].label
        raise ppe.InputError(f"The noise of {label} is {known[text]:g}, but must be positive.")
    if not (own or read) and {*distributions} in ({"normal"}, {"log-normal"}):
        family = ppe.noise.Gaussian if "normal" in distributions else ppe.noise.LogNormal
        return family(np.array([known[text] for text in scales]))
    return FormulaNoise(
        scales=scales,
        distributions=distributions,
        starts={name: starts.get(name) or _typical(one) for name, one in own.items()},
        positive=[name for name, one in own.items() if one.bounds[0] >= 0],
    )


def _typical(parameter: Estimated) -> float:
    low, high = np.clip(parameter.prior.cdf(parameter.bounds), 0, 1) if parameter.prior else (0, 0)
    middle = parameter.prior.ppf((low + high) / 2) if low < high else 1
    return float(np.clip(middle, *parameter.bounds))
