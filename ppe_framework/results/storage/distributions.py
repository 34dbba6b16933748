"""Priors and noise in a file. SciPy's named distributions come back, and others stay as text."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.types import Array
from ppe_framework.data.distributions import Univariate, family_name
from ppe_framework.data.observations import Observations
from ppe_framework.noise import GaussianNoise, IndependentNoise, Noise, PoissonNoise
from ppe_framework.noise.covariances import Blocks, Dense, Diagonal
from ppe_framework.noise.independent import Share
from ppe_framework.results.readings import block_factors, block_sizes
from ppe_framework.results.storage.values import described

# A class in scipy.stats: the function that makes it, and the attributes that are its arguments.
FAMILIES = {
    "Normal": ("Normal", ("mu", "sigma")),
    "StandardNormal": ("Normal", ()),
    "Uniform": ("Uniform", ("a", "b")),
    "multivariate_normal_frozen": ("multivariate_normal", ("mean", "cov")),
    "multivariate_t_frozen": ("multivariate_t", ("loc", "shape", "df")),
}


class Absent:
    """Stands for a distribution that was Python code. It has `known` attributes and no others."""

    def __init__(self, text: str, **known: Any) -> None:
        vars(self).update(known, text=text, source=self)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise UnsupportedError(
            f"This needs {self.text}, which is Python code that a saved result does not hold. "
            "Use the result of the run itself."
        )

    def __repr__(self) -> str:
        return self.text


def distribution_record(source: Any) -> dict[str, Any]:
    kind = type(source)
    if isinstance(source, Absent) or not kind.__module__.startswith("scipy.stats"):
        return {"text": str(described(source))}
    if name := family_name(source):
        args, keywords = source.args, source.kwds
    elif kind.__name__ in FAMILIES:
        name, attributes = FAMILIES[kind.__name__]
        args, keywords = (), {key: getattr(source, key) for key in attributes}
    else:
        return {"text": str(described(source))}
    args = [np.asarray(value, dtype=float) for value in args]
    keywords = {key: np.asarray(value, dtype=float) for key, value in keywords.items()}
    shown = [*map(_brief, args), *(f"{key}={_brief(value)}" for key, value in keywords.items())]
    text = f"scipy.stats.{name}({', '.join(shown)})"
    return {"text": text, "family": name, "args": args, "keywords": keywords}


def restore_distribution(record: Mapping[str, Any]) -> Any:
    """The distribution, or None if only its text is known."""
    import scipy.stats

    name = record.get("family", "")
    family = getattr(scipy.stats, name, None)
    listed = any(name == maker for maker, _ in FAMILIES.values())
    if family is None or not (listed or isinstance(family, scipy.stats.rv_continuous)):
        return None
    try:
        return family(*record["args"], **record["keywords"])
    except (ValueError, np.linalg.LinAlgError):  # SciPy takes very unequal scales for singular
        return None


def noise_record(noise: Noise, observations: Observations) -> dict[str, Any]:
    if type(noise) is PoissonNoise:
        return {"kind": "poisson"}
    record = {
        "sigma": _shortened(noise.sigma),
        "mean": _shortened(noise.mean),
        "levels": noise.levels,
        "groups": None if noise.groups is None else _shortened(noise.groups),
    }
    if type(noise) is IndependentNoise:
        shares = [
            {"distribution": distribution_record(s.distribution.source)}
            | {"values": s.values, "slots": s.slots}
            for s in noise.shares
        ]
        return record | {"kind": "independent", "shares": shares}
    if type(noise) is not GaussianNoise:
        return record | {"kind": "other", "text": str(described(noise))}
    if isinstance(noise.covariance, Dense):
        return record | {"kind": "correlated", "factor": noise.covariance.factor}
    if isinstance(noise.covariance, Blocks):
        return record | {"kind": "blocks", "factor": block_factors(noise, observations)}
    return record | {"kind": "gaussian"}


def restore_noise(record: Mapping[str, Any], observations: Observations) -> Any:
    kind, size = record["kind"], observations.size
    if kind == "poisson":
        return PoissonNoise()
    sigma, mean = np.full(size, record["sigma"]), np.full(size, record["mean"])
    levels, groups = record["levels"], record["groups"]
    groups = None if groups is None else np.full(size, groups)
    if kind in ("gaussian", "correlated", "blocks"):
        return GaussianNoise(_covariance(record, sigma, observations), mean, levels, groups)
    if kind == "independent":
        shares = [(restore_distribution(s["distribution"]), s) for s in record["shares"]]
        if all(source is not None for source, _ in shares):
            return IndependentNoise(
                [Share(Univariate(one, "noise"), s["values"], s["slots"]) for one, s in shares],
                size,
            )
    text = record["text"] if kind == "other" else record["shares"][0]["distribution"]["text"]
    return AbsentNoise(Absent(text), sigma, mean, levels, groups)


class AbsentNoise(Noise):
    """A noise model that was Python code, of which the scale and the mean are known."""

    def __init__(
        self, absent: Absent, sigma: Array, mean: Array, levels: tuple[str, ...], groups: Any
    ) -> None:
        self.absent, self.sigma, self.mean = absent, sigma, mean
        self.levels, self.groups = levels, groups

    def log_terms(self, predicted: Array, y: Array) -> Array:
        return self.absent.log_terms

    def sample(self, predicted: Array, scale: Any, rng: np.random.Generator) -> Array:
        return self.absent.sample

    def __repr__(self) -> str:
        return repr(self.absent)


def _covariance(
    record: Mapping[str, Any], sigma: Array, observations: Observations
) -> Diagonal | Blocks | Dense:
    if record["kind"] == "gaussian":
        return Diagonal(sigma)
    factor = record["factor"]
    if record["kind"] == "correlated":
        return Dense(factor @ factor.T, np.ones(len(factor), dtype=bool), "cov")
    sizes = block_sizes(observations)
    blocks = [rows[:, : len(rows)] for rows in np.split(factor, np.cumsum(sizes)[:-1])]
    return Blocks([b @ b.T for b in blocks], [np.ones(size, dtype=bool) for size in sizes], "covs")


def _shortened(values: Any) -> Any:
    flat = np.ravel(values)
    return flat[0] if (flat == flat[0]).all() else flat


def _brief(value: Array) -> str:
    return str(value.tolist()) if value.size <= 100 else f"<array {value.shape}>"
