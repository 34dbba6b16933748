"""Distributions in a file. SciPy's named ones and plugins come back, and others stay as text."""

from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from ppe_framework.base import registry
from ppe_framework.base.errors import UnsupportedError
from ppe_framework.base.options import given_options
from ppe_framework.base.types import Array
from ppe_framework.data.densities import family_name
from ppe_framework.results.storage.values import Described, described

DISTRIBUTION = "a distribution"  # the key that marks one among a plugin's options
# A class in scipy.stats: the function that makes it, and the attributes that are its arguments.
FAMILIES = {
    "Normal": ("Normal", ("mu", "sigma")),
    "StandardNormal": ("Normal", ()),
    "Uniform": ("Uniform", ("a", "b")),
    "multivariate_normal_frozen": ("multivariate_normal", ("mean", "cov")),
    "multivariate_t_frozen": ("multivariate_t", ("loc", "shape", "df")),
}


class Absent:
    """Stands for a prior or noise that was Python code. It has only `known` attributes."""

    def __init__(self, text: str, kind: str, **known: Any) -> None:
        self.text, self.kind, self.source, self._known = text, kind, self, known

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._known:
            return self._known[name]
        raise UnsupportedError(
            f"This needs {self.text}, which is Python code that a saved result does not hold. "
            f"Pass it again: ppe.load(path, {self.kind}=...)."
        )

    def __repr__(self) -> str:
        return self.text


def distribution_record(source: Any) -> dict[str, Any]:
    kind, as_text = type(source), {"text": str(described(source))}
    if is_dataclass(kind):
        options = to_plain(given_options(source))
        return as_text | {"plugin": registry.name_of(source), "options": options}
    if isinstance(source, Absent) or not kind.__module__.startswith("scipy.stats"):
        return as_text
    if name := family_name(source):
        args, keywords = source.args, source.kwds
    elif kind.__name__ in FAMILIES:
        name, attributes = FAMILIES[kind.__name__]
        args, keywords = (), {key: getattr(source, key) for key in attributes}
    else:
        return as_text
    args = [np.asarray(value, dtype=float) for value in args]
    keywords = {key: np.asarray(value, dtype=float) for key, value in keywords.items()}
    shown = [*map(_brief, args), *(f"{key}={_brief(value)}" for key, value in keywords.items())]
    text = f"scipy.stats.{name}({', '.join(shown)})"
    # A number needs no variable of its own in the file.
    args, keywords = [one[()] for one in args], {key: one[()] for key, one in keywords.items()}
    return {"text": text, "family": name, "args": args, "keywords": keywords}


def restore_distribution(record: Mapping[str, Any]) -> Any:
    """The distribution, or None if only its text is known."""
    import scipy.stats

    if "plugin" in record:
        return registry.create("prior", record["plugin"], **from_plain(record["options"]))
    name = record.get("family", "")
    family = getattr(scipy.stats, name, None)
    listed = any(name == maker for maker, _ in FAMILIES.values())
    if family is None or not (listed or isinstance(family, scipy.stats.rv_continuous)):
        return None
    try:
        return family(*record["args"], **record["keywords"])
    except (ValueError, np.linalg.LinAlgError):  # SciPy takes very unequal scales for singular
        return None


def to_plain(value: Any) -> Any:
    """A plugin's options, with arrays as NumPy's, and distributions as their records."""
    if hasattr(value, "logpdf"):
        return {DISTRIBUTION: distribution_record(value)}
    if hasattr(value, "__array__") or isinstance(value, range):
        value = np.asarray(value)[()]
    return _map(to_plain, value)


def from_plain(value: Any) -> Any:
    """The inverse of `to_plain`. It raises if any part was Python code."""
    if isinstance(value, Mapping) and DISTRIBUTION in value:
        value = restore_distribution(value[DISTRIBUTION]) or Described()
    if isinstance(value, Described):
        raise UnsupportedError("A part of it is known only as text.")
    if isinstance(value, Mapping) and "groups" in value:  # labels serve as well as text
        return _map(from_plain, {**value, "groups": None}) | {"groups": value["groups"]}
    return _map(from_plain, value)


def _map(function: Callable[[Any], Any], value: Any) -> Any:
    """`function` of each part of a container."""
    if isinstance(value, Mapping):
        return {key: function(one) for key, one in value.items()}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return np.frompyfunc(function, 1, 1)(value)
    return type(value)(map(function, value)) if type(value) in (list, tuple) else value


def _brief(value: Array) -> str:
    return str(value.tolist()) if value.size <= 100 else f"<array {value.shape}>"
