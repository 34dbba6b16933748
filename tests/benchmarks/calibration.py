"""How often 95% intervals cover parameters drawn from the prior. Refusals count as misses.

The problems in `NOISES` have one truth and the default priors. To choose some:
python -m tests.benchmarks.calibration 1000 AR1 Censored

Also, how often `auto` answers on everyday small data under flat priors.
"""

import sys
import warnings

import numpy as np
import scipy.stats as st

import ppe_framework as ppe
from ppe_framework.noise import AR1, Censored, Gaussian, Poisson, Proportional, StudentT
from tests.cases import michaelis_menten, power, saturation

SMALL = np.array([0.25, 0.5, 1, 1.5, 2, 3, 5, 8])
WIDE = np.linspace(0, 10, 25)


def peak(x, height, centre, width):
    return 1 + height * np.exp(-0.5 * ((x - centre) / width) ** 2)


def sine(x, amplitude, frequency):
    return amplitude * np.sin(frequency * x)


PROBLEMS = {
    "Forbes' curve": (power, [1, 3], Gaussian([0.3, 0.2]), {"alpha": st.norm(0, 0.7)}),
    "Saturation, sigma estimated": (
        saturation,
        SMALL,
        Gaussian(),
        {"A": st.lognorm(0.5), "k": st.lognorm(1), "noise.sigma": st.lognorm(0.4, scale=0.15)},
    ),
    "Michaelis-Menten": (
        michaelis_menten,
        SMALL,
        Gaussian(0.1),
        {"V": st.lognorm(0.5), "K": st.lognorm(1)},
    ),
    "Peak in counts": (
        peak,
        WIDE,
        Poisson(),
        {"height": st.gamma(4, scale=3), "centre": st.uniform(2, 6), "width": st.lognorm(0.3)},
    ),
    "Weak sine": (
        sine,
        WIDE,
        Gaussian(1),
        {"amplitude": st.lognorm(0.5, scale=0.7), "frequency": st.uniform(0.5, 3)},
    ),
}


def decay(x, amplitude, rate, offset):
    return amplitude * np.exp(-rate * x) + offset


# Under the default priors, at one truth: x, the noise, and its true parameters.
DECAY, LONG = {"amplitude": 10, "rate": 0.5, "offset": 2}, np.linspace(0, 10, 100)
NOISES = {
    "Proportional": (WIDE, Proportional(), {"noise.fraction": 0.05}),
    "StudentT": (WIDE, StudentT(), {"noise.sigma": 0.2}),
    "AR1": (LONG, AR1(), {"noise.phi": 0.6, "noise.sigma": 0.2}),
    "Censored": (WIDE, Censored(Gaussian(), below=WIDE > 9), {"noise.sigma": 0.2}),
}


def noise_coverage(x, noise, own, repeats):
    """The template's y is the limit of detection, which about a fifth of the values fall below."""
    rng, truth, refused = np.random.default_rng(1), DECAY | own, 0
    template, hits = ppe.Problem(decay, x, np.full(len(x), 2.15), noise=noise), np.zeros(len(truth))
    for seed in range(repeats):
        (data,) = template.simulate(truth, rng).datasets
        try:
            problem = ppe.Problem(decay, x, data.observations.values, noise=data.noise.source)
            ends = ppe.estimate(problem, seed=seed).interval()
            hits += [ends[name][0] <= v <= ends[name][1] for name, v in truth.items()]
        except ppe.Error:
            refused += 1
    return dict(zip(truth, np.round(100 * hits / repeats, 1).tolist(), strict=True)), refused


def coverage(model, x, noise, prior, repeats):
    rng = np.random.default_rng(1)
    template = ppe.Problem(model, x, np.ones(len(x)), noise=noise, prior=prior)
    hits = {method: np.zeros(len(prior)) for method in ("auto", "linear")}
    refused = dict.fromkeys(hits, 0)
    for seed in range(repeats):
        truth = {name: prior[name].rvs(random_state=rng) for name in template.names}
        problem = template.simulate(truth, rng)
        for method in hits:
            try:
                ends = ppe.estimate(problem, method, seed=seed).interval()
                hits[method] += [ends[name][0] <= v <= ends[name][1] for name, v in truth.items()]
            except ppe.Error:
                refused[method] += 1
    return {m: (np.round(100 * hits[m] / repeats, 1).tolist(), refused[m]) for m in hits}


def answered(model, repeats):
    rng, count = np.random.default_rng(2), 0
    for seed in range(repeats):
        y = model(SMALL, 1, 1) + 0.05 * rng.normal(size=len(SMALL))
        try:
            ppe.estimate(ppe.Problem(model, SMALL, y), seed=seed)
            count += 1
        except ppe.Error:
            pass
    return 100 * count / repeats


if __name__ == "__main__":
    warnings.simplefilter("ignore", ppe.CheckWarning)
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    for name in sys.argv[2:] or PROBLEMS | NOISES:
        run = noise_coverage if name in NOISES else coverage
        found = run(*(PROBLEMS | NOISES)[name], repeats)
        print(f"{name}: (coverage %, refusals) {found}", flush=True)
    for model in () if sys.argv[2:] else (michaelis_menten, saturation):
        print(f"{model.__name__}: answered {answered(model, repeats):.1f}%", flush=True)
