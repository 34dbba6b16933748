"""`GroupedResult`: the result of a problem with groups. Its `names` are what the groups share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ppe_framework.base.errors import InputError, UnsupportedError
from ppe_framework.base.evidence import Evidence
from ppe_framework.data.labels import position_of
from ppe_framework.groups.members import Members
from ppe_framework.groups.whole import as_whole, grouped
from ppe_framework.noise.binding import groups_of
from ppe_framework.optimise.profile import Profile
from ppe_framework.problem.grouping import GroupedDataset
from ppe_framework.results.attempts import unless_user_code_fails
from ppe_framework.results.groups import derived as group_derived
from ppe_framework.results.groups import refits as group_refits
from ppe_framework.results.groups.sets import Groups
from ppe_framework.results.groups.views import Views, best_points, new_member, typical
from ppe_framework.results.propagation.prediction import Prediction
from ppe_framework.results.record import require_level
from ppe_framework.results.result import Result
from ppe_framework.results.scores import FitScores, scores
from ppe_framework.results.storage.models import with_models

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ppe_framework.base.files import PathLike
    from ppe_framework.results.plots.series import FitSeries, Wanted


class GroupedResult(Result):
    """`group=` is a label of `by`. Without it, a population's methods mean its typical member."""

    @cached_property
    def groups(self) -> Groups:
        """Each group's own values. Under a sampler they are drawn when they are first wanted."""
        return Groups.of(self._views)

    def evidence(self) -> Evidence:
        return self.saved_evidence or self._evidence

    def profile(self, name: str, level: float = 0.95) -> Profile:
        require_level(level)
        if self._members.is_coupled:
            return self.written_out().profile(name, level)
        return group_refits.profile(self, self._members, name, level)

    def predict(
        self,
        x: Any = None,
        level: float = 0.95,
        noise: Any = False,
        *,
        group: Any = None,
        new_group: bool = False,
        **options: Any,
    ) -> Prediction:
        """As for any result, for one `group`, or for a `new_group` from the population."""
        if x is None and group is None and self._dataset.grouping.local and not new_group:
            return self._at_each_row(level, noise, options)
        view, options = self._chosen(group, new_group, options)
        return view.predict(x, level, noise, **options)

    def invert(
        self, *arguments: Any, group: Any = None, new_group: bool = False, **options: Any
    ) -> Prediction:
        view, options = self._chosen(group, new_group, options)
        return view.invert(*arguments, **options)

    def derive(
        self,
        g: Any = None,
        level: float = 0.95,
        *,
        group: Any = None,
        new_group: bool = False,
        **options: Any,
    ) -> Any:
        """In a formula, "A[b]" is the value of A in the group b. A local A is a vector of all the
        groups' values, and a random one is its centre, unless `group` or `new_group` is given.
        """
        if group is not None or new_group:
            return self._chosen(group, new_group, {})[0].derive(g, level, **options)
        return group_derived.derive(self, self._dataset, lambda: self._views, g, level, options)

    def plot(
        self, parameters: Sequence[str] | None = None, *, group: Any = None, dataset: Any = None
    ) -> Figure:
        """A panel for each group, or for `group`, which may be a list, and a corner plot."""
        from ppe_framework.results.groups.plots import grid_of
        from ppe_framework.results.plots.corner import beside_corner, chosen_columns

        columns, grid = chosen_columns(self, parameters), grid_of(self._views, self._codes(group))
        return beside_corner(self, columns, grid.inches, grid.draw)

    def plot_fit(self, *arguments: Any, group: Any = None, **options: Any) -> Axes:
        """As for any result, with a colour for each of the first groups, or for `group`."""
        return Result.plot_fit(self._showing(group), *arguments, **options)

    def plot_residuals(self, *arguments: Any, group: Any = None, **options: Any) -> Axes:
        return Result.plot_residuals(self._showing(group), *arguments, **options)

    def plot_groups(self, group: Any = None) -> Figure:
        """A panel for each of the first groups, or for `group`, which may be a list."""
        from ppe_framework.results.groups.plots import grid_of

        return grid_of(self._views, self._codes(group)).figure()

    def series(self, wanted: Wanted | None) -> Iterator[FitSeries]:
        """What the plots show, group by group."""
        return self._showing(None).series(wanted)

    def report(self, path: PathLike, include: Any = None, **options: Any) -> None:
        from ppe_framework.results.reports.certificate import named_quantities

        if not isinstance(include, Prediction) and (named := named_quantities(include)):
            include = self.derive(named, units=options.pop("units", None))
        super().report(path, include, **options)

    def save(self, path: PathLike) -> None:
        saved: dict[str, Any] = {
            "members": self.members and self._views.members,
            "saved_scores": self.saved_scores,
        }
        with unless_user_code_fails():  # a file does without them
            saved["saved_scores"] = self._scores._asdict()
            saved["saved_evidence"] = self.evidence()
        Result.save(replace(self, **saved), path)

    def to_arviz(
        self, *, log_likelihood: bool | None = None, posterior_predictive: bool = False
    ) -> Any:
        """The shared parameters' chains. With either option, one chain with the groups' values."""
        from ppe_framework.results.groups.arviz import to_arviz

        return to_arviz(self, lambda: self._views, bool(log_likelihood), posterior_predictive)

    def written_out(self, uses_prior: bool = False) -> Result:
        """As an ordinary result, in which each local value is a parameter."""
        problem = group_refits.stated(self, uses_prior)
        return self._views.written_out(as_whole(problem, best_points(self, self._members)))

    @property
    def _dataset(self) -> GroupedDataset:
        return grouped(self.problem)

    @property
    def _members(self) -> Members:
        if self.members is None:
            raise UnsupportedError("This run ended before it had found the groups' own values.")
        return self.members

    @cached_property
    def _views(self) -> Views:
        return Views(self, self._dataset, group_refits.with_draws(self, self._members))

    @cached_property
    def _scores(self) -> FitScores:
        if self.saved_scores:
            return FitScores(**self.saved_scores)
        if self._members.is_coupled:
            return scores(self.written_out())
        return group_refits.scores(self, self._members)

    @cached_property
    def _evidence(self) -> Evidence:
        if self._members.is_coupled:
            return self.written_out(uses_prior=True).evidence()
        return group_refits.evidence(self, self._members)

    def _codes(self, group: Any) -> Sequence[int]:
        labels = self._dataset.grouping.labels.labels
        if group is None:
            return range(len(labels))
        chosen = group if isinstance(group, list | np.ndarray) else [group]
        return [position_of(one, labels) for one in chosen]

    def _showing(self, group: Any) -> Showing:
        return Showing(self._views, self._codes(group))

    def _chosen(
        self, group: Any, new_group: bool, options: dict[str, Any]
    ) -> tuple[Result, dict[str, Any]]:
        """The ordinary result that stands for a member, and the options that it takes."""
        dataset, labels = self._dataset, self._dataset.grouping.labels.labels
        if (model := options.pop("model", None)) is not None:
            return with_models(self, model)._chosen(group, new_group, options)
        if str(group) in groups_of(dataset.noise) and (
            new_group or str(group) not in map(str, labels)
        ):
            group, options = None, options | {"group": group}
        if new_group and (group is not None or dataset.grouping.local):
            raise InputError(
                "new_group=True takes no group=, and needs random= in place of local=."
            )
        if group is not None:
            return self._views.of_group(position_of(group, labels)), options
        return (new_member if new_group else typical)(self, dataset), options

    def _at_each_row(self, level: float, noise: Any, options: dict[str, Any]) -> Prediction:
        labels = self._dataset.grouping.labels
        parts = [
            self.predict(None, level, noise, group=label, **options) for label in labels.labels
        ]
        names = ("mean", "std", "low", "median", "high", "first_order", "undefined")
        back = np.argsort(labels.order)
        joined: dict[str, Any] = {
            n: np.concatenate([getattr(p, n) for p in parts])[back] for n in names
        }
        return replace(parts[0], **joined, origin=None, definition="each group's curve at its x")


class Showing(Result):
    """A result with groups, of which the plots show only those with these `codes`."""

    def __init__(self, views: Views, codes: Sequence[int]) -> None:
        super().__init__(**views.result.contents())
        self.views, self.codes = views, codes

    def series(self, wanted: Wanted | None) -> Iterator[FitSeries]:
        from ppe_framework.results.groups.plots import group_series

        return group_series(self.views, self.codes, wanted)
