"""The record of a problem in format 1, brought up to date. It held noise as bound to the data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.noise import BlockGaussian, Independent, Poisson
from ppe_framework.noise.base import LEVEL
from ppe_framework.noise.binding import gaussian_model, model_record
from ppe_framework.results.storage.distributions import restore_distribution, to_plain
from ppe_framework.results.storage.problems import restore_data


def upgraded(problem: Mapping[str, Any]) -> dict[str, Any]:
    alone = {"columns": np.zeros(1, dtype=int), "constants": np.zeros(1), "is_default": False}
    levels = [dict(level) for level in problem["levels"]]
    for level in (level for level in levels if level["prior"]):
        level["prior"] = alone | {"names": (level["name"],), "distribution": level["prior"]}
    return {
        "parameters": problem["parameters"] | {"default_prior": "flat"},
        "priors": [prior | {"is_default": False} for prior in problem["priors"]],
        "levels": levels,
        "datasets": list(map(_dataset, problem["datasets"])),
    }


def _dataset(record: dict[str, Any]) -> dict[str, Any]:
    _, observations, inputs = restore_data(record)
    noise = _noise(record["noise"], observations)
    return record | {
        "noise": noise,
        "x_noise": inputs and _noise(record["x_noise"], inputs),
        "unnamed": ("",) if noise["levels"] == (LEVEL,) else (),
        "noise_names": (),
    }


def _noise(old: Mapping[str, Any], observations: Observations) -> dict[str, Any]:
    model, levels = _model(old, observations), old.get("levels", ())
    text = old["shares"][0]["distribution"]["text"] if "shares" in old else old.get("text", "")
    return to_plain(model_record(model)) | {
        "text": text,
        "levels": levels,
        "groups": old["groups"] if len(levels) > 1 else None,
        "sigma": old.get("sigma", 1.0),
        "mean": old.get("mean", 0.0),
        "known": {},
        "best": {},
        "probe": None,
    }


def _model(old: Mapping[str, Any], observations: Observations) -> Any:
    """None for what was Python code."""
    kind, size = old["kind"], observations.size
    if kind in ("poisson", "other"):
        return Poisson() if kind == "poisson" else None
    if kind == "independent":
        return _independent(old["shares"], observations)
    mean, factor = np.full(size, old["mean"]), old.get("factor")
    if kind == "blocks":
        covs = _blocks(old["factor"], observations)
        return BlockGaussian(covs, mean=observations.unflatten(mean))
    spread = np.full(size, old["sigma"]) if factor is None else factor @ factor.T
    return gaussian_model(spread, mean, bool(old["levels"]), observations)


def _blocks(factor: Array, observations: Observations) -> list[Array]:
    """`factor` has each value's row of the Cholesky factor of its own observation."""
    covs, first = [], 0
    for kept in np.split(observations.kept, np.cumsum(observations.sizes)[:-1]):
        root, cov = factor[first : first + kept.sum(), : kept.sum()], np.eye(len(kept))
        cov[np.ix_(kept, kept)] = root @ root.T
        covs.append(cov)
        first += kept.sum()
    return covs


def _independent(shares: list[dict[str, Any]], observations: Observations) -> Independent | None:
    """A share is a distribution, the values that it serves, and their sets of its parameters."""
    each = np.empty(observations.size, dtype=object)
    for share in shares:
        record = share["distribution"]
        if (whole := restore_distribution(record)) is None:
            return None
        if len(shares) == 1 and np.shape(whole.median()) in ((), observations.shape):
            return Independent(whole)
        columns = np.broadcast_arrays(*record["args"], *record["keywords"].values())
        for value, slot in zip(share["values"], share["slots"], strict=True):
            own, count = [column.flat[slot] for column in columns], len(record["args"])
            keywords = dict(zip(record["keywords"], own[count:], strict=True))
            each[value] = restore_distribution(record | {"args": own[:count], "keywords": keywords})
    places = observations.unflatten(np.arange(observations.size)).real
    return Independent(each[np.nan_to_num(places).astype(int)])
