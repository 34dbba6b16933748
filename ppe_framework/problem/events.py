"""Events at a rate, as Poisson counts: the device of Berman and Turner (1992).

The rows are the nodes of a quadrature, which count no event, and the events, which count one. Each
has its weight in the quadrature as its exposure, so the Poisson likelihood is the extended one.
Where events are dense, the nodes count for them too, as the log of a smooth rate allows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import xlogy

from ppe_framework.base.errors import Element, InputError, Message
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.noise.base import Noise
from ppe_framework.noise.poisson import PoissonNoise
from ppe_framework.numerics import panels
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.parameters import bounds_pair
from ppe_framework.problem.samples import checked_ends, with_captions

EVEN_PANELS = 32, 64, 128, 256  # tried in turn: more see a narrower peak, and slow each step
DENSE = 50  # events in a panel, from which its nodes count for them
FINE, ROUGH = 1e-5, 0.1  # events in a thousand, or in all if they are fewer, that a panel may miss
COUNTS = PoissonNoise()


class Exposed(Noise):
    """Poisson counts whose mean is the model times an `exposure`."""

    additive = False
    least_squares = discrete = True
    mean_range = COUNTS.mean_range

    def __init__(self, exposure: Array) -> None:
        self.exposure, self.sigma = exposure, exposure**-0.5

    def log_terms(self, predicted: Array, y: Array) -> Array:
        return np.where(predicted < 0, -np.inf, xlogy(y, predicted) - predicted * self.exposure)

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        return COUNTS.sample(predicted * self.exposure, scale, rng)

    def observed(self, y: Array) -> Array:
        return y / self.exposure

    def variance(self, predicted: Array) -> Any:
        return predicted / self.exposure

    def weigh(self, predicted: Any, deviations: Any) -> Any:
        return COUNTS.weigh(predicted * self.exposure, deviations * self.exposure)

    def residuals(self, predicted: Array, y: Array) -> Array:
        return COUNTS.residuals(predicted * self.exposure, y)

    def residual_jacobian(self, predicted: Array, y: Array, jacobian: Array) -> Array:
        return COUNTS.residual_jacobian(predicted * self.exposure, y, jacobian * self.exposure)

    def pull(self, predicted: Array, y: Array, jacobian: Array) -> tuple[Array, Array]:
        return COUNTS.pull(predicted * self.exposure, y, jacobian * self.exposure)

    def information(self, predicted: Array, jacobian: Array) -> Array:
        return COUNTS.information(predicted * self.exposure, jacobian * self.exposure)

    def vanished(self, predicted: Array) -> Array:
        return COUNTS.vanished(predicted * self.exposure)

    def has_chi_squared(self, y: Array) -> bool:
        return False


class EventNoise(Exposed):
    """`data` are the events themselves."""

    def __init__(self, events: "Events") -> None:
        super().__init__(events.rows[2])
        self.source, self.data, self.shown = events, events.values, events.shown

    @cached_property
    def histogram(self) -> tuple[Array, Array]:
        """The counts, and the edges of their bins."""
        count = int(np.clip(2 * np.sqrt(len(self.data)), 20, 100 + len(self.data) ** 0.4))
        return np.histogram(self.data, count, self.shown)

    def binned(self, dataset: Dataset) -> Dataset:
        """`dataset` as a histogram, from which a model can guess its start."""
        counts, bins = self.histogram
        x, noise = (bins[1:] + bins[:-1]) / 2, Exposed(np.diff(bins))
        return replace(dataset, x=x, observations=Observations(counts), noise=noise)

    def expected(self, rate: Callable[[Array], Array]) -> Array:
        """The mean count in each bin."""
        bins = self.histogram[1]
        nodes, weights = panels.rule(np.union1d(self.source.edges, bins))
        means = rate(nodes.ravel()) * weights.ravel()
        return np.bincount(panels.panel_of(bins, nodes.ravel()), means, len(bins) - 1)

    def redrawn(self, dataset: Dataset, truth: Mapping[str, Any], rng: Any) -> Dataset:
        """`dataset` with new events, from panels so fine that the rate is even in each."""
        fine = np.linspace(self.source.edges[:-1], self.source.edges[1:], 257).T
        low, high = fine[:, :-1].ravel(), fine[:, 1:].ravel()
        rates = rate_at(dataset, dataset.points(truth), (low + high) / 2)
        counts = rng.poisson(rates * (high - low))
        values = rng.uniform(low.repeat(counts), high.repeat(counts))
        events = replace(self.source, values=values)
        observations = Observations(events.rows[1])
        observations.x = x = events.rows[0]
        return replace(dataset, x=x, observations=observations, noise=events.bind(observations))

    def describe(self) -> str:
        return f"{len(self.data):,} events of a Poisson process"


@dataclass(frozen=True, eq=False)
class Events:
    """`shown` is the range of a histogram."""

    values: Array
    edges: Array
    shown: tuple[float, float]

    @cached_property
    def rows(self) -> Array:
        """`(3, m)`: x in rising order, the counts, and the exposures."""
        points, counts = np.unique(self.values, return_counts=True)
        nodes, weights = panels.rule(self.edges)
        shares = panels.shares(self.edges, points, counts)
        is_dense = (shares.sum(axis=1, keepdims=True) > DENSE) & (shares >= 1).all(1, keepdims=True)
        # Each other event takes some weight from the nodes beside it, in a way that keeps the rule.
        taken = 0.5 / np.fmax((shares / weights).max(axis=1, keepdims=True), 1e-300) * ~is_dense
        own = taken[panels.panel_of(self.edges, points), 0]
        of_nodes = np.reshape([nodes, shares * is_dense, weights - taken * shares], (3, -1))
        rows = np.hstack([of_nodes, np.array([points, counts, own * counts])[:, own > 0]])
        return rows[:, rows[0].argsort()]

    def bind(self, observations: Observations) -> EventNoise:
        return EventNoise(self)


@np.errstate(all="ignore")
def rate_at(dataset: Dataset, point: Array, x: Array) -> Array:
    rate = dataset.as_data(dataset.call(dataset.layout.unpack(point), x), point)
    return np.broadcast_to(np.squeeze(rate), x.shape)


@np.errstate(all="ignore")
def finer_edges(dataset: Dataset, point: Array, edges: Array, error: float = FINE) -> Array:
    tolerance = error / np.clip(len(dataset.sample), 10, 1000)
    return panels.refined(edges, partial(rate_at, dataset, point), tolerance)


def event_problem(
    make: Callable[..., Any], model: Any, values: Any, within: Any, **keywords: Any
) -> Any:
    """What `make`, which is `Problem`, gives. The first tells the start, and so the panels."""
    if within is None or any(np.ndim(end) for end in (within if np.iterable(within) else ())):
        raise InputError("Events need within=(low, high): the one range in which they were sought.")
    keywords, values = with_captions(values, keywords), checked_ends(values, None, within)[0]
    low, high = bounds_pair(within, (), (), "within")
    events = Events(values, *_first_edges(values, low, high, EVEN_PANELS[0]))

    def stated(events: Events) -> Any:
        try:
            return make(model, *events.rows[:2], noise=events, **keywords)
        except InputError as error:
            raise InputError(Message(*map(partial(_as_rate, events), error.parts))) from error

    problem = stated(events)
    start, parameters = problem.parameters.start, problem.parameters
    # A yield that starts at nothing would hide its peak, and two equal levels the step between.
    other = np.where(np.abs(start) < 1e-3, 1, start) * (1 + 1e-3 * np.cos(range(len(start))))
    points = start, other.clip(parameters.lower, parameters.upper)
    finer = partial(finer_edges, problem.datasets[0])
    # A narrow peak may move, so the panels all along have to see it roughly.
    for count in EVEN_PANELS:
        even = np.linspace(*events.shown, count + 1)
        if all(len(finer(point, even, ROUGH)) == len(even) for point in points):
            break
    edges = finer(points[1], finer(start, _first_edges(values, low, high, count)[0]))
    return problem if len(edges) == len(events.edges) else stated(replace(events, edges=edges))


def _first_edges(
    values: Array, low: float, high: float, even: int
) -> tuple[Array, tuple[float, float]]:
    """Even ones, more where the events crowd, and ever wider ones towards an infinite end."""
    known = np.append(values, [end for end in (low, high) if np.isfinite(end)])
    first, last = known.min(initial=np.inf), known.max(initial=-np.inf)
    if first >= last:
        raise InputError("With so few events, within needs two finite ends.")
    count = int(min(len(values) / 8, max(64, np.sqrt(len(values)) / 8)))
    crowded = np.sort(values)[np.linspace(0, len(values), count + 2)[1:-1].astype(int)]
    beyond = (last - first) / even * 2.0 ** np.arange(30)
    edges = [np.linspace(first, last, even + 1), crowded, first - beyond, last + beyond]
    return np.unique(np.concatenate(edges).clip(low, high)), (float(first), float(last))


def _as_rate(events: Events, part: object) -> object:
    if isinstance(part, Element) and part.argument == "y":
        return f"x = {events.rows[0][part.index]:.6g} (no rate is negative, nor 0 at an event)"
    return part
