"""The checks that come with a fit of groups."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.errors import listed
from ppe_framework.base.linear_algebra import lengths
from ppe_framework.base.types import Array
from ppe_framework.data.layout import Layout
from ppe_framework.groups.anchor import Anchor
from ppe_framework.groups.arrow import leverages, own_covariance, shared_spread
from ppe_framework.groups.effects import unmixed
from ppe_framework.groups.marginal import Marginal
from ppe_framework.groups.maximum import SharedMaximum
from ppe_framework.groups.terms import GroupTerms, Tangent
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.numerics.local import Local
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.optimise.fit_checks import (
    room_check,
    room_to_bounds,
    with_advice,
    zero_mean_check,
)
from ppe_framework.optimise.goodness import goodness_of_fit
from ppe_framework.optimise.residual_checks import residual_checks
from ppe_framework.problem.grouping import lower_root, some_of
from ppe_framework.problem.parameters import assemble
from ppe_framework.problem.statement import assembled

SEED = 20_250_101  # of the one draw whose residuals are tested, so that no check needs the run's
FLAGGED_BIAS = 0.25  # standard uncertainties: less would cost a 95% interval under 1% of coverage
BIAS_STEP = 0.03  # standard deviations: shorter is nearer the derivative, but also rounding
MOVED = 0.1  # standard uncertainties, by which an integral's error may move the answer unremarked


@dataclass(frozen=True)
class Fitted:
    """Stands for a model whose values are known."""

    curve: Array
    parameters = property(lambda self: {"gain": None})

    def predict(self, x: Any, values: Mapping[str, Any]) -> Any:
        return values["gain"] * self.curve


def data_checks(anchor: Anchor) -> dict[str, Check]:
    """The goodness of fit, and the residuals.

    Each group's fit takes up a part of its noise. Residuals from a draw of the parameters, in
    place of their best values, have it back, and so are white if the model is right.
    """
    terms, rng, size = anchor.terms, np.random.default_rng(SEED), len(anchor.terms.noise.parameters)
    noise, best = anchor.setting.noise[:, 0], anchor.tangent.predicted[0]
    point, checks = np.append(1, noise[:size]), {}
    if not terms.noise.levels and not size:
        fitted = float(leverages(anchor).sum())
        if check := goodness_of_fit(_as_ordinary(anchor, best), point, fitted):
            checks["goodness_of_fit"] = check
    shared = shared_spread(anchor) @ rng.standard_normal(len(terms.free))
    shifts = np.einsum("pngk,n->pgk", following(anchor), shared)[:, 0]
    normal = rng.standard_normal((terms.own, terms.count))
    shifts[: terms.own] += (lower_root(own_covariance(anchor)) * normal).sum(axis=1)
    drawn = best + (anchor.tangent.jacobian[0] * shifts[:, terms.sets]).sum(axis=0)
    drawn = np.where(
        np.isfinite(terms.misfit(drawn[None], anchor.setting))[0, terms.sets], drawn, best
    )
    ordinary = _as_ordinary(anchor, drawn)
    root = np.diag(np.full(len(point), lengths(ordinary.information(point)[0]) + 1e-100))
    local = Local(point, np.zeros(()), 0 * point, root, noise[size:])
    return with_advice(checks | residual_checks(ordinary, local), terms.problem)


def following(anchor: Anchor) -> Array:
    """The slope of each group's best links in the free ones, `(p, n, 1, g)`."""
    terms = anchor.terms
    slopes = np.zeros((len(terms.names), len(terms.free), 1, terms.count))
    slopes[: terms.own] = unmixed(anchor.setting, anchor.eliminated.follow)
    slopes[terms.free, np.arange(len(terms.free))] += 1
    return slopes


def bounds_checks(anchor: Anchor, form: Approximation) -> dict[str, Check]:
    """For a closed form, which ignores the limits of the shared and of the local parameters."""
    terms, grouping, local = anchor.terms, anchor.terms.grouping, slice(anchor.terms.random, None)
    own = np.abs(anchor.effects.limits - anchor.found).min(axis=0)[local, 0]
    own = own / np.sqrt(own_covariance(anchor).diagonal().T[local])
    cells = np.argwhere(np.isfinite(own))
    names = [grouping.name_of(grouping.local[i], code) for i, code in cells]
    room = np.append(room_to_bounds(form), own[*cells.T])
    checks = room_check(room, [*terms.problem.names[: len(form.centre)], *names])
    vanished = terms.noise_at(anchor.setting)[0].vanished(anchor.tangent.predicted[0])
    return checks | zero_mean_check(leverages(anchor)[vanished].sum() if vanished.any() else 0)


def quadrature_check(error: float, marginal: Marginal) -> dict[str, Check]:
    if not marginal.dimension:
        return {}
    nodes = marginal.node_count
    message = (
        f"Each group was integrated out with {nodes} node{'s' * (nodes > 1)}. More would move "
        f"the answer by about {error:.2g} standard uncertainties."
    )
    if error > MOVED:
        message += (
            " Some groups' values are far from Gaussian, so the uncertainties are rough. Use "
            "'lognormal' for a positive parameter, or make fewer parameters random."
        )
    return {"quadrature": Check(error, error <= MOVED, message)}


def scatter_check(terms: GroupTerms, mode: SharedMaximum) -> dict[str, Check]:
    """Where no group shows its noise by itself, only their differences in x or in noise can."""
    if not (at := terms.hidden_scales):
        return {}
    names, width = listed(terms.problem.names[i] for i in at), lengths(mode.widths)[at].max()
    message = f"No group has more values than parameters of its own, so {names} has a flat prior."
    if not (passed := width < 0.4):
        message += " The data hardly tell it from the spreads. State the noise, or give it a prior."
    return {"scatter": Check(width, passed, message)}


def bias_check(anchor: Anchor, is_regular: Array) -> dict[str, Check]:
    """The incidental parameters' bias, which more groups don't dilute (Neyman and Scott, 1948).

    Fitting a group's local parameters, with covariance V, raises its curve f on average by
    d = tr(V f'')/2. The shared parameters make up for the part of d that the local ones can't
    (Box, 1971). That holds for any exponential family. Only groups that are `is_regular` count.
    """
    terms, local = anchor.terms, np.arange(anchor.effects.proper, anchor.terms.own)
    if terms.is_linear[local].all() or not len(terms.free):
        return {}
    root = BIAS_STEP * lower_root(own_covariance(anchor)[np.ix_(local, local)])
    links = np.repeat(anchor.links, 2 * len(local), axis=1)
    links[local] += np.nan_to_num(np.hstack([root, -root]) * is_regular)
    rise = (terms.predict(links) - anchor.tangent.predicted).sum(axis=0) / (2 * BIAS_STEP**2)
    tangent = Tangent(anchor.tangent.predicted, np.nan_to_num(rise)[None, None])
    pull = anchor.eliminated.rows[0, :, : len(rise)] @ terms.rows(tangent, anchor.setting)[0, 0]
    spread = shared_spread(anchor)
    bias = np.nan_to_num(-spread @ spread.T @ pull / lengths(spread))
    worst = int(np.abs(bias).argmax())
    name, size = terms.names[terms.free[worst]], abs(bias[worst])
    message = (
        f"Fitting the {terms.grouping.local_count:,} local values makes {name} too "
        f"{'high' if bias[worst] > 0 else 'low'} by {size:.2f} standard uncertainties."
    )
    if not (passed := size <= FLAGGED_BIAS):
        message += " More groups would not help. Use random= in place of local=, or longer groups."
    return {"bias": Check(size, passed, message)}


def shortfall_check(anchor: Anchor) -> dict[str, Check]:
    """The likelihood's maximum takes no account of the freedom that local parameters use up."""
    terms, noise = anchor.terms, anchor.terms.noise
    share = terms.grouping.local_count / len(terms.y)
    size = (1 - np.sqrt(1 - share)) * np.sqrt(2 * len(terms.y))
    if not (size > 3 and (noise.levels or noise.parameters)):
        return {}
    message = (
        f"The local parameters fit {share:.0%} of the values, so 'ml' makes the noise and the "
        f"uncertainties {1 - np.sqrt(1 - share):.0%} too small. Use 'linear' or 'auto', which "
        "allow for that, or random= in place of local=."
    )
    return {"noise_bias": Check(size, False, message)}


def _as_ordinary(anchor: Anchor, predicted: Array) -> Likelihood:
    problem, dataset = anchor.terms.problem, anchor.terms.dataset.plain
    curve = np.nan_to_num(dataset.observations.unflatten(predicted))
    dataset = replace(dataset, model=Fitted(curve), layout=Layout({"gain": ()}))
    dataset = replace(dataset, inputs=None, x_noise=None)  # the curve allows for those
    noise = some_of(problem.parameters, dataset.noise_names)
    parameters = assemble(["gain"], {}, {}, {}, []).followed_by(noise)
    return Likelihood(assembled((dataset,), parameters, problem.levels))
