"""`Result`: the one type that every method returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ppe_framework.base.checks import Check
from ppe_framework.base.errors import InputError, UnsupportedError
from ppe_framework.base.linear_algebra import upper_root
from ppe_framework.base.types import Array
from ppe_framework.optimise.approximation import Approximation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ppe_framework.base.files import PathLike
    from ppe_framework.optimise.profile import Profile
    from ppe_framework.problem.statement import Problem
    from ppe_framework.results.prediction import Prediction


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """A distribution over the parameters, with how it was made and checked.

    Attributes:
        names: the free parameters, in order, with estimated noise levels last.
        best: the optimum.
        samples: `(draws, len(names))`, close to independent.
        chains: `(chain, draw, parameter)`, all draws after warm-up, or None.
        sampler_stats: the sampler's record of each draw, each `(chain, draw)`.
        approximation: the closed form, if the result has one. Otherwise the draws are the result.
        posterior_draws: with `auto`'s linear answer, true draws, which test its propagation.
        no_variance: the parameters whose variance does not exist.
        method: what ran; under `auto`, the method that it settled on.
        meaning: the question that it answers: "inverse", "forward", "resampled" or "both".
        uses_prior: whether the prior counted for more than starts and support.
        dof: the number of values minus the number of the model's free parameters.
        options: the estimator that was asked for, under "estimator", and its options.
        evaluations: how many points the model was evaluated at.
        linear_holds: from `auto`, whether the linear 95% intervals are right to 0.1 u.
        problem: what was estimated. In a loaded result, stand-ins replace what was Python code.
        log_likelihood: in a loaded result, the pointwise values that the file held, if any.
    """

    names: tuple[str, ...]
    best: Mapping[str, float]
    samples: Array
    chains: Array | None = None
    sampler_stats: Mapping[str, Array] = field(default_factory=dict)
    approximation: Approximation | None = None
    posterior_draws: Array | None = None
    no_variance: tuple[str, ...] = ()
    method: str
    meaning: str
    uses_prior: bool
    seed: int
    dof: int
    options: Mapping[str, Any]
    versions: Mapping[str, str]
    evaluations: int
    checks: Mapping[str, Check]
    linear_holds: bool | None = None
    problem: Problem | None = None
    log_likelihood: Mapping[str, Array] = field(default_factory=dict)

    @property
    def mean(self) -> dict[str, float]:
        """The expectation of each parameter."""
        return self._by_name(self._moments[0])

    @property
    def std(self) -> dict[str, float]:
        """The standard uncertainty of each parameter."""
        return self._by_name(np.sqrt(np.diag(self.cov)))

    @property
    def cov(self) -> Array:
        cov = self._moments[1].copy()
        endless = np.flatnonzero(np.isin(self.names, self.no_variance))
        cov[endless], cov[:, endless] = np.nan, np.nan
        cov[endless, endless] = np.inf
        return cov

    @property
    def corr(self) -> Array:
        cov = self.cov
        std = np.sqrt(np.diag(cov))
        std[std == 0] = 1
        with np.errstate(invalid="ignore"):
            corr = np.clip(cov / std / std[:, None], -1, 1)
        np.fill_diagonal(corr, 1)
        return corr

    @property
    def all_draws(self) -> Array:
        """Every draw that the summaries rest on, `(count, len(names))`."""
        return self.samples if self.chains is None else self.chains.reshape(-1, len(self.names))

    def interval(self, level: float = 0.95) -> dict[str, tuple[float, float]]:
        """Each parameter's interval of probability `level`, with equal tails."""
        require_level(level)
        if self.approximation:
            ends = self.approximation.interval(level)
        else:
            ends = np.quantile(self.all_draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
        return {
            name: (low, high) for name, (low, high) in zip(self.names, ends.T.tolist(), strict=True)
        }

    def distribution(self) -> Any:
        """A frozen `scipy.stats.multivariate_normal` with this mean and covariance."""
        from scipy.stats import Covariance, multivariate_normal

        if self.no_variance:
            raise UnsupportedError(
                f"{', '.join(self.no_variance)}: no variance exists, so no Gaussian matches. Use "
                "interval() or samples, or the method 'linear'."
            )
        # From a factor, since SciPy takes parameters of very different sizes for a singular matrix.
        if self.approximation:
            size = len(self.approximation.centre)
            factor = np.diag(np.sqrt(np.diag(self.cov)))
            factor[:size, :size] = self.approximation.root
        else:
            rows = (self.all_draws - self._moments[0]) / np.sqrt(max(len(self.all_draws) - 1, 1))
            factor = upper_root(rows).T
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
        dataset: int | None = None,
        group: Any = None,
        x_sigma: Any = None,
        model: Any = None,
    ) -> Prediction:
        """The curve at `x`, or a new reading there.

        Args:
            x: as the model takes it, or one observation's. The default is the data's own.
            noise: True for a new reading with the noise that the data share, or its own sigma.
            dataset: which data set of a joint problem, counted from 0.
            group: the new reading's noise group.
            x_sigma: the standard uncertainty of a single predictor x.
            model: for a loaded result, the model again.
        """
        from ppe_framework.results.curves import chosen_dataset, predict

        chosen = chosen_dataset(self, dataset, model)
        return predict(*chosen, x, level, noise, group, x_sigma).announced()

    def derive(self, g: Callable[..., Any] | str, level: float = 0.95) -> Prediction:
        """A function of the parameters, which takes them by name, or a formula such as "a/b".

        Fixed parameters count, a vector comes whole, and `noise_sigma` is the estimated level.
        """
        from ppe_framework.results.derived import derive

        return derive(self, g, level).announced()

    def invert(
        self,
        y: Any,
        sigma: Any = None,
        level: float = 0.95,
        *,
        within: tuple[float, float] | None = None,
        dataset: int | None = None,
        group: Any = None,
        output: int | None = None,
        model: Any = None,
    ) -> Prediction:
        """The one x that gave the new reading `y`, or all of several repeated readings.

        Args:
            sigma: each reading's standard deviation. The default is the one that the data share.
            within: where to look for x. The default is among the data, and then around them.
            output: which of an observation's values was read, if it has several.
            dataset, group, model: as for `predict`.
        """
        from ppe_framework.results.curves import chosen_dataset
        from ppe_framework.results.inversion import invert

        chosen = chosen_dataset(self, dataset, model)
        return invert(*chosen, y, sigma, level, within, group, output).announced()

    def profile(self, name: str, level: float = 0.95) -> Profile:
        """The profile likelihood of a parameter, with `low` and `high`, infinite where open."""
        from ppe_framework.optimise.profile import profile

        require_level(level)
        return profile(self.stated_problem, self.best, name, level)

    def plot(
        self, parameters: Sequence[str] | None = None, *, dataset: int | None = None
    ) -> Figure:
        """The data with the fit and its band, the residuals, and a corner plot of `parameters`.

        If pyplot has been imported, the figure is one of its own, which `pyplot.show()` shows.
        """
        from ppe_framework.results.figures import overview

        return overview(self, parameters, dataset)

    def report(
        self, path: PathLike, *, title: str = "Parameter estimates", source: str = ""
    ) -> None:
        """Write one HTML file with the table, the checks, the plots and how to repeat the run.

        `source` is a line under the title that says where the data came from.
        """
        from ppe_framework.results.report import write_report

        write_report(self, path, title, source)

    def save(self, path: PathLike) -> None:
        """Write a NetCDF file, which `ppe.load` and ArviZ open."""
        from ppe_framework.results.storage.netcdf import save

        save(self, path)

    def to_arviz(self, *, log_likelihood: bool | None = None) -> Any:
        """An `InferenceData` for ArviZ 0.x, and a `DataTree` for later versions.

        By default it has the pointwise log-likelihood unless that is too large, which it says.
        """
        from ppe_framework.results.arviz import to_arviz

        return to_arviz(self, log_likelihood)

    @property
    def stated_problem(self) -> Problem:
        """`problem`, for what can't be done without one."""
        if self.problem is None:
            raise UnsupportedError("This result was made without its problem, which this needs.")
        return self.problem

    def __repr__(self) -> str:
        from ppe_framework.results.text import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from ppe_framework.results.report import as_html

        return as_html(self)

    @cached_property
    def _more_draws(self) -> Array | None:
        from ppe_framework.results.propagation import more_draws

        return more_draws(self)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        if self.approximation:
            return self.approximation.mean, self.approximation.cov
        draws = self.all_draws
        shifted = draws - draws[0]  # keeps the digits of a narrow spread about a large value
        mean = shifted.mean(axis=0)
        shifted -= mean
        return draws[0] + mean, shifted.T @ shifted / max(len(draws) - 1, 1)

    def _by_name(self, values: Array) -> dict[str, float]:
        return dict(zip(self.names, values.tolist(), strict=True))


def load(path: PathLike, model: Any = None) -> Result:
    """The result that `Result.save` wrote. Loading runs no code from the file.

    Args:
        model: the model again, unless it was a formula; for a joint problem, a list with one for
            each data set, and None for any to leave as it is. It must predict what it did before.
    """
    from ppe_framework.results.storage import netcdf

    return netcdf.load(path, model)


def require_level(level: float) -> None:
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise InputError(f"level is {level!r}, but must be a probability, such as 0.95.")
