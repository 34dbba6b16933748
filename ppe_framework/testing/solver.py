"""The checks on a solver."""

from functools import partial
from typing import Any

import numpy as np

from ppe_framework import noise
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.optimise.least_squares import LeastSquares, Solutions, Solver
from ppe_framework.problem.statement import Problem
from ppe_framework.testing import expect
from ppe_framework.testing.cases import LINE, SIGMA, Y, least_squares
from ppe_framework.testing.expect import Checks

CLOSE = 1e-3  # standard uncertainties, which is far below the Monte Carlo error of refits
COV = np.diag(SIGMA**2)
FIT, SPREAD = least_squares(COV)
STD = np.sqrt(np.diag(SPREAD))
BOX = {"slope": (-10, 10), "offset": (-10, 10)}  # a global solver needs one


def checks() -> Checks:
    functions = (straight_line, nonlinear_model, active_bound, many_data_sets, failing_model)
    return {
        **{function.__name__: function for function in functions},
        "options": partial(expect.sound_options, use=_solve_line, reserved=("name",)),
    }


def straight_line(solver: Solver) -> None:
    found = _solve_line(solver)
    _expect_minima(found, [FIT], STD, "it stops early, or minimises something other than costs.")
    expect.that(
        np.array_equal(found.points, _solve_line(solver).points),
        "Expected the same solution twice, but they differ.",
        "a random search without a fixed seed, or state that is kept between calls.",
    )


def nonlinear_model(solver: Solver) -> None:
    """Parameters of very different sizes."""
    t, truth = np.linspace(0, 4000, 9), np.array([500, 1e-3])
    y = truth[0] * np.exp(-truth[1] * t)
    bounds = {"size": (0, 2000), "rate": (0, 0.01)}
    problem = Problem(_decay, t, y, noise=noise.Gaussian(1), start=[300, 2e-3], bounds=bounds)
    found = _solve(solver, LeastSquares(Likelihood(problem)), [[300, 2e-3]])
    jacobian = np.column_stack([y / truth[0], -t * y])
    std = np.sqrt(np.diag(np.linalg.inv(jacobian.T @ jacobian)))
    cause = "loose or absolute tolerances. Scale each parameter by its row of task.linearise."
    _expect_minima(found, [truth], std, cause)


def active_bound(solver: Solver) -> None:
    held = FIT + SPREAD[0] / SPREAD[0, 0] * (1.5 - FIT[0])
    found = _solve(solver, _line_task(BOX | {"slope": (-10, 1.5)}), [[1, 1]])
    cause = "task.lower and task.upper are ignored, or applied only by clipping the solution."
    _expect_minima(found, [held], STD, cause)


def many_data_sets(solver: Solver) -> None:
    data = Y + SIGMA * np.random.default_rng(1).standard_normal((3, len(Y)))
    found = _solve(solver, _line_task(BOX, data), np.ones((3, 2)))
    cause = "every start is fitted to the same data. Give starts[i] the set i in task.residuals."
    _expect_minima(found, [least_squares(COV, y)[0] for y in data], STD, cause)


def failing_model(solver: Solver) -> None:
    """One data set of a batch has no solution, as every residual is NaN."""
    found = _solve(solver, _line_task(BOX, np.array([Y, np.nan * Y])), np.ones((2, 2)))
    expect.that(
        found.converged.tolist() == [True, False],
        f"Expected converged to be [True, False] where only the second fit has residuals of NaN, "
        f"but got {found.converged.tolist()}.",
        "converged does not look at the cost, or one failure spoils the whole batch.",
    )


def _decay(t: Array, size: float, rate: float) -> Array:
    return size * np.exp(-rate * t)


def _line_task(bounds: dict[str, Any], data: Array | None = None) -> LeastSquares:
    return LeastSquares(Likelihood(LINE(noise=noise.Gaussian(SIGMA), bounds=bounds)), data)


def _solve_line(solver: Solver) -> Solutions:
    return _solve(solver, _line_task(BOX), [[1, 1]])


def _solve(solver: Solver, task: LeastSquares, given: Any) -> Solutions:
    starts = np.array(given, dtype=float)
    found = solver.solve(task, starts)
    expect.untouched("starts", np.array(given, dtype=float), starts)
    expect.shape("Solutions.points", found.points, starts.shape)
    expect.shape("Solutions.costs", found.costs, (len(starts),))
    expect.shape("Solutions.converged", found.converged, (len(starts),))
    solved = np.flatnonzero(found.converged)
    costs = task.costs(found.points[solved], solved)
    expect.that(
        np.allclose(found.costs[solved], costs, rtol=1e-4, atol=1e-4, equal_nan=True),
        f"Expected the costs {costs}, but got {found.costs[solved]}.",
        "a cost of half the sum of squares. It is the whole sum, as from task.costs.",
    )
    return found


def _expect_minima(found: Solutions, minima: Any, std: Array, cause: str) -> None:
    expect.that(
        found.converged.all() and (np.abs(found.points - minima) < CLOSE * std).all(),
        f"Expected to converge to {np.array(minima).tolist()}, within {CLOSE} standard "
        f"uncertainties, but got {found.points.tolist()}, converged={found.converged.tolist()}.",
        cause,
    )
