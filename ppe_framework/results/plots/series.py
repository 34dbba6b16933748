"""What a plot of a fit shows, as numbers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.likelihood.adjusted import AdjustedTerm
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.x_errors import written_out
from ppe_framework.results.attempts import unless_user_code_fails
from ppe_framework.results.plots.components import component_name, components_of
from ppe_framework.results.plots.figures import grid_for, scale_for
from ppe_framework.results.plots.samples import sample_series
from ppe_framework.results.propagation.curves import Curve, evaluate
from ppe_framework.results.propagation.inputs import Abscissa, by_observation, column_captions
from ppe_framework.results.propagation.predicting import chosen_dataset, predict
from ppe_framework.results.propagation.propagation import ENOUGH_DRAWS, Propagation
from ppe_framework.results.propagation.quantities import ModelOutput, centre_of, limits
from ppe_framework.results.record import Record
from ppe_framework.results.storage.models import AbsentModel
from ppe_framework.results.storage.values import is_whole

MOST_BANDED = 20_000  # values at the data's own x: a band for more would hold up the plot


@dataclass(frozen=True)
class FitSeries:
    """One of an observation's values against x. What is unknown or left out is NaN.

    `curve` is `(4, points)`: x, the fit, and the two edges of its band. Each of `components` is
    `(2, points)`. `name` tells it from the result's other series, `whole` names the y that it is
    part of, and `note` says what a reader must know.
    """

    title: str
    x_label: str
    y_label: str
    x: Array
    y: Array
    x_sigma: Array | None
    y_sigma: Array
    residuals: Array
    curve: Array
    name: str = ""
    whole: str = ""
    note: str = ""
    components: Mapping[str, Array] = field(default_factory=dict)
    omitted: Array | None = None  # y where it is masked, and else NaN
    is_sigma_estimated: bool = False
    outline: Array | None = None  # (2, points): the steps of a histogram or a survival curve


class Wanted(NamedTuple):
    """The scale of x, if it is set, and whether to find the band and the components.

    A curve with a band is drawn between the data too, and one without only if it is `smooth`.
    Complex data come as their real and imaginary parts, or if `polar` as magnitude and phase.
    """

    xscale: str | None = None
    band: bool = True
    components: bool = False
    smooth: bool = False
    polar: bool = False


class FitAndBand(NamedTuple):
    """The fit and its band at `places`, `(3, places, series)`, and the data set at those x."""

    places: Array
    values: Array
    is_doubtful: bool
    placed: Dataset | None = None


def series_of(result: Record, index: int, wanted: Wanted | None = None) -> Iterator[FitSeries]:
    if by_group := getattr(result, "series", None):
        return by_group(wanted)
    every = _series(result, index, wanted := wanted or Wanted())
    if wanted.polar:
        return (one for real in every for one in _in_polar(real, next(every)))
    return every


def _series(result: Record, index: int, wanted: Wanted) -> Iterator[FitSeries]:
    datasets = result.problem.datasets
    dataset, centre = datasets[index], centre_of(result)
    if not dataset.is_curve:
        if dataset.x is not None:  # a bare log likelihood has no data to show
            yield FitSeries(**sample_series(result, dataset, wanted.band, wanted.components))
        return
    observations = dataset.observations
    noise, scale = dataset.noise_at(dict(zip(result.names, centre, strict=False)))
    fitted = noise.observed(observations.values)  # a placeholder, until the model has given its own
    y = by_observation(observations, fitted)
    abscissa = Abscissa.of(dataset) if len(y) == len(observations.sizes) else None
    x = abscissa.values if abscissa else np.arange(len(y), dtype=float)
    x_sigma = None
    if abscissa and dataset.x_noise and dataset.inputs:
        x_sigma = dataset.x_noise.standard_deviation(dataset.inputs.values) * scale
        x_sigma = by_observation(dataset.inputs, x_sigma)[:, 0]
    notes, parts = [], {}
    curves, residuals = FitAndBand(x[:0], np.empty((3, 0, y.shape[1])), False), np.nan * y
    with np.errstate(all="ignore"):
        if isinstance(dataset.model, AbsentModel) or not is_whole(dataset.x):
            notes.append("no fit shown: load the result with its model")
        else:
            fitted, whitened = _residuals(result, replace(dataset, noise=noise))
            residuals = by_observation(observations, whitened / scale)
            curves = _curves(result, dataset, abscissa, x, wanted)
            notes += ["the band is doubtful: predict() says why"] * curves.is_doubtful
            if abscissa and wanted.components:
                parts = _components(result, dataset, x, curves)
        std = noise.standard_deviation(fitted)
    sigma = by_observation(observations, np.nan if std is None else std * scale)
    sigma[np.isinf(sigma)] = np.nan
    omitted = np.full(len(observations.kept), np.nan)
    # Counts of successes are drawn as shares, which the masked ones have no trials for.
    if observations.omitted is not None and np.all(noise.observed(np.ones(observations.size)) == 1):
        omitted[~observations.kept] = observations.omitted.view(float)
    of_dataset, captions = [f"data set {index}"] * (len(datasets) > 1), column_captions(dataset)
    for i, caption in enumerate(captions):
        curve = np.vstack([curves.places, curves.values[..., i]])
        across, label = x, str(abscissa.caption) if abscissa else "observation"
        if not abscissa and len(np.unique(curve[1])) > 1:  # several predictors
            across, label = curve[1], f"fitted {caption}"
            curve = curve[[1, 1, 2, 3]][:, np.argsort(across)]
        yield FitSeries(
            title=", ".join(of_dataset + notes),
            x_label=label,
            y_label=str(caption),
            x=across,
            y=y[:, i],
            x_sigma=x_sigma,
            y_sigma=sigma[:, i],
            residuals=residuals[:, i],
            curve=curve,
            name=", ".join(of_dataset + [caption.title] * (len(captions) > 1)),
            whole=str(dataset.captions.of_output(i // (1 + observations.is_complex))),
            note=", ".join(notes),
            components={key: table[:, [0, i + 1]].T for key, table in parts.items()},
            omitted=omitted.reshape(y.shape)[:, i],
            is_sigma_estimated=bool(dataset.noise.levels or dataset.noise.parameters),
        )


def dataset_indices(result: Record, dataset: int | None) -> Sequence[int]:
    """That of the data set that the user chose, or else all."""
    indices = range(len(result.problem.datasets))
    if dataset is None:
        return indices
    chosen_dataset(result, dataset)
    return [indices[dataset]]


def in_the_plane(real: FitSeries, imaginary: FitSeries) -> FitSeries:
    """The imaginary part of complex data against their real part. It has no band."""
    nothing = np.full(real.curve.shape[1], np.nan)
    return replace(
        imaginary,
        x_label=real.y_label,
        x=real.y,
        omitted=None,
        x_sigma=real.y_sigma,
        curve=np.array([real.curve[1], imaginary.curve[1], nothing, nothing]),
        name=real.name.removesuffix(", real part"),
        components={
            name: np.array([part[1], imaginary.components[name][1]])
            for name, part in real.components.items()
        },
    )


@np.errstate(all="ignore")
def _in_polar(real: FitSeries, imaginary: FitSeries) -> tuple[FitSeries, FitSeries]:
    """The magnitude, and the phase in degrees, with the errors and residuals along each.

    The edges of the two bands are the magnitude's, and the phase's about the fit.
    """
    z, x, fit = real.y + 1j * imaginary.y, real.curve[0], real.curve[1] + 1j * imaginary.curve[1]
    phases, direction = np.unwrap(np.nan_to_num(np.angle(fit))), np.exp(1j * np.angle(z))
    near = np.interp(real.x, x, phases) if len(x) else 0
    residuals = (real.residuals + 1j * imaginary.residuals) / direction
    along = np.hypot(real.y_sigma * direction.real, imaginary.y_sigma * direction.imag)
    across = np.hypot(real.y_sigma * direction.imag, imaginary.y_sigma * direction.real)
    magnitude = replace(
        real,
        y_label=real.y_label.replace("real part", "magnitude"),
        name=real.name.replace("real part", "magnitude"),
        y=np.abs(z),
        y_sigma=along,
        residuals=residuals.real,
        curve=np.array([x, np.abs(fit), *real.curve[2:]]),
        omitted=None,
        components={},
    )
    return magnitude, replace(
        magnitude,
        y_label=real.y_label.partition("real part")[0] + "phase (°)",
        name=real.name.replace("real part", "phase"),
        y=np.degrees(near + np.angle(z * np.exp(-1j * near))),
        y_sigma=np.degrees(np.fmin(across / np.abs(z), np.pi) + 0 * across),
        residuals=residuals.imag,
        curve=np.array([x, *np.degrees([phases, *(phases + imaginary.curve[2:])])]),
    )


def _own_point(result: Record, dataset: Dataset) -> tuple[list[int], Array]:
    columns = [result.names.index(name) for name in dataset.layout.names]
    return columns, centre_of(result)[columns]


def _residuals(result: Record, dataset: Dataset) -> tuple[Array, Array]:
    """The fit, and the data minus the fit, whitened: each `(m,)`."""
    dataset = written_out([dataset])[0]
    columns, point = _own_point(result, dataset)
    fitted = dataset.predict(point)
    if dataset.x_noise:
        term = AdjustedTerm(dataset, point, *limits(result)[:, columns])
        return fitted, -term.compare(point[None], term.data)[0][0]
    return fitted, -dataset.noise.residuals(fitted, dataset.observations.values)


def _curves(
    result: Record, dataset: Dataset, abscissa: Abscissa | None, x: Array, wanted: Wanted
) -> FitAndBand:
    centre, observations = centre_of(result), dataset.observations
    used = x[~observations.unused & np.isfinite(x)] if abscissa else x[:0]
    if abscissa and len(used) and (wanted.band or wanted.smooth):
        grid = grid_for(used, scale_for(used, wanted.xscale), np.clip(4 * len(used), 200, 1500))
        with unless_user_code_fails():  # the model may work at the data's own x alone
            dense = abscissa.as_x(grid)
            placed = Curve(result, dataset).at(dense)
            smooth = evaluate(result, placed, dense, centre)
            placed = replace(placed, x=dense, observations=Observations(np.zeros_like(smooth)))
            banded = _banded(result, placed, _columns(smooth, len(grid)), wanted)
            return FitAndBand(grid, *banded, placed)
    fit = _columns(observations.conform(evaluate(result, dataset, dataset.x, centre)), len(x))
    wanted = wanted._replace(band=wanted.band and fit.size <= MOST_BANDED)
    values, is_doubtful = _banded(result, dataset, fit, wanted)
    order = np.argsort(x)
    return FitAndBand(x[order], values[:, order], is_doubtful)


def _components(result: Record, dataset: Dataset, x: Array, curves: FitAndBand) -> dict[str, Array]:
    """For each, a column of x and one for each series. A model of all x at once has the data's."""
    if curves.placed and curves.placed.model is dataset.model:
        dataset, x = curves.placed, curves.places
    found = components_of(dataset, _own_point(result, dataset)[1])
    tables = {k: np.column_stack([x, _columns(v, len(x))])[np.argsort(x)] for k, v in found.items()}
    return {component_name(name, *table.T[:2]): table for name, table in tables.items()}


def _banded(result: Record, dataset: Dataset, fit: Array, wanted: Wanted) -> tuple[Array, bool]:
    if not wanted.band:
        return np.array([fit, np.nan * fit, np.nan * fit]), False
    if wanted.polar:  # through draws, which keep the correlation of the two parts
        best = fit.view(complex)
        curve = ModelOutput(
            result, dataset, best.reshape(dataset.observations.shape), centre_of(result)
        )
        propagation = Propagation(result, 0.95, curve.size)
        points = propagation.points(curve, result.samples[:ENOUGH_DRAWS])
        values = np.ascontiguousarray(propagation.values(curve, points))
        drawn = values.view(complex).reshape(-1, *best.shape)
        polar = (np.abs(drawn) + 1j * np.angle(drawn / best)).view(float)
        return np.array([fit, *np.quantile(polar, [0.025, 0.975], axis=0)]), False
    band = predict(result, dataset, None)
    edges = [_columns(edge, len(fit)) for edge in (band.low, band.high)]
    return np.array([fit, *edges]), bool(band.notes)


def _columns(output: Array, rows: int) -> Array:
    return np.ascontiguousarray(output).view(float).reshape(rows, -1)
