"""Noise in a file: its model's name and options, and densities that identify it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppe_framework.base.batches import evenly_spaced
from ppe_framework.base.errors import InputError
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.noise import Noise, Parameter, binding
from ppe_framework.problem.events import Events
from ppe_framework.problem.log_likelihoods import Terms
from ppe_framework.problem.samples import Sample
from ppe_framework.results.attempts import unless_user_code_fails
from ppe_framework.results.storage.distributions import Absent, from_plain, to_plain

PROBED_VALUES = 200  # more would tell noises apart in more places, and enlarge the file
WITHOUT_CURVE = {kind.__name__: kind for kind in (Events, Sample, Terms)}  # which are no plugins


class AbsentNoise(Noise):
    """Stands for noise that was Python code, with the names and rough scale in its `record`."""

    additive = False

    def __init__(self, record: Mapping[str, Any], size: int) -> None:
        self.record, self.absent = record, Absent(record["text"], "noise")
        self.sigma, self.mean = record["sigma"], record["mean"]
        self.parameters = tuple(Parameter(*pair) for pair in record["best"].items())
        self.levels, groups = tuple(record["levels"]), record["groups"]
        self.groups = np.zeros(size, dtype=int) if groups is None else groups

    def log_terms(self, predicted: Array, y: Array) -> Array:
        return self.absent.log_terms

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        return self.absent.sample

    def describe(self) -> str:
        return repr(self.absent)


def noise_record(
    noise: Noise, observations: Observations, best: Mapping[str, float]
) -> Mapping[str, Any]:
    """`best` has the values of the noise's parameters, by their own names."""
    if isinstance(noise, AbsentNoise):
        return noise.record
    record = to_plain(binding.record(noise)) | {"text": noise.describe(), "best": best}
    record |= {"sigma": _shortened(noise.sigma), "mean": _shortened(noise.mean), "probe": None}
    with unless_user_code_fails():  # noise that no longer runs must not cost the user a result
        record["probe"] = _probe(noise, observations, record).tolist()
    return record


def restore_noise(
    record: Mapping[str, Any], observations: Observations, model: Any = None
) -> Noise:
    """From the user's `model`, which must be the right one, or else from the record alone."""
    if model is None:
        with unless_user_code_fails():  # its plugin may be gone or changed, or an option was code
            plain, own = from_plain(record), WITHOUT_CURVE.get(record.get("model", ""))
            return _verified(plain, observations, own and own(**plain["options"]))
        return AbsentNoise(record, observations.size)
    return _verified(record, observations, model)


def _verified(record: Mapping[str, Any], observations: Observations, model: Any) -> Noise:
    noise, probe = binding.restore(record, observations, model), record["probe"]
    is_same = [one.name for one in noise.parameters] == list(record["best"])
    is_same &= len(noise.levels) == len(record["levels"])
    if is_same and probe is not None:
        is_same = np.allclose(_probe(noise, observations, record), probe, 1e-6, 1e-6, True)
    if not is_same:
        raise InputError(f"This is not the noise that was fitted: {record['text']}.")
    return noise


@np.errstate(all="ignore")
def _probe(noise: Noise, observations: Observations, record: Mapping[str, Any]) -> Array:
    y, size = observations.values, observations.size
    errors = record["mean"] + 0.7 * record["sigma"] * np.cos(np.arange(size))
    terms = noise.at(record["best"]).log_terms(noise.observed(y)[None] - errors, y)[0]
    return terms[evenly_spaced(size, min(size, PROBED_VALUES))]


def _shortened(values: Any) -> Any:
    flat = np.ravel(values)
    return flat[0] if (flat == flat[0]).all() else flat
