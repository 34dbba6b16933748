"""The least-squares fit, and the closed-form distribution about an optimum."""

from dataclasses import dataclass

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.errors import KNOWN_SIGMA, InputError, Message
from ppe_framework.base.linear_algebra import covariance_root, matrix_root, triangle, undetermined
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import LARGE, Likelihood
from ppe_framework.numerics.descent import descend, polish
from ppe_framework.numerics.impression import Impression
from ppe_framework.numerics.local import Local
from ppe_framework.numerics.symmetries import Relabelling, Symmetries
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.optimise.backends import Backends
from ppe_framework.optimise.failures import narrowed
from ppe_framework.optimise.least_squares import LeastSquares
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import Optima

EXACT = 30  # residuals within this many roundings of the data are zero


@dataclass(frozen=True)
class Fit:
    """An optimum with its closed-form distribution.

    `twins` and `rivals` are the other optima that were found, each `(count, n)`: those that
    predict the same, and those that don't. `exact` says that the residuals are zero, and with
    them an estimated noise level. Where the noise sets its weights from the solution, `frozen` is
    the likelihood with those weights, and the fit of the model's parameters to that.
    """

    approximation: Approximation
    checks: dict[str, Check]
    twins: Array
    rivals: Array
    exact: bool
    frozen: "tuple[Likelihood, Fit] | None" = None

    @property
    def point(self) -> Array:
        return self.approximation.centre

    def symmetries(self, likelihood: Likelihood) -> Symmetries:
        """The maps to the `twins` and back, to first order, which is exact for the usual ones."""
        slopes = likelihood.information(np.vstack([self.point, self.twins]))
        maps = [
            Relabelling.tangent(self.point, twin, slopes[[0, i]])
            for i, twin in enumerate(self.twins, 1)
        ]
        generators = (*maps, *(one.inverse for one in maps))
        limits = np.array([self.approximation.lower, self.approximation.upper])
        return Symmetries(generators, np.ones(len(self.point), dtype=bool), limits)


def least_squares_optima(
    objective: Objective, backends: Backends, start: Array, starts: int | None
) -> Optima:
    """Solve from `start`, search for anything better, and solve again from there."""
    first = first_solution(objective, backends, start, starts)
    optima = backends.search(first, starts)
    if optima.best is first.best:
        return optima
    return optima.finished(solve(optima.objective, backends, optima.best.points))


def first_solution(
    objective: Objective, backends: Backends, start: Array, starts: int | None
) -> Optima:
    """`solve`, from a better start where one comes cheap, from a subsample."""
    likelihood = objective.likelihood
    if starts != 1:
        objective = objective.within(objective.domain.banded(likelihood))
    start = objective.clip(start)
    if not (subsample := likelihood.subsample):
        return solve(objective, backends, start)
    near = first_solution(Objective(subsample, posterior=False), backends, start, starts).best
    # A feature that the thinned data miss would be lost, and its parameters let loose.
    if undetermined(near.root, subsample.derivative_errors).any():
        return solve(objective, backends, start)
    found = solve(objective, backends, near.points)
    if found.converged and found.appraisal.impression is not Impression.POOR:
        return found
    other = solve(found.objective, backends, start)
    return other if other.best.values < found.best.values else found


def last_gain(likelihood: Likelihood) -> float:
    """What a fit may leave to gain: 1e-7 standard uncertainties, or 1e-4 if that is expensive."""
    return 1e-14 if likelihood.cost < LARGE / 2 else 1e-8


def solve(objective: Objective, backends: Backends, start: Array) -> Optima:
    """One local solution, with its derivatives verified there."""
    likelihood, tolerance = objective.likelihood, last_gain(objective.likelihood)
    weighted = likelihood.counts.size and likelihood.counts[0] < likelihood.size
    task, point = LeastSquares(likelihood), start
    for _ in range(3):
        if likelihood.has_residuals:
            solution = backends.solve(task, point[None])
            point, converged = objective.clip(solution.points[0]), bool(solution.converged[0])
        else:
            found, arrived = descend(objective, point[None], tolerance=1e-6)
            point, converged = found.points[0], bool(arrived[0])
        likelihood.calibrate(point)
        if weighted:
            objective, point = _reweighted(objective, point)
        optimum, gain = polish(objective, point, tolerance)
        point = optimum.points
        # Steps that were chosen at the start, or a kink, can stop a solver short.
        if inside := narrowed(objective, optimum, gain):
            objective, point = inside, inside.clip(point)
            break
        if not converged or gain < 1e-6 or is_exact(objective, optimum):
            return Optima.reached(objective, optimum, converged)
        if weighted:
            task = LeastSquares(likelihood, weights=likelihood.weights(optimum.levels))
    finish, arrived = descend(objective, point[None], tolerance=max(tolerance, 1e-12))
    return Optima.reached(objective, finish[0], bool(arrived[0]))


def _reweighted(objective: Objective, point: Array) -> tuple[Objective, Array]:
    """Weigh each group by its own level, counting only the freedom that the fit leaves it."""
    for _ in range(30):
        optimum = descend(objective, point[None], tolerance=1e-12)[0][0]
        rows = objective.likelihood.information(optimum.points)
        rows *= objective.likelihood.weights(optimum.levels)
        shares = leverage(objective.likelihood, rows, covariance_root(triangle(rows)))
        counts = np.maximum(objective.likelihood.counts - shares.trace(axis1=1, axis2=2), 1e-3)
        settled = np.allclose(counts, objective.counts, rtol=1e-8)
        objective, point = objective.changed(counts=counts), optimum.points
        if settled:
            break
    return objective, point


def leverage(likelihood: Likelihood, rows: Array, spread: Array) -> Array:
    """Each level's share of the precision, `(g, n, n)`, as whitened by `spread`."""
    size = len(spread)
    shares = np.empty((len(likelihood.counts), size, size))
    for level, count in enumerate(likelihood.counts):
        own = rows if count == likelihood.size else rows[:, likelihood.groups == level]
        whitened = triangle(own) @ spread
        shares[level] = whitened.T @ whitened
    return shares


def is_exact(objective: Objective, optimum: Local) -> bool:
    """Whether a level's residuals are no more than rounding in the data or in the model's terms."""
    if not optimum.levels.size:
        return False
    terms = np.linalg.norm(optimum.root * optimum.points) * optimum.levels.min()
    rounding = np.sqrt(objective.rounding) + np.finfo(float).eps * terms
    return bool((optimum.levels * np.sqrt(objective.counts) <= EXACT * rounding).any())


def unseen_parameters(objective: Objective, optimum: Local) -> Array:
    """Which parameters the curvature at `optimum` does not determine."""
    likelihood = objective.likelihood
    if (held := objective.at_noise_bounds(optimum)).any():
        root = optimum.root * ~held
        return undetermined(np.vstack([root, np.diag(held)]), likelihood.derivative_errors)
    unseen = undetermined(optimum.root, likelihood.derivative_errors)
    if unseen.any():  # better derivatives may show that it is only ill-conditioned
        likelihood.calibrate(optimum.points, thorough=True)
        optimum.root = objective.local(optimum.points[None]).root[0]
        unseen = undetermined(optimum.root, likelihood.derivative_errors)
    return unseen


def approximate(
    objective: Objective, optimum: Local, hessian: Array | None = None, corrected: bool = True
) -> Approximation:
    """The distribution about `optimum`: from the Jacobian and any prior, or from `hessian`.

    `hessian` is the objective's, in the coordinates that `optimum.root` whitens.
    Each level is re-estimated with the degrees of freedom that the fit leaves it. Unless it is
    `corrected`, only the samples and the intervals are.
    """
    likelihood, size = objective.likelihood, len(optimum.points)
    plain = hessian is None and objective.prior is None and not objective.stiffness.any()
    root = optimum.root
    if plain and not likelihood.is_additive:
        root = triangle(likelihood.information(optimum.points) * likelihood.weights(optimum.levels))
    spread = covariance_root(root)
    if not likelihood.counts.size:
        shares = np.empty((0, size, size))
    elif likelihood.counts[0] == likelihood.size and objective.prior is None:
        shares = np.eye(size)[None]
    else:
        rows = likelihood.information(optimum.points) * likelihood.weights(optimum.levels)
        shares = leverage(likelihood, rows, spread)
    fitted = np.round(shares.trace(axis1=1, axis2=2), 6)
    dofs = (likelihood.counts if plain else objective.counts) - fitted
    for level, dof, count in zip(likelihood.problem.levels, dofs, likelihood.counts, strict=True):
        if dof < 0.5 and (plain or level.prior is None):
            raise no_freedom(level.name, count)
    dofs = np.maximum(dofs, 0.5)
    growth = np.sqrt(objective.counts / dofs)
    shortfall = None if corrected or not len(dofs) else np.append(growth, 1)
    growth = growth if corrected else np.ones(len(dofs))
    limits, levels = objective.domain.limits, optimum.levels * growth
    if hessian is None and (not len(dofs) or fitted[0] == size):  # one source of error
        factors = np.zeros((len(dofs) + 1, size, size))
        factors[0] = spread * (growth[0] if len(dofs) else 1)
        return Approximation(optimum.points, factors, levels, dofs, *limits)
    # The curvature was taken at other levels, and each level's share scales with its own.
    known = np.eye(size) - shares.sum(axis=0)
    precision = np.concatenate([shares / growth[:, None, None] ** 2, known[None]])
    inverse_root = np.linalg.inv(matrix_root(precision.sum(axis=0)))
    if hessian is not None:
        spread = spread @ np.linalg.inv(matrix_root(hessian))
    factors = np.array([spread @ inverse_root @ inverse_root @ matrix_root(p) for p in precision])
    if np.abs(known).max() < 1e-9:
        factors[-1] = 0
    lower, upper = limits
    return Approximation(optimum.points, factors, levels, dofs, lower, upper, shortfall=shortfall)


def no_freedom(name: str, count: int) -> InputError:
    return InputError(
        Message(
            f"There are no degrees of freedom left to estimate {name}: the parameters can fit its "
            f"{count} value(s) exactly. State the noise, as in ",
            KNOWN_SIGMA,
            f", or add data. The posterior methods can also use a proper prior on {name}.",
        )
    )
