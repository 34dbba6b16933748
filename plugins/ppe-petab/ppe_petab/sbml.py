"""An SBML model as formulas. A species stands for its concentration, unless it has only substance
units, as it does in SBML's own mathematics.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import libsbml

import ppe_framework as ppe
from ppe_petab.formulas import number, quoted, symbol, translate
from ppe_petab.tables import read_text

HARMLESS_PACKAGES = ("layout", "render", "groups", "l3v2extendedmath")


class Event(NamedTuple):
    condition: str
    changes: dict[str, str]
    fires_at_start: bool


class Network:
    """Each mapping goes from a symbol to a formula.

    Attributes:
        values: the initial values. One that the model leaves open is None.
        rules: what holds at all times: the assignment rules, and the reactions' rates.
        rates: the derivatives in time.
        compartments: the symbol of the compartment, for each species that is a concentration.
        tabulated: the symbols that the parameter table gives.
    """

    def __init__(self, path: Path) -> None:
        self._path, document = path, libsbml.readSBMLFromString(read_text(path))
        for error in map(document.getError, range(document.getNumErrors())):
            if error.isError() or error.isFatal():
                raise ppe.InputError(
                    f"{path}, line {error.getLine()}: {error.getShortMessage()}. Mend the SBML."
                )
        if (model := document.getModel()) is None:
            raise ppe.InputError(f"{path} holds no SBML model.")
        for feature in _unsupported(document):
            raise ppe.UnsupportedError(f"{path} has {feature}, which is not supported.")
        self._functions = {one.getId(): one for one in model.getListOfFunctionDefinitions()}
        self.tabulated: set[str] = set()
        self.species = {symbol(one.getId()) for one in model.getListOfSpecies()}
        self.compartments = {
            symbol(one.getId()): symbol(one.getCompartment())
            for one in model.getListOfSpecies()
            if not one.getHasOnlySubstanceUnits()
        }
        self.values = {symbol(name): value for name, value in _stated_values(model)}
        self.values |= self._assigned(model.getListOfInitialAssignments())
        self.rules = self._assigned(one for one in model.getListOfRules() if one.isAssignment())
        self.rates = self._assigned(one for one in model.getListOfRules() if one.isRate())
        self._add_reactions(model)
        self.events = [self._event(one) for one in model.getListOfEvents()]

    def _formula(self, element: Any, scope: Mapping[str, str] = {}) -> str:
        where = f"{self._path}, line {element.getLine()}"
        if not element.isSetMath():
            raise ppe.InputError(f"{where}: the {element.getElementName()} has no mathematics.")
        return translate(element.getMath(), where, scope, self._functions)

    def _assigned(self, elements: Any) -> dict[str, str]:
        """libsbml gives the target of a rule or an assignment as its id."""
        return {symbol(one.getId()): self._formula(one) for one in elements}

    def _add_reactions(self, model: libsbml.Model) -> None:
        flows = defaultdict(list)
        for reaction in model.getListOfReactions():
            law = reaction.getKineticLaw()
            own = map(law.getParameter, range(law.getNumParameters()))
            scope = {one.getId(): number(one.getValue()) for one in own}
            self.rules[symbol(reaction.getId())] = self._formula(law, scope)
            sides = {"-": reaction.getListOfReactants(), "+": reaction.getListOfProducts()}
            for sign, one in ((sign, one) for sign, side in sides.items() for one in side):
                count = quoted(one.getId()) if one.isSetId() else _stoichiometry(one)
                if one.isSetStoichiometryMath():
                    count = self._formula(one.getStoichiometryMath())
                flows[one.getSpecies()].append(f"{sign} {count} * {quoted(reaction.getId())}")
        for species in model.getListOfSpecies():
            name, terms = symbol(species.getId()), flows[species.getId()]
            if name in self.rates or name in self.rules:
                continue
            rate, volume = "", self.compartments.get(name)
            if terms and not (species.getBoundaryCondition() or species.getConstant()):
                factor = species.getConversionFactor() or model.getConversionFactor()
                rate = f"({' '.join(terms)})" + (factor and f" * {quoted(factor)}")
                rate += f" / `{volume}`" if volume else ""
            if volume in self.rates:
                rate += f" - `{name}` * {self.rates[volume]} / `{volume}`"
            if rate:
                self.rates[name] = f"({rate})"

    def _event(self, event: libsbml.Event) -> Event:
        changes = self._assigned(event.getListOfEventAssignments())
        for name, volume in self.compartments.items():
            if volume in changes and name not in self.rules:  # the amount stays
                concentration = changes.get(name, f"`{name}`")
                changes[name] = f"({concentration} * `{volume}` / {changes[volume]})"
        trigger = event.getTrigger()
        return Event(self._formula(trigger), changes, not trigger.getInitialValue())


def _stated_values(model: libsbml.Model) -> Iterator[tuple[str, str | None]]:
    for one in model.getListOfCompartments():
        yield one.getId(), number(one.getSize()) if one.isSetSize() else "1.0"
    for one in model.getListOfParameters():
        yield one.getId(), number(one.getValue()) if one.isSetValue() else None
    for one in model.getListOfSpecies():
        is_amount, volume = one.getHasOnlySubstanceUnits(), quoted(one.getCompartment())
        if one.isSetInitialAmount():
            value = number(one.getInitialAmount())
            yield one.getId(), value if is_amount else f"({value} / {volume})"
        elif one.isSetInitialConcentration():
            value = number(one.getInitialConcentration())
            yield one.getId(), f"({value} * {volume})" if is_amount else value
        else:
            yield one.getId(), None
    for reaction in model.getListOfReactions():
        for one in (*reaction.getListOfReactants(), *reaction.getListOfProducts()):
            if one.isSetId():
                yield one.getId(), _stoichiometry(one)


def _stoichiometry(reference: libsbml.SpeciesReference) -> str:
    return number(reference.getStoichiometry() if reference.isSetStoichiometry() else 1)


def _unsupported(document: libsbml.SBMLDocument) -> Iterator[str]:
    model = document.getModel()
    for plugin in map(document.getPlugin, range(document.getNumPlugins())):
        if (name := plugin.getPackageName()) not in HARMLESS_PACKAGES:
            yield f"the SBML package {name}"
    if any(rule.isAlgebraic() for rule in model.getListOfRules()):
        yield "an algebraic rule"
    if model.getNumConstraints():
        yield "a constraint"
    for reaction in model.getListOfReactions():
        if reaction.getFast():
            yield f"a fast reaction, {reaction.getId()}"
        if not reaction.isSetKineticLaw():
            yield f"a reaction without a kinetic law, {reaction.getId()}"
    for event in model.getListOfEvents():
        if event.isSetDelay():
            yield f"an event with a delay, {event.getId()}"
        if event.isSetPriority() and model.getNumEvents() > 1:
            yield f"an event with a priority, {event.getId()}"
        if not event.isSetTrigger():
            yield f"an event without a trigger, {event.getId()}"
