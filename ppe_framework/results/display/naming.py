"""The units of the parameters, as far as their problem says or implies them."""

from ppe_framework.noise.parameter import PREFIX
from ppe_framework.problem.captions import Caption
from ppe_framework.problem.dataset import Dataset
from ppe_framework.problem.grouping import SPREAD
from ppe_framework.problem.statement import Problem


def caption_of(problem: Problem, name: str) -> Caption:
    """That of a parameter, or of what a model derives."""
    datasets, grouping, centre = problem.datasets, problem.grouping, name.removesuffix(SPREAD)
    if grouping and centre != name and centre not in grouping.lognormal:
        return Caption(name, datasets[0].captions.unit(name) or caption_of(problem, centre).unit)
    units = (one.captions.unit(name) or _noise_unit(one, name) for one in datasets)
    return Caption(name, next(filter(None, units), ""))


def unit_of_y(dataset: Dataset) -> str:
    """The one that all its values share, or ""."""
    units = {caption.unit for caption in dataset.captions.y}
    return units.pop() if len(units) == 1 else ""


def _noise_unit(dataset: Dataset, name: str) -> str:
    """y's, for a standard deviation. A factor on stated ones, or that of a logarithm, has none."""
    noise = dataset.noise
    if name not in (*noise.levels, *dataset.noise_names):
        return ""
    while hasattr(noise, "inner"):
        noise = noise.inner
    kind, _, label = name.removeprefix(PREFIX).removesuffix("]").partition("[")
    is_absolute = noise.additive and not getattr(noise.source, "rescale", False)
    if kind in ("length", "period") and len(dataset.captions.x) == 1:
        models = getattr(noise.source, "models", [noise.source])
        is_along_x = all(getattr(model, "times", None) is None for model in models)
        return next(iter(dataset.captions.x.values())).unit * is_along_x
    if kind not in ("floor", "amplitude") and not (kind == "sigma" and is_absolute):
        return ""
    columns = dict(zip(dataset.unnamed, dataset.captions.y, strict=False))
    is_own = label in columns and len(dataset.unnamed) == len(dataset.captions.y)
    return columns[label].unit if is_own else unit_of_y(dataset)
