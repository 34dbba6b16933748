"""The default call on real problems: python -m tests.benchmarks.real FOLDER [NAME ...]

Each JSON file in the folder states a problem, its data, and the log likelihood at a reference
optimum. Each is fitted in a fresh process, whose imports are not timed.
"""

import json
import multiprocessing
import sys
import time
import warnings
from pathlib import Path

import numpy as np

import ppe_framework as ppe

LIMIT = 45  # seconds, after which a run is stopped and counts as that long
AT_OPTIMUM = 0.05  # in the log likelihood


def statement(spec):
    """The model, x, y and the other keywords. An option that names a column stands for it."""
    columns = dict(spec["data"])
    keywords = {key: spec[key] for key in ("start", "bounds", "local", "random") if spec[key]}
    if spec["by"]:
        keywords["by"] = np.array(columns.pop(spec["by"]))
    columns = {name: np.array(values, float) for name, values in columns.items()}
    y = np.ma.masked_invalid(columns.pop("y"))

    def created(kind, name, options):
        options = {key: columns.pop(v) if isinstance(v, str) else v for key, v in options.items()}
        return ppe.model(name, **options) if kind == "model" else vars(ppe.noise)[name](**options)

    if spec["noise"]:
        keywords["noise"] = created("noise", *spec["noise"])
    if isinstance(spec["random"], list):
        keywords["random"] = [one if isinstance(one, str) else tuple(one) for one in spec["random"]]
    match spec["model"]:
        case {"formula": text}:
            model = ppe.formula(text, columns=set(columns) - {"x"})
        case {"ode": system}:
            model = ppe.ode(system["rhs"], system["initial"], observe=system["observe"])
        case {"ready": parts}:
            first, *others = (created("model", *part) for part in parts)
            model = sum(others, first)
    return model, columns if len(columns) > 1 else columns["x"], y, keywords


def measure(path):
    """The CPU seconds, and the outcome. That of a batch is how many of its sets were answered."""
    warnings.simplefilter("ignore")
    spec = json.loads(path.read_text(encoding="utf-8"))
    began = time.process_time()
    model, x, y, keywords = statement(spec)
    if spec["kind"] == "many":
        fits = ppe.estimate_many(model, x, y, seed=1, **keywords)
        return time.process_time() - began, f"answered {fits.ok.sum()} of {len(fits.ok)} sets"
    try:
        result = ppe.estimate(ppe.Problem(model, x, y, **keywords), seed=1)
    except ppe.Error as error:
        return time.process_time() - began, f"refused: {error}"
    seconds = time.process_time() - began
    gap = result.log_likelihood - spec["reference"]["log_likelihood"]
    return seconds, f"answered by {result.method}" + f", {-gap:.2f} short" * (gap < -AT_OPTIMUM)


def main(folder, *names):
    times, answered = [], 0
    for path in sorted(Path(folder).glob("*.json")):
        if names and path.stem not in names:
            continue
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            try:
                seconds, outcome = pool.apply_async(measure, [path]).get(LIMIT)
            except multiprocessing.TimeoutError:
                seconds, outcome = LIMIT, "stopped"
        print(f"{path.stem:22}{seconds:6.2f} s  {outcome}", flush=True)
        times.append(seconds)
        answered += outcome.startswith("answered")
    median, most, longest = np.percentile(times, [50, 90, 100])
    print(f"{answered} of {len(times)} answered.", end=" ")
    print(f"Median {median:.2f} s; 90% within {most:.1f} s; longest {longest:.1f} s.")


if __name__ == "__main__":
    main(*sys.argv[1:])
