"""`estimate_many`, the whole call, against a curve_fit loop from the same start, in CPU time.

Run alone, it prints one of the other measurements: peers, soundness, memory or cores.
"""

import sys
import time
import tracemalloc
import warnings
from contextlib import suppress
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from scipy.optimize import curve_fit

import ppe_framework as ppe

LOOPED = 300  # the loop's time is scaled up
PIXELS = tuple(axis.ravel() for axis in np.meshgrid(np.arange(9.0), np.arange(9.0)))


class Case(NamedTuple):
    """Each truth is within the share `spread` of the start. Without a `sigma`, y are counts."""

    text: str
    x: object
    start: list
    spread: object
    sigma: float | None

    def model(self, xp=np):
        return eval(f"lambda {self.text}", {"exp": xp.exp, "sin": xp.sin})

    def data(self, count, seed=0):
        rng = np.random.default_rng(seed)
        truth = self.start * (1 + self.spread * rng.uniform(-1, 1, (count, len(self.start))))
        mean = self.model()(self.x, *truth.T[..., None])
        return rng.normal(mean, self.sigma) if self.sigma else rng.poisson(mean) * 1.0, truth

    def fit(self, y, method="linear", **options):
        noise = None if self.sigma else "poisson"
        return ppe.estimate_many(
            self.model(), self.x, y, method, start=self.start, noise=noise, seed=1, **options
        )

    def loop(self, y):
        found, model = np.full((len(y), len(self.start)), np.nan), self.model()
        for row, own in zip(found, y, strict=True):
            sigma = None if self.sigma else np.sqrt(np.maximum(own, 1))
            with suppress(RuntimeError):
                row[:] = curve_fit(model, self.x, own, self.start, sigma)[0]
        return found


CASES = {
    "saturation": Case("x, v, k: v*x/(k + x)", np.geomspace(0.1, 20, 10), [10, 2], 0.3, 0.2),
    "decay": Case("x, a, k, c: a*exp(-k*x) + c", np.linspace(0, 5, 32), [10, 1, 2], 0.3, 0.3),
    "dose": Case(
        "x, b, t, e, h: b + (t - b)/(1 + (x/e)**h)",
        *(np.geomspace(0.01, 100, 16), [1, 10, 1, 1.2], 0.3, 0.2),
    ),
    "peak": Case(
        "x, a, m, s, c: a*exp(-0.5*((x - m)/s)**2) + c",
        *(np.linspace(0, 10, 64), [10, 5, 1, 2], np.array([0.3, 0.12, 0.3, 0.3]), 0.5),
    ),
    "spot": Case(
        "x, a, u, v, s, c: a*exp(-((x[0] - u)**2 + (x[1] - v)**2)/(2*s**2)) + c",
        *(PIXELS, [200, 4, 4, 1.3, 10], np.array([0.3, 0.18, 0.18, 0.15, 0.3]), None),
    ),
    "ringing": Case(
        "x, a, k, w, p, c, d: a*exp(-k*x)*sin(w*x + p) + c + d*x",
        np.linspace(0, 10, 200),
        *([5, 0.3, 3, 0.5, 1, 0.1], np.array([0.3, 0.3, 0.05, 0.6, 0.3, 0.3]), 0.3),
    ),
}


def seconds(function, *arguments, **options):
    began = time.process_time()
    function(*arguments, **options)
    return time.process_time() - began


def speedup(case, y, function, repeats=1, **options):
    """The loop is timed before and after, in case the machine's load changes."""
    before = seconds(case.loop, y[:LOOPED])
    many = np.broadcast_to(y, (repeats, *y.shape)) if repeats > 1 else y
    ours = seconds(function, many, **options) / (len(y) * repeats)
    return (before + seconds(case.loop, y[:LOOPED])) / 2 / LOOPED / ours


def summary(label, found):
    yield f"{label}, over a curve_fit loop", geometric_mean(found.values())
    yield f"{label}, the slowest model ({min(found, key=found.get)})", min(found.values())


def spoilt(case, y):
    """A third of the sets blank, saturated, NaN or, for the most part, noise."""
    y, rng = y.copy(), np.random.default_rng(1)
    bad = rng.permutation(len(y))[: len(y) // 3]
    level = case.start[-1] * (not case.sigma)
    y[bad] = (
        rng.normal(0, case.sigma, y[bad].shape) if case.sigma else rng.poisson(level, y[bad].shape)
    )
    y[bad[::6]], y[bad[1::6]], y[bad[2::6]] = 0, 4095, np.nan
    return y, bad


def bad_cost(case, y, method):
    bad, good = seconds(case.fit, spoilt(case, y)[0], method), seconds(case.fit, y, method)
    return max(3 * bad / good - 2, 0.01)


def ratios():
    found = {"linear": {}, "auto": {}, "jax": {}}
    worst = {"linear": 0, "auto": 0}
    for name, case in CASES.items():
        y = case.data(50_000)[0]
        case.fit(y[:10], "auto")
        found["linear"][name] = speedup(case, y, case.fit)
        found["auto"][name] = speedup(case, y[:3000], case.fit, method="auto")
        for method, count in (("linear", 50_000), ("auto", 3000)):
            worst[method] = max(worst[method], bad_cost(case, y[:count], method))
        with suppress(ppe.PluginError):
            ppe.create("solver", "jax")
            found["jax"][name] = speedup(case, y, case.fit, 20, solver="jax")
    yield from summary("50,000 sets, linear", found["linear"])
    yield from summary("3,000 sets, auto", found["auto"])
    if found["jax"]:
        yield from summary("A million sets, linear with jax", found["jax"])
    for noise in (ppe.noise.StudentT(), ppe.noise.Proportional(), ppe.noise.AR1()):
        label = f"1,000 sets, ml with {type(noise).__name__}, over single fits"
        yield label, with_parameters(CASES["decay"], noise)
    for method, cost in worst.items():
        yield f"A set without an answer over a good one, {method}, at worst", cost


def with_parameters(case, noise, count=1000):
    """A single fit's time over a set's, by `ml` under a `noise` that has parameters."""
    y, keywords = case.data(count)[0], {"start": case.start, "noise": noise}
    problems = (ppe.Problem(case.model(), case.x, one, **keywords) for one in y[:20])
    single = seconds(lambda: [ppe.estimate(problem, "ml") for problem in problems]) / 20
    return single * count / seconds(ppe.estimate_many, case.model(), case.x, y, "ml", **keywords)


def with_xarray(case, y):
    import xarray

    model, rows = case.model(), np.arange(y.shape[1])
    sets = xarray.DataArray(y, {"row": rows}, ("set", "row"))
    names = [f"p{i}" for i in range(len(case.start))]
    start = dict(zip(names, case.start, strict=True))
    sets.curvefit(
        "row", lambda _, *p: model(case.x, *p), p0=start, param_names=names, errors="ignore"
    )


def with_optimistix(case, y):
    """Compiled once for 2,000 sets, and without a covariance."""
    import jax
    import optimistix

    model, solver = case.model(jax.numpy), optimistix.LevenbergMarquardt(1e-6, 1e-6)

    def one(own):
        weights = 1 if case.sigma else 1 / jax.numpy.sqrt(jax.numpy.maximum(own, 1))
        start = jax.numpy.array(case.start, float)
        return optimistix.least_squares(
            lambda p, _: (model(case.x, *p) - own) * weights,
            solver,
            start,
            throw=False,
            max_steps=60,
        ).value

    with jax.enable_x64(True):
        compiled = jax.jit(jax.vmap(one))
        first = seconds(lambda: compiled(y[:2000]).block_until_ready())
        again = seconds(lambda: compiled(y[2000:4000]).block_until_ready())
    return first - again, again / 2000


def peers():
    for name, case in CASES.items():
        y = case.data(4000)[0]
        with_xarray(case, y[:2])
        loop = seconds(case.loop, y[:LOOPED]) / LOOPED
        xarray = seconds(with_xarray, case, y[:LOOPED]) / LOOPED
        compiling, each = with_optimistix(case, y)
        optimistix = [loop / (each + compiling / count) for count in (50_000, 1_000_000)]
        print(f"{name}: xarray {loop / xarray:.2f}, optimistix {np.round(optimistix, 1)}")


def soundness(count=4000):
    for name, case in CASES.items():
        y, truth = case.data(count)
        intervals = [*case.fit(y, "auto").interval().values()]
        covered = [
            np.mean((low < t) & (t < high))
            for (low, high), t in zip(intervals, truth.T, strict=False)
        ]
        wide = case._replace(spread=np.minimum(3 * np.asarray(case.spread), 0.8))
        y, truth = wide.data(count // 4)
        fits = wide.fit(y)
        best, std = (
            np.array([*one.values()]).T[:, : truth.shape[1]] for one in (fits.best, fits.std)
        )
        right = [
            (abs(abs(one) - truth) < 6 * std).all(axis=1).mean() for one in (best, wide.loop(y))
        ]
        y, bad = spoilt(case, case.data(3 * count)[0])
        ok = case.fit(y).ok
        print(
            f"{name}: auto covers {min(covered):.1%} to {max(covered):.1%}; from far starts "
            f"{right[0]:.1%} are right, and {right[1]:.1%} of the loop's; {ok[bad].sum()} bad sets "
            f"pass, and {(~np.delete(ok, bad)).sum()} good ones fail"
        )


def memory():
    case = CASES["peak"]
    y = np.broadcast_to(case.data(50_000)[0], (20, 50_000, 64))
    tracemalloc.start()
    fits = case.fit(y)
    answers = sum(one.nbytes for part in (fits.best, fits.mean, fits.std) for one in part.values())
    print(
        f"Beyond best, mean and std: {(tracemalloc.get_traced_memory()[1] - answers) / 1e6:.0f} MB"
    )


def cores():
    """In wall time, so it needs an idle machine."""
    found = {}
    with ppe.studies.process_pool(2) as pool:
        for name, case in CASES.items():
            y, times = case.data(30_000_000 // case.data(1)[0].size)[0], []
            for executor in (pool, None, pool, None, pool):
                began = time.perf_counter()
                case.fit(y, executor=executor)
                times.append(time.perf_counter() - began)
            found[name] = round(min(times[1::2]) / min(times[::2]), 2)
    print(f"Two workers over one process: {geometric_mean(found.values()):.2f}, from {found}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"peers": peers, "soundness": soundness, "memory": memory, "cores": cores}[sys.argv[1]]()
