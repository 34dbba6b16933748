"""Errors that all the groups of a population share, as shared parameters with a prior."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ppe_framework.data.layout import Layout
from ppe_framework.groups.whole import grouped
from ppe_framework.models.protocol import Model
from ppe_framework.noise.parameter import distribution
from ppe_framework.noise.wrapping import Scaled
from ppe_framework.priors.terms import IndependentTerm
from ppe_framework.problem.parameters import assemble
from ppe_framework.problem.statement import Problem, assembled


@dataclass(frozen=True)
class WithErrors:
    """The curve f of a `model`, plus u (a + b f) for each of the `errors`, which has u: (a, b)."""

    model: Model
    errors: Mapping[str, tuple[float, float]]

    @property
    def parameters(self) -> Mapping[str, Any]:
        return dict.fromkeys(self.errors) | {**self.model.parameters}

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        curve = self.model.predict(x, {n: v for n, v in values.items() if n not in self.errors})
        return curve + sum(values[u] * (a + b * curve) for u, (a, b) in self.errors.items())


def with_common_errors(problem: Problem, uses_prior: bool) -> Problem | None:
    """With a standard normal parameter for each, first, if they are the same for every value."""
    dataset = grouped(problem)
    noise, ones = dataset.noise, np.ones(dataset.observations.size)
    offsets, totals = noise.shared_errors(0 * ones), noise.shared_errors(ones)
    is_uniform = not any(np.ptp(one) for one in (*offsets.values(), *totals.values()))
    if not (offsets and is_uniform and isinstance(noise, Scaled)):
        return None
    errors = {
        f"common {name}": (float(np.max(one)), float(np.max(totals[name] - one)))
        for name, one in offsets.items()
    }
    names, normal = [*errors], distribution("norm", 0, 1)
    first = assemble(names, {}, dict.fromkeys(names, 0.0), {}, [])
    each, stated, levels = dataset.grouping.parameters, problem.parameters, problem.levels
    if not uses_prior:
        each, levels = replace(each, priors=()), tuple(replace(one, prior=None) for one in levels)
        stated = replace(stated, priors=tuple(one for one in stated.priors if one.is_default))
    each = replace(first.followed_by(each), suggested=each.suggested | {*names})
    dataset = replace(
        dataset,
        model=WithErrors(dataset.model, errors),
        layout=Layout(
            dict.fromkeys(names, ()) | dataset.layout.shapes,
            dataset.layout.fixed,
            dataset.layout.tied,
        ),
        noise=Scaled(noise.inner, dataset.observations),
        grouping=replace(dataset.grouping, parameters=each),
    )
    first = replace(first, priors=tuple(IndependentTerm(normal, [u], {}, u) for u in names))
    shared = replace(first.followed_by(stated), default_prior=problem.default_prior)
    return assembled((dataset,), shared, levels)
