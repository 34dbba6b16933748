"""The evidence and the choice of a model: python -m tests.benchmarks.choose [speed|errors|choices]

`ratios` is the CPU time of dynesty at its defaults, over ours with the fit included.
"""

import sys
import time
import warnings
from statistics import median

import numpy as np
from scipy.special import gammaincinv, ndtri

import ppe_framework as ppe
from tests.choose import integrals

X = np.linspace(0, 10, 60)
ONE, TWO = "A*exp(-k*x)", "A1*exp(-k1*x) + A2*exp(-k2*x)"
PEAKS = "A*exp(-((x - c)/w)**2/2) + b", "A/(1 + ((x - c)/w)**2) + b"


def _line(problem):
    x, y = problem.datasets[0].x, problem.datasets[0].observations.values

    def log_likelihood(point):
        residuals, tau = y - point[0] - point[1] * x, point[2] if len(point) > 2 else 0.3**-2
        return len(y) / 2 * np.log(tau / 2 / np.pi) - tau / 2 * residuals @ residuals

    return log_likelihood


def _logistic(problem):
    dataset = problem.datasets[0]
    y = dataset.observations.values
    design = np.column_stack([np.ones(len(y)), *dataset.x.values()])
    return lambda point: y @ (odds := design @ point) - np.logaddexp(0, odds).sum()


def _normal_gamma(cube, prior=integrals.NormalGamma):
    tau = gammaincinv(prior.shape, cube[2]) / prior.rate
    return np.append(prior.centre + ndtri(cube[:2]) / np.sqrt(prior.precisions * tau), tau)


def _seconds(function, *arguments):
    began = time.process_time()
    function(*arguments)
    return time.process_time() - began


def ratios():
    import dynesty

    for make, likelihood, transform in (
        (integrals.line, _line, lambda cube: 2 * ndtri(cube)),
        (integrals.radiata, _line, _normal_gamma),
        (integrals.pima, _logistic, lambda cube: 10 * ndtri(cube)),
    ):
        problem, rng = make()[0], np.random.default_rng(1)
        peer = dynesty.NestedSampler(likelihood(problem), transform, len(problem.names), rstate=rng)
        theirs = _seconds(lambda peer=peer: peer.run_nested(print_progress=False))
        for method in ("auto", "ml"):

            def ours(seed, make=make, method=method):
                return ppe.estimate(make()[0], method, seed=seed).evidence()

            each = median(_seconds(ours, seed) for seed in range(7))
            yield f"evidence over dynesty, {make.__name__}, with {method}", theirs / each


def errors(seeds=100):
    """The worst miss, and the misses over their stated errors, which should have a spread of 1."""
    for make in integrals.PUBLISHED:
        problem, exact = make()
        logs, stated = np.transpose(
            [ppe.estimate(problem, seed=s).evidence() for s in range(seeds)]
        )
        spread = np.sqrt(np.mean(((logs - exact) / stated) ** 2))
        yield f"{make.__name__}: worst miss", np.abs(logs - exact).max()
        yield f"{make.__name__}: mean stated error", stated.mean()
        yield f"{make.__name__}: root mean square of miss over error", spread


def _formulas(*texts):
    return lambda y: [ppe.Problem(ppe.formula(text), X, y) for text in texts]


def _polynomials(y):
    return [
        ppe.Problem(lambda x, c: np.polyval(c, x), X, y, start={"c": np.ones(degree + 1)})
        for degree in (1, 2, 3, 4)
    ]


def _noises(y):
    return [
        ppe.Problem(integrals.LINE, X, y, noise=one) for one in (None, ppe.noise.Proportional())
    ]


CONTESTS = {  # the rivals, the index of the true one, its curve, and its noise
    "one exponential": (_formulas(ONE, TWO), 0, 3 * np.exp(-0.3 * X), 0.05),
    "two exponentials": (_formulas(ONE, TWO), 1, 3 * np.exp(-0.3 * X) + np.exp(-2 * X) / 2, 0.05),
    "line": (_polynomials, 0, 1 + X, 0.5),
    "quadratic": (_polynomials, 1, 1 + X + 0.04 * X**2, 0.5),
    "cubic": (_polynomials, 2, 1 + X + 0.02 * (X - 4) ** 3, 0.5),
    "Gaussian": (_formulas(*PEAKS), 0, np.exp(-((X - 5) ** 2) / 2), 0.05),
    "Lorentzian": (_formulas(*PEAKS), 1, 1 / (1 + (X - 5) ** 2), 0.05),
    "constant noise": (_noises, 0, 2 + X, 0.35),
    "proportional noise": (_noises, 1, 2 + X, 0.05 * (2 + X)),
}


def choices(sets=100):
    """The share of simulated data sets for which the true model wins."""
    for name, (rivals, true, curve, sigma) in CONTESTS.items():
        rng, found, began = np.random.default_rng(0), [], time.process_time()
        for seed in range(sets):
            problems = dict(enumerate(rivals(rng.normal(curve, sigma))))
            found.append(ppe.choose(problems, seed=seed))
        yield f"{name}: right", np.mean([one.best == true for one in found])
        yield (
            f"{name}: wrong, and not called close",
            np.mean([one.best != true and not one.is_close for one in found]),
        )
        yield f"{name}: seconds each", (time.process_time() - began) / sets


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    runs = {"speed": ratios, "errors": errors, "choices": choices}
    for run in sys.argv[1:] or runs:
        for label, number in runs[run]():
            print(f"{number:8.3g}  {label}", flush=True)
