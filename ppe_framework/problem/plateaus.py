"""A curve's plateaus are means too, so a noise that limits its mean limits them."""

from dataclasses import replace

import numpy as np

from ppe_framework.base.errors import InputError
from ppe_framework.data.layout import Layout
from ppe_framework.models.protocol import Model
from ppe_framework.problem.parameters import Parameters, assemble


def with_plateaus_in(
    allowed: tuple[float, float], model: Model, layout: Layout, parameters: Parameters
) -> Parameters:
    """Bound each parameter by the model's `plateaus`, which are linear in it.

    Where several add up to one, each is kept to what the bounds of the others leave possible.
    """
    plateaus = getattr(model, "plateaus", None)
    if plateaus is None or np.isinf(allowed).all():
        return parameters
    names, steps = parameters.names, np.eye(len(parameters.names))
    base = np.array(plateaus(layout.unpack(np.ones(len(names)))), float)
    slopes = np.array([plateaus(layout.unpack(1 + step)) for step in steps], float) - base
    bounds = parameters.bounds.copy()
    for row in np.argsort(np.count_nonzero(slopes, axis=0), kind="stable"):
        slope = slopes[:, row].round(12)
        for i in (used := np.flatnonzero(slope)):
            others = used[used != i]
            least, most = np.sort(bounds[:, others] * slope[others], axis=0).sum(axis=1)
            room = np.subtract(allowed, [most, least]) - (base[row] - slope.sum())
            low, high = np.sort(room / slope[i]).round(12) + 0.0
            bounds[:, i] = max(bounds[0, i], low), min(bounds[1, i], high)
            if max(low, parameters.lower[i]) >= min(high, parameters.upper[i]):
                raise InputError(
                    f"With this noise {names[i]} must lie between {low:g} and {high:g}, which its "
                    "bounds or prior rule out."
                )
    starts = dict(zip(names, parameters.start, strict=True))
    is_kept = parameters.given & (bounds[0] <= parameters.start) & (parameters.start <= bounds[1])
    given = {name: starts[name] for name, kept in zip(names, is_kept, strict=True) if kept}
    made = assemble(
        names, given, starts, dict(zip(names, bounds.T, strict=True)), parameters.priors
    )
    unmoved = {name for name, at in zip(names, made.start, strict=True) if at == starts[name]}
    return replace(made, suggested=parameters.suggested & unmoved)
