"""The table of a comparison: how far each method's intervals lie from the reference's, and why."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import ndtri

from ppe_framework.base.errors import explain
from ppe_framework.base.types import Array
from ppe_framework.results.result import Result
from ppe_framework.sampling.diagnostics import diagnose

TOLERANCE = 0.1  # standard uncertainties, as for `linear_holds`
STANDARD_ERRORS = 3.5  # chance passes this once in 2,000 ends
COLUMNS = (
    *("estimator", "parameter", "mean", "std", "low", "high"),
    *("low_shift", "low_shift_error", "high_shift", "high_shift_error", "verdict"),
    *("method", "meaning", "uses_prior", "seconds", "evaluations", "ess", "ess_per_second"),
    *("failed_checks", "error", "solver"),
)


def choose_reference(results: Mapping[str, Result]) -> str | None:
    """The first sampled posterior; failing that, `auto`'s tested answer, or the first of all."""

    def merit(label: str) -> tuple[bool, bool]:
        result = results[label]
        return result.meaning == "inverse" and not result.approximation, bool(result.linear_holds)

    return max(results, key=merit, default=None)


def tabulate(
    outcomes: Mapping[str, Any], seconds: Mapping[str, float], reference: str | None, level: float
) -> Any:
    import pandas as pd

    ends = {label: _ends(one, level) for label, one in outcomes.items() if isinstance(one, Result)}
    rows = []
    for label, result in outcomes.items():
        columns = {"estimator": label, "seconds": seconds[label]}
        columns |= dict.fromkeys(
            ("verdict", "method", "meaning", "failed_checks", "error", "solver"), ""
        )
        if label not in ends:
            rows.append(columns | {"parameter": "", "verdict": "failed", "error": explain(result)})
            continue
        columns |= {key: getattr(result, key) for key in ("method", "meaning", "uses_prior")}
        solver = result.options.get("solver") or ""  # the one that really ran
        columns["solver"] = solver["name"] if isinstance(solver, Mapping) else solver
        failed = [name for name, check in result.checks.items() if not check.passed]
        columns |= {"evaluations": result.evaluations, "failed_checks": ", ".join(failed)}
        (low, high), ess = ends[label][0], _ess(result)
        columns |= {"parameter": result.names, "low": low, "high": high, "ess": ess}
        columns |= {"mean": result.mean.values(), "std": result.std.values()}
        columns["ess_per_second"] = ess / seconds[label]
        if reference == label:
            columns |= {"low_shift": 0.0, "high_shift": 0.0, "verdict": "reference"}
        elif reference is not None:
            columns |= _shifts(result, ends[label], outcomes[reference], ends[reference])
        rows += pd.DataFrame(columns).to_dict("records")
    return pd.DataFrame(rows, columns=COLUMNS)


def _shifts(result: Result, ends: Array, reference: Result, marks: Array) -> dict[str, Any]:
    unit = np.array(list(reference.std.values()))
    low, high = np.array(list(reference.interval().values())).T
    unit = np.where(np.isfinite(unit), unit, (high - low) / (2 * ndtri(0.975)))
    with np.errstate(all="ignore"):
        shift = np.where(ends[0] == marks[0], 0, (ends[0] - marks[0]) / unit)
        error = np.nan_to_num(np.hypot(ends[1], marks[1]) / unit)
    agrees = (np.abs(shift) <= np.maximum(TOLERANCE, STANDARD_ERRORS * error)).all(axis=0)
    return {
        "low_shift": shift[0],
        "low_shift_error": error[0],
        "high_shift": shift[1],
        "high_shift_error": error[1],
        "verdict": np.where(agrees, "agrees", _difference(result, reference)).tolist(),
    }


def _difference(result: Result, reference: Result) -> str:
    """A verdict that names the reason to expect a difference, if there is one."""
    problem, meanings = result.problem, {result.meaning, reference.meaning}
    has_prior = problem and (problem.parameters.priors or any(v.prior for v in problem.levels))
    reasons = {
        "another question": len(meanings - {"both"}) > 1,
        "prior left out": has_prior and result.uses_prior != reference.uses_prior,
        "approximation": result.approximation or reference.approximation,
    }
    return f"differs: {', '.join(r for r in reasons if reasons[r]) or 'unexplained'}"


def _ends(result: Result, level: float) -> Array:
    """`(2, 2, parameter)`: the intervals' lower and upper ends, then their Monte Carlo errors."""
    ends = np.array(list(result.own_interval(level).values())).T
    if result.approximation:
        return np.array([ends, np.zeros_like(ends)])
    chains = result.samples[None] if result.chains is None else result.chains
    errors = []
    for end, share in zip(ends, ((1 - level) / 2, (1 + level) / 2), strict=True):
        # The share of draws below an end has a binomial error, which the quantiles carry over.
        error = np.sqrt(share * (1 - share) / diagnose(1.0 * (chains <= end)).ess_bulk)
        shares = np.clip([share - error, share + error], 0, 1)
        errors.append(np.ptp([*map(np.quantile, chains.T, shares.T)], axis=1) / 2)
    return np.array([ends, errors])


def _ess(result: Result) -> Array:
    """The bulk effective sample sizes. A closed form has none, and refits are independent."""
    if result.chains is not None:
        return diagnose(result.chains).ess_bulk
    return np.full(len(result.names), np.nan if result.approximation else len(result.samples))
