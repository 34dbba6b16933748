"""What the residuals say against the model or its noise: the likeliest cause, and its remedy."""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from ppe_framework.base.checks import Check
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.numerics.local import Local
from ppe_framework.optimise import residual_statistics as statistics
from ppe_framework.optimise.residual_series import ResidualSeries, residual_series
from ppe_framework.optimise.residual_statistics import SUSPECT, Residuals, Significance, along

# How often each kind of test may fail on a right model, however many series it is run on.
FALSE_ALARMS = {
    "pattern": 0.003,
    "replicates": 0.0015,
    "correlation": 0.003,
    "spread": 0.003,
    "sets": 0.0015,
    "outliers": 0.007,
}
OVERALL = sum(FALSE_ALARMS.values())
MOST_PREDICTORS = 6  # each costs a sort, and dilutes the tests along the others
MANY = 8  # data sets: enough for a slight fault in each to add up
FEWEST_TIMES = 30  # distinct values of x, below which no drift is suggested

MESSAGES = {
    "pattern": (
        "The residuals{where} follow a pattern along {detail} ({p}), so the model misses something "
        "in the data. Add a term or try another model.{drift}"
    ),
    "replicates": (
        "Replicates{where} agree with each other better than with the model ({p}): a lack of fit. "
        "Add a term or try another model. If replicates share an error, as from one preparation, "
        "fit their means.{drift}"
    ),
    "correlation": (
        "Neighbouring residuals{where} are correlated by {size:.2f} ({p}), so the uncertainties "
        "are too small. The model may miss a feature.{drift}"
    ),
}


class Finding(NamedTuple):
    """`detail` is the name of an axis, the labels of data sets, or the rows of outliers.

    In a batch, a test may be one that `applies` to only some of the series.
    """

    evidence: Significance
    series: ResidualSeries
    detail: Any = None
    applies: Any = True


def residual_checks(likelihood: Likelihood, best: Local) -> dict[str, Check]:
    """One check, unless there is nothing to test. Its value is the tests' joint p-value."""
    series = list(residual_series(likelihood, best))
    if not series:
        return {}
    overall, tails, findings = joint_test(series)
    if not overall < OVERALL:
        return {"residuals": Check(overall, True, "The residuals look like the assumed noise.")}
    suspects = [kind for kind, p in tails.items() if p < SUSPECT]
    kind = max(suspects, key=lambda kind: _gain(findings[kind]))
    if kind == "pattern" and "replicates" in suspects:  # the same cause, on plainer evidence
        kind = "replicates"
    finding = min(findings[kind], key=lambda one: one.evidence.p)
    p = f"p = {tails[kind]:.1g}" if tails[kind] > 1e-15 else "p < 1e-15"
    return {"residuals": Check(overall, False, _message(kind, finding, p))}


@np.errstate(all="ignore")
def joint_test(
    series: list[ResidualSeries],
) -> tuple[Any, dict[str, Any], dict[str, list[Finding]]]:
    """Bonferroni's p-value over the kinds of test, and by kind the p-value and the findings."""
    findings = defaultdict(list)
    for kind, finding in _findings(series):
        findings[kind].append(finding)
    tails = {kind: _combined(kind, found) for kind, found in findings.items()}
    scaled = [p * (OVERALL / FALSE_ALARMS[kind]) for kind, p in tails.items()]
    return reduce(np.fmin, scaled, 1.0), tails, findings


def _findings(series: list[ResidualSeries]) -> Iterator[tuple[str, Finding]]:
    alike = defaultdict(list)
    for one in series:
        yield "correlation", Finding(statistics.serial_correlation(one.residuals), one)
        yield from _along_x(one)
        yield "spread", Finding(statistics.spread(one.residuals, one.signal), one)
        evidence, rows = statistics.outliers(one.residuals, one.is_stated)
        yield "outliers", Finding(evidence, one, rows)
        if one.is_stated or one.level >= 0:
            alike[one.level].append(one)
    for some in (some for some in alike.values() if len(some) > 1):
        pairs = [np.broadcast_arrays(one.residuals.dof, one.residuals.total) for one in some]
        evidence = statistics.unequal_spread(*np.stack(pairs, axis=-1))
        yield "sets", Finding(evidence, some[0], [one.name for one in some])


def _along_x(series: ResidualSeries) -> Iterator[tuple[str, Finding]]:
    """The tests in the order of each predictor."""
    axes = dict([*series.predictors.items()][:MOST_PREDICTORS])
    if len(series.predictors) != 1:  # it shows what predictors do together, and where all repeat
        axes["the fitted values"] = series.signal
    for i, (axis, x) in enumerate(reversed(axes.items())):
        ordered, is_shuffled = series.residuals, (x[..., 1:] < x[..., :-1]).any(axis=-1)
        if is_shuffled.any():  # sorting all of a long series would outlast the fit
            ordered, rows = ordered.thinned(2000 + x.shape[-1] // 50)
            order = x[..., rows].argsort(kind="stable")
            ordered, x = ordered.reordered(order), along(x[..., rows], order)
        is_first = np.ones(x.shape, dtype=bool)
        is_first[..., 1:] = x[..., 1:] != x[..., :-1]
        distinct = is_first.sum(axis=-1)
        if (varies := distinct > 1).any():
            yield "pattern", Finding(statistics.pattern(ordered), series, axis, varies)
        repeats = varies & (distinct < min(x.shape[-1] - 1, 50_000))
        if i == 0 and repeats.any():
            evidence = statistics.lack_of_fit(ordered, is_first)
            yield "replicates", Finding(evidence, series, axis, repeats)
        if len(series.predictors) == 1 and (drifts := is_shuffled & ~repeats).any():
            yield (
                "correlation",
                Finding(statistics.serial_correlation(ordered), series, axis, drifts),
            )
        # A predictor with few values may label data sets.
        for count in np.unique(distinct[varies & (distinct <= MANY)]) if i else ():
            labels = (f"the rows with {axis} = {label:.10g}" for label in x[is_first])
            evidence = _between_runs(ordered, is_first, count)
            yield "sets", Finding(evidence, series, labels, distinct == count)


def _between_runs(residuals: Residuals, is_first: Array, count: int) -> Significance:
    """Bartlett's test of `count` runs, each with the freedom that the fit leaves it."""
    z, members = residuals.values, is_first.cumsum(axis=-1)[..., None] == 1 + np.arange(count)
    floor = (residuals.total - np.vecdot(z, z))[..., None] / z.shape[-1]
    sums = np.stack([1 - residuals.leverages(), z**2 + floor], axis=-2) @ members.astype(z.dtype)
    return statistics.unequal_spread(*np.moveaxis(sums, -2, 0))


def _combined(kind: str, findings: list[Finding]) -> Any:
    """Bonferroni's p-value, and Fisher's too for a fault that many series may share."""
    if len(findings) == 1 and findings[0].applies is True:
        return findings[0].evidence.p
    tails = [one.evidence.p ** (1 * one.applies) for one in findings]
    count = sum(1 * one.applies for one in findings)
    least = reduce(np.fmin, tails) * np.maximum(count, 1)
    if kind not in ("correlation", "spread") or len({one.series.name for one in findings}) < MANY:
        return least
    return 2 * np.minimum(least, chdtrc(2 * count, -2 * sum(np.log(p + 1e-300) for p in tails)))


def _gain(findings: list[Finding]) -> float:
    """Of the best test in each series, summed."""
    gains: dict[str, float] = defaultdict(float)
    for evidence, series, *_ in (one for one in findings if one.evidence.p < SUSPECT):
        gains[series.name] = max(gains[series.name], evidence.gain())
    return sum(gains.values())


def _message(kind: str, finding: Finding, p: str) -> str:
    evidence, series, detail, _ = finding
    where = series.name and f" in {series.name}"
    if kind in MESSAGES:
        # A few levels of x, as in a calibration, can't show a drift.
        is_few = kind == "replicates" and len(np.unique(series.signal)) < FEWEST_TIMES
        drift = "" if is_few else _drift_advice(series, detail)
        return MESSAGES[kind].format(
            where=where, detail=detail, size=evidence.size, p=p, drift=drift
        )
    if kind == "sets":
        labels, sizes = list(detail), evidence.size
        return (
            f"The residuals of {labels[sizes.argmax()]} spread {sizes.max() / sizes.min():.1f} "
            f"times as widely as those of {labels[sizes.argmin()]} ({p}), more than the noise "
            "model allows. Give each its own sigma, or estimate them with "
            "ppe.noise.Gaussian(groups=...)."
        )
    if kind == "spread" or _are_counts(series, evidence.gain()):
        change = "falls" if evidence.size < 0 else "grows"
        return (
            f"The spread of the residuals{where} {change} with the signal ({p}), so the points are "
            f"wrongly weighted. {_spread_advice(series, change)}"
        )
    places = ", ".join(dict.fromkeys(map(series.place, detail[:5].tolist())))
    places += f" and {len(detail) - 5} more" * (len(detail) > 5)
    verb = "is an outlier," if len(detail) == 1 else "are outliers, up to"
    dataset = series.name.partition(",")[0]
    found = "; ".join(filter(None, dict.fromkeys(map(series.whereabouts, detail[:5].tolist()))))
    found = f"at {found}" if found else "there"
    return f"In {dataset}, " * dataset.startswith("data set") + (
        f"{places} {verb} {evidence.size:.{int(evidence.size < 10)}f} standard deviations from the "
        f"model ({p}). Look for a slip {found}.{_outlier_advice(series)}"
    )


def _are_counts(series: ResidualSeries, rival_gain: float) -> bool:
    """Whether a variance that follows the signal explains whole numbers better than outliers do."""
    if not series.may_be_counts:
        return False
    z, means = series.residuals.values, np.maximum(series.signal, 0.5)
    ratios = [
        np.mean(z**2 / v) * np.exp(np.log(v).mean()) / np.mean(z**2) for v in (means, means**2)
    ]
    return bool(-series.residuals.dof / 2 * np.log(min(ratios)) > rival_gain - 2)


def _spread_advice(series: ResidualSeries, change: str) -> str:
    if series.has_x_noise:  # which takes only plain Gaussian noise in y
        return "Give each value its own sigma."
    if series.noise.discrete:
        return "Use ppe.noise.NegativeBinomial() for counts that vary more." * series.has_mean_count
    has_zero = not (series.y.all() and series.signal.all())
    if change == "falls":
        return "Fit y as it was measured" + ", or use ppe.noise.PowerLaw()" * (not has_zero) + "."
    others = "ppe.noise.Proportional" + (
        "(floor=None)" if has_zero else "() or ppe.noise.PowerLaw()"
    )
    if not series.may_be_counts:
        return f"Use {others}."
    return (
        "If these whole numbers are counts, use ppe.noise.Poisson(), or "
        f"ppe.noise.NegativeBinomial() for counts that vary more. If not, use {others}."
    )


def _outlier_advice(series: ResidualSeries) -> str:
    if series.has_x_noise or not series.has_mean_count:
        return ""
    remedy = "NegativeBinomial" if series.noise.discrete else "StudentT"
    return (
        f" If such values are to be expected, use ppe.noise.{remedy}(), which gives them less "
        "weight" + ", with the method 'auto' or 'ml'" * (not series.noise.discrete) + "."
    )


def _drift_advice(series: ResidualSeries, axis: str | None) -> str:
    """Without an `axis`, the residuals drift in the order of the rows."""
    noise, (x, *others) = series.noise, [*series.predictors.values()] or [np.empty(0)]
    if series.has_x_noise or noise.discrete or noise.shared_errors(noise.sigma):
        return ""
    if noise.correlated:
        return " If the noise is the cause, add ppe.noise.Gaussian() to it, or another kernel."
    is_sole = len(x) > 1 and not others
    is_along_x = is_sole and (axis in series.predictors or (np.diff(x) >= 0).all())
    drift = 'ppe.noise.GaussianProcess("exponential")' if is_along_x else "ppe.noise.AR1()"
    if series.is_stated and noise.additive:
        return f" If the noise drifts, use ppe.noise.Gaussian(sigma) + {drift}."
    if not noise.additive and hasattr(noise.source, "__add__"):
        return f" If the noise drifts, add {drift} to it."
    steps = np.diff(x) if is_along_x else np.ones(1)
    if np.allclose(steps, steps[0], 0.01, 0):
        return " If the noise drifts, use ppe.noise.AR1()."
    return f" If the noise drifts, use ppe.noise.Gaussian() + {drift}."
