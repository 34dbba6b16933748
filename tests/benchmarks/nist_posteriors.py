"""`auto` on the 27 NIST problems with sigma unknown, against long runs that share no code with it.

The reference integrates sigma and every linear parameter out in closed form, and runs emcee on
the rest, under a flat prior. Where `auto` finds that posterior improper, the walkers should run
away. The first column is what `auto` does under the default prior, which must answer them all.
"""

import sys
import warnings

import emcee
import numpy as np
from arviz_stats.base import array_stats

import ppe_framework as ppe
from tests.reference import NIST

WALKERS, STEPS, THINNING = 64, 8000, 10
RUNAWAY = 30  # certified standard deviations


def predict(case, points):
    return np.broadcast_to(case.model(case.x, *points.T[..., None]), (len(points), len(case.y)))


def linear_parameters(case):
    linear = np.zeros(len(case.names), dtype=bool)
    for j in range(len(linear)):
        linear[j] = True
        shift = 0.1 * linear * case.values * np.linspace(1, 2, len(linear))
        low, centre, high = predict(case, case.values + np.outer([-1, 0, 1], shift))
        linear[j] = np.abs(low + high - 2 * centre).max() < 1e-12 * np.abs(centre).max()
    return linear


def project(case, linear, others):
    """For each row of `others`: the best linear parameters, their R factor, and the squares."""
    points = np.zeros((len(others), len(linear)))
    points[:, ~linear] = others
    base = predict(case, points)
    columns = [predict(case, points + step) - base for step in np.eye(len(linear))[linear]]
    matrix = np.nan_to_num(np.stack([*columns, case.y - base], axis=-1), nan=1e100)
    factor = np.linalg.qr(matrix.clip(-1e100, 1e100), mode="r")
    return factor[:, :-1, -1], factor[:, :-1, :-1], factor[:, -1, -1] ** 2


def reference(case, limits):
    """Draws with the nonlinear parameters inside `limits`, `(walker, draw, parameter)`."""
    rng, linear = np.random.default_rng(0), linear_parameters(case)
    centre, unit, dof = case.values[~linear], case.std[~linear], len(case.y) - linear.sum()

    low, high = (limits[:, ~linear] - centre) / unit

    def log_density(z):
        _, root, squares = project(case, linear, centre + unit * z)
        volume = np.log(np.abs(root.diagonal(axis1=1, axis2=2))).sum(axis=1)
        density = -dof / 2 * np.log(squares) - volume
        return np.where(
            np.isfinite(density) & ((z > low) & (z < high)).all(axis=1), density, -np.inf
        )

    moves = [(emcee.moves.DEMove(sigma=0.3), 0.7), (emcee.moves.StretchMove(), 0.3)]
    sampler = emcee.EnsembleSampler(WALKERS, len(centre), log_density, moves=moves, vectorize=True)
    sampler.random_state = np.random.RandomState(0).get_state()
    sampler.run_mcmc(
        1e-2 * rng.normal(size=(WALKERS, len(centre))), STEPS, skip_initial_state_check=True
    )
    others = centre + unit * sampler.get_chain(discard=STEPS // 8, thin=THINNING).swapaxes(0, 1)
    draws = np.empty((*others.shape[:2], len(linear)))
    for walker, rows in zip(draws, others, strict=True):
        target, root, squares = project(case, linear, rows)
        noise = (
            rng.normal(size=target.shape)
            * np.sqrt(squares / rng.chisquare(dof, len(rows)))[:, None]
        )
        walker[:, ~linear] = rows
        walker[:, linear] = np.linalg.solve(root, (target + noise)[..., None])[..., 0]
    return draws


def ends_and_errors(chains):
    columns = np.moveaxis(chains, -1, 0)
    scale = columns.std(axis=(1, 2), keepdims=True)
    errors = [array_stats.mcse(columns / scale, method="quantile", prob=p) for p in (0.025, 0.975)]
    return np.quantile(columns, [0.025, 0.975], axis=(1, 2)), np.array(errors) * scale.ravel()


def answer(case, default_prior):
    keywords = {"start": case.starts[1], "default_prior": default_prior}
    return ppe.estimate(ppe.Problem(case.model, case.x, case.y, **keywords), seed=0)


def judge(case):
    size = len(case.names)
    try:
        result = answer(case, "flat")
    except ppe.IdentifiabilityError as error:
        draws = reference(case, case.values + np.outer([-1e6, 1e6], case.std))
        away = (np.abs(draws[:, -1] - case.values) > RUNAWAY * case.std).any(axis=1).mean()
        return f"improper in {', '.join(error.parameters)}; {away:.0%} of the walkers ran away"
    # The answer is local. Where walkers find the endless mass beyond, hold them to its extent.
    wide, note = case.values + np.outer([-RUNAWAY, RUNAWAY], case.std), ""
    for limits in (wide, np.quantile(result.all_draws[:, :size], [0, 1], axis=0)):
        draws = reference(case, limits)
        expected, errors = ends_and_errors(draws)
        if (errors < 0.3 * np.array(list(result.std.values())[:size])).all():
            break
        note = " (within the range of its draws)"
    if result.chains is not None:
        errors = np.hypot(errors, ends_and_errors(result.chains[..., :size])[1])
    std = np.minimum(draws.std(axis=(0, 1)), list(result.std.values())[:size])
    gaps = np.abs(np.array(list(result.interval().values()))[:size].T - expected)
    verdict = "agrees" if (gaps <= 0.15 * std + 3 * errors).all() else "DISAGREES"
    figures = f"gap {(gaps / std).max():.2f} sd, Monte Carlo error {(errors / std).max():.2f} sd"
    return f"{result.method:6} {verdict}{note}: {figures}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or NIST:
        method = answer(NIST[name], "jeffreys").method
        print(f"{name:9} {method:6} flat: {judge(NIST[name])}", flush=True)
