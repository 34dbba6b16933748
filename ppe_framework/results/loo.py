"""Leave-one-out scores, by ArviZ's Pareto-smoothed importance sampling."""

from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.silence import silenced
from ppe_framework.results.result import Result


class LooScores(NamedTuple):
    """The expected log predictive density, its standard error, and the largest Pareto k."""

    elpd_loo: float
    loo_error: float
    pareto_k: float


def loo_scores(result: Result) -> LooScores:
    """NaN for a fit that has no draws of its posterior."""
    if not find_spec("arviz"):
        raise UnsupportedError("loo=True needs ArviZ: pip install arviz")
    if {"determined", "warmup"} & result.checks.keys():
        return LooScores(np.nan, np.nan, np.nan)
    with silenced(), np.errstate(all="ignore"):  # `pareto_k` says what its warnings would
        found = import_module("arviz").loo(result.to_arviz(log_likelihood=True), pointwise=True)
    elpd = found.elpd if hasattr(found, "elpd") else found.elpd_loo  # as named before ArviZ 1
    return LooScores(float(elpd), float(found.se), float(found.pareto_k.max()))
