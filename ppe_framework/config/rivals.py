"""Rival problems on one table, from settings that are stated once for all of them."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ppe_framework.base.errors import Entry, InputError, Message
from ppe_framework.config.recipe import Recipe
from ppe_framework.config.selection import Selection, Usage
from ppe_framework.data.observations import Observations
from ppe_framework.models.functions import FunctionModel
from ppe_framework.noise.binding import bind
from ppe_framework.noise.gaussian import Gaussian
from ppe_framework.problem.noise_parameters import names_of
from ppe_framework.problem.statement import Problem
from ppe_framework.tables import Table

BY_PARAMETER = ("start", "bounds", "fixed", "tied", "prior", "units")
WORD = re.compile(r"[^\W\d]\w*")


def build_rivals(recipes: Mapping[str, Recipe], table: Table) -> tuple[dict[str, Problem], Usage]:
    """Each rival takes the starts, bounds, priors and so on of the parameters that it has.

    One that has none of those that differ between the data sets is fitted to them all as one.
    """
    problems, usages = {}, []
    stated = {(setting, name) for one in recipes.values() for setting, name in _settings(one)}
    is_tied = any(one.ties_sets for one in recipes.values())
    for label, recipe in recipes.items():
        try:
            selection = recipe.select(table)
            own = _restricted(recipe, selection)
            if is_tied and not own.ties_sets:
                selection = replace(selection, labels=None)
            problems[label] = own.problem(selection)
        except InputError as error:
            raise InputError(Message(f"{label!r}: ", *error.parts)) from error
        usages.append(selection.usage)
        stated -= set(_settings(own))
    for setting, name in sorted(stated):
        raise InputError(Message(Entry(setting, name), ", which is a parameter of no rival."))
    return problems, usages[0]


def _settings(recipe: Recipe) -> list[tuple[str, str]]:
    given = {setting: getattr(recipe, setting) for setting in BY_PARAMETER}
    stated: dict[str, Any] = {key: one for key, one in given.items() if isinstance(one, dict)}
    stated |= {"local": recipe.local, "random": [n for one in recipe.random for n in _names(one)]}
    return [(key, name) for key, names in stated.items() for name in names]


def _names(population: str | tuple[str, ...]) -> tuple[str, ...]:
    return (population,) if isinstance(population, str) else population


def _restricted(recipe: Recipe, selection: Selection) -> Recipe:
    arguments = recipe.arguments(selection)
    model = arguments["model"]
    if not hasattr(model, "parameters"):  # a plain function's vectors come from its starts
        model = FunctionModel(model)
    with selection.blamed():
        observations = Observations(arguments["y"], where=arguments["where"])
        observations.x = arguments["x"]
        noise = bind(arguments["noise"] or Gaussian(), observations)
    names = {"x", "y", *model.parameters, *names_of(noise)}

    def has(name: str) -> bool:
        if element := re.fullmatch(r"(.+)\[(\d+)\]", name):
            shape = getattr(model, "shapes", {}).get(element[1])
            return element[1] in names and not (shape and int(element[2]) >= shape[0])
        return name.removesuffix(".sd") in names

    for _ in recipe.tied:  # a name that one tie adds may be tied in its turn
        names |= {n for key, text in recipe.tied.items() if has(key) for n in WORD.findall(text)}
    kept: dict[str, Any] = {"local": [*filter(has, recipe.local)], "random": {}}
    for setting in BY_PARAMETER:
        if isinstance(given := getattr(recipe, setting), dict):
            kept[setting] = {name: value for name, value in given.items() if has(name)}
    for population, family in recipe.random.items():
        if left := tuple(filter(has, _names(population))):
            kept["random"][left if left[1:] else left[0]] = family
    return replace(recipe, **kept)
