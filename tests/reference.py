"""Answers from outside this project. tests/data/README.md gives their origins and models."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

DATA = Path(__file__).parent / "data"


@dataclass(frozen=True, eq=False)
class Certified:
    """A NIST StRD problem. `x` is (m,), or (m, k) for Nelson and Longley; `y` is (m,)."""

    name: str
    model: Callable
    x: np.ndarray
    y: np.ndarray
    names: tuple[str, ...]
    starts: tuple[dict[str, float], ...]  # NIST's far and near starts; empty for the linear sets
    values: np.ndarray
    std: np.ndarray
    sigma: float
    dof: int


def bennett(x, b1, b2, b3):
    return b1 * (b2 + x) ** (-1 / b3)


def saturation(x, b1, b2):
    return b1 * (1 - np.exp(-b2 * x))


def chwirut(x, b1, b2, b3):
    return np.exp(-b1 * x) / (b2 + b3 * x)


def power_law(x, b1, b2):
    return b1 * x**b2


def enso(x, b1, b2, b3, b4, b5, b6, b7, b8, b9):
    def cycle(period, cosine, sine):
        angle = 2 * np.pi * x / period
        return cosine * np.cos(angle) + sine * np.sin(angle)

    return b1 + cycle(12, b2, b3) + cycle(b4, b5, b6) + cycle(b7, b8, b9)


def eckerle(x, b1, b2, b3):
    return b1 / b2 * np.exp(-0.5 * ((x - b3) / b2) ** 2)


def two_peaks(x, b1, b2, b3, b4, b5, b6, b7, b8):
    peaks = b3 * np.exp(-((x - b4) ** 2) / b5**2) + b6 * np.exp(-((x - b7) ** 2) / b8**2)
    return b1 * np.exp(-b2 * x) + peaks


def cubic_ratio(x, b1, b2, b3, b4, b5, b6, b7):
    return (b1 + b2 * x + b3 * x**2 + b4 * x**3) / (1 + b5 * x + b6 * x**2 + b7 * x**3)


def quadratic_ratio(x, b1, b2, b3, b4, b5):
    return (b1 + b2 * x + b3 * x**2) / (1 + b4 * x + b5 * x**2)


def three_decays(x, b1, b2, b3, b4, b5, b6):
    return b1 * np.exp(-b2 * x) + b3 * np.exp(-b4 * x) + b5 * np.exp(-b6 * x)


def mgh09(x, b1, b2, b3, b4):
    return b1 * (x**2 + x * b2) / (x**2 + x * b3 + b4)


def mgh10(x, b1, b2, b3):
    return b1 * np.exp(b2 / (x + b3))


def mgh17(x, b1, b2, b3, b4, b5):
    return b1 + b2 * np.exp(-x * b4) + b3 * np.exp(-x * b5)


def misra1b(x, b1, b2):
    return b1 * (1 - (1 + b2 * x / 2) ** -2)


def misra1c(x, b1, b2):
    return b1 * (1 - (1 + 2 * b2 * x) ** -0.5)


def misra1d(x, b1, b2):
    return b1 * b2 * x / (1 + b2 * x)


def nelson(x, b1, b2, b3):
    return b1 - b2 * x[:, 0] * np.exp(-b3 * x[:, 1])


def rat42(x, b1, b2, b3):
    return b1 / (1 + np.exp(b2 - b3 * x))


def rat43(x, b1, b2, b3, b4):
    return b1 / (1 + np.exp(b2 - b3 * x)) ** (1 / b4)


def roszman(x, b1, b2, b3, b4):
    return b1 - b2 * x - np.arctan(b3 / (x - b4)) / np.pi


def longley(x, b0, b1, b2, b3, b4, b5, b6):
    x1, x2, x3, x4, x5, x6 = x.T
    return b0 + b1 * x1 + b2 * x2 + b3 * x3 + b4 * x4 + b5 * x5 + b6 * x6


def proportional(x, b1):
    return b1 * x


def line(x, b0, b1):
    return b0 + b1 * x


def quintic(x, b0, b1, b2, b3, b4, b5):
    return b0 + b1 * x + b2 * x**2 + b3 * x**3 + b4 * x**4 + b5 * x**5


MODELS = {
    "Bennett5": bennett,
    "BoxBOD": saturation,
    "Chwirut1": chwirut,
    "Chwirut2": chwirut,
    "DanWood": power_law,
    "ENSO": enso,
    "Eckerle4": eckerle,
    "Gauss1": two_peaks,
    "Gauss2": two_peaks,
    "Gauss3": two_peaks,
    "Hahn1": cubic_ratio,
    "Kirby2": quadratic_ratio,
    "Lanczos1": three_decays,
    "Lanczos2": three_decays,
    "Lanczos3": three_decays,
    "MGH09": mgh09,
    "MGH10": mgh10,
    "MGH17": mgh17,
    "Misra1a": saturation,
    "Misra1b": misra1b,
    "Misra1c": misra1c,
    "Misra1d": misra1d,
    "Nelson": nelson,
    "Rat42": rat42,
    "Rat43": rat43,
    "Roszman1": roszman,
    "Thurber": cubic_ratio,
    "Longley": longley,
    "NoInt1": proportional,
    "Norris": line,
    "Wampler1": quintic,
}


def _load(stem):
    return json.loads((DATA / f"{stem}.json").read_text(encoding="utf-8"))


def _certified(name, entry):
    y = np.array(entry["y"])
    return Certified(
        name=name,
        model=MODELS[name],
        x=np.array(entry["x"]),
        y=np.log(y) if name == "Nelson" else y,  # NIST certifies Nelson's fit to log y
        names=tuple(entry["names"]),
        starts=tuple(dict(zip(entry["names"], start, strict=True)) for start in entry["starts"]),
        values=np.array(entry["values"]),
        std=np.array(entry["std"]),
        sigma=entry["sigma"],
        dof=entry["dof"],
    )


NIST = {name: _certified(name, entry) for name, entry in _load("nist_nonlinear").items()}
NIST_LINEAR = {name: _certified(name, entry) for name, entry in _load("nist_linear").items()}


def _example(stem, name):
    entries = _load(stem)
    matches = [key for key in entries if f"-{name}-" in f"-{key}-"]
    if len(matches) != 1:
        raise KeyError(f"{name!r} must pick one of {', '.join(entries)}")
    entry = entries[matches[0]]
    for key, value in entry["data"].items():
        if isinstance(value, list):
            entry["data"][key] = np.array(value, dtype=float)
    return entry


def metrology(name):
    """`data`, and `published`, `last_digit` and `recomputed`, which map a quantity to a number.

    `name` is a key of metrology.json, or some of its words: "gum-h3", "iso28037-6", "bod".
    """
    return _example("metrology", name)


def posteriordb(name):
    """`data`, `draws`, and `reference` and `recomputed`, which map a parameter to its summaries.

    `name` is a key of posteriordb.json, or one half of it: "kidiq", "lotka_volterra".
    """
    return _example("posteriordb", name)
