"""`Result`: the one type that every method returns.

Its methods import what they use when they are called, since most runs need little of it.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ppe_framework.base.errors import CheckWarning, UnsupportedError
from ppe_framework.results.display.exports import correlated_values, summary_frame
from ppe_framework.results.display.markup import Printed, Tabular
from ppe_framework.results.display.naming import caption_of
from ppe_framework.results.display.text import as_text, headed, in_full, rows
from ppe_framework.results.record import Record, require_level
from ppe_framework.results.sides import on_side, two_sided_level

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from ppe_framework.base.evidence import Evidence
    from ppe_framework.base.files import PathLike
    from ppe_framework.optimise.profile import Profile
    from ppe_framework.results.propagation.prediction import Prediction
    from ppe_framework.results.scores import FitScores


class Result(Record, Tabular):
    """A distribution over the parameters, with how it was made and checked, and what follows."""

    def interval(self, level: float = 0.95, side: str = "both") -> dict[str, tuple[float, float]]:
        """Each parameter's interval of probability `level`, with equal tails.

        With `side="upper"` it is `(-inf, limit)`, and with "lower" `(limit, inf)`. The result gets
        more draws if it has too few beyond an end.
        """
        both = two_sided_level(level, side)
        if both <= 0.95 or (self.approximation and self.posterior_draws is None):
            found = self.own_interval(both)
        else:
            from ppe_framework.results.propagation.propagation import intervals

            found = intervals(self, both)
        return {name: on_side(ends, level, side) for name, ends in found.items()}

    @property
    def log_likelihood(self) -> float:
        """Normalised, and at its maximum over all the parameters, whatever the method."""
        return self._scores.log_likelihood

    @property
    def aic(self) -> float:
        """Akaike's criterion. It counts the noise's parameters too, and each group's local ones."""
        return 2 * parameter_count(self) - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, or NaN if there are no observations to count."""
        size = sum(len(dataset.sample) for dataset in self.problem.datasets) or np.nan
        return parameter_count(self) * float(np.log(size)) - 2 * self.log_likelihood

    @property
    def chi2(self) -> float | None:
        """At `best`, for stated Gaussian noise; the deviance for counts; and otherwise None."""
        return self._scores.chi2

    @property
    def residuals(self) -> Any:
        """y minus the best curve, in the shape of y. A joint problem has a list of them."""
        each = [residuals.copy() for residuals in self._scores.residuals]
        return each[0] if len(each) == 1 else each

    @cached_property
    def _scores(self) -> FitScores:
        from ppe_framework.results.scores import scores

        return scores(self)

    def evidence(self) -> Evidence:
        """The marginal likelihood's `log`, with its Monte Carlo `error`. Priors must be proper."""
        from ppe_framework.results.evidence import evidence

        return evidence(self)

    def distribution(self) -> Any:
        """A frozen `scipy.stats.multivariate_normal` with this mean and covariance."""
        from scipy.stats import Covariance, multivariate_normal

        if self.infinite_std:
            raise UnsupportedError(
                f"{', '.join(self.infinite_std)}: no variance exists, so no Gaussian matches. Use "
                "interval() or samples, or the method 'linear'."
            )
        # From a factor, since SciPy takes parameters of very different sizes for a singular matrix.
        factor = self.cov_root
        if factor.shape[0] != factor.shape[1] or not np.diag(factor).all():
            return multivariate_normal(self._moments[0], self.cov, allow_singular=True)
        factor = factor * np.sign(np.diag(factor))
        return multivariate_normal(self._moments[0], Covariance.from_cholesky(factor))

    def predict(
        self,
        x: Any = None,
        level: float = 0.95,
        noise: Any = False,
        *,
        side: str = "both",
        dataset: int | None = None,
        group: Any = None,
        x_sigma: Any = None,
        observe: Any = None,
        model: Any = None,
    ) -> Prediction:
        """The curve at `x`, or a new reading there.

        Args:
            x: as the model takes it, or one observation's. The default is the data's own.
            noise: True for a new reading with the noise that the data share, or its own sigma
                or noise model.
            side: "upper" or "lower" for a one-sided limit, as in `interval`.
            dataset: which data set of a joint problem, counted from 0.
            group: the new reading's noise group.
            x_sigma: the standard uncertainty of a single predictor x.
            observe: for a `ppe.ode`, other states than those measured, as it takes them.
            model: for a loaded result, the model again.
        """
        from ppe_framework.results.propagation.predicting import chosen_dataset, observing, predict

        result, chosen = chosen_dataset(self, dataset, model)
        chosen = observing(result, chosen, observe, noise)
        found = predict(result, chosen, x, two_sided_level(level, side), noise, group, x_sigma)
        return _announced(found.at_level(level, side))

    def derive(
        self,
        g: Any = None,
        level: float = 0.95,
        *,
        inputs: Any = None,
        side: str = "both",
        units: Any = None,
    ) -> Any:
        """A function of the parameters, which takes them by name, or a formula such as "a/b".

        Fixed parameters count, a vector comes whole, and `noise_sigma` is `noise.sigma`.
        A dict of those gives `Predictions` by name, as does no `g` for all that the model derives.

        Args:
            inputs: by name, further quantities that `g` may use: numbers, SciPy distributions, and
                predictions of this or another result, which keep their correlations.
            side: "upper" or "lower" for a one-sided limit, as in `interval`.
            units: text for one quantity, and a dict for several.
        """
        from ppe_framework.results.propagation.derived import derive

        return _announced(derive(self, g, level, units, side, inputs))

    def invert(
        self,
        y: Any,
        sigma: Any = None,
        level: float = 0.95,
        *,
        side: str = "both",
        each: bool = False,
        within: tuple[float, float] | None = None,
        dataset: int | None = None,
        group: Any = None,
        output: int | None = None,
        model: Any = None,
    ) -> Prediction:
        """The one x that gave the new reading `y`, or all of several repeated readings.

        Args:
            sigma: each reading's standard deviation, or their noise model. The default is the
                noise that the data share.
            each: find an x for each reading, or for each row of repeats, and NaN where none is.
            within: where to look for x. The default is among the data, and then around them.
            output: which of an observation's values was read, if it has several.
            side, dataset, group, model: as for `predict`.
        """
        from ppe_framework.results.calibration.calibration import Calibration
        from ppe_framework.results.calibration.inversion import invert
        from ppe_framework.results.propagation.predicting import chosen_dataset

        calibration = Calibration(*chosen_dataset(self, dataset, model), output, within)
        found = invert(calibration, y, sigma, two_sided_level(level, side), group, bool(each))
        return _announced(found.at_level(level, side))

    def profile(self, name: str, level: float = 0.95) -> Profile:
        """The profile likelihood of a parameter, with `low` and `high`, infinite where open."""
        from ppe_framework.optimise.profile import profile

        require_level(level)
        return profile(self.problem, self.best, name, level)

    def plot(
        self, parameters: Sequence[str] | None = None, *, dataset: int | None = None
    ) -> Figure:
        """The data with the fit and its band, the residuals, and a corner plot of `parameters`.

        If pyplot has been imported, the figure is one of its own, which `pyplot.show()` shows.
        """
        from ppe_framework.results.plots.overview import overview

        return overview(self, parameters, dataset)

    def plot_fit(
        self,
        ax: Axes | None = None,
        xscale: str | None = None,
        yscale: str | None = None,
        components: bool = False,
        *,
        dataset: int | None = None,
        output: int | None = None,
        part: str | None = None,
        label: str | None = None,
        color: Any = None,
    ) -> Axes:
        """The data, the best curve and its 95% band, in `ax` or in new axes, which it returns.

        Args:
            xscale, yscale: "linear" or "log". By default x is logarithmic if it spans decades.
            components: also draw the model's components, or the terms of its sum.
            dataset, output: one data set of a joint problem, or one column of y, and not all.
            part: of complex data, "real", "imag", "both", "magnitude", "phase" or "plane", which is
                the default unless a scale is given.
            label, color: to tell this fit from others in the same axes.
        """
        from ppe_framework.results.plots.fit import SeriesSelection, plot_fit

        selection = SeriesSelection(dataset, output, part, label, color)
        return plot_fit(self, ax, xscale, yscale, components, selection)

    def plot_residuals(
        self,
        ax: Axes | None = None,
        xscale: str | None = None,
        *,
        dataset: int | None = None,
        output: int | None = None,
        part: str | None = None,
        label: str | None = None,
        color: Any = None,
    ) -> Axes:
        """The residuals in standard deviations, against x. The arguments are as for `plot_fit`."""
        from ppe_framework.results.plots.fit import SeriesSelection, plot_residuals

        selection = SeriesSelection(dataset, output, part, label, color)
        return plot_residuals(self, ax, xscale, selection)

    def plot_corner(self, ax: Axes | None = None, parameters: Sequence[str] | None = None) -> Axes:
        """The draws of `parameters`, in `ax` or in new axes, which it returns.

        One parameter gives a histogram, two a scatter plot, and more a grid inside the axes.
        """
        from ppe_framework.results.plots.corner import plot_corner

        return plot_corner(self, ax, parameters)

    def report(
        self,
        path: PathLike,
        include: Any = None,
        *,
        title: str = "Parameter estimates",
        source: str = "",
        units: Mapping[str, str] | None = None,
        details: Mapping[str, Any] | None = None,
    ) -> None:
        """Write one HTML file with the results, their budgets, the plots and how to repeat the run.

        Args:
            include: by name, formulas or functions to derive, and predictions that you have made.
            source: a line under the title that says where the data came from.
            units: by name, those of what is included.
            details: lines for its head, such as `{"Instrument": ..., "Operator": ...}`.
        """
        from ppe_framework.results.reports.report import write_report

        write_report(self, path, include, units, details, title=title, source=source)

    def to_frame(self, level: float = 0.95, side: str = "both") -> DataFrame:
        """A row for each parameter: `best`, `mean`, `median`, `std`, `low`, `high`, any `unit`."""
        members = {name: getattr(self, name) for name in ("best", "mean", "median", "std")}
        columns = {name: list(values.values()) for name, values in members.items()}
        columns["low"], columns["high"] = np.transpose(list(self.interval(level, side).values()))
        units = [caption_of(self.problem, name).unit for name in self.names]
        return summary_frame("parameter", self.names, columns, units)

    def to_uncertainties(self) -> dict[str, Any]:
        """By name, correlated numbers for the `uncertainties` package."""
        std = np.sqrt(np.diag(self.cov))
        values = correlated_values(self._moments[0], std, self.corr, self.names)
        return dict(zip(self.names, values, strict=True))

    def save(self, path: PathLike) -> None:
        """Write a NetCDF file, which `ppe.load` and ArviZ open."""
        from ppe_framework.results.files.netcdf import save

        save(self, path)

    def to_arviz(
        self, *, log_likelihood: bool | None = None, posterior_predictive: bool = False
    ) -> Any:
        """An `InferenceData` for ArviZ 0.x, and a `DataTree` for later versions.

        By default it has the pointwise log-likelihood unless that is too large, which it says.
        With `posterior_predictive`, it has a new data set for each draw.
        """
        from ppe_framework.results.files.arviz import to_arviz

        return to_arviz(self, log_likelihood, posterior_predictive)

    def summary(self, level: float = 0.95, side: str = "both") -> str:
        """What `print` gives, but with any `interval`."""
        return as_text(self, *self._table(level, side))

    def explain(self, level: float = 0.95, side: str = "both") -> str:
        """The table, with how it was got and every check. `print` gives only those that failed."""
        return in_full(self, *self._table(level, side))

    def printed(self) -> Printed:
        return self._table()[0]

    def _table(self, level: float = 0.95, side: str = "both") -> tuple[Printed, int]:
        """With the number of its rows that the model derives."""
        named = self._derived.items()
        derived = [row for name, one in named for row in one.at_level(level, side).rows(name)]
        own = rows(self, self.interval(level, side))
        return headed("parameter", [*own, *derived], level), len(derived)

    @cached_property
    def _derived(self) -> dict[str, Prediction]:
        if not any(hasattr(d.model, "derived") or d.layout.tied for d in self.problem.datasets):
            return {}  # and spare the import
        from ppe_framework.results.propagation.derived import derived_by_models

        return derived_by_models(self)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from ppe_framework.results.reports.report import as_html

        return as_html(self, [row for name, one in self._derived.items() for row in one.rows(name)])


def parameter_count(result: Record) -> int:
    """For the information criteria. Of a random parameter, only its population's count."""
    grouping = result.problem.grouping
    return len(result.names) + (grouping.local_count if grouping else 0)


def _announced(found: Any) -> Any:
    """A prediction or several, once their notes have been shown to the method's caller."""
    if found.notes:
        warnings.warn(" ".join(found.notes), CheckWarning, stacklevel=3)
    return found
