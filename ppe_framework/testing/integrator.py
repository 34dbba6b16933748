"""The checks on an integrator: its solutions and their derivatives, against closed forms."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.models.odes.model import ode
from ppe_framework.problem.statement import Problem
from ppe_framework.testing import expect
from ppe_framework.testing.expect import Checks

T = np.array([0.0, 0.4, 1.1, 2.3, 3.7])  # the times of the readings, unevenly spaced
VALUES, SLOPES = 1e-5, 1e-4  # the errors that are allowed, as shares of the largest of each


def checks() -> Checks:
    functions = (oscillating, stiff, backwards, doses, switch, event, steady_state, blow_up)
    return {
        **{function.__name__: function for function in functions},
        "options": partial(expect.sound_options, use=backwards, reserved=("name",)),
    }


def oscillating(integrator: Any) -> None:
    model = ode({"u": "v", "v": "-w^2*u"}, ["a", 0], observe="u", integrator=integrator)
    cause = "loose tolerances, or members of a family that don't share their steps."
    _expect(model, T, lambda t, w, a: a * np.cos(w * t), [[2, 1e-6], [0.5, 3]], cause)


def stiff(integrator: Any) -> None:
    rates = {"u": "-k*u^2", "v": "1e7*(u - v) - k*u^2"}
    model = ode(rates, [1, 1], observe="v", integrator=integrator)
    _expect(model, T, lambda t, k: 1 / (1 + k * t), [[0.7]], "a method that is explicit.")


def backwards(integrator: Any) -> None:
    model = ode({"u": "-k*t*u"}, [1], t0=2, integrator=integrator)
    cause = "an end before the start is not allowed for."
    _expect(model, T, lambda t, k: np.exp(k * (2 - t**2 / 2)), [[0.3]], cause)


def doses(integrator: Any) -> None:
    def exact(t: Array, k: float, lag: float) -> Array:
        return np.sum([(t > at) * np.exp(-k * (t - at)) for at in (lag, lag + 1)], axis=0)

    table = {"time": "lag", "state": "u", "amount": 1, "every": 1, "count": 2}
    model = ode({"u": "-k*u"}, [0], doses=table, integrator=integrator)
    cause = "the families are taken to have one start and one end, or `states` is not replaced."
    _expect(model, T, exact, [[0.5, 0.2], [1, 2.9]], cause)


def switch(integrator: Any) -> None:
    model = ode({"u": "-k*u*(t > lag)"}, [1], integrator=integrator)
    cause = "the rates are read beyond the ends of the stretch, or just at them."
    _expect(model, T, lambda t, k, lag: np.exp(-k * (t - lag).clip(0)), [[0.5, 0.7]], cause)


def event(integrator: Any) -> str | None:
    model = ode({"u": "k*u"}, [1], events=[("u > top", {"u": 1})], integrator=integrator)
    cause = "it does not stop at the first time at which a condition differs from `holds`."
    try:
        _expect(model, T, lambda t, k, top: np.exp(k * t % np.log(top)), [[0.6, 2], [1, 9]], cause)
    except UnsupportedError as refusal:
        return str(refusal)
    return None


def steady_state(integrator: Any) -> None:
    def exact(t: Array, feed: float, k: float) -> Array:
        return feed / k + (1 - feed) / k * np.exp(-k * t)

    model = ode({"u": "feed - k*u"}, [0], steady={"feed": 1}, integrator=integrator)
    _expect(model, np.append(T, np.inf), exact, [[3, 0.8]], "its steps don't grow.")


def blow_up(integrator: Any) -> None:
    def exact(t: Array, k: float) -> Array:
        return np.where(k * t < 1, 1 / (1 - k * t), np.nan)

    model = ode({"u": "k*u^2"}, [1], integrator=integrator)
    cause = "one failure spoils the others, or the path before it. A failure reaches NaN."
    _expect(model, T, exact, [[0.1], [0.6], [-1]], cause)


@np.errstate(all="ignore")
def _expect(model: Any, t: Array, exact: Callable[..., Array], given: Any, cause: str) -> None:
    points = np.array(given, float)
    dataset = Problem(model, t, 1.01 * exact(t, *points[0]), start=points[0]).datasets[0]
    limits = np.outer([-np.inf, np.inf], np.ones(points.shape[1]))
    values, jacobian = model.integrator(dataset, points[0], limits).linearise(points)
    for point, found, slopes in zip(points, values, jacobian, strict=True):
        pairs = [("solution", found, exact(t, *point), VALUES)]
        for name, slope, step in zip(model.parameters, slopes, np.diag(1e-6 * point), strict=True):
            change = exact(t, *point + step) - exact(t, *point - step)
            pairs.append((f"derivative in {name}", slope, change / (2 * step.sum()), SLOPES))
        for what, one, expected, share in pairs:
            expect.that(
                np.allclose(one, expected, 0, share * np.nanmax(abs(expected)), equal_nan=True),
                f"Expected the {what} of {model!r} at {point} to be {expected}, but got {one}.",
                cause,
            )
