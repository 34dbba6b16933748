"""Everyday laboratory fits with no start, noise or prior, beside curve_fit and lmfit.

python -m tests.benchmarks.survey [NAME ...] [--sets 40] [--method auto] [--peers]

Each data set has 8 to 30 points (more for models of many parameters), and Gaussian noise of 3% to
10% of the signal's range. Its truth is the model's usual one, with each value changed by about 15%
of a scale. The peers get no start, which for them means ones, or one that is about 30% off.
"""

import argparse
import inspect
import time
import warnings
from dataclasses import dataclass

import lmfit
import numpy as np
from numpy import exp, geomspace, linspace, log, pi, sin, sqrt
from scipy import stats
from scipy.optimize import curve_fit
from scipy.special import erfc

import ppe_framework as ppe


@dataclass(frozen=True)
class Case:
    """`scales` are those of the truth's scatter, where it is not the truth itself."""

    model: object
    ends: tuple
    truth: tuple
    spacing: object = linspace
    points: tuple = (8, 30)
    scales: tuple | None = None

    def simulate(self, rng):
        """x, y, the truth by name, and a rough start."""
        scales = np.abs(self.scales or self.truth)
        truth = self.truth + 0.15 * scales * rng.standard_normal(len(scales)).clip(-2, 2)
        x = self.spacing(*self.ends, rng.integers(self.points[0], self.points[1] + 1))
        curve = self.model(x, *truth)
        y = rng.normal(curve, rng.uniform(0.03, 0.1) * np.ptp(curve))
        names = list(inspect.signature(self.model).parameters)[1:]
        rough = truth + 0.3 * scales * rng.uniform(-1, 1, len(scales))
        return x, y, dict(zip(names, truth, strict=True)), rough


def gauss(x, centre, width):
    return exp(-0.5 * ((x - centre) / width) ** 2)


MANY = (20, 30)
CASES = {
    # Biochemistry and pharmacology
    "michaelis_menten": Case(lambda S, V, K: V * S / (K + S), (2e-6, 4e-4), (3e-8, 5e-5)),
    "substrate_inhibition": Case(
        lambda S, V, K, Ki: V * S / (K + S + S**2 / Ki), (1, 2000), (120, 20, 400), geomspace
    ),
    "dose_response": Case(
        lambda c, bottom, top, ec50, hill: bottom + (top - bottom) / (1 + (ec50 / c) ** hill),
        (1e-10, 1e-5),
        (5, 100, 3e-8, 1.1),
        geomspace,
        (12, 30),
    ),
    "log_dose_response": Case(
        lambda d, top, pec50: top / (1 + 10 ** (d + pec50)), (-10, -4), (1800, 7), scales=(1800, 3)
    ),
    "binding_with_drift": Case(
        lambda L, B, Kd, ns: B * L / (Kd + L) + ns * L, (0.1, 60), (900, 2.5, 6), geomspace
    ),
    "association": Case(lambda t, R, k: R * (1 - exp(-k * t)), (10, 600), (85, 0.008)),
    "oral_dose": Case(
        lambda t, A, ke, ka: A * (exp(-ke * t) - exp(-ka * t)),
        (0.25, 36),
        (12, 0.12, 1.3),
        geomspace,
    ),
    "melting": Case(
        lambda T, low, high, Tm, w: low + (high - low) / (1 + exp((Tm - T) / w)),
        (300, 360),
        (0.6, 0.85, 331, 3),
        points=(15, 30),
        scales=(0.2, 0.2, 20, 3),
    ),
    # Growth
    "logistic": Case(lambda t, K, r, t0: K / (1 + exp(-r * (t - t0))), (0, 1440), (1.4, 0.01, 600)),
    "gompertz": Case(lambda t, A, b, c: A * exp(-b * exp(-c * t)), (0, 60), (2500, 5, 0.1)),
    "von_bertalanffy": Case(
        lambda age, L, k, t0: L * (1 - exp(-k * (age - t0))), (0.5, 15), (80, 0.3, -0.5)
    ),
    "exponential_growth": Case(lambda t, N, r: N * exp(r * t), (0, 72), (2e4, 0.035)),
    "allometry": Case(lambda M, a, b: a * M**b, (20, 5000), (0.018, 0.75)),
    "ricker": Case(lambda S, a, b: a * S * exp(-b * S), (100, 9000), (3.5, 4e-4)),
    # Chemistry
    "arrhenius": Case(
        lambda T, A, Ea: A * exp(-Ea / (8.314 * T)), (290, 350), (1e7, 5e4), scales=(1e7, 2e4)
    ),
    "langmuir": Case(lambda p, q, K: q * K * p / (1 + K * p), (2e3, 2e5), (4.2, 4e-5)),
    "second_order": Case(lambda t, c0, k: c0 / (1 + k * c0 * t), (0, 3000), (0.02, 0.1)),
    "diffusion": Case(lambda z, c, D: c * erfc(z / (2 * sqrt(D * 3600))), (0, 4e-5), (1e20, 3e-14)),
    "stern_volmer": Case(lambda Q, F, K: F / (1 + K * Q), (0, 0.1), (5e5, 45)),
    # Physics and engineering
    "decay": Case(lambda t, A, tau, c: A * exp(-t / tau) + c, (0, 2e-8), (1200, 4e-9, 50)),
    "two_decays": Case(
        lambda t, A, fast, B, slow: A * exp(-t / fast) + B * exp(-t / slow),
        (0.05, 200),
        (6, 0.8, 4, 30),
        geomspace,
        MANY,
    ),
    "stretched": Case(
        lambda t, G, tau, beta: G * exp(-((t / tau) ** beta)), (0.01, 1e3), (2e6, 8, 0.6), geomspace
    ),
    "gaussian_peak": Case(
        lambda x, A, mu, s, c: A * gauss(x, mu, s) + c,
        (640, 672),
        (300, 656, 3, 40),
        points=(15, 30),
        scales=(300, 10, 3, 40),
    ),
    "lorentzian_dip": Case(
        lambda f, c, A, f0, g: c - A / (1 + ((f - f0) / g) ** 2),
        (2.84e9, 2.90e9),
        (1, 0.2, 2.87e9, 5e6),
        points=MANY,
        scales=(1, 0.2, 2e7, 5e6),
    ),
    "sine": Case(
        lambda t, A, f, phase, c: A * sin(2 * pi * f * t + phase) + c,
        (0, 0.05),
        (2.5, 50, 0.8, 1),
        points=(15, 30),
    ),
    "ring_down": Case(
        lambda t, A, tau, w: A * exp(-t / tau) * np.cos(w * t),
        (0, 3e-6),
        (0.4, 1.5e-6, 6e6),
        points=MANY,
    ),
    "low_pass": Case(
        lambda f, G, fc: G / sqrt(1 + (f / fc) ** 2), (100, 1e6), (20, 1.2e4), geomspace
    ),
    "diode": Case(lambda V, I0, n: I0 * exp(V / (0.02585 * n)), (0.5, 0.65), (2e-9, 1.7)),
    "creep": Case(lambda t, a, b: a + b * log(t), (1, 1e5), (2e-3, 3e-4), geomspace),
    "wind_profile": Case(
        lambda z, u, z0: u / 0.41 * log(z / z0), (0.5, 60), (0.45, 0.05), geomspace
    ),
}


def by_ppe(method):
    def fit(model, x, y, names, start):
        result = ppe.estimate(ppe.Problem(model, x, y), method, seed=1)
        return np.array([result.interval()[name] for name in names])

    return fit


def student(best, std, dof):
    return np.transpose(stats.t.interval(0.95, dof, np.array(best), np.array(std, float)))


def by_curve_fit(model, x, y, names, start):
    best, cov = curve_fit(model, x, y, start)
    return student(best, sqrt(np.diag(cov)), len(x) - len(names))


def by_lmfit(model, x, y, names, start):
    wrapped = lmfit.Model(model)
    given = {wrapped.independent_vars[0]: x} | dict(zip(names, start, strict=True))
    found = wrapped.fit(y, **given).params.values()
    return student([p.value for p in found], [p.stderr for p in found], len(x) - len(names))


def trial(name, fit, sets, is_rough):
    """For each set: whether it was answered, the share of truths covered, and the CPU time."""
    case, rows = CASES[name], []
    for seed in range(sets):
        x, y, truth, rough = case.simulate(np.random.default_rng([seed, *name.encode()]))
        began, values = time.process_time(), np.array([*truth.values()])
        try:
            ends = fit(case.model, x, y, [*truth], rough if is_rough else np.ones(len(rough)))
        except Exception as error:
            if fit not in (by_curve_fit, by_lmfit) and not isinstance(error, ppe.Error):
                raise
            ends = np.full((len(values), 2), np.nan)
        covered = ((ends[:, 0] <= values) & (values <= ends[:, 1])).mean()
        answered = np.isfinite(ends).all()
        rows.append((answered, covered if answered else np.nan, time.process_time() - began))
    return np.array(rows)


def summary(label, rows):
    answered, covered, seconds = rows.T
    return (
        f"{label:26}answered {answered.mean():6.1%}  covered {np.nanmean(covered):6.1%}  "
        f"median {np.median(seconds):.3f} s  longest {seconds.max():.2f} s"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--sets", type=int, default=40)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--peers", action="store_true")
    options, everything = parser.parse_args(), []
    for name in options.names:
        everything.append(trial(name, by_ppe(options.method), options.sets, False))
        print(summary(name, everything[-1]), flush=True)
    print(summary(f"all, {options.method}", np.vstack(everything)))
    for peer in (by_curve_fit, by_lmfit) if options.peers else ():
        for is_rough, start in enumerate(("no start", "rough start")):
            rows = np.vstack([trial(name, peer, options.sets, is_rough) for name in options.names])
            print(summary(f"{peer.__name__[3:]}, {start}", rows))
