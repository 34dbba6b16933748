"""Small PEtab problems, written from text."""

import libsbml
import pytest
import yaml


def sbml(species=(), parameters=(), reactions=(), rules=(), events=(), volume=1.0, edit=None):
    """A model in one compartment, `cell`.

    species: {name: concentration}, or {name: ("amount", value, has only substance units)}.
    reactions: ("A + 2 B -> C", rate). rules: "y = f", "y' = f", "y(0) = f" or "f(a, b) := body".
    events: (trigger, {name: formula}, the trigger's initial value).
    """
    document = libsbml.SBMLDocument(3, 2)
    model, math = document.createModel(), libsbml.parseL3Formula
    _set(model.createCompartment(), Id="cell", Size=volume, Constant=False)
    for name, value in dict(species).items():
        one = _set(model.createSpecies(), Id=name, Compartment="cell", Constant=False)
        kind, value, is_amount = value if isinstance(value, tuple) else ("concentration", value, 0)
        _set(one, BoundaryCondition=False, HasOnlySubstanceUnits=bool(is_amount))
        _set(one, **{f"Initial{kind.title()}": value})
    for name, value in dict(parameters).items():
        _set(model.createParameter(), Id=name, Value=value, Constant=False)
    for i, (scheme, rate) in enumerate(reactions):
        one = _set(model.createReaction(), Id=f"r{i}", Reversible=False)
        one.createKineticLaw().setMath(math(rate))
        for side, add in zip(
            scheme.split("->"), (one.createReactant, one.createProduct), strict=True
        ):
            for *count, name in filter(None, map(str.split, side.split("+"))):
                _set(add(), Species=name, Stoichiometry=float(*count or [1]), Constant=True)
    for rule in rules:
        left, sign, right = rule.partition(" := " if ":=" in rule else " = ")
        if sign == " := ":
            name, arguments = left.rstrip(")").split("(")
            _set(
                model.createFunctionDefinition(),
                Id=name,
                Math=math(f"lambda({arguments}, {right})"),
            )
        elif left.endswith("(0)"):
            _set(model.createInitialAssignment(), Symbol=left[:-3], Math=math(right))
        else:
            one = model.createRateRule() if left.endswith("'") else model.createAssignmentRule()
            _set(one, Variable=left.rstrip("'"), Math=math(right))
    for trigger, changes, initial in events:
        one = _set(
            model.createEvent(), Id=f"e{model.getNumEvents()}", UseValuesFromTriggerTime=True
        )
        _set(one.createTrigger(), Math=math(trigger), InitialValue=initial, Persistent=True)
        for name, formula in changes.items():
            _set(one.createEventAssignment(), Variable=name, Math=math(formula))
    if edit:
        edit(model)
    return libsbml.writeSBMLToString(document)


def _set(element, **values):
    for name, value in values.items():
        getattr(element, f"set{name}")(value)
    return element


@pytest.fixture
def write(tmp_path):
    """Each table is text with | between its cells. Returns the path of the YAML file."""

    def written(model, version=1, keys=None, **tables):
        (tmp_path / "model.xml").write_text(model)
        for kind, text in tables.items():
            lines = (
                "\t".join(map(str.strip, line.split("|"))) for line in text.strip().splitlines()
            )
            (tmp_path / f"{kind}.tsv").write_text("\n".join(lines))
        files = {f"{kind}_files": [f"{kind}.tsv"] for kind in tables}
        if version == 1:
            own = {"parameter_file": files.pop("parameter_files")[0]}
            own["problems"] = [files | {"sbml_files": ["model.xml"]}]
        else:
            own = files | {"model_files": {"m": {"language": "sbml", "location": "model.xml"}}}
        path = tmp_path / "problem.yaml"
        path.write_text(yaml.safe_dump({"format_version": version} | own | (keys or {})))
        return path

    return written
