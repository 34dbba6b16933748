"""Differences, Newton's method, impressions, symmetries, effort and the tangent plane, alone."""

import numpy as np
import pytest
from scipy import optimize, stats

import ppe_framework as ppe
from ppe_framework.base import effort
from ppe_framework.numerics.differences import (
    expansion_from_gradients,
    expansion_from_values,
    hessians_from_gradients,
)
from ppe_framework.numerics.impression import Residue
from ppe_framework.numerics.newton import Fold, Newton
from ppe_framework.numerics.symmetries import SymmetryTest
from ppe_framework.plugin import TangentPlane

X = np.linspace(0, 5, 40)


def rosenbrock(points):
    return optimize.rosen(points.T)


def rosenbrock_slopes(points):
    return np.apply_along_axis(optimize.rosen_der, -1, points)


@pytest.mark.parametrize("seed", range(3))
def test_every_way_of_differencing_gives_the_exact_hessian(seed):
    rng = np.random.default_rng(seed)
    point, axes = rng.normal(size=3), rng.normal(size=(3, 3)) / 30
    exact = axes @ optimize.rosen_hess(point) @ axes.T
    central = hessians_from_gradients(rosenbrock_slopes, point[None], axes[:, None], 1e-3)[0]
    _, slope, from_values = expansion_from_values(rosenbrock, point, axes, 1e-3)
    forward = expansion_from_gradients(
        lambda points: (rosenbrock(points), rosenbrock_slopes(points)), point, axes, 1e-6
    )[2]
    assert slope == pytest.approx(axes @ optimize.rosen_der(point), rel=1e-5)
    for found in (central, from_values, forward):
        assert found == pytest.approx(exact, abs=1e-5 * np.abs(exact).max())


@pytest.mark.parametrize("start", [[-1.2, 1.0], [0.0, 1.0], [3.0, -2.0]])
def test_newton_follows_a_curved_valley_and_gives_its_curvature(start):
    found = Newton(rosenbrock, np.ones(2), step=1e-4).minimise(np.array(start), np.eye(2) / 10)
    assert found.converged
    assert optimize.rosen(found.point) < Newton.tolerance
    covariance = np.linalg.inv(optimize.rosen_hess([1.0, 1.0]))
    assert found.spread @ found.spread.T == pytest.approx(covariance, rel=0.02)


def test_a_fold_makes_a_minimum_on_a_limit_an_ordinary_one():
    fold = Fold(np.array([[0.0, -5.0], [4.0, 5.0]]), np.ones(2))
    newton = Newton(lambda z: ((fold(z) - [-1, 2]) ** 2).sum(axis=1), np.ones(2))
    point = fold(newton.minimise(fold.unfolded(np.array([3.0, 0.0])), np.eye(2)).point)
    assert point == pytest.approx([0, 2], abs=1e-3)
    assert fold.touching(point).tolist() == [True, False]


def residue(residuals, signal):
    squares, neighbours = (residuals**2).sum(-1), (residuals[:, 1:] * residuals[:, :-1]).sum(-1)
    return Residue(squares, neighbours, signal * squares, residuals.shape[1], 3)


def test_noise_seldom_looks_poor_and_a_pattern_or_a_weak_fit_does():
    noise = np.random.default_rng(0).normal(size=(2000, 100))
    assert residue(noise, 100).looks_poor(False).mean() < stats.norm.sf(2)
    assert residue(noise, 100).is_clear.all()
    assert residue(noise + 2 * np.sin(np.arange(100) / 5), 100).looks_poor(True).all()
    assert residue(noise, 1.2).looks_poor(False).all()


def symmetries_of(model, point, names, linear):
    def curves(points):
        return model(X, *points.T[..., None])

    point, linear = np.array(point, float), np.isin(names, linear)
    slopes = optimize.approx_fprime(point, lambda one: model(X, *one)).T
    limits = np.full((2, len(point)), [[-np.inf], [np.inf]])
    return SymmetryTest(curves, point, slopes, linear, ~linear, limits).symmetries(names)


def wave(x, a, f, phase):
    return a * np.sin(f * x + phase)


def two_decays(x, a1, k1, a2, k2):
    return a1 * np.exp(-k1 * x) + a2 * np.exp(-k2 * x)


@pytest.mark.parametrize(
    ("model", "names", "linear", "twins"),
    [
        (
            wave,
            ["a", "f", "phase"],
            ["a"],
            [[2, 3, 0.5], [-2, 3, 0.5 + np.pi], [-2, -3, -0.5], [2, -3, 5 * np.pi - 0.5]],
        ),
        (two_decays, ["a1", "k1", "a2", "k2"], ["a1", "a2"], [[1, 0.5, 3, 2], [3, 2, 1, 0.5]]),
    ],
)
def test_all_twins_have_one_canonical_form(model, names, linear, twins):
    group = symmetries_of(model, twins[-1], names, linear)
    nothing = np.zeros(len(names))
    canonical = group.canonical(np.array(twins, float), nothing, nothing.astype(bool))
    assert canonical == pytest.approx(np.tile(twins[0], (len(twins), 1)), abs=1e-6)
    started = group.canonical(canonical, np.array(twins[1], float), ~nothing.astype(bool))
    assert started == pytest.approx(np.tile(twins[1], (len(twins), 1)), abs=1e-6)


def test_a_model_without_symmetry_has_no_maps():
    group = symmetries_of(lambda x, V, K: V * x / (K + x), [2, 1], ["V", "K"], ["V"])
    assert not group.generators


def test_effort_falls_with_the_cost_of_a_point_and_a_sampler_keeps_enough():
    counts = [effort.affordable(cost, 10, 1000) for cost in np.geomspace(1, 1e6, 30)]
    assert counts == sorted(counts, reverse=True)
    assert (counts[0], counts[-1]) == (1000, 10)
    assert effort.evaluations_left(0, 1e7, 3) == 3 * effort.FEWEST_POINTS
    assert effort.evaluations_left(1000, 100, 1) == effort.evaluations_left(0, 100, 1) - 1000


class TangentImportance:
    """Importance sampling from the tangent plane alone."""

    def estimate(self, job):
        posterior = job.posterior()
        proposal = TangentPlane(posterior)
        z = proposal.sample(8000, job.rng)
        z = z[np.isfinite(z).all(axis=1)]
        drawn = proposal.log_density(z)
        assert TangentPlane(posterior).log_density(z[:50]) == pytest.approx(drawn[:50], abs=0.05)
        logs = posterior.log_density(z) - drawn
        return job.from_weighted(z, np.exp(logs - logs.max()))


def test_the_tangent_plane_is_exact_for_a_line_in_curved_parameters():
    y, basis = np.random.default_rng(0).normal(0.8 + 0.5 * X, 0.5), np.array([X**0, X]).T
    problem = ppe.Problem(
        lambda x, a, b: np.sinh(3 * a) + b**3 * x, X, y, noise=ppe.noise.Gaussian(0.5)
    )
    result = ppe.estimate(problem, TangentImportance(), seed=1)
    # Jeffreys' posterior is that of the line's own intercept and slope, mapped back.
    std = 0.5 * np.sqrt(np.diag(np.linalg.inv(basis.T @ basis)))
    ends = np.array(
        [np.sinh(3 * np.array(result.interval()["a"])), np.power(result.interval()["b"], 3)]
    )
    scores = (ends - np.linalg.lstsq(basis, y)[0][:, None]) / std[:, None]
    assert scores == pytest.approx(np.array([[-1.96, 1.96]] * 2), abs=0.15)
