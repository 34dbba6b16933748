"""One curve under several sets of parameters: twins and aliases, and which of them to report.

A twin keeps the posterior's mass. Signs, periods and swaps do so wherever the stated priors are
equal, and are only labels. Any other map does so only under Jeffreys' prior, which is the same in
every parameterisation; its image is a second solution, and under another prior it is a rival.
"""

from dataclasses import replace

import numpy as np

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.types import Array
from ppe_framework.data.rows import with_columns
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.likelihood.predictions import ModelValues
from ppe_framework.numerics.descent import descend
from ppe_framework.numerics.local import Local
from ppe_framework.numerics.symmetries import SAME_PRIOR, Relabelling, Symmetries, SymmetryTest
from ppe_framework.optimise.objective import Objective
from ppe_framework.optimise.optima import Optima, distance, same
from ppe_framework.optimise.projection import VariableProjection
from ppe_framework.problem.order import in_order

ALIKE = 0.05  # the distance of two curves in units of the noise; descents leave about 0.02
INTO_GAP = np.array([0, 0.211, 0.472, 0.737])  # irregular, so that no harmonic vanishes at all
MOST_GAPS = 200  # between x, in which two curves are compared
MOST_LEARNT = 8  # twins that are refined to learn a map from; a period shows in the nearest


def are_twins(objective: Objective, first: Local, second: Local) -> bool:
    """Whether they predict the same at the data's x, and the stated priors are equal at both."""
    is_apart = abs(first.values - second.values) > 0.1 and not objective.counts.size
    if is_apart or objective.likelihood.is_bare:
        return False
    both = np.array([first.points, second.points])
    gap = np.subtract(*objective.likelihood.residuals(both))
    levels = np.minimum(first.levels, second.levels)
    alike = np.linalg.norm(gap * objective.likelihood.weights(levels)) < ALIKE
    if not alike and np.linalg.norm(gap) > 1e-13 * np.linalg.norm(objective.magnitudes):
        return False
    return objective.prior is None or bool(np.ptp(objective.prior.log_density(both)) < SAME_PRIOR)


def are_aliases(likelihood: Likelihood, first: Local, second: Local) -> bool:
    """Whether two optima that agree at the data's x differ by more than the noise between them."""
    one, other = _between(likelihood, first.points), _between(likelihood, second.points)
    noise = max(first.levels, default=1) + 1e-9 * np.abs(one).max()
    return one.shape == other.shape and bool(np.abs(one - other).max() > 0.5 * noise)


def roughness(likelihood: Likelihood, optimum: Local) -> float:
    return float(np.abs(np.diff(_between(likelihood, optimum.points))).sum())


def safe_limits(objective: Objective, point: Array) -> Array:
    """A model that takes no batch may hide an integrator, which a negative rate can hang. So a
    positive parameter stays so, unless its bound or its prior says that it need not.
    """
    likelihood, parameters = objective.likelihood, objective.likelihood.parameters
    positive = (point > 0) & (parameters.start > 0) & (not likelihood.is_batched)
    positive &= np.isinf(parameters.lower)
    for term in parameters.priors:
        positive[parameters.indices(term.names)] &= term.centre > 2 * term.width
    return np.array([np.where(positive, objective.lower.clip(0), objective.lower), objective.upper])


def find_symmetries(
    projection: VariableProjection, optimum: Local, twins: tuple[Local, ...] = ()
) -> Symmetries:
    """The model's, about `optimum`. Its known `twins` add periods in other units, and the like."""
    objective, linear, point = projection.objective, projection.all_linear, optimum.points
    likelihood, limits = objective.likelihood, safe_limits(objective, point)
    shapes, names = ~linear & ~likelihood.parameters.of_noise, likelihood.parameters.names
    found = Symmetries((), linear, limits)
    if shapes.any() and not likelihood.is_bare:
        is_thinned = likelihood.subsample and likelihood.subsample.size < likelihood.size
        some = likelihood.subsample if is_thinned else None
        model = ModelValues.in_noise_units(some or likelihood, optimum.levels)
        slopes = model.jacobian(point[None])[0]
        test = SymmetryTest(model.values, point, slopes, linear, shapes, limits)
        # A turn on a slow rate is a wild point for an integrator, and a small phase needs no wrap.
        found = test.symmetries(names, likelihood.is_batched | (np.abs(point) + optimum.std > 1.5))
        nearest = sorted(twins, key=lambda twin: float(distance(optimum, twin.points)))
        for twin in nearest[:MOST_LEARNT]:
            if not _is_image(found, optimum, twin):
                image = model.matched(
                    twin.points[None], model.values(point[None])[0], linear | shapes, limits
                )
                both = np.array([slopes, model.jacobian(image.points)[0]])
                if np.isfinite(both).all():
                    tangent = Relabelling.tangent(point, image.points[0], both)
                    found = test.extended(found, test.plain_part(tangent, point))
    return replace(found, log_prior=objective.prior.log_density if objective.prior else None)


def canonical(symmetries: Symmetries, likelihood: Likelihood, point: Array) -> Array:
    parameters = likelihood.parameters
    return symmetries.canonical(point[None], parameters.start, parameters.is_meant)[0]


def labelled(optima: Optima) -> Optima:
    """With the canonical twin as the best, and with the twins that are more than labels apart."""
    best = optima.best
    unusual = tuple(twin for twin in optima.twins if not _has_same_sizes(best, twin))
    if not optima.converged or not (unusual or not _is_as_started(optima)):
        return optima
    symmetries = find_symmetries(optima.projection, best, unusual)
    apart = [twin for twin in unusual if not _is_image(symmetries, best, twin)]
    twins = tuple(twin for twin in optima.twins if all(twin is not one for one in apart))
    optima = _with_second_solutions(replace(optima, twins=twins, symmetries=symmetries), apart)
    point = canonical(symmetries, optima.objective.likelihood, optima.best.points)
    if _is_as_started(optima) or np.array_equal(point, optima.best.points):
        return optima
    found, converged = descend(optima.objective, point[None], tolerance=1e-6)
    is_twin = (
        converged[0] and found.values[0] < optima.best.values + 0.1 + optima.objective.counts.sum()
    )
    return _moved_to(optima, found[0]) if is_twin and not same(found[0], optima.best) else optima


def in_model_order(optima: Optima) -> Optima:
    """With the components of the best in the order that the model asks for."""
    point = in_order(optima.objective.likelihood.problem, optima.best.points)
    if point is optima.best.points:
        return optima
    return _moved_to(optima, optima.objective.local(point[None])[0])


def _moved_to(optima: Optima, twin: Local) -> Optima:
    twins = tuple(one for one in (*optima.twins, optima.best) if not same(one, twin))
    return replace(optima, best=twin, twins=twins)


def _with_second_solutions(optima: Optima, solutions: list[Local]) -> Optima:
    """Each is a rival if its mass differs. Of the others, the one nearest the start is the best."""
    objective, best, symmetries = optima.objective, optima.best, optima.symmetries
    parameters, alike, rivals = objective.likelihood.parameters, [best], list(optima.others)
    assert symmetries is not None
    for one in solutions:
        moved = np.abs(one.points - best.points) > 0.1 * best.std
        is_invariant = parameters.default_prior == "jeffreys" and parameters.flat[moved].all()
        kind = alike if is_invariant or not objective.is_posterior else rivals
        if not any(_is_image(symmetries, known, one) for known in kind):
            kind.append(one)
    points = np.array([one.points for one in alike])
    oddness = symmetries.oddness(points, parameters.start, parameters.is_meant).round(4)
    # Rates in series can trade places. By custom, as in absorption, the first is the quicker.
    first = (
        0
        if optima.is_from_start
        else np.lexsort([*-points.T[~symmetries.linear][::-1], oddness])[0]
    )
    twins = optima.twins if first == 0 else ()
    best = alike.pop(first)
    return replace(optima, best=best, twins=twins, equivalents=tuple(alike), others=tuple(rivals))


def _is_as_started(optima: Optima) -> bool:
    """Whether the best came from a whole start, and has its signs and its order."""
    parameters, point = optima.objective.likelihood.parameters, optima.best.points
    if not (optima.is_from_start and parameters.is_meant.all()):
        return False
    shapes, start = ~optima.projection.linear, parameters.start
    is_ordered = np.array_equal(point[shapes].argsort(), start[shapes].argsort())
    return bool(is_ordered and (point * start >= 0).all())


def _has_same_sizes(first: Local, second: Local) -> bool:
    """Whether signs and swaps alone relate them, which takes no call of the model to see."""
    order = np.abs(first.points).argsort()
    gaps = np.abs(first.points)[order] - np.sort(np.abs(second.points))
    return bool((np.abs(gaps) < 0.1 * first.std[order] + 1e-7 * np.abs(first.points[order])).all())


def _is_image(symmetries: Symmetries, origin: Local, twin: Local) -> bool:
    image = symmetries.nearest(twin.points[None], origin.points, origin.std)[0]
    return bool((np.abs(image - origin.points) < 0.5 * origin.std + 1e-7 * np.abs(image)).all())


def _between(likelihood: Likelihood, point: Array) -> Array:
    """The model on a finer grid than the data's x, for the data sets that have one predictor."""
    curves = [np.zeros(1)]
    for part in likelihood.parts:
        dataset = part.term.dataset
        if len(dataset.columns) == len(dataset.predictors) == 1:
            ((name, x),) = dataset.predictors.items()
            x = np.unique(x[np.isfinite(x)])
            at = evenly_spaced(len(x) - 1, min(len(x) - 1, MOST_GAPS))
            grid = (x[at, None] + np.diff(x)[at, None] * INTO_GAP).ravel()
            finer = with_columns(dataset.x, {name: grid}, dataset.row_axis)
            values = dataset.layout.unpack(point[part.columns])
            part.term.evaluator.plain.spend(1)
            try:
                curve = dataset.call(values, finer)
            except Exception:  # the user's model may work at the data's own x alone
                continue
            curves.append(np.nan_to_num(curve.T.ravel()) / np.median(dataset.noise.sigma))
    return np.concatenate(curves)
