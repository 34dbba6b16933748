"""More draws for a result that has too few, whether it is fresh or loaded."""

from dataclasses import replace
from typing import Any

import numpy as np

from ppe_framework.base import registry
from ppe_framework.base.budget import Budget, Exhausted
from ppe_framework.base.errors import Error
from ppe_framework.base.files import PathLike
from ppe_framework.base.types import Array
from ppe_framework.estimation.jobs import job_for, restored
from ppe_framework.estimation.logarithms import in_suitable_coordinates
from ppe_framework.estimation.ordering import ordered
from ppe_framework.optimise.backends import Backends
from ppe_framework.results.record import Record


def redraw(record: Record, least: int, most: int) -> Array | None:
    """Run the record's estimator again, or its `more_draws(job)` if it has that.

    It is found by its recorded name, so that a result holds no plugin, and pickles.
    """
    options = dict(record.options)
    name, seed = options.pop("estimator", record.method), record.seed
    options.pop("draws", None)
    if "solver" not in record.checks or not _is_installed("solver", options.get("solver")):
        options.pop("solver", None)  # the user gave none, or an object that is gone
    rng, budget = np.random.default_rng(seed), Budget(options.get("max_evaluations"))
    job = job_for(record.problem, most, seed, rng, name, record.options, {}, budget)
    try:
        with np.errstate(all="ignore"):
            estimator = registry.estimator(name, **options)
            job = replace(job, backends=Backends.of(estimator))
            run = getattr(estimator, "more_draws", estimator.estimate)
            count = job.likelihood.affordable(max(least, 1), most)
            # With no least number, draws are wanted only if they come cheap.
            if not (least or count > most / 4):
                return None
            return ordered(in_suitable_coordinates(run, job.using(name, count))).samples
    except (Error, Exhausted):
        return None


def _is_installed(kind: str, choice: Any) -> bool:
    name = choice["name"] if isinstance(choice, dict) else str(choice).rpartition(":")[2]
    return any(plugin.name == name for plugin in registry.available(kind))


def load(path: PathLike, model: Any = None, *, noise: Any = None, prior: Any = None) -> Any:
    """The `Result`, or the `Fits`, that `save` wrote. Loading runs no code from the file.

    Args:
        model: the model again, unless it was a formula; for a joint problem, a list with one for
            each data set, and None for any to leave as it is. It must predict what it did before.
        noise: likewise the noise model, if it was Python code and no registered plugin.
        prior: likewise any such prior, as `Problem` took it.
    """
    from ppe_framework.results.files.netcdf import read
    from ppe_framework.results.sets.fits import Fits
    from ppe_framework.results.storage.models import with_models
    from ppe_framework.results.storage.problems import with_noises, with_priors

    if "sets" in (fields := read(path)):
        return Fits.restored(fields["sets"])
    result = restored(**fields, redraw=redraw)
    for restore, given in ((with_noises, noise), (with_priors, prior), (with_models, model)):
        result = result if given is None else restore(result, given)
    return result
