"""Parameters and priors, files as people save them, and what is refused."""

import shutil
from pathlib import Path

import libsbml
import numpy as np
import ppe_petab
import pytest
from scipy import stats

import ppe_framework as ppe
from tests.petab.conftest import sbml

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "petab"
DECAY = {"species": {"A": 2}, "parameters": {"k": 1, "c": 1}, "reactions": [("A ->", "k*A")]}
COLUMNS = "parameterId | parameterScale | lowerBound | upperBound | nominalValue | estimate"
OBSERVABLE = "observableId | observableFormula | noiseFormula | noiseDistribution\no | "
MEASUREMENT = "observableId | simulationConditionId | time | measurement | noiseParameters\n"
TABLES = {
    "parameter": f"{COLUMNS}\nk | log10 | 1e-3 | 1e3 | 0.4 | 1",
    "condition": "conditionId\nc",
    "observable": OBSERVABLE + "A | 0.1",
    "measurement": MEASUREMENT + "o | c | 1 | 1.3\no | c | 2 | 0.9",
}
LN10 = np.log(10)


@pytest.mark.parametrize(
    ("scale", "prior", "expected"),
    [
        ("lin", "|", lambda k: stats.uniform(1e-3, 1e3 - 1e-3).pdf(k)),
        ("log10", "|", lambda k: 1 / (6 * LN10 * k)),
        ("log10", "parameterScaleUniform | -2;1", lambda k: 1 / (3 * LN10 * k)),
        (
            "log10",
            "parameterScaleNormal | 1;2",
            lambda k: stats.norm(1, 2).pdf(np.log10(k)) / LN10 / k,
        ),
        ("log", "parameterScaleLaplace | 1;2", lambda k: stats.laplace(1, 2).pdf(np.log(k)) / k),
        ("lin", "parameterScaleNormal | 1;2", stats.norm(1, 2).pdf),
        ("log10", "normal | 1;2", stats.norm(1, 2).pdf),
        ("log10", "logNormal | 1;2", lambda k: stats.norm(1, 2).pdf(np.log(k)) / k),
    ],
)
def test_priors_are_densities_on_the_linear_scale(write, scale, prior, expected):
    table = f"{COLUMNS} | objectivePriorType | objectivePriorParameters\n"
    table += f"k | {scale} | 1e-3 | 1e3 | 0.4 | 1 | {prior}"
    problem = ppe_petab.problem(write(sbml(**DECAY), **TABLES | {"parameter": table}))
    points = np.array([0.05, 0.4, 7])
    density = problem.parameters.density().log_density(points[:, None])
    assert np.exp(density) == pytest.approx(expected(points))


def test_the_names_are_the_ids_and_the_start_is_nominal():
    problem = ppe_petab.problem(EXAMPLE / "problem.yaml")
    nominal = {"k_basal": 0.01, "k_on": 0.1, "k_off": 0.1, "scale": 100, "sd_blot": 0.1}
    assert problem.start == nominal
    assert not ppe_petab.problem(str(EXAMPLE / "problem.yaml"), start=False).parameters.given.any()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_tables_as_a_spreadsheet_saves_them(tmp_path, encoding):
    for table in Path(shutil.copytree(EXAMPLE, tmp_path / "copy")).glob("[omp]*.tsv"):
        first, *rows = table.read_text().replace("\t", " \t").splitlines()
        lines = [f"{first}\tnote", *(f'{row}\t"in \N{MICRO SIGN}M"' for row in rows), "\t\t", ""]
        table.write_bytes("\r\n".join(lines).encode(encoding))
    clean, saved = (ppe_petab.problem(one / "problem.yaml") for one in (EXAMPLE, tmp_path / "copy"))
    assert saved.log_likelihood(saved.start) == clean.log_likelihood(clean.start)


def _with_math(element, formula):
    element.setMath(libsbml.parseL3Formula(formula))


EVENT = {"events": [("time > 1", {"A": "1"}, True)] * 2}


@pytest.mark.parametrize(
    ("model", "feature"),
    [
        ({"edit": lambda m: _with_math(m.createAlgebraicRule(), "c - A")}, "an algebraic rule"),
        ({"edit": lambda m: _with_math(m.createConstraint(), "A > 0")}, "a constraint"),
        (EVENT | {"edit": lambda m: _with_math(m.getEvent(0).createDelay(), "1")}, "a delay"),
        (EVENT | {"edit": lambda m: _with_math(m.getEvent(0).createPriority(), "1")}, "a priority"),
        ({"edit": lambda m: m.getReaction(0).unsetKineticLaw()}, "without a kinetic law"),
        ({"rules": ["c = delay(A, 1)"]}, "the function delay"),
        ({"rules": ["c = rateOf(A)"]}, "the function rateOf"),
        ({"rules": ["cell = 1 + time"]}, "The compartment cell"),
    ],
)
def test_sbml_that_is_not_supported_is_named(write, model, feature):
    with pytest.raises(ppe.UnsupportedError, match=feature):
        ppe_petab.problem(write(sbml(**DECAY | model), **TABLES))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"keys": {"format_version": 3}}, "format_version 3"),
        ({"keys": {"extensions": {"sciml": {}}}}, "the extension sciml"),
        ({"keys": {"parameter_file": "https://example.invalid/p.tsv"}}, "nothing is fetched"),
        ({"keys": {"parameter_file": "absent.tsv"}}, "absent.tsv can't be read"),
        ({"observable": OBSERVABLE + "A | 0.1 | cauchy"}, "noiseDistribution 'cauchy'"),
        ({"observable": OBSERVABLE + "2*A | A"}, "noiseFormula of o reads A"),
        ({"observable": OBSERVABLE + "A | 0"}, "must be positive"),
        ({"observable": OBSERVABLE + "A*typo | 0.1"}, "typo has no value"),
        ({"observable": OBSERVABLE + "__import__('os').getcwd() | 1"}, "line 2: .* not a formula"),
        ({"observable": OBSERVABLE + "open(A) | 1"}, "the function open"),
        ({"condition": "conditionId | typo\nc | 1"}, "sets typo"),
        ({"condition": "conditionId | k\nc | 1"}, "sets k, which .* is estimated"),
        ({"condition": "conditionId,A\nc,1"}, "Separate the columns by tabs"),
        ({"measurement": MEASUREMENT + "o | d | 1 | 1"}, "line 2: there is no condition d"),
        ({"measurement": MEASUREMENT + "o | c | 1 | 1,5"}, "line 2: measurement is '1,5'"),
        ({"measurement": MEASUREMENT + "o | c | -1 | 1"}, "before its experiment starts"),
        ({"measurement": MEASUREMENT + "o | c | 1 | 1 | 0.2"}, "1 noiseParameters, but o takes 0"),
        ({"parameter": f"{COLUMNS}\nk | log10 | 0 | 1 | 0.4 | 1"}, "positive, finite bounds"),
    ],
)
def test_a_fault_in_the_tables_is_named(write, changes, message):
    with pytest.raises(ppe.Error, match=message):
        ppe_petab.problem(write(sbml(**DECAY), **TABLES | changes))


def test_yaml_builds_no_python_objects(tmp_path):
    (path := tmp_path / "problem.yaml").write_text("format_version: !!python/name:os.getcwd")
    with pytest.raises(ppe.InputError, match="not valid YAML"):
        ppe_petab.problem(path)


def test_a_nominal_value_outside_the_bounds_starts_on_them(write):
    path = write(sbml(**DECAY), **TABLES | {"parameter": f"{COLUMNS}\nk | lin | 1 | 2 | 0.4 | 1"})
    with pytest.warns(ppe.CheckWarning, match="k starts at 1"):
        assert ppe_petab.problem(path).start == {"k": 1}
