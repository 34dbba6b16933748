"""Forbes' analysis of two examples, as figures: python forbes.py [FOLDER]"""

import sys
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import ppe_framework as ppe

EXAMPLES = {"I": ([0.7, 0.1], [0.2, 0.2]), "II": ([0.1, 0.6], [0.3, 0.2])}
GRID = np.linspace(-1, 1.5, 251)
STEP = GRID[1] - GRID[0]
BINS = GRID[::5]


class Example:
    """y1 ~ N(alpha, s1^2) and y2 ~ N(alpha^3, s2^2)."""

    def __init__(self, name):
        self.name = name
        self.y, self.sigma = map(np.array, EXAMPLES[name])
        noise = ppe.noise.Gaussian(self.sigma)
        problem = ppe.Problem(
            lambda powers, alpha: alpha**powers, [1, 3], self.y, noise=noise, default_prior="flat"
        )
        self.results = {
            method: ppe.estimate(problem, method, draws=40_000, seed=1)
            for method in ("linear", "quadratic", "forward", "lsq", "auto")
        }
        self.best = self.results["linear"].best["alpha"]
        linear, quadratic = (self.results[m].std["alpha"] for m in ("linear", "quadratic"))
        self.posterior = stats.norm(GRID[:, None] ** [1, 3], self.sigma).pdf(self.y).prod(axis=1)
        self.posterior /= self.posterior.sum() * STEP
        self.proposals = {
            "$N(a, V_a)$": stats.norm(self.best, linear).pdf(GRID),
            "$N(a, V_a^Q)$": stats.norm(self.best, quadratic).pdf(GRID),
            "$t_4(a, V_a^Q)$": stats.t(4, self.best, quadratic).pdf(GRID),
        }
        self.matrices = {
            label: ppe.markov.transition_matrix(self.posterior, density)
            for label, density in self.proposals.items()
        }


def curve(axes, example):
    axes.plot(GRID, GRID**3, color="black", label=r"$(\alpha, \alpha^3)$")
    angles = np.linspace(0, 2 * np.pi, 100)
    ring = example.sigma[:, None] * [np.cos(angles), np.sin(angles)]
    for radius in (1, 2, 3):
        axes.plot(*(example.y[:, None] + radius * ring), color="C0", alpha=0.6 / radius)
    axes.plot(*example.y, "o", color="C0", label="data, with 1, 2 and 3 sigma")
    axes.plot(example.best, example.best**3, "s", color="C3", label="least squares")
    axes.set(xlabel="$y_1$", ylabel="$y_2$", xlim=(-1, 1.5), ylim=(-0.7, 1.5), aspect="equal")


def distributions(axes, example):
    for method, label in (("auto", "inverse"), ("forward", "forward"), ("lsq", "resampled")):
        draws = example.results[method].samples[:, 0]
        axes.hist(draws, BINS, density=True, histtype="step", linewidth=1.5, label=label)
    for label, style in zip(example.proposals, ("--", ":"), strict=False):
        axes.plot(GRID, example.proposals[label], style, color="black", label=label)
    axes.set(xlabel=r"$\alpha$", ylabel="density", xlim=(-0.7, 1.3))


def proposals(axes, example):
    axes.semilogy(GRID, example.posterior, color="black", label="posterior")
    for label, density in example.proposals.items():
        axes.semilogy(GRID, density, label=label)
    axes.set(xlabel=r"$\alpha$", ylabel="density", ylim=(1e-6, 10))


def eigenvalues(axes, example):
    for label, matrix in example.matrices.items():
        sizes = np.sort(np.abs(np.linalg.eigvals(matrix)))[::-1]
        axes.plot(sizes, label=f"{label}: second is {ppe.markov.second_eigenvalue(matrix):.5f}")
    axes.set(xlabel="rank", ylabel="eigenvalue")


def convergence(axes, example):
    matrix = example.matrices["$t_4(a, V_a^Q)$"]
    axes.fill_between(GRID, example.posterior, color="0.85", label="posterior")
    for steps in (1, 2, 10):
        state = ppe.markov.evolve(matrix, np.ones(len(GRID)), steps)
        axes.plot(GRID, state / STEP, label=f"after {steps}")
    axes.set(xlabel=r"$\alpha$", ylabel="density")


def walks(axes, a):
    axes.plot(ppe.markov.random_walk(a, 1000, 3, seed=1).T, linewidth=0.6)
    axes.set(xlabel="step", title=f"a = {a:.3g}, lag-one correlation {np.sqrt(1 - a**2):.5f}")


def one_or_many(axes, a):
    chains = ppe.markov.random_walk(a, 1000, 1000, seed=1)
    bins = np.linspace(-4, 4, 33)
    axes.fill_between(bins, stats.norm.pdf(bins), color="0.85", label="limit")
    axes.hist(chains[0], bins, density=True, histtype="step", label="1,000 steps of one chain")
    axes.hist(chains[:, -1], bins, density=True, histtype="step", label="one step of 1,000 chains")
    axes.set_title(f"a = {a:.3g}")


def draw(panel, subjects, folder):
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    for axes, subject in zip(figure.subplots(1, 2), subjects, strict=True):
        panel(axes, subject)
        if isinstance(subject, Example):
            axes.set_title(f"Example {subject.name}")
        if axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize="small")
    figure.savefig(folder / f"forbes-{panel.__name__.replace('_', '-')}.png", dpi=80)


def main(folder="."):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ppe.CheckWarning)  # that `linear` misleads is the point
        examples = [Example(name) for name in EXAMPLES]
    for example in examples:
        for method, result in example.results.items():
            print(
                f"{example.name:2} {method:9} {result.mean['alpha']:.3f} {result.std['alpha']:.3f}"
            )
    for panel in (curve, distributions, proposals, eigenvalues, convergence):
        draw(panel, examples, Path(folder))
    for panel in (walks, one_or_many):
        draw(panel, (2**-0.5, 0.05), Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
