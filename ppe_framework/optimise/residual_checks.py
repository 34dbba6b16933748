"""What the residuals say against the model or its noise: the likeliest cause, and its remedy."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from scipy.special import chdtrc

from ppe_framework.base.checks import Check
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.numerics.local import Local
from ppe_framework.optimise import residual_statistics as statistics
from ppe_framework.optimise.residual_series import Series, residual_series
from ppe_framework.optimise.residual_statistics import Evidence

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
MOST_PREDICTORS = 6
MANY = 8  # data sets: enough for a slight fault in each to add up

MESSAGES = {
    "pattern": (
        "The residuals{where} follow a pattern along {detail} ({p}), so the model misses something "
        "in the data. Add a term or try another model. If the model is right and the noise drifts, "
        "use ppe.noise.AR1()."
    ),
    "replicates": (
        "Replicates{where} agree with each other better than with the model ({p}): a lack of fit. "
        "Add a term or try another model. If replicates share an error, as from one preparation, "
        "fit their means."
    ),
    "correlation": (
        "Neighbouring residuals{where} are correlated by {size:.2f} ({p}), so the uncertainties "
        "are too small. If the noise drifts, use {detail}. If not, the model misses a feature."
    ),
    "spread": "The spread of the residuals{where} {detail}",
    "sets": (
        "The residuals of {detail} ({p}), more than the noise model allows. Give each its own "
        "sigma, or estimate them with ppe.noise.Gaussian(groups=...)."
    ),
    "outliers": "{detail}",
}


class Finding(NamedTuple):
    evidence: Evidence
    series: str = ""
    detail: str = ""


def residual_checks(likelihood: Likelihood, best: Local) -> dict[str, Check]:
    """One check, unless there is nothing to test. Its value is the tests' joint p-value."""
    series = list(residual_series(likelihood, best))
    if not series:
        return {}
    findings = defaultdict(list)
    for kind, finding in _findings(series):
        findings[kind].append(finding)
    tails = {kind: _combined(kind, found) for kind, found in findings.items()}
    overall = min(1, *(p * OVERALL / FALSE_ALARMS[kind] for kind, p in tails.items()))
    if not overall < OVERALL:
        return {"residuals": Check(overall, True, "The residuals look like the assumed noise.")}
    suspects = [kind for kind, p in tails.items() if p < statistics.SUSPECT]
    kind = max(suspects, key=lambda kind: _gain(findings[kind]))
    if kind == "pattern" and "replicates" in suspects:  # the same cause, on plainer evidence
        kind = "replicates"
    evidence, name, detail = min(findings[kind], key=lambda one: one.evidence.p)
    p = f"p = {tails[kind]:.1g}" if tails[kind] > 1e-15 else "p < 1e-15"
    message = MESSAGES[kind].format(
        where=name and f" in {name}", detail=detail.replace("{p}", p), size=evidence.size, p=p
    )
    return {"residuals": Check(overall, False, message)}


def _findings(series: list[Series]) -> Iterator[tuple[str, Finding]]:
    alike = defaultdict(list)
    for one in series:
        yield from _along_x(one)
        yield "spread", _spread(one)
        yield "outliers", _outliers(one)
        if one.stated or one.level >= 0:
            alike[one.level].append(one)
    for some in alike.values():
        if len(some) > 1:
            yield "sets", _unequal({one.name: one.residuals for one in some})


def _unequal(sets: dict[str, statistics.Residuals]) -> Finding:
    if min(one.dof for one in sets.values()) < 2 or not all(one.total for one in sets.values()):
        return Finding(Evidence())
    evidence = statistics.unequal_spread([*sets.values()])
    low, *_, high = sorted(sets, key=lambda name: sets[name].total / sets[name].dof)
    return Finding(
        evidence, "", f"{high} spread {evidence.size:.1f} times as widely as those of {low}"
    )


def _along_x(series: Series) -> Iterator[tuple[str, Finding]]:
    """The tests that need an order: that of the rows, and that of each predictor."""
    residuals, name = series.residuals, series.name
    yield "correlation", Finding(statistics.serial_correlation(residuals), name, "ppe.noise.AR1()")
    axes = dict([*series.predictors.items()][:MOST_PREDICTORS])
    if len(series.predictors) != 1:  # it shows what predictors do together, and where all repeat
        axes["the fitted values"] = series.signal
    for i, (axis, x) in enumerate(reversed(axes.items())):
        ordered, x = _in_order(residuals, x)
        yield "pattern", Finding(statistics.pattern(ordered, x), name, axis)
        if i == 0 and (evidence := statistics.lack_of_fit(ordered, x)):
            yield "replicates", Finding(evidence, name)
        elif len(series.predictors) == 1 and ordered is not residuals:
            remedy = f"ppe.noise.AR1(times={axis})"
            yield "correlation", Finding(statistics.serial_correlation(ordered), name, remedy)
        elif i and (starts := statistics.runs(x, MANY)) is not None:  # it may label data sets
            labels = [f"the rows with {axis} = {label:.10g}" for label in x[starts]]
            yield "sets", _unequal(dict(zip(labels, ordered.split(starts), strict=True)))


def _in_order(residuals: statistics.Residuals, x: Array) -> tuple[statistics.Residuals, Array]:
    if not (x[1:] < x[:-1]).any():
        return residuals, x
    residuals, rows = residuals.thinned(2000 + len(x) // 50)  # sorting all would outlast the fit
    order = x[rows].argsort(kind="stable")
    return residuals.take(order), x[rows][order]


def _spread(series: Series) -> Finding:
    evidence = statistics.spread(series.residuals, series.signal)
    if evidence.size < 0:
        change, remedy = "falls", "ppe.noise.PowerLaw(), or fit y as it was measured"
    elif series.discrete:
        change, remedy = "grows", "ppe.noise.NegativeBinomial() for counts that vary more"
    else:
        change, remedy = "grows", "ppe.noise.Proportional() or ppe.noise.PowerLaw()"
    detail = f"{change} with the signal ({{p}}), so the points are wrongly weighted. Use {remedy}."
    return Finding(evidence, series.name, detail)


def _outliers(series: Series) -> Finding:
    evidence, rows = statistics.outliers(series.residuals, series.stated)
    if not len(rows):
        return Finding(evidence)
    places = ", ".join(dict.fromkeys(map(series.place, rows[:5].tolist())))
    places += f" and {len(rows) - 5} more" * (len(rows) > 5)
    verb = "is an outlier," if len(rows) == 1 else "are outliers, up to"
    size = f"{evidence.size:.{int(evidence.size < 10)}f}"
    remedy = "NegativeBinomial" if series.discrete else "StudentT"
    detail = (
        f"{places} {verb} {size} standard deviations from the model ({{p}}). Look for a slip "
        f"there. If such values are to be expected, use ppe.noise.{remedy}(), which gives them "
        "less weight."
    )
    dataset = series.name.partition(",")[0]
    return Finding(
        evidence, series.name, f"In {dataset}, " * dataset.startswith("data set") + detail
    )


def _combined(kind: str, findings: list[Finding]) -> float:
    """Bonferroni's p-value, and Fisher's too for a fault that many series may share."""
    tails = [one.evidence.p for one in findings]
    least = min(tails) * len(tails)
    if kind not in ("correlation", "spread") or len({one.series for one in findings}) < MANY:
        return least
    return 2 * min(least, chdtrc(2 * len(tails), -2 * sum(math.log(p + 1e-300) for p in tails)))


def _gain(findings: list[Finding]) -> float:
    """Of the best test in each series, summed."""
    gains: dict[str, float] = defaultdict(float)
    for evidence, name, _ in findings:
        gains[name] = max(gains[name], evidence.gain)
    return sum(gains.values())
