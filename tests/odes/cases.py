"""Published problems with differential equations. tests/data/README.md credits them."""

import json
from pathlib import Path

import numpy as np
import scipy.stats as st

import ppe_framework as ppe
from ppe_framework.noise import Gaussian, LogNormal
from tests.reference import posteriordb

REFERENCE = json.loads((Path(__file__).parents[1] / "data" / "odes.json").read_text())


def sir(t, u, beta, gamma):
    susceptible, ill = u
    return [-beta * susceptible * ill / 763, beta * susceptible * ill / 763 - gamma * ill]


def predation(t, u, a, b, c, d):
    return [(a - b * u[1]) * u[0], (d * u[0] - c) * u[1]]


def stat5():
    """Dimers of two forms, A and B, in the cell and (with n) in its nucleus."""
    on = "k_phos*1.25e-7*exp(-Epo_degradation*t)"
    rates = {
        one: f"-{on}*(2*{one}^2 + A*B) + 0.45/1.4*(2*k_exp_homo*n{one * 2} + k_exp_hetero*nAB)"
        for one in "AB"
    }
    for dimer, kind in {"AA": "homo", "AB": "hetero", "BB": "homo"}.items():
        rates[dimer] = f"{on}*{dimer[0]}*{dimer[1]} - k_imp_{kind}*{dimer}"
        rates[f"n{dimer}"] = f"1.4/0.45*k_imp_{kind}*{dimer} - k_exp_{kind}*n{dimer}"
    a, b = "(AB + 0.107*(A + 2*AA))", "(AB + 0.893*(B + 2*BB))"
    observe = [f"100*(AB + 0.214*AA)/{a}", f"100*(AB + 1.786*BB)/{b}", f"100*{a}/({a} + {b})"]
    initial = dict.fromkeys(rates, 0) | {"A": "207.6*0.693", "B": "207.6*0.307"}
    return ppe.ode(rates, initial, observe=observe)


MODELS = {
    "flu": ppe.ode(sir, [762, 1], observe=1),
    "gasoil": ppe.ode({"oil": "-(k1 + k3)*oil^2", "gas": "k1*oil^2 - k2*gas"}, [1, 0]),
    "pinene": ppe.ode(
        {
            "A": "-(k1 + k2)*A",
            "B": "k1*A",
            "C": "k2*A - (k3 + k4)*C + k5*E",
            "D": "k3*C",
            "E": "k4*C - k5*E",
        },
        [100, 0, 0, 0, 0],
    ),
    "boehm": stat5(),
}
STARTS = {"flu": [1.5, 0.5], "gasoil": [1, 1, 1], "pinene": [1e-4] * 5}


def published(name, **changes):
    entry, model = REFERENCE[name], MODELS[name]
    if name == "boehm":
        start = {key: 10 ** round(np.log10(value)) for key, value in entry["best"].items()}
        options = {"start": start, "bounds": dict.fromkeys(start, (1e-5, 1e5))}
    else:
        bounds = dict.fromkeys(model.parameters, (0, None))
        options = {"start": STARTS[name], "bounds": bounds, "noise": Gaussian()}
    return ppe.Problem(model, entry["t"], np.squeeze(entry["y"]), **options | changes)


def lotka_volterra():
    data = posteriordb("lotka_volterra")["data"]
    rate, coupling, size = st.norm(1, 0.5), st.norm(0.05, 0.05), st.lognorm(1, scale=10)
    return ppe.Problem(
        ppe.ode(predation, ["hares", "lynxes"]),
        np.arange(21),
        np.vstack([data["y_init"], data["y"]]),
        noise=LogNormal(groups=["hare", "lynx"]),
        start=[0.5, 0.03, 0.8, 0.03, *data["y_init"]],
        bounds=dict.fromkeys("abcd", (0, None)),
        prior={"a": rate, "b": coupling, "c": rate, "d": coupling, "hares": size, "lynxes": size}
        | {"noise.sigma": st.lognorm(1, scale=np.exp(-1))},
    )
