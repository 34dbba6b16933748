"""The log likelihood of small PEtab problems, against closed forms."""

import numpy as np
import ppe_petab
import pytest
from numpy import exp, log
from scipy import stats

from tests.petab.conftest import sbml

TIMES = np.array([0, 0.5, 2, 3.5, 6])
K = 0.4
COLUMNS = "parameterId | parameterScale | lowerBound | upperBound | nominalValue | estimate"
RATE = f"{COLUMNS}\nk | lin | 0 | 9 | {K} | 1"
DECAY = {"species": {"A": 2}, "parameters": {"k": 1}, "reactions": [("A ->", "cell*k*A")]}


def at_start(path):
    problem = ppe_petab.problem(path)
    return problem.log_likelihood(problem.start)


def curves(write, model, expected, version=1, times=TIMES, **tables):
    """Measure each formula of `expected`, by (label, formula), at its own value: then any error in
    the model lowers the likelihood from its known peak.
    """
    column = "simulationConditionId" if version == 1 else "experimentId"
    observables = ["observableId | observableFormula | noiseFormula"]
    rows = [f"observableId | preequilibrationConditionId | {column} | time | measurement"]
    for i, ((label, formula), values) in enumerate(expected.items()):
        observables.append(f"o{i} | {formula} | 1e-4")
        before, _, label = label.rpartition(">")
        pairs = zip(times, np.broadcast_to(values, len(times)), strict=True)
        rows += [f"o{i} | {before} | {label} | {t} | {float(y)!r}" for t, y in pairs]
    tables = (
        {"parameter": RATE} | ({"condition": "conditionId\nc"} if version == 1 else {}) | tables
    )
    path = write(
        model, version, observable="\n".join(observables), measurement="\n".join(rows), **tables
    )
    assert at_start(path) == pytest.approx(
        (len(rows) - 1) * stats.norm(0, 1e-4).logpdf(0), abs=1e-3
    )


def test_amounts_concentrations_and_stoichiometry(write):
    species = {"A": ("amount", 6, False), "B": ("concentration", 0.5, True), "C": 0}
    model = sbml(species, {"k": 1}, [("A -> 2 B + 3 C", "k*A")], volume=4)
    a = 1.5 * exp(-K * TIMES / 4)
    curves(write, model, {("c", "A"): a, ("c", "B"): 2 + 8 * (1.5 - a), ("c", "C"): 3 * (1.5 - a)})


def test_rules_functions_and_initial_assignments(write):
    rules = [
        "f(k, a) := k*a^2",
        "flux = f(twice, A)",
        "twice(0) = 2*k",
        "A(0) = 1 + B",
        "B(0) = twice",
    ]
    model = sbml({"A": 9, "B": 9}, {"k": 1, "flux": 0, "twice": 0}, [("A ->", "flux")], rules)
    a = 1 / (1 / (1 + 2 * K) + 2 * K * TIMES)
    curves(write, model, {("c", "A"): a, ("c", "r0 + B + time"): 2 * K * (a**2 + 1) + TIMES})


def test_a_local_parameter_hides_a_global_one(write):
    def edit(model):
        local = model.getReaction(1).getKineticLaw().createLocalParameter()
        local.setId("k")
        local.setValue(0.1)
        model.setConversionFactor("factor")

    model = sbml({"A": 2}, {"k": 1, "factor": 3}, [("A ->", "k*A")] * 2, edit=edit)
    curves(write, model, {("c", "A"): 2 * exp(-3 * (K + 0.1) * TIMES)})


def test_a_growing_compartment_dilutes(write):
    model = sbml(**DECAY | {"species": {"A": 2, "B": 3}}, rules=["cell' = 0.5"])
    size = 1 + 0.5 * TIMES
    curves(write, model, {("c", "A"): 2 * exp(-K * TIMES) / size, ("c", "B"): 3 / size})


def test_ids_that_mean_something_else_in_a_formula(write):
    names = {"t": 1.0, "x": 2.0, "e": 3.0, "lambda": 4.0, "condition": 5.0, "gamma": 6.0, "if": 7.0}
    model = sbml(**DECAY | {"parameters": {"k": 1, "pi": 8} | names})
    formula = " + ".join(f"{name}^{i}" for i, name in enumerate(names, 1)) + " + pi*A"
    total = sum(value**i for i, value in enumerate(names.values(), 1))
    curves(write, model, {("c", formula): total + 16 * exp(-K * TIMES)})


def test_the_mathematics_of_the_tables(write):
    expected = {
        "log(k) + log(8, 2) + log10(1e3) + log2(4) + ln(k)": 2 * log(K) + 8,
        "-k^2 + 2**3^2 + sqrt(k) + pow(k, 3)": -(K**2) + 512 + K**0.5 + K**3,
        "min(k, time) + max(1, time) + sign(-k)": np.fmin(K, TIMES) + np.fmax(1, TIMES) - 1,
        "piecewise(1, time < 1, 2, time < 3 && !(k > 1), 3)": [1, 1, 2, 3, 3],
        "arccot(k) + sech(k) + abs(-k)": np.arctan(1 / K) + 1 / np.cosh(K) + K,
    }
    curves(write, sbml(**DECAY), {("c", text): values for text, values in expected.items()})


def test_conditions_give_numbers_parameters_or_nothing(write):
    table = "conditionId | A | speed\na | 5 | k\nb | k | 2\nc | NaN |"
    model = sbml({"A": 2}, {"speed": 0.1}, [("A ->", "speed*A")])
    expected = {"a": 5 * exp(-K * TIMES), "b": K * exp(-2 * TIMES), "c": 2 * exp(-0.1 * TIMES)}
    curves(write, model, {(label, "A"): a for label, a in expected.items()}, condition=table)


def test_a_switch_and_events(write):
    events = [("A < 1", {"A": "A + 1", "count": "count + 1"}, True)]
    events += [("time >= 0", {"B": "B + 10"}, False), ("time >= 0", {"B": "B + 100"}, True)]
    rules = ["B' = piecewise(1, time > 1, 0)"]
    own = {"parameters": {"k": 1, "count": 0, "B": 0}, "rules": rules, "events": events}
    count, since = np.divmod(TIMES, log(2) / K)
    expected = {"A": 2 * exp(-K * since), "count": count, "B": 10 + np.fmax(TIMES - 1, 0)}
    curves(write, sbml(**DECAY | own), {("c", name): one for name, one in expected.items()})


def test_steady_states_before_and_after(write):
    reactions = [("-> A", "supply*piecewise(1, time > 1, 0)"), ("A ->", "k*A"), ("B ->", "0*B")]
    model = sbml(
        {"A": 0, "B": 1}, {"k": 1, "feed": 1, "supply": 0}, reactions, ["supply(0) = 2*feed"]
    )
    table = "conditionId | feed | B\nrest | 3 | 7\nfed | 5 | NaN\nreset | NaN | k"
    times = np.append(TIMES, np.inf)

    def level(first, feed):
        return first * exp(-K * times) + 2 * feed / K * (1 - exp(-K * np.fmax(times - 1, 0)))

    expected = {("rest>fed", "A"): level(6 / K, 5), ("rest>fed", "B"): 7, ("fed", "B"): 1}
    expected |= {("rest>reset", "A"): level(6 / K, 1), ("rest>reset", "B"): K}
    curves(write, model, expected | {("fed", "A"): level(0, 5)}, times=times, condition=table)


def test_the_periods_of_version_2(write):
    model = sbml({"A": 2}, {"speed": 0.1}, [("A ->", "speed*A")])
    conditions = "conditionId | targetId | targetValue\nfast | speed | 2*k\nadd | alias | alias + 1"
    periods = "experimentId | time | conditionId\none | 0 |\none | 2 | fast\none | 2 | add"
    periods += "\ntwo | -1 | fast"
    later = (2 * exp(-0.2) + 1) * exp(-2 * K * (TIMES - 2))
    expected = {"one": np.where(TIMES < 2, 2 * exp(-0.1 * TIMES), later), "": 2 * exp(-0.1 * TIMES)}
    expected["two"] = 2 * exp(-2 * K * (TIMES + 1))
    tables = {"condition": conditions, "experiment": periods}
    tables["mapping"] = "petabEntityId | modelEntityId\nalias | A"
    curves(write, model, {(label, "A"): one for label, one in expected.items()}, 2, **tables)


@pytest.mark.parametrize("transformation", ["lin", "log", "log10"])
@pytest.mark.parametrize("family", ["normal", "laplace"])
@pytest.mark.parametrize("noise", ["0.3", "noiseParameter1_o", "s*sd + 0.1*o", "sd*(s*A)"])
def test_noise(write, transformation, family, noise):
    y, predicted = np.array([5.0, 4.1, 3.3, 1.2, 0.6]), 3 * 2 * exp(-K * TIMES)
    overrides = ["sd", 0.1, "sd", 0.5, "s"] if "noiseP" in noise else [""] * 5
    rows = [
        f"o | c | {t} | {value} | s | {own}"
        for t, value, own in zip(TIMES, y, overrides, strict=True)
    ]
    path = write(
        sbml(**DECAY),
        parameter=f"{RATE}\ns | log10 | 0.1 | 10 | 3 | 1\nsd | log | 0.01 | 1 | 0.2 | 1",
        condition="conditionId\nc",
        observable="observableId | observableFormula | noiseFormula | observableTransformation | "
        f"noiseDistribution\no | observableParameter1_o*A | {noise} | {transformation} | {family}",
        measurement="observableId | simulationConditionId | time | measurement | "
        "observableParameters | noiseParameters\n" + "\n".join(rows),
    )
    scales = {
        "0.": 0.3,
        "no": [0.2, 0.1, 0.2, 0.5, 3],
        "s*": 0.6 + 0.1 * predicted,
        "sd": 0.2 * predicted,
    }
    change, slope = {
        "lin": (np.array, 1),
        "log": (log, 1 / y),
        "log10": (np.log10, 1 / (y * log(10))),
    }[transformation]
    about = {"normal": stats.norm, "laplace": stats.laplace}[family](
        change(predicted), scales[noise[:2]]
    )
    assert at_start(path) == pytest.approx((about.logpdf(change(y)) + log(slope)).sum(), abs=1e-5)
