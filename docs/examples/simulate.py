"""Write the made-up data of the how-to pages, whose true values stand here."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.integrate import odeint
from scipy.special import voigt_profile

HERE = Path(__file__).parent


def spectrum(rng):
    shift = np.arange(900.0, 1200.0, 1.5)
    bands = [(2400, 1001, 4, 2.5), (1500, 1031, 6, 4), (900, 1050, 5, 3)]  # area, centre, widths
    signal = sum(area * voigt_profile(shift - at, *widths) for area, at, *widths in bands)
    signal += 20 + 0.03 * (shift - 900) + rng.normal(0, 1.5, shift.size)
    return {"shift (1/cm)": shift, "intensity (mV)": signal.round(2)}


def plate(rng):
    ec50s = {"A-101": 12, "A-102": 85, "B-207": 3.1, "B-208": 240, "C-315": 31, "C-316": 0.9}
    doses = np.repeat([0, 0.1, 0.4, 1.6, 6.4, 25, 100, 400, 1600, 6400], 2)
    dose, ec50 = np.tile(doses, len(ec50s)), np.repeat([*ec50s.values()], len(doses))
    response = 5 + 90 * dose**1.2 / (dose**1.2 + ec50**1.2) + rng.normal(0, 3, dose.size)
    compound = np.repeat([*ec50s], len(doses))
    return {"compound": compound, "dose (nM)": dose, "response (%)": response.round(1)}


def decay(rng):
    """Each photon has its own delay, and is counted in the channel that begins at `time`."""
    edges = np.arange(121) / 4
    delays = [
        rng.exponential(tau, rng.poisson(mean)) for mean, tau in ((20_000, 1.2), (18_000, 4.5))
    ]
    background = rng.uniform(0, 30, rng.poisson(1200))
    time, counts = edges[:-1], np.histogram(np.concatenate([*delays, background]), edges)[0]
    return {"time (ns)": time, "counts": counts}


def reaction(rng):
    """2 A -> B -> C"""
    time = np.arange(2.0, 62, 3)
    states = odeint(
        lambda u, t: [-0.04 * u[0] ** 2, 0.02 * u[0] ** 2 - 0.05 * u[1]], [5, 0], [0, *time]
    )
    measured = rng.normal(states[1:], [0.05, 0.02]).round(3)
    return {"t (min)": time, "A (mM)": measured[:, 0], "B (mM)": measured[:, 1]}


def blots(rng):
    """The measurement table of petab/problem.yaml: a receptor at rest, which then gets a ligand."""
    time, ligand = np.tile([0, 1, 2, 4, 8, 16, 32], 4), np.repeat([1, 5], 14)
    on, off, resting = 0.01 + 0.04 * ligand, 0.15, 0.01 / 0.16
    share = on / (on + off) + (resting - on / (on + off)) * np.exp(-(on + off) * time)
    return {
        "observableId": "blot",
        "preequilibrationConditionId": "rest",
        "simulationConditionId": np.where(ligand == 1, "low", "high"),
        "time": time,
        "measurement": (250 * share * rng.lognormal(0, 0.08, time.size)).round(1),
    }


def image(rng):
    """A cell of longer lifetime on a dark ground: rows, columns and 32 times 0.25 ns apart."""
    row, column = np.mgrid[-1:1:40j, -1:1:48j]
    tau = 1.5 + np.exp(-8 * ((row - 0.2) ** 2 + (column + 0.2) ** 2))
    brightness = 400 * (row**2 + column**2 < 0.8)
    decays = brightness[..., None] * np.exp(-np.arange(32) / 4 / tau[..., None])
    return rng.poisson(decays).astype(np.uint16)


if __name__ == "__main__":
    for table in (spectrum, plate, decay, reaction):
        columns = table(np.random.default_rng(1))
        pd.DataFrame(columns).to_csv(HERE / f"{table.__name__}.csv", index=False)
    measured = pd.DataFrame(blots(np.random.default_rng(1)))
    measured.to_csv(HERE / "petab" / "measurements.tsv", sep="\t", index=False)
    np.save(HERE / "image.npy", image(np.random.default_rng(1)))
