"""`Problem`: a model, data, noise and a prior, stated once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ppe_framework.base.errors import InputError, UnsupportedError, listed, unknown_key
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import as_table, is_series, own_inputs, parts_of
from ppe_framework.data.each import leaves
from ppe_framework.data.observations import Observations
from ppe_framework.data.pairing import require_one_order
from ppe_framework.data.pickling import HoldsDistributions
from ppe_framework.models.combination import fitted_to
from ppe_framework.models.formulas import Formula
from ppe_framework.models.functions import FunctionModel
from ppe_framework.models.protocol import Model
from ppe_framework.noise.base import LEVEL, NoiseModel
from ppe_framework.noise.binding import bind
from ppe_framework.noise.gaussian import Gaussian
from ppe_framework.priors.terms import outlines, prior_terms
from ppe_framework.problem import joint
from ppe_framework.problem.arguments import Arguments
from ppe_framework.problem.conversion import Stated, in_plain_numbers, require_plain_additions
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.events import event_problem
from ppe_framework.problem.group_statement import GroupStatement
from ppe_framework.problem.grouping import Grouping
from ppe_framework.problem.levels import (
    Level,
    can_be_fitted_exactly,
    column_labels,
    make_level,
    renamed,
)
from ppe_framework.problem.log_likelihoods import log_likelihood_problem
from ppe_framework.problem.noise_parameters import (
    move_bare,
    names_of,
    require_known,
    split,
    with_fixed,
    with_fixed_level,
    with_noise_parameters,
)
from ppe_framework.problem.parameters import (
    Parameters,
    make_layout,
    make_parameters,
    start_by_name,
    with_plateaus_in,
)
from ppe_framework.problem.samples import sample_problem
from ppe_framework.problem.start import level_starts, needs_series, takes_a_number, working_start
from ppe_framework.problem.tied_starts import require_new_names
from ppe_framework.problem.x_errors import with_shared_errors, with_x_noise

if TYPE_CHECKING:
    from matplotlib.axes import Axes

OF_PARAMETERS = ("start", "bounds", "fixed", "tied", "prior", "default_prior", "units", "titles")


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Problem(HoldsDistributions):
    """A model, data, noise and a prior. It is immutable, and keeps its own copy of the data.

    Args:
        model: `f(x, a, b, ...)`, `f(x, p)`, `pointwise(f)`, `formula(text)` or any `Model`.
        x: whatever the model takes.
        y: `(m,)` or `(m, l)`, real or complex, or a list of vectors. Masked values are left out.
        noise: a model from `ppe.noise`, or a plugin's name. The default is Gaussian, with an
            unknown standard deviation for each column of y.
        prior: `{name: scipy.stats distribution}`, one multivariate distribution, or a `Prior`.
        default_prior: "jeffreys" or "flat", for the model's parameters that `prior` leaves out.
        start: `{name: value}` or a sequence. An array makes a vector parameter.
        bounds: `{name: (low, high)}`, with None for an open side.
        fixed: `{name: value}`.
        tied: `{name: formula}`, as in `{"b": "a + gap"}`. A new name is a new free parameter.
        where: true for each row that is fitted, as in `x > 2`. The others are masked.
        x_noise: a Gaussian noise model for x.
        jacobian: the derivatives of a function `model`, from the same arguments: `(m, n)`.
        by: a label for each row, or the name of a column of x that has them.
        local: the parameters that are free in each group.
        random: those that are drawn from a population: `["A"]`, `{"A": "lognormal"}`, or
            `[("a", "b")]` if they are correlated.
        units, titles: text for tables and axes, as in `{"x": "s", "tau": "s"}` and `{"x": "time"}`.
    """

    datasets: tuple[Dataset, ...]
    parameters: Parameters
    levels: tuple[Level, ...]
    arguments: Arguments | None
    preview: ClassVar[Any]  # `estimation.preview`, which the package puts here

    def __init__(
        self,
        model: Any,
        x: Any,
        y: Any,
        *,
        noise: NoiseModel | str | None = None,
        prior: Any = None,
        default_prior: str = "jeffreys",
        start: Any = None,
        bounds: Mapping[str, Any] | None = None,
        fixed: Mapping[str, Any] | None = None,
        tied: Mapping[str, str] | None = None,
        where: Any = None,
        x_noise: NoiseModel | str | None = None,
        jacobian: Callable[..., Any] | None = None,
        by: Any = None,
        local: Iterable[str] | None = None,
        random: Any = None,
        units: Mapping[str, Any] | None = None,
        titles: Mapping[str, str] | None = None,
    ) -> None:
        stated = {key: value for key, value in locals().items() if key != "self"}
        x = as_table(x)
        model, given = _as_model(model, x, jacobian)
        (given, y, noise, x_noise, start, bounds, fixed), captions = in_plain_numbers(
            model, Stated(given, y, noise, x_noise, start, bounds, fixed), prior, units, titles
        )
        bounds, fixed = {} if bounds is None else bounds, {} if fixed is None else fixed
        (prior, of_prior), (start, of_start), (bounds, of_bounds), (fixed, of_fixed) = map(
            split, (prior, start, bounds, fixed)
        )
        noise = with_fixed_level(noise, of_fixed)
        of_noises = [("the noise", part) for part in leaves((noise, x_noise))]
        require_one_order([("y", y), ("by", by), ("where", where), *of_noises, *parts_of(x)])
        observations = Observations(y, where=where)
        groups = None
        if any(one is not None for one in (by, local, random)):
            groups = GroupStatement(model, x, observations, by, local, random)
            prior, start, bounds, fixed = groups.take(prior, start, bounds, fixed)
            observations.by = groups.labels
        unused = None if observations.complete else observations.unused
        x = own_inputs(given, unused, infinite=getattr(model, "takes_infinite_x", False))
        observations.x = x
        model = fitted_to(model, x)
        if require_unambiguous := getattr(model, "require_unambiguous", None):
            require_unambiguous(x, groups.labels.codes if groups else None)
        columns = column_labels(y, observations) if noise is None else None
        bound_noise = bind(Gaussian(groups=columns) if noise is None else noise, observations)
        pairs = (prior, of_prior), (start, of_start), (bounds, of_bounds), (fixed, of_fixed)
        move_bare(bound_noise, model.parameters, *pairs)
        of_fixed |= {name: fixed[name] for name in names_of(bound_noise) if name in fixed}
        require_known(bound_noise, {"prior": of_prior, "start": of_start, "bounds": of_bounds})
        bound_noise = with_fixed(bound_noise, of_fixed)
        starts = start_by_name(model, start, fixed, tied or ())
        if not isinstance(start, Mapping) and takes_a_number(model, x, starts):
            starts = {name: np.ravel(value)[0] for name, value in starts.items()}
        layout = make_layout(model, starts, prior, fixed, {} if tied is None else tied)
        require_plain_additions(layout, stated)
        terms = prior_terms(prior, layout, names_of(bound_noise))
        layout, parameters = make_parameters(
            model, layout, starts, bounds, outlines(terms, layout.names)
        )
        parameters = with_plateaus_in(bound_noise.mean_range, model, layout, parameters)
        is_unnamed = noise is None or bound_noise.levels == (LEVEL,)
        unnamed = tuple(name[len(LEVEL) + 1 : -1] for name in bound_noise.levels if is_unnamed)
        dataset = Dataset(model, layout, x, observations, bound_noise, unnamed=unnamed)
        dataset = replace(dataset, captions=captions.checked(dataset, parameters.start))
        require_new_names(dataset, parameters.start)
        if x_noise is not None:
            dataset = with_x_noise(dataset, x_noise)
        elif not groups and any(is_series(part) for _, part in parts_of(given)):
            with_series = own_inputs(given, unused, series=True)
            if needs_series(dataset, with_series, parameters.start):
                dataset = replace(dataset, x=with_series)
        dataset, parameters = (groups.grouped if groups else working_start)(dataset, parameters)
        if len(unnamed) > 1 and can_be_fitted_exactly(dataset, parameters.start):
            dataset = renamed(dataset, [LEVEL] * len(unnamed))
        parameters = with_shared_errors(dataset, parameters)
        dataset, parameters = with_noise_parameters(
            dataset, parameters, terms, of_prior, of_start, of_bounds
        )
        if groups:
            dataset, parameters = groups.shared(dataset, parameters)
        levels = tuple(make_level(n, of_prior, of_bounds, of_start) for n in dataset.noise.levels)
        copies = {"x": x} | ({"y": observations.whole} if observations.complete else {})
        arguments = Arguments.of(Problem, stated, copies)
        self._hold((dataset,), replace(parameters, default_prior=default_prior), levels, arguments)

    @classmethod
    def joint(cls, problems: Iterable[Problem]) -> Problem:
        """A global fit: parameters with the same name are shared.

        Each data set keeps its own estimated noise, unless `groups` gives some the same label.
        """
        parts = list(problems)
        if not parts or not all(isinstance(part, Problem) for part in parts):
            raise InputError("Problem.joint takes a list of one or more problems.")
        if any(part.grouping for part in parts):
            raise InputError(
                "A problem with by= can't be joined to another. Put all the rows in one table, "
                "with a column of x that tells the model which kind each is."
            )
        datasets, stated = joint.separate_noise([(p.datasets, p.parameters) for p in parts])
        parameters = joint.share_parameters(stated, datasets)
        own = [{one.name: one for one in part.levels} for part in parts for _ in part.datasets]
        datasets, levels = joint.share_levels(datasets, own, parameters)
        return assembled(datasets, parameters, levels, Arguments(cls.joint, {"problems": parts}))

    @classmethod
    def from_log_likelihood(cls, function: Callable[..., Any], **keywords: Any) -> Problem:
        """`function(a, b, ...)` returns the log likelihood, or a term for each observation.

        The keywords are those of `Problem` that concern parameters. `default_prior` is "flat".
        """
        return cls._without_curve(log_likelihood_problem, {"model": function}, keywords)

    @classmethod
    def from_distribution(
        cls, family: Any, values: Any, upper: Any = None, within: Any = None, **keywords: Any
    ) -> Problem:
        """Independent `values` from one distribution.

        Args:
            family: one of scipy.stats, or a function of parameters that returns a distribution.
            upper: each true value lies from `values` to `upper`, and either may be infinite.
            within: `(low, high)`, outside which no value would have been recorded.
            keywords: those of `Problem` that concern parameters.
        """
        data = {"model": family, "values": values, "upper": upper, "within": within}
        return cls._without_curve(sample_problem, data, keywords)

    @classmethod
    def from_events(cls, model: Any, values: Any, within: Any = None, **keywords: Any) -> Problem:
        """The extended unbinned likelihood of all the events that fell `within=(low, high)`.

        `model` is their rate: the mean number for each unit of x. The keywords are those of
        `Problem` that concern parameters.
        """
        data = {"model": model, "values": values, "within": within}
        return cls._without_curve(event_problem, data, keywords)

    @classmethod
    def _without_curve(
        cls, state: Callable[..., Problem], data: dict[str, Any], keywords: dict[str, Any]
    ) -> Problem:
        for key in keywords.keys() - OF_PARAMETERS:
            raise unknown_key("The call", key, OF_PARAMETERS, "not a keyword of such a problem")
        stated = {key: value for key, value in keywords.items() if value is not None}
        problem, given = state(cls, **data, **stated), data | dict.fromkeys(OF_PARAMETERS) | stated
        arguments = Arguments.of(partial(_restated, state, tuple(data)), given, {})
        return assembled(problem.datasets, problem.parameters, problem.levels, arguments)

    @property
    def names(self) -> tuple[str, ...]:
        """The free parameters: the model's own, then the noise's, with its levels last."""
        return self.parameters.names + tuple(level.name for level in self.levels)

    @property
    def support(self) -> Array:
        """The lower and upper limit of each of `names`."""
        levels = np.reshape([(one.lower, one.upper) for one in self.levels], (-1, 2))
        return np.hstack([[self.parameters.lower, self.parameters.upper], levels.T])

    @property
    def grouping(self) -> Grouping | None:
        """What `by`, `local` and `random` stated."""
        return getattr(self.datasets[0], "grouping", None)

    @property
    def default_prior(self) -> str:
        return self.parameters.default_prior

    @property
    def start(self) -> dict[str, float]:
        """Where a fit begins, for each of `names`: the starts that were given, and the guesses."""
        start = dict(zip(self.parameters.names, self.parameters.start.tolist(), strict=True))
        return start | level_starts(self.datasets, self.levels, start)

    def replace(self, **keywords: Any) -> Problem:
        """A copy in which each of `keywords` takes the place of that argument.

        A joint problem hands each entry of a setting, such as `start`, to the parts that have it.
        """
        if self.arguments is None:
            raise UnsupportedError(
                "This problem comes from a file, which does not hold the arguments that stated it. "
                "State it again with ppe.Problem."
            )
        if (parts := self.arguments.given.get("problems")) and "problems" not in keywords:
            shares = joint.divided(keywords, [part.datasets for part in parts], self.datasets)
            keywords = {"problems": [p.replace(**s) for p, s in zip(parts, shares, strict=True)]}
        return self.arguments.changed(keywords).problem()

    def log_likelihood(self, values: Mapping[str, Any]) -> float:
        """The normalised log density of the data, with each of `names` at its entry in `values`.

        Priors and bounds play no part. It is -inf where the model or the noise has no value.
        """
        return self.preview.log_likelihood(self, values)

    def plot(
        self,
        ax: Axes | None = None,
        xscale: str | None = None,
        yscale: str | None = None,
        *,
        dataset: int | None = None,
        output: int | None = None,
        part: str | None = None,
    ) -> Axes:
        """The data and the curve at `start`. The arguments are as for `Result.plot_fit`."""
        return self.preview.plot(
            self, ax, xscale, yscale, dataset=dataset, output=output, part=part
        )

    def simulate(self, truth: Mapping[str, Any], rng: np.random.Generator) -> Problem:
        """The same problem with new data, drawn with each of `names` at its value in `truth`.

        A population gets new members. A local parameter takes one value, or one for each group.
        """
        datasets = []
        for dataset, predicted in (one.at_truth(truth, rng) for one in self.datasets):
            if redrawn := getattr(dataset.noise, "redrawn", None):  # its values are its x
                datasets.append(redrawn(dataset, truth, rng))
                continue
            expected = np.append(predicted, dataset.inputs.values if dataset.inputs else [])
            y, x = np.split(dataset.simulate(expected[None], truth, rng)[0], [len(predicted)])
            observations = dataset.observations.with_values(y)
            noise = dataset.noise.for_data(observations)
            dataset = replace(dataset, observations=observations, noise=noise)
            if dataset.inputs:
                inputs = dataset.inputs.with_values(x)
                dataset = replace(dataset, inputs=inputs, x=inputs.unflatten(x))
            datasets.append(dataset)
        arguments = self._arguments_for(iter(datasets))
        return assembled(tuple(datasets), self.parameters, self.levels, arguments)

    def _arguments_for(self, simulated: Iterator[Dataset]) -> Arguments | None:
        """Its arguments, with the data of the `simulated` data sets."""
        given = self.arguments.given if self.arguments else {}
        if self.arguments and "problems" in given:
            parts = [
                assembled(
                    part.datasets, part.parameters, part.levels, part._arguments_for(simulated)
                )
                for part in given["problems"]
            ]
            return self.arguments.changed({"problems": parts})
        dataset = next(simulated)
        if not (self.arguments and "y" in given):
            return None
        data = {"y": dataset.observations.whole} | ({"x": dataset.x} if dataset.inputs else {})
        return self.arguments.changed(data)

    def _hold(self, *parts: Any) -> Problem:
        for field, value in zip(fields(self), parts, strict=True):
            object.__setattr__(self, field.name, value)  # as a frozen dataclass's own __init__ does
        return self

    def __repr__(self) -> str:
        size = sum(len(dataset.sample) for dataset in self.datasets)
        groups = f" in {len(self.grouping)} groups" if self.grouping else ""
        return f"<Problem: {size} values{groups}; parameters {listed(self.names)}>"


def assembled(
    datasets: tuple[Dataset, ...],
    parameters: Parameters,
    levels: tuple[Level, ...],
    arguments: Arguments | None = None,
) -> Problem:
    """A problem from parts that were checked when it was first stated."""
    return Problem.__new__(Problem)._hold(datasets, parameters, levels, arguments)


def _restated(state: Callable[..., Problem], names: tuple[str, ...], **given: Any) -> Problem:
    return Problem._without_curve(state, {name: given.pop(name) for name in names}, given)


def _as_model(model: Any, x: Any, jacobian: Any) -> tuple[Model, Any]:
    if jacobian is not None and (isinstance(model, Model) or not callable(jacobian)):
        raise InputError("jacobian must be a function, for a model that is a plain function too.")
    if isinstance(model, Formula) and hasattr(x, "keys") and getattr(x, "ndim", 2) != 1:
        model = model.with_columns([name for name in x if isinstance(name, str)])
        # Gaps in a column that the formula never reads are no error.
        x = {name: x[name] for name in model.data if name in x}
    return (model if isinstance(model, Model) else FunctionModel(model, jacobian)), x
