"""Hold an ODE's solutions and derivatives to a closed form."""

import numpy as np

import ppe_framework as ppe

INTEGRATORS = [one.name for one in ppe.available("integrator") if not one.fault]


def evaluator_of(model, x, point):
    model = model.for_data(x)
    y = 1.01 * model(x, **dict(zip(model.parameters, point, strict=True)))
    dataset = ppe.Problem(model, x, y, start=point).datasets[0]
    return model.integrator(dataset, point, np.outer([-np.inf, np.inf], np.ones(len(point))))


def assert_matches(model, x, exact, points):
    """For all the `points` in one batch, and for the first alone."""
    points = np.array(points, float)
    evaluator = evaluator_of(model, x, points[0])
    for batch in (points, points[:1]):
        plain = evaluator.values(batch)
        for point, *found, slopes in zip(batch, plain, *evaluator.linearise(batch), strict=True):
            expected = exact(x, *point)
            np.testing.assert_allclose(found, [expected] * 2, atol=3e-6 * abs(expected).max())
            for slope, step in zip(slopes, np.diag(1e-6 * point), strict=True):
                change = (exact(x, *point + step) - exact(x, *point - step)) / (2 * step.sum())
                np.testing.assert_allclose(slope, change, atol=1e-4 * abs(change).max())
