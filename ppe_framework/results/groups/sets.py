"""`result.groups`: each group's own values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppe_framework.base.batches import chunks
from ppe_framework.base.types import Array
from ppe_framework.data.labels import position_of
from ppe_framework.results.groups.views import Views, own_limits
from ppe_framework.results.result import Result
from ppe_framework.results.sets.marginals import TAILS, Closed, Marginals, Tabulated
from ppe_framework.results.sets.sets import Sets


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Groups(Sets):
    """Their uncertainties include those of the shared parameters."""

    views: Views

    @classmethod
    def of(cls, views: Views) -> "Groups":
        members, grouping, found = views.members, views.dataset.grouping, views.result.approximation
        is_endless = False if members.is_endless is None else members.is_endless
        marginals: Marginals
        if found is None or members.are_drawn:
            draws: Any = members.draws
            summary = np.empty((2 + len(TAILS), *members.best.shape))
            for some in chunks(len(grouping), len(draws) * len(grouping.names), 500_000):
                own = np.sort(np.moveaxis(draws[:, some], 0, -1))
                summary[:2, some] = own.mean(axis=-1), own.std(axis=-1, ddof=1)
                summary[2:, some] = np.quantile(own, TAILS, axis=-1)
            if members.is_faint is not None:
                summary[2:] = _reaching_zero(summary[2:], members.is_faint)
            mean, std, marginals = summary[0], summary[1], Tabulated(summary[2:])
            std = np.where(is_endless, np.inf, std)
        else:
            mean, (std, dof) = members.best, members.spread(found)
            std = np.where(is_endless, np.inf, std)
            limits, supports = own_limits(views.dataset)
            dof = np.nan_to_num(dof, nan=np.inf, posinf=np.inf)
            marginals = Closed(mean, std, dof, limits[0], limits[1], supports)
        best, mean, std = (
            dict(zip(grouping.names, one.T.copy(), strict=True))
            for one in (members.best, mean, std)
        )
        labels = grouping.labels.labels
        return cls(
            best=best,
            mean=mean,
            std=std,
            marginals=(marginals,),
            labels=labels,
            dims=("group",),
            views=views,
        )

    def __getitem__(self, which: Any) -> Result:
        """One group's full result, by its position or by a label that is no whole number."""
        if isinstance(which, int | np.integer):
            return self.views.of_group(range(len(self))[which])
        return self.at(which)

    def at(self, label: Any) -> Result:
        """As `groups[i]`, for a label of any kind."""
        return self.views.of_group(position_of(label, self.views.dataset.grouping.labels.labels))

    def plot(self, parameters: Sequence[str] | None = None) -> Any:
        """A figure of each group's values, with their 95% intervals."""
        from ppe_framework.results.sets.plots import overview

        captions = self.views.dataset.captions
        return overview(self, parameters, {name: captions.unit(name) for name in self.names})

    def __iter__(self) -> Iterator[Result]:
        return map(self.views.of_group, range(len(self)))


def _reaching_zero(quantiles: Array, is_faint: Array) -> Array:
    """The intervals of a faint component's amplitude hold 0, as they do in any result."""
    side = np.sign(TAILS - 0.5)[:, None, None]
    return np.where(is_faint & (side * quantiles < 0), 0, quantiles)
