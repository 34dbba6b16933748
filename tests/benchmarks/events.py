"""`ml` on a million unbinned events, against iminuit's Migrad and Hesse with NumPy densities."""

import numpy as np
from iminuit import Minuit, cost

import ppe_framework as ppe
from tests.benchmarks.fits import seconds
from tests.likelihoods.test_events import WINDOW, integral, rate, spectrum

START = {"signal": 2e5, "center": 4.98, "sigma": 0.22, "height": 2.2e5, "tau": 3.7}


def ratios():
    values, found = spectrum(900_000), {}

    def density(x, signal, center, sigma, height, tau):
        point = signal, center, sigma, height, tau
        return integral(*point), rate(x, *point)

    def theirs():
        found["theirs"] = (
            Minuit(cost.ExtendedUnbinnedNLL(values, density), **START).migrad().hesse()
        )

    def own():
        found["own"] = ppe.estimate(
            ppe.Problem.from_events(rate, values, WINDOW, start=START), "ml"
        )

    def ready_made():
        model = ppe.model("gaussian") + ppe.model("exponential")
        found["ready"] = ppe.estimate(ppe.Problem.from_events(model, values, WINDOW), "ml")

    peer, first, second = seconds(theirs, own, ready_made, turns=2)
    highest = -found["theirs"].fval / 2
    assert np.allclose([found[k].log_likelihood for k in ("own", "ready")], highest, 0, 0.01)
    yield f"iminuit over ml: {len(values):,} events, a function with a start", peer / first
    yield f"iminuit over ml: {len(values):,} events, ready-made with no start", peer / second
