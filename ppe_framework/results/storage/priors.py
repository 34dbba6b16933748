"""A prior in a file: its distribution, and densities that identify it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.priors.terms import PriorTerm, ScaleTerm, make_term
from ppe_framework.problem.levels import Level
from ppe_framework.results.attempts import unless_user_code_fails
from ppe_framework.results.storage.distributions import (
    Absent,
    distribution_record,
    restore_distribution,
)

PROBES = 8  # points: more would tell priors apart in more places, and enlarge the file
NORMALISER_ERROR = 0.2  # a constant that was estimated from draws may differ on another machine


def prior_record(term: Any) -> Mapping[str, Any]:
    if isinstance(term, Absent):
        return term.record
    record = {key: getattr(term, key) for key in ("names", "columns", "constants", "is_default")}
    if not term.is_proper:
        return record | {"scale": float(term.centre[0]), "knee": term.knee}
    with unless_user_code_fails(), np.errstate(all="ignore"):  # it may no longer run
        points = term.sample(PROBES, np.random.default_rng(0))
        record["probe"] = points.tolist(), term.log_density(points).tolist()
    return record | {"distribution": distribution_record(term.source)}


def restore_prior(record: Mapping[str, Any], source: Any = None) -> Any:
    """From the user's `source`, which must be the right one, or else from the record alone."""
    if "scale" in record:
        return ScaleTerm(record["names"][0], record["scale"], record.get("knee", 0.0))
    if source is not None:
        return _verified(record, source)
    with unless_user_code_fails():  # it was code, or its plugin is gone or changed
        return _verified(record, restore_distribution(record["distribution"]))
    known = {"names": record["names"], "is_default": record["is_default"], "is_proper": True}
    return Absent(record["distribution"]["text"], "prior", record=record, **known)


def level_record(level: Level) -> dict[str, Any]:
    prior: Any = level.prior
    if prior and not isinstance(prior, Absent):
        prior = make_term(prior.source, [level.name], {}, "prior")
    ends = {"lower": level.lower, "upper": level.upper}
    return {"name": level.name, "prior": prior and prior_record(prior), **ends}


def restore_level(record: Mapping[str, Any], source: Any = None) -> Level:
    prior = record["prior"] and restore_prior(record["prior"], source)
    if prior and not isinstance(prior, Absent):
        prior = prior.distribution
    return Level(record["name"], prior, record["lower"], record["upper"])


def _verified(record: Mapping[str, Any], source: Any) -> PriorTerm:
    free = dict(zip(record["columns"].tolist(), record["names"], strict=True))
    elements = [free.get(i, f"fixed {i}") for i in range(len(record["constants"]))]
    fixed = {elements[i]: value for i, value in enumerate(record["constants"]) if i not in free}
    term = make_term(source, elements, fixed, "prior")
    term.is_default = record["is_default"]
    if "probe" in record:
        points, expected = map(np.array, record["probe"])
        with np.errstate(all="ignore"):
            gaps = (term.log_density(points) - expected)[np.isfinite(expected)]
        if not np.allclose(gaps, gaps[:1].clip(-NORMALISER_ERROR, NORMALISER_ERROR), 0, 1e-6):
            raise InputError(
                f"This is not the prior that {', '.join(term.names)} had: "
                f"{record['distribution']['text']}."
            )
    return term
