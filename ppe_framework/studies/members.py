"""The groups' own values in a coverage study: their truth, and a score over all the groups."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import numeric
from ppe_framework.problem.grouping import Grouping
from ppe_framework.problem.statement import Problem

CANDIDATES = 50  # draws of a local parameter's prior for each group, to find one within bounds


def scored_names(problem: Problem) -> tuple[str, ...]:
    """The problem's, and then one for all the groups' values of each parameter that they have."""
    own = problem.grouping.names if problem.grouping else ()
    return (*problem.names, *(f"{name}[each group]" for name in own))


def split_truth(
    grouping: Grouping, truth: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, float]]:
    """The shared parameters' entries, and one for each local value.

    A local parameter has one value for all the groups, a sequence, or a mapping from labels.
    """
    rest, own, labels = dict(truth), {}, grouping.labels.labels
    for i, name in enumerate(grouping.local):
        given = rest.pop(name, np.nan)
        if isinstance(given, Mapping):
            given = [given.get(label, given.get(str(label), np.nan)) for label in labels]
        if (values := numeric(given, f"truth[{name!r}]")).shape not in ((), labels.shape):
            raise InputError(f"truth[{name!r}] needs one value, or one for each of the groups.")
        values = grouping.local_values(rest | {name: values}, name)
        for code, (value, low, high) in enumerate(
            zip(values, *grouping.limits[..., i], strict=True)
        ):
            rest.pop(key := grouping.name_of(name, code), None)
            if not (low <= value <= high and np.isfinite(value)):
                raise InputError(f"truth needs a value for {key!r}, within its bounds.")
            own[key] = float(value)
    return {k: v for k, v in rest.items() if k not in grouping.held}, own


def draw_local(grouping: Grouping, rng: np.random.Generator) -> dict[str, Array]:
    """Each group's local values, from their priors."""
    values: dict[str, Array] = {}
    for term in grouping.parameters.priors:
        low, high = grouping.limits[..., [grouping.local.index(name) for name in term.names]]
        draws = term.sample(CANDIDATES * len(grouping), rng).reshape(CANDIDATES, *low.shape)
        inside = (((draws >= low) & (draws <= high)) | (low == high)).all(axis=2)
        if inside.any(axis=0).all():
            chosen = draws[inside.argmax(axis=0), np.arange(len(grouping))]
            values |= dict(zip(term.names, chosen.T, strict=True))
    for name in (name for name in grouping.local if name not in values):
        raise InputError(
            f"Without truth, it is drawn from the prior, but {name} can't be: give it a proper "
            "prior that lies within its bounds, or give truth."
        )
    return values


def score_groups(result: Any, grouping: Grouping, level: float, ranks: int) -> Array:
    """The rows of a score but for `flagged`, averaged over the groups. A rank is the first's."""
    groups, truth = result.groups, np.asarray(grouping.truth).T
    low, high = np.stack([*groups.interval(level).values()], axis=1)
    error, first = np.array([*groups.mean.values()]) - truth, groups[0]
    draws = first.samples[evenly_spaced(len(first.samples), ranks)]
    rank = (draws[:, [first.names.index(name) for name in groups.names]] < truth[:, 0]).sum(axis=0)
    rows = np.array([(low <= truth) & (truth <= high), error, error**2, high - low])
    is_free = np.ones(truth.shape, dtype=bool)
    is_free[[groups.names.index(name) for name in grouping.local]] = ~grouping.is_fixed.T
    return np.vstack([rows.mean(axis=2, where=is_free), rank])
