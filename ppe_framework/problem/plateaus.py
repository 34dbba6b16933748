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
    """Bound each parameter that alone sets one of the model's `plateaus`, and does so linearly."""
    plateaus = getattr(model, "plateaus", None)
    if plateaus is None or np.isinf(allowed).all():
        return parameters
    names, steps = parameters.names, np.eye(len(parameters.names))
    base = np.array(plateaus(layout.unpack(np.ones(len(names)))), float)
    slopes = np.array([plateaus(layout.unpack(1 + step)) for step in steps], float) - base
    bounds = parameters.bounds.copy()
    for value, slope in zip(base, slopes.T, strict=True):
        if np.count_nonzero(slope) == 1:
            [i] = np.flatnonzero(slope)
            low, high = np.sort(1 + (np.array(allowed) - value) / slope[i]).round(14) + 0.0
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
