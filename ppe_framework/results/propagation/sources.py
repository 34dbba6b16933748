"""Where the uncertainty of a fit comes from: its scatter, shared errors and stated priors.

To first order the estimate is a weighted mean of the data and the priors' centres. With V its
covariance and R'R the precision that one of them adds, that one gives it the covariance V R'R V.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from ppe_framework.base.linear_algebra import covariance_root, lengths, matrix_root, triangle
from ppe_framework.base.types import Array
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.optimise.shared_errors import pulls
from ppe_framework.priors.terms import PriorTerm
from ppe_framework.problem.dataset import Dataset
from ppe_framework.results.propagation.quantities import centre_of
from ppe_framework.results.propagation.readings import estimated_scale
from ppe_framework.results.record import Record

SCATTER = "fit's scatter"
TELLING = 0.01  # the share of a parameter's precision from which its bounds count as a source
Part = TypeVar("Part", bound=Record)


class VarianceSource(NamedTuple):
    """`scale` is where the estimated noise that it rests on stands in `names`, or else -1."""

    name: str
    scale: int = -1


class GaussianPrior(NamedTuple):
    """A prior, whose precision in the parameters at `columns` is `root' root`."""

    name: str
    columns: Array
    root: Array


class Sources:
    """The `sources` of a result: the scatters, then the shared errors, then the priors.

    `dofs` has the degrees of freedom of each estimated noise, by its place in the result's names.
    """

    def __init__(self, result: Record) -> None:
        datasets = result.problem.datasets
        self.sources = list(dict.fromkeys(_scatters(result)))
        self.dofs = {one.scale: float(result.dof) for one in self.sources} | {-1: np.inf}
        whole = _wholes.get(result)
        self._scatters = len(self.sources)
        self._priors = list(gaussian_priors(result) if whole is None else _inherited(result, whole))
        self._variances = np.nan_to_num(np.diag(result.cov), posinf=0)
        self._factors: list[Array] = []
        self._owners: list[int] = []  # the scatter that holds each of the sources that follow
        has_shared = any(one.noise.shared_errors(one.observations.values) for one in datasets)
        if whole is not None:
            self._take_out_priors(result)
        elif has_shared or self._priors or len(self.sources) > 1:
            self._linearise(result)
        self.sources += [VarianceSource(prior.name) for prior in self._priors]
        if found := result.approximation:
            self.dofs |= dict(enumerate(found.dofs.tolist(), start=len(found.centre)))

    def shares(self, slopes: Array, draws: Array | None, deviations: Array) -> Array:
        """Each source's share in each of q quantities, `(sources, q)`.

        `slopes` is `(q, len(names))`. The squares of `deviations`, `(q, k)`, sum to the variances.
        If those are taken at `draws`, they show what each prior does beyond first order.
        """
        parts = np.zeros((len(self.sources), len(slopes)))
        if self._factors:
            size, slopes = len(self._factors[0]), np.nan_to_num(slopes, posinf=0, neginf=0)
            parts[:] = [((slopes[:, :size] @ one) ** 2).sum(axis=1) for one in self._factors]
            for row, owner in enumerate(self._owners, start=self._scatters):
                parts[owner] = np.maximum(parts[owner] - parts[row], 0)
            rows = {one.scale: row for row, one in enumerate(self.sources[: self._scatters])}
            for column in range(size, len(self._variances)):  # the noise's own parameters
                parts[rows.get(column, 0)] += slopes[:, column] ** 2 * self._variances[column]
        if draws is not None and self._priors:
            parts[-len(self._priors) :] = [_felt(one, draws, deviations) for one in self._priors]
        # What first order misses is mostly the scatter's, if that is large enough to hold it.
        total, scatter = parts.sum(axis=0), parts[: self._scatters].sum(axis=0)
        most = 1 + scatter / total
        wanted = 1 + (np.vecdot(deviations, deviations) - total) / scatter
        parts[: self._scatters] *= np.nan_to_num(np.clip(wanted, 1 / most, most), nan=1)
        parts = np.nan_to_num(parts)
        parts[parts < 1e-20 * parts.sum(axis=0)] = 0  # rounding
        parts[0, ~parts.any(axis=0)] = 1
        return parts / parts.sum(axis=0)

    def _take_out_priors(self, result: Record) -> None:
        """Without the data at hand, the scatter is what the priors leave of V."""
        if self._priors:
            cov, std = np.nan_to_num(result.cov, posinf=0, neginf=0), np.sqrt(self._variances)
            whole = std[:, None] * matrix_root(cov / np.maximum(np.outer(std, std), 1e-300))
            priors = [cov[:, one.columns] @ one.root.T for one in self._priors]
            self._factors = [whole, *[0 * whole] * (self._scatters - 1), *priors]
            self._owners = [0] * len(priors)

    def _linearise(self, result: Record) -> None:
        """Find each source's F, `(n, r)`, where F F' is its part of V."""
        likelihood = Likelihood(result.problem)
        size, count = likelihood.parameters.model_size, len(likelihood.parameters.names)
        point, levels = np.split(_typical(result), [count])
        likelihood.calibrate(point)
        weights = np.broadcast_to(likelihood.weights(levels), likelihood.size)
        rows = likelihood.information(point)[:size] * weights
        owners, shared = np.full(likelihood.size, -1), []
        for i, part in enumerate(likelihood.parts[: len(result.problem.datasets)]):
            own = [self.sources.index(one) for one in _scatters_of(result, i)]
            owners[part.rows] = np.array(own)[part.noise(point).groups] if own[1:] else own[0]
        for i, name, force in pulls(likelihood, point, levels):
            shared.append(force[None])
            self.sources.append(VarianceSource(f"systematic {name}{_of_dataset(result, i)}"))
            self._owners.append(self.sources.index(_scatters_of(result, i)[0]))
        data = [triangle(rows[:, owners == i]) for i in range(self._scatters)]
        priors = [one.root @ np.eye(size)[one.columns] for one in self._priors]
        spread = covariance_root(triangle(np.vstack([*data, *priors]).T))
        self._factors = [spread @ (root @ spread).T for root in (*data, *shared, *priors)]
        for i, (source, root) in enumerate(zip(self.sources, data, strict=False)):
            if source.scale >= 0:
                left = (owners == i).sum() - ((root @ spread) ** 2).sum()
                self.dofs[source.scale] = round(float(left), 6)


_known: WeakKeyDictionary[Record, Sources] = WeakKeyDictionary()
_wholes: WeakKeyDictionary[Record, Record] = WeakKeyDictionary()


def as_part_of(whole: Record, part: Part) -> Part:
    """`part`, which stands for some parameters of a fit with groups, and has its priors."""
    _wholes[part] = replace(whole)  # a copy, which holds no part and so keeps none alive
    return part


def whole_of(part: Record) -> Record:
    return _wholes.get(part, part)


def sources_of(result: Record) -> Sources:
    if result not in _known:
        _known[result] = Sources(result)
    return _known[result]


def _scatters(result: Record) -> Iterator[VarianceSource]:
    for index in range(len(result.problem.datasets)):
        yield from _scatters_of(result, index)


def _scatters_of(result: Record, index: int) -> list[VarianceSource]:
    """One for each of a data set's estimated noise levels, or else one for the data set."""
    dataset: Dataset = result.problem.datasets[index]
    if not dataset.noise.levels:
        scale = estimated_scale(dataset, result.names)
        return [VarianceSource(SCATTER + _of_dataset(result, index), scale)]
    return [
        VarianceSource(SCATTER + f" ({name})" * ("[" in name), result.names.index(name))
        for name in dataset.noise.levels
    ]


def _of_dataset(result: Record, index: int) -> str:
    return f" (data set {index})" * (len(result.problem.datasets) > 1)


def gaussian_priors(result: Record) -> Iterator[GaussianPrior]:
    """Each error that all x share, each stated prior that counted, and each pair of bounds that
    is narrow enough to be one.
    """
    for dataset in result.problem.datasets:
        for name, size in dataset.x_errors.items():
            title, column = f"systematic {name.removeprefix('x.')} of x", result.names.index(name)
            yield GaussianPrior(title, np.array([column]), np.array([[1 / size.max()]]))
    if not result.uses_prior:
        return
    parameters = result.problem.parameters.of_model()
    for term in (term for term in parameters.priors if not term.is_default):
        columns, root = parameters.indices(term.names), precision_root(term)
        if np.tril(root, -1).any() or np.triu(root, 1).any():
            yield GaussianPrior(f"prior on {', '.join(term.names)}", columns, root)
        else:
            for i, name in enumerate(term.names):
                yield GaussianPrior(f"prior on {name}", columns[[i]], root[[i]][:, [i]])
    precisions = 12 / np.ptp(parameters.bounds, axis=0) ** 2 * parameters.flat
    is_telling = precisions * np.diag(result.cov)[: len(precisions)] > TELLING
    for i in np.flatnonzero(is_telling & (result.approximation is None)).tolist():
        yield GaussianPrior(
            f"bounds on {parameters.names[i]}", np.array([i]), precisions[[i], None] ** 0.5
        )


def _inherited(part: Record, whole: Record) -> Iterator[GaussianPrior]:
    """Those on parameters that both have. A group's own value may bear its centre's name."""
    for prior in gaussian_priors(whole):
        names = [whole.names[column] for column in prior.columns]
        if all(part.best.get(name) == whole.best[name] for name in names):
            yield prior._replace(columns=np.array([part.names.index(name) for name in names]))


def precision_root(term: PriorTerm) -> Array:
    """That of the Gaussian with the prior's variance, or failing that with its width."""
    source, columns = term.source, term.columns
    if np.ndim(cov := getattr(source, "cov", 0)) == 2:
        return np.linalg.cholesky(np.linalg.inv(cov)[np.ix_(columns, columns)]).T
    for member in ("std", "standard_deviation"):  # as SciPy's two kinds of distribution name it
        if callable(std := getattr(source, member, None)):
            widths = np.broadcast_to(np.ravel(std()), len(term.constants))[columns]
            return np.diag(1 / np.where(np.isfinite(widths), widths, term.width))
    return term.precision_root


def _typical(result: Record) -> Array:
    """The estimate. Among draws, each noise has the variance that it has on average."""
    point = centre_of(result)[:-1]
    for source in _scatters(result) if result.approximation is None else ():
        if source.scale >= 0 and result.names[source.scale] not in result.infinite_std:
            point[source.scale] = np.sqrt(np.mean(result.all_draws[:, source.scale] ** 2))
    return point


def _felt(prior: GaussianPrior, draws: Array, deviations: Array) -> Array:
    """The variance that a prior gives each quantity, through its parameters and their squares.

    The squares carry what has no slope, such as the cosine of an angle about 0.
    """
    own = draws[:, prior.columns]
    shifts = (own - own.mean(axis=0)) @ prior.root.T / np.sqrt(len(own) - 1)
    left = np.vecdot(shifts.T, shifts.T) + 1e-300  # of the prior's variance, after the data
    squares = shifts**2 - left / len(own)
    squares -= shifts * np.vecdot(shifts.T, squares.T) / left
    squares *= np.minimum(left, 1) / (lengths(squares, 0) + 1e-300)
    return ((deviations @ np.hstack([shifts, squares])) ** 2).sum(axis=1)
