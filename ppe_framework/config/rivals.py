"""Rival problems on one table, from settings that are stated once for all of them."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ppe_framework.base.errors import InputError
from ppe_framework.config.recipe import Recipe
from ppe_framework.config.selection import Selection, Usage
from ppe_framework.data.observations import Observations
from ppe_framework.models.functions import FunctionModel
from ppe_framework.noise.binding import bind
from ppe_framework.noise.gaussian import Gaussian
from ppe_framework.problem.noise_parameters import names_of
from ppe_framework.problem.statement import Problem
from ppe_framework.tables import Table

BY_PARAMETER = ("start", "bounds", "fixed", "prior", "units")


def build_rivals(recipes: Mapping[str, Recipe], table: Table) -> tuple[dict[str, Problem], Usage]:
    """Each rival takes the starts, bounds, priors and so on of the parameters that it has."""
    problems, usages = {}, []
    stated = {(setting, name) for one in recipes.values() for setting, name in _settings(one)}
    for label, recipe in recipes.items():
        try:
            selection = recipe.select(table)
            own = _restricted(recipe, selection)
            problems[label] = own.problem(selection)
        except InputError as error:
            raise InputError(f"{label!r}: {error}") from error
        usages.append(selection.usage)
        stated -= set(_settings(own))
    for setting, name in sorted(stated):
        raise InputError(f"{setting} names {name!r}, which is a parameter of no rival.")
    return problems, usages[0]


def _settings(recipe: Recipe) -> list[tuple[str, str]]:
    given = {setting: getattr(recipe, setting) for setting in BY_PARAMETER}
    return [(key, name) for key, one in given.items() if isinstance(one, dict) for name in one]


def _restricted(recipe: Recipe, selection: Selection) -> Recipe:
    arguments = recipe.arguments(selection)
    model = arguments["model"]
    if not hasattr(model, "parameters"):  # a plain function's vectors come from its starts
        model = FunctionModel(model)
    with selection.blamed():
        noise = bind(arguments["noise"] or Gaussian(), Observations(arguments["y"]))
    names = {"x", "y", *model.parameters, *names_of(noise)}

    def has(name: str) -> bool:
        if element := re.fullmatch(r"(.+)\[(\d+)\]", name):
            shape = getattr(model, "shapes", {}).get(element[1])
            return element[1] in names and not (shape and int(element[2]) >= shape[0])
        return name.removesuffix(".sd") in names

    kept: dict[str, Any] = {setting: {} for setting, _ in _settings(recipe)}
    for setting, name in _settings(recipe):
        if has(name):
            kept[setting][name] = getattr(recipe, setting)[name]
    return replace(recipe, **kept)
