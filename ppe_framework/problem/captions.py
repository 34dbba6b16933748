"""What a data set's x, y and parameters are called, and their units. All of it is text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from ppe_framework.base.errors import InputError, unknown_key
from ppe_framework.base.types import Array
from ppe_framework.data.arrays import is_frame
from ppe_framework.data.units import unit_of
from ppe_framework.models.combination import fitted_to
from ppe_framework.models.derived import derived_by
from ppe_framework.models.response import Response
from ppe_framework.noise.parameter import PREFIX

FACTOR = re.compile(r"\b[xy]\b")  # in a model's `dimensions`


class Caption(NamedTuple):
    title: str
    unit: str = ""

    def __str__(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title


@dataclass(frozen=True)
class Captions:
    """`x` has each named column, or else "x". `y` has one for all of y, or one for each column.

    `units` are those of parameters, and of what the model derives.
    """

    x: Mapping[str, Caption] = field(default_factory=dict)
    y: tuple[Caption, ...] = ()
    units: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Any, x: Any, y: Any, units: Any, titles: Any) -> Self:
        """From what the data say of themselves, unless `units` or `titles` say otherwise."""
        units, titles = checked_texts(units, "units"), checked_texts(titles, "titles")
        is_table = isinstance(x, Mapping) or is_frame(x)
        columns = {str(key): part for key, part in x.items()} if is_table else {"x": x}
        usual = _usual_titles(model)
        known: list[str] = []

        def caption(data: Any, title: str, *aliases: str) -> Caption:
            title = name if isinstance(name := getattr(data, "name", None), str) else title
            known.extend(keys := (title, *aliases))
            unit = next((units[key] for key in keys if key in units), None)
            title = next((titles[key] for key in keys if key in titles), title)
            return Caption(title, unit_of(data) if unit is None else unit)

        sole = ("x",) * (len(columns) == 1)
        of_x = {
            key: caption(part, key if is_table else usual["x"], key, *sole)
            for key, part in columns.items()
        }
        outputs = [(y, title) for title in usual["y"]]
        if is_frame(y) and all(isinstance(name, str) for name in y):
            outputs = [(part, name) for name, part in y.items()]
        of_y = tuple(caption(part, title, title, "y") for part, title in outputs)
        for key in titles.keys() - known:
            raise unknown_key("titles", key, known, "neither x nor y")
        if is_table and units.keys() & of_x.keys() & {*model.parameters}:
            model = fitted_to(model, x)  # it may yet take that name for the column
        own = {k: v for k, v in units.items() if k in model.parameters or k not in known}
        return cls(of_x, of_y, own)

    def checked(self, response: Response, start: Array) -> Self:
        """Itself, unless it has a unit for what is no parameter, and is not derived from them."""
        names = [*response.layout.shapes, *response.layout.added]
        unknown = [key for key in self.units if _stem(key) not in names]
        if unknown := [key for key in unknown if not key.startswith(PREFIX)]:
            derived = derived_by(response.model, response.layout.unpack(start))
            choices = ["x", "y", *self.x, *names, *derived]
            for key in (key for key in unknown if _stem(key) not in derived):
                raise unknown_key("units", key, choices, "not x, y or a parameter")
        return self

    def implied_by(self, model: Any) -> dict[str, str]:
        """The units that follow from those of x and y, by a model's optional `dimensions`."""
        parts = {"x": self.x.values(), "y": self.y}
        units = {key: [*{one.unit for one in captions}] for key, captions in parts.items()}
        known = {key: texts[0] for key, texts in units.items() if len(texts) == 1 and texts[0]}

        def factor(match: re.Match[str]) -> str:
            is_plain = match[0] == match.string or re.fullmatch(r"°?[^\W\d]+|%", known[match[0]])
            return known[match[0]] if is_plain else f"({known[match[0]]})"

        return {
            name: FACTOR.sub(factor, form.replace("*", "·"))
            for name, form in getattr(model, "dimensions", {}).items()
            if known.keys() >= set(FACTOR.findall(form)) and name != "x"
        }

    def of_column(self, name: str) -> Caption:
        """That of a predictor. The columns of a matrix share its unit."""
        return self.x.get(name) or Caption(name, self.x.get("x", Caption("")).unit)

    def of_output(self, index: int = 0) -> Caption:
        """That of one of the real or complex numbers in an observation."""
        return self.y[index % len(self.y)] if self.y else Caption("y")

    def unit(self, name: str) -> str:
        """A parameter's. An element has its vector's, unless it was given its own."""
        return self.units.get(name, self.units.get(name.partition("[")[0], ""))

    def record(self) -> dict[str, Any]:
        x = {key: list(caption) for key, caption in self.x.items()}
        return {"x": x, "y": list(map(list, self.y)), "units": dict(self.units)}

    @classmethod
    def restore(cls, record: Mapping[str, Any] | None) -> Self:
        if record is None:
            return cls()
        x = {key: Caption(*parts) for key, parts in record["x"].items()}
        return cls(x, tuple(Caption(*parts) for parts in record["y"]), record["units"])


def require_one_unit(names: Iterable[str], captions: Sequence[Captions]) -> None:
    """A parameter that data sets share is one number, which can't be in two units."""
    for name in names if sum(bool(one.units) for one in captions) > 1 else ():
        if len(units := sorted({one.unit(name) for one in captions} - {""})) > 1:
            raise InputError(
                f"{name} is in {units[0]} in one problem, and in {units[1]} in another. Put their "
                "data in the same units, or rename one."
            )


def checked_texts(given: Any, name: str) -> dict[str, str]:
    if given is not None and not isinstance(given, Mapping):
        example = "s" if name == "units" else "time"
        raise InputError(f'{name} must be a dict, such as {{"x": "{example}"}}.')
    texts = {}
    for key, value in (given or {}).items():
        is_unit = hasattr(value, "dimensionality") or hasattr(value, "decompose")
        if not (value is None or isinstance(value, str) or is_unit):
            raise InputError(f"{name}[{key!r}] is {value!r}, but must be text.")
        if value is not None:
            texts[str(key)] = value if isinstance(value, str) else unit_of(1 * value)
    return texts


def _usual_titles(model: Any) -> dict[str, Any]:
    """What the model calls an x that has no name of its own, and each column of such a y."""
    code = getattr(getattr(model, "function", None), "__code__", None)
    names: Any = code.co_varnames[: code.co_argcount] if code else getattr(model, "data", ())
    is_named = isinstance(names, tuple) and names and isinstance(names[0], str)
    x = names[0] if is_named and names[0] not in ("self", "_") else "x"
    y = name if isinstance(name := getattr(model, "response", None), str) else "y"
    return {"x": x, "y": [y], **getattr(model, "titles", {})}


def _stem(name: str) -> str:
    return re.split(r"[\[.]", name, maxsplit=1)[0]
