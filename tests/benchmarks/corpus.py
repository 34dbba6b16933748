"""What a change to the numerics does to some hundreds of fits of every kind.

    python -m tests.benchmarks.corpus before.json [FOLDER]
    python -m tests.benchmarks.corpus after.json [FOLDER] --beside before.json

The first saves each fit's answer and its cost. The second also prints where they have changed.
The folder is that of `tests.benchmarks.real`.
"""

import argparse
import json
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import ppe_framework as ppe
from tests.benchmarks import calibration, faint, many, noise, odes, real, survey
from tests.groups import cases as groups
from tests.reference import NIST
from tests.shapes.simulated import KINDS, simulate
from tests.slow_models import boxes

MOVED = 0.5  # standard uncertainties, which is several times the Monte Carlo error of a tail
LOWER = 0.05  # in the log likelihood
SIZE, PLACE, WIDTH, RATE, PHASE = (0.5, 3), (1, 9), (0.1, 0.8), (1, 9), (-3, 3)
RUGGED = {
    "two peaks": (
        "a*exp(-((x - m)/s)**2) + b*exp(-((x - n)/r)**2) + c",
        dict(a=SIZE, m=PLACE, s=WIDTH, b=SIZE, n=PLACE, r=WIDTH, c=SIZE),
    ),
    "two sines": (
        "a*sin(w*x + p) + b*sin(v*x + q)",
        dict(a=SIZE, w=RATE, p=PHASE, b=SIZE, v=RATE, q=PHASE),
    ),
    "chirp": ("a*sin(w*x + s*x**2/4 + p)", dict(a=SIZE, w=RATE, s=WIDTH, p=PHASE)),
    "wave packet": (
        "a*exp(-((x - m)/s/3)**2)*cos(w*x + p)",
        dict(a=SIZE, m=PLACE, s=WIDTH, w=RATE, p=PHASE),
    ),
    "step and dip": (
        "a*tanh((x - m)/s) - b/(1 + ((x - n)/r)**2)",
        dict(a=SIZE, m=PLACE, s=WIDTH, b=SIZE, n=PLACE, r=WIDTH),
    ),
}


def fitted(problem, method="auto", **options):
    return lambda: ppe.estimate(problem(), method, seed=1, **options)


def stated(*arguments, **keywords):
    return partial(ppe.Problem, *arguments, **keywords)


def real_fits(folder):
    for path in sorted(Path(folder).glob("*.json")):
        spec = json.loads(path.read_text(encoding="utf-8"))
        model, x, y, keywords = real.statement(spec)
        if spec["kind"] == "many":
            yield path.stem, partial(ppe.estimate_many, model, x, y, seed=1, **keywords)
        else:
            yield path.stem, fitted(stated(model, x, y, **keywords))
            yield f"{path.stem} ml", fitted(stated(model, x, y, **keywords), "ml")


def nist_fits():
    for name, case in NIST.items():
        problem = partial(stated, case.model, case.x, case.y)
        yield f"{name} no start", fitted(problem(), "linear")
        yield f"{name} far start", fitted(problem(start=case.starts[0]))
    for name in ("Misra1a", "Rat42", "Chwirut2", "Thurber", "Gauss1"):
        case = NIST[name]
        problem = stated(case.model, case.x, case.y, start=case.starts[1])
        yield f"{name} forward", fitted(problem, "forward", draws=20_000)
        yield f"{name} smc", fitted(problem, "smc")


def everyday_fits():
    for name, case in survey.CASES.items():
        for seed in range(4):
            x, y, *_ = case.simulate(np.random.default_rng([seed, *name.encode()]))
            yield f"{name} {seed}", fitted(stated(case.model, x, y))
    for name, (model, x, own, prior) in calibration.PROBLEMS.items():
        blank = ppe.Problem(model, x, np.ones(len(x)), noise=own, prior=prior)
        for seed in range(3):
            rng = np.random.default_rng(seed)
            truth = {key: one.rvs(random_state=rng) for key, one in prior.items()}
            yield f"{name} {seed}", fitted(partial(blank.simulate, truth, rng))
    for height in (0, 0.5, 1, 2):
        y = np.random.default_rng(1).normal(faint.peak(faint.X, height, 4, 0.8, 2))
        yield f"peak of {height} sigma", fitted(stated(faint.peak, faint.X, y))


def rugged_fits():
    """Formulas with many false optima, from no start, a poor one, or bounds alone."""
    for name, (text, ranges) in RUGGED.items():
        model, (low, high) = ppe.formula(text), np.transpose([*ranges.values()])
        for seed in range(15):
            rng = np.random.default_rng([seed, *name.encode()])
            truth, start = (dict(zip(ranges, rng.uniform(low, high), strict=True)) for _ in "ts")
            x = np.sort(rng.uniform(0, 10, 80))
            curve = model.predict(x, truth)
            y = rng.normal(curve, np.ptp(curve) * rng.uniform(0.02, 0.1))
            told = [{}, {"start": start}, {"bounds": ranges}][seed % 3]
            yield f"{name} rugged {seed}", fitted(stated(model, x, y, **told), "linear")


def ready_made_fits():
    for kind in KINDS:
        for seed in range(1000, 1006):
            yield f"{kind} {seed}", fitted(simulate(kind, seed).problem, "linear")


def noise_fits():
    for name, (drawing, fitting, *_) in noise.FAMILIES.items():
        for size, method in ((50, "auto"), (50, "ml"), (1000, "ml"), (30_000, "ml")):
            x, y = noise.simulated(drawing, size)
            problem = stated(noise.decay, x, y, noise=fitting(y), start=noise.TRUTH)
            yield f"{name} {size} {method}", fitted(problem, method)


def expensive_fits():
    for case in odes.cases():
        yield f"{case.rhs.__name__} ODE", fitted(case.problem)
        model = ppe.ode(case.rhs, case.initial, observe=case.observe)
        yield f"{case.rhs.__name__} ODE no start", fitted(stated(model, case.t, case.y), "linear")
    for name, case in boxes.CASES.items():
        yield f"{name} box", fitted(lambda case=case: case.problem(boxes.Box(case.function)))


def group_fits():
    for name in groups.MODELS:
        for method in ("auto", "ml"):
            yield f"{name} {method}", fitted(partial(groups.published, name), method)
    for kind in ("local", "random"):
        for count, method in ((30, "auto"), (1000, "ml")):
            problem = partial(groups.decays, count, 8, **{kind: ["A", "k"]})
            yield f"{count} decays {kind}", fitted(problem, method)


def batches():
    for name, case in many.CASES.items():
        y = case.data(20_000)[0]
        yield f"{name} batch", partial(case.fit, y)
        yield f"{name} spoilt batch", partial(case.fit, many.spoilt(case, y[:1500])[0], "auto")


def corpus(folder=None):
    kinds = nist_fits, everyday_fits, rugged_fits, ready_made_fits, noise_fits, expensive_fits
    every = [
        real_fits(folder) if folder else (),
        *(kind() for kind in kinds),
        group_fits(),
        batches(),
    ]
    return {name: fit for kind in every for name, fit in kind}


def outcome(fit):
    """The CPU `seconds`, a `verdict`, and for a single answer its `ends` and its `height`."""
    began = time.process_time()
    try:
        found = fit()
    except ppe.Error as error:
        return {"seconds": time.process_time() - began, "verdict": type(error).__name__}
    record = {"seconds": time.process_time() - began}
    if hasattr(found, "ok"):
        return record | {"verdict": f"{found.ok.sum()} sets answered"}
    failed = sorted(name for name, check in found.checks.items() if not check.passed)
    return record | {
        "verdict": ", ".join(failed) or "sound",
        "ends": [*map(list, found.interval().values())],
        "height": found.log_likelihood,
        "evaluations": found.evaluations,
    }


def change(before, after):
    """How the answer differs, if it does."""
    if before["verdict"] != after["verdict"]:
        return f"{before['verdict']} -> {after['verdict']}"
    if "ends" not in before:
        return ""
    if abs(gain := after["height"] - before["height"]) > LOWER:
        return f"log likelihood {gain:+.2f}"
    ends = np.array([before["ends"], after["ends"]])
    with np.errstate(all="ignore"):
        moved = np.nan_to_num(np.ptp(ends, axis=0).T / np.ptp(ends, axis=2).max(axis=0)).max() * 4
    return f"an end moved by {moved:.1f} u" if moved > MOVED else ""


def report(before, after):
    for name in (name for name in after if name in before):
        if text := change(before[name], after[name]):
            print(f"{name}: {text}")
    for cost in ("seconds", "evaluations"):
        pairs = [
            (before[name][cost], one[cost])
            for name, one in after.items()
            if one.get(cost) and before.get(name, {}).get(cost)
        ]
        old, new = np.transpose(pairs)
        mean, total = np.exp(np.log(new / old).mean()), new.sum() / old.sum()
        print(f"{cost}, after over before: {mean:.2f} for the mean fit, {total:.2f} in all")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--beside", type=Path)
    options = parser.parse_args()
    outcomes = {name: outcome(fit) for name, fit in corpus(options.folder).items()}
    options.output.write_text(json.dumps(outcomes), encoding="utf-8")
    if options.beside:
        report(json.loads(options.beside.read_text(encoding="utf-8")), outcomes)
