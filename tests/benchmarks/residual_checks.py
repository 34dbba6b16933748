"""The residual checks: false alarms on right models, faults caught, and the time they take.

python -m tests.benchmarks.residual_checks [NAME ...] [--sets 1000] [--time]
"""

import argparse
import re
import warnings
from collections import Counter
from functools import partial

import numpy as np
from numpy import exp, linspace
from scipy import stats
from scipy.signal import lfilter

import ppe_framework as ppe
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.residual_checks import residual_checks
from tests.benchmarks import fits

CAUSES = "pattern|Replicates|correlated|grows|falls|widely|outlier"
DECAY = {"amplitude": 5, "rate": 0.4, "offset": 1}


def line(x, a, b):
    return a + b * x


def power_law(x, a, b):
    return a * x**b


def decay(x, amplitude, rate, offset):
    return amplitude * exp(-rate * x) + offset


def on_decay(rng, count, errors=None, x=None, **options):
    x = linspace(0, 10, count) if x is None else x
    errors = rng.standard_normal(count) if errors is None else errors
    return ppe.Problem(decay, x, decay(x, **DECAY) + 0.1 * errors, start=DECAY, **options)


def drift(rng, count, phi):
    steps = rng.standard_normal(count + 100) * np.sqrt(1 - phi**2)
    return lfilter([1], [1, -phi], steps)[100:]


def leveraged(rng):
    x = np.append(rng.random(11), 30)
    return ppe.Problem(line, x, rng.normal(line(x, 1, 2)), start=[1, 2])


def plane(rng, twist=0):
    x = rng.random((40, 3))
    y = rng.normal(x @ [1, 2, 3] + twist * (x[:, 1] - 0.5) ** 2, 0.1)
    return ppe.Problem(lambda x, a, b: a + x @ b, x, y, start={"a": 0, "b": [1, 2, 3]})


def columns(rng, noise=None, sigma=(0.1, 1)):
    def model(x, a, b, rate):
        return np.stack([a * exp(-rate * x), b * (1 - exp(-rate * x))], axis=-1)

    x = linspace(0, 10, 20)
    y = np.ma.array(rng.normal(model(x, 5, 30, 0.4), sigma), mask=rng.random((20, 2)) < 0.1)
    return ppe.Problem(model, x, y, start=[5, 30, 0.4], noise=noise)


def labelled(rng, sigma):
    x = {"t": np.tile(linspace(0, 10, 20), 2), "set": np.repeat([0, 1], 20)}
    y = rng.normal(x["t"] + x["set"], np.repeat(sigma, 20))
    return ppe.Problem(lambda x, a, b, c: line(x["t"], a, b) + c * x["set"], x, y)


def impedance(rng):
    def model(x, r, tau):
        return r / (1 + 1j * x * tau)

    x = np.geomspace(0.01, 100, 25)
    y = model(x, 10, 1) + rng.normal(0, 0.1, (25, 2)) @ [1, 1j]
    return ppe.Problem(model, x, y, start=[10, 1])


def joint(rng, sets, count, phi=0, **options):
    parts = [on_decay(rng, count, drift(rng, count, phi), **options) for _ in range(sets)]
    return ppe.Problem.joint(parts)


def errors_in_x(rng, count):
    x = linspace(0, 10, count)
    seen, y = rng.normal(x, 0.2), rng.normal(decay(x, **DECAY), 0.1)
    order, gaussian = seen.argsort(), ppe.noise.Gaussian
    return ppe.Problem(
        decay, seen[order], y[order], start=DECAY, noise=gaussian(0.1), x_noise=gaussian(0.2)
    )


def of_family(rng, count, noise, **truth):
    """Data that `noise` drew about a decay, with its parameters at `truth`."""
    problem = on_decay(rng, count, noise=noise)
    return problem.simulate(DECAY | {f"noise.{name}": truth[name] for name in truth}, rng)


def doses(rng, count, trials):
    def model(x, centre, slope):
        return 1 / (1 + exp(slope * (centre - x)))

    x, noise = linspace(-3, 3, count), ppe.noise.Binomial(trials)
    return ppe.Problem(model, x, rng.binomial(trials, model(x, 0, 1)), start=[0, 1], noise=noise)


def counts(rng, count, mean, noise=None, theta=np.inf, bend=0):
    x = linspace(0, 1, count)
    means = mean * exp(1 - 2 * x + bend * (x - 0.5) ** 2)
    y = rng.poisson(means * (rng.gamma(theta, 1 / theta, count) if theta < np.inf else 1))
    noise = noise or ppe.noise.Poisson()
    return ppe.Problem(lambda x, a, b: exp(a + b * x), x, y, start=[1, -2], noise=noise)


def censored(rng, count, errors=None):
    x = linspace(0, 10, count)
    y = decay(x, **DECAY) + 0.2 * (rng.standard_normal(count) if errors is None else errors)
    noise = ppe.noise.Censored(ppe.noise.Gaussian(), below=y < 1.3)
    return ppe.Problem(decay, x, np.maximum(y, 1.3), start=DECAY, noise=noise)


def parabola(rng, x, sigma):
    return ppe.Problem(line, x, rng.normal(x**2, sigma), start=[0, 1])


def two_decays(rng):
    x = linspace(0, 10, 100)
    y = rng.normal(3 * exp(-2 * x) + 2 * exp(-0.3 * x), 0.05)
    return ppe.Problem(lambda x, a, k: a * exp(-k * x), x, y, start=[4, 0.5])


def proportional(rng, count):
    x = linspace(1, 20, count)
    return ppe.Problem(
        power_law, x, power_law(x, 2, 1.5) * rng.normal(1, 0.05, count), start=[2, 1.5]
    )


def slips(rng, count, number=1, size=6, **options):
    errors = rng.standard_normal(count)
    errors[rng.choice(count, number, replace=False)] = size * rng.choice([-1, 1], number)
    return on_decay(rng, count, errors, **options)


def shared_errors(rng):
    errors = rng.standard_normal(40) + np.tile(rng.normal(0, 2, 10), 4)
    return on_decay(rng, 40, errors, np.tile(linspace(0, 10, 10), 4))


KNOWN = ppe.noise.Gaussian(0.1)
RIGHT = {
    **{f"{m} points": partial(on_decay, count=m) for m in (8, 15, 30, 100, 400, 3000)},
    **{f"{m} points, known": partial(on_decay, count=m, noise=KNOWN) for m in (8, 30, 400)},
    "high leverage": leveraged,
    "unsorted": lambda rng: on_decay(rng, 30, x=10 * rng.random(30)),
    "replicates": lambda rng: on_decay(rng, 18, x=np.tile(linspace(0, 10, 6), 3)),
    "three predictors": plane,
    "labelled sets": partial(labelled, sigma=(1, 1)),
    "masked columns": columns,
    "complex": impedance,
    "joint, 2 sets": partial(joint, sets=2, count=8),
    "joint, 10 sets": partial(joint, sets=10, count=10, noise=KNOWN),
    **{f"x_noise, {m} points": partial(errors_in_x, count=m) for m in (20, 500)},
}
FAMILIES = {
    "Proportional": partial(of_family, noise=ppe.noise.Proportional(), fraction=0.05),
    "PowerLaw": partial(of_family, noise=ppe.noise.PowerLaw(power=0.5), sigma=0.1),
    "LogNormal": partial(of_family, noise=ppe.noise.LogNormal(), sigma=0.1),
    "Gamma": partial(of_family, noise=ppe.noise.Gamma(), shape=50),
    "StudentT": partial(of_family, noise=ppe.noise.StudentT(), sigma=0.1),
    "AR1": partial(of_family, noise=ppe.noise.AR1(), sigma=0.1, phi=0.7),
    "Systematic": partial(of_family, noise=ppe.noise.Systematic(KNOWN, offset=0.3, gain=0.1)),
    "Independent": partial(of_family, noise=ppe.noise.Independent(stats.laplace(0, 0.1))),
    "Custom": partial(
        of_family, noise=ppe.noise.Custom(lambda mu, s: stats.logistic(mu, s), {"s": 0.1}), s=0.05
    ),
    "Censored": censored,
    "Poisson, mean 20": partial(counts, mean=20),
    "Poisson, mean 0.7": partial(counts, mean=0.7),
    "NegativeBinomial": partial(counts, mean=20, noise=ppe.noise.NegativeBinomial(), theta=4),
    "Binomial of 20": partial(doses, trials=20),
    "Binomial of 1": partial(doses, trials=1),
}
RIGHT |= {
    f"{name}, {m} points": partial(make, count=m)
    for name, make in FAMILIES.items()
    for m in (8, 40, 400)
}
WRONG = {  # and the cause that should be named
    "line through a parabola": (lambda rng: parabola(rng, linspace(0, 10, 100), 3), "pattern"),
    "the same, no noise": (lambda rng: parabola(rng, 10 * rng.random(100), 0), "pattern"),
    "one decay through two": (two_decays, "pattern"),
    "a bend in one predictor": (partial(plane, twist=2), "pattern"),
    **{
        f"AR(1), {phi}": (
            lambda rng, phi=phi: on_decay(rng, 100, drift(rng, 100, phi)),
            "correlated",
        )
        for phi in (0.5, 0.7, 0.9)
    },
    "AR(1) in 10 short sets": (
        partial(joint, sets=10, count=15, phi=0.5, noise=KNOWN),
        "correlated",
    ),
    **{f"proportional, {m}": (partial(proportional, count=m), "grows") for m in (30, 50, 100)},
    **{f"6 sigma out of {m}": (partial(slips, count=m), "outlier") for m in (20, 30, 100)},
    "6 sigma out of 12, known": (partial(slips, count=12, noise=KNOWN), "outlier"),
    "three 10 sigma out of 30": (partial(slips, count=30, number=3, size=10), "outlier"),
    "heavy tails": (lambda rng: on_decay(rng, 200, rng.standard_t(2, 200)), "outlier"),
    "unlike columns": (partial(columns, noise=ppe.noise.Gaussian(), sigma=(0.1, 0.4)), "widely"),
    "a bend in counts": (partial(counts, count=50, mean=5, bend=5), "pattern"),
    "censored AR(1)": (lambda rng: censored(rng, 100, drift(rng, 100, 0.9)), "correlated"),
    "unlike labelled sets": (partial(labelled, sigma=(1, 4)), "widely"),
    "replicates that share errors": (shared_errors, "Replicates"),
}


def fit(problem, **options):
    with warnings.catch_warnings(action="ignore"):
        method = "linear" if all(one.noise.finite_variance for one in problem.datasets) else "ml"
        return ppe.estimate(problem, method, seed=1, **options)


def causes(make, sets, seed=1):
    """How often each cause is named. "other" counts a failed goodness of fit alone."""
    rng, named = np.random.default_rng(seed), Counter()
    for _ in range(sets):
        try:
            checks = fit(make(rng), starts=1, draws=1).checks
        except ppe.Error:  # a few low counts may have no maximum
            named["refused"] += 1
            continue
        if "residuals" in checks and not checks["residuals"].passed:
            named[re.search(CAUSES, checks["residuals"].message)[0]] += 1
        elif "goodness_of_fit" in checks and not checks["goodness_of_fit"].passed:
            named["other"] += 1
    return named


def ratios():
    """The checks' CPU time, over that of the rest of `linear`."""
    rng, cases = np.random.default_rng(1), {}
    for case in fits.SMALL:
        model, x, y, start = fits.simulated(*case)
        cases[model.__name__] = partial(ppe.Problem, model, x, y, start=start)
    for count in (1000, 10_000, 1_000_000):
        for order, x in (("sorted", linspace(0, 10, count)), ("unsorted", 10 * rng.random(count))):
            y = rng.normal(decay(x, **DECAY), 0.1)
            cases[f"{count:,} {order} points"] = partial(
                ppe.Problem, decay, x, y, start=[4, 0.5, 1]
            )
    families = [f"{name}, 40 points" for name in FAMILIES]
    for name in ("three predictors", "masked columns", "complex", "joint, 10 sets", *families):
        cases[name] = lambda name=name: RIGHT[name](np.random.default_rng(1))
    for name, make in cases.items():
        likelihood = Likelihood(make())
        point = [*fit(make()).best.values()][: len(likelihood.lowest)]
        best = Objective(likelihood, posterior=False).local(np.array([point]))[0]
        checks, whole = fits.seconds(
            partial(residual_checks, likelihood, best),
            lambda make=make: fit(make()),
            turns=3 if likelihood.size > 10_000 else 15,
        )
        yield f"Residual checks, {name}, time over the fit's", checks / (whole - checks)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the cases' names")
    parser.add_argument("--sets", type=int, default=1000)
    parser.add_argument("--time", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.time:
        for label, ratio in ratios():
            print(f"{label}: {ratio:.3f}")
        return
    for name, make in (RIGHT | {name: make for name, (make, _) in WRONG.items()}).items():
        if any(part in name for part in arguments.names or [""]):
            named = causes(make, arguments.sets)
            refused = named.pop("refused", 0)
            share = named.total() / max(arguments.sets - refused, 1)
            what = "caught" if name in WRONG else "false alarms"
            print(f"{name:<30}{share:7.1%} {what}, {refused} refused", dict(named), flush=True)


if __name__ == "__main__":
    main()
