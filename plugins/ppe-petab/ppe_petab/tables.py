"""The YAML file of a PEtab problem, and the tables that it names."""

import codecs
import csv
import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

import ppe_framework as ppe


class Row(dict[str, str]):
    """The cells of a row that are not empty or NaN, by column. `place` has its file and line."""

    place: str

    def __missing__(self, column: str) -> str:
        raise self.fault(f"it has no {column}.")

    def fault(self, message: str) -> ppe.InputError:
        return ppe.InputError(f"{self.place}: {message}")

    def numbers(self, column: str) -> list[float]:
        try:
            return [float(part) for part in self[column].split(";")]
        except ValueError:
            raise self.fault(f"{column} is {self[column]!r}, which is not a number.") from None

    def number(self, column: str, default: float | None = None) -> float:
        if column not in self and default is not None:
            return default
        if len(found := self.numbers(column)) > 1 or math.isnan(found[0]):
            raise self.fault(f"{column} is {self[column]!r}, but must be one number.")
        return found[0]

    def choice(self, column: str, choices: dict[str, Any], default: str | None = None) -> Any:
        word = self.get(column, default) or self[column]
        if word not in choices:
            raise ppe.UnsupportedError(
                f"{self.place}: the {column} {word!r} is not supported. The choices are "
                f"{', '.join(choices)}."
            )
        return choices[word]


class Files:
    """What the YAML file at `path` names, alike for both versions of the format."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            keys = yaml.safe_load(read_text(path))
        except yaml.YAMLError as error:
            raise ppe.InputError(f"{path} is not valid YAML: {error}") from error
        if not isinstance(keys, dict) or "format_version" not in keys:
            raise ppe.InputError(f"{path} has no format_version. Give a PEtab problem's YAML file.")
        self.version = str(keys["format_version"]).partition(".")[0]
        if self.version not in ("1", "2"):
            raise self._refusal(f"the format_version {keys['format_version']}")
        if keys.get("extensions"):
            raise self._refusal(f"the extension {', '.join(map(str, keys['extensions']))}")
        if self.version == "1":
            keys |= self._only(keys.get("problems"), "problem")
            keys["parameter_files"] = keys.get("parameter_file")
            keys["model_files"] = [{"location": name} for name in _listed(keys.get("sbml_files"))]
        self._keys, model = keys, self._only(keys.get("model_files"), "model")
        if (language := model.get("language", "sbml")) != "sbml":
            raise self._refusal(f"a model in the language {language}")
        self.model = self._located(model.get("location"))

    def rows(self, kind: str) -> list[Row]:
        """Those of all the tables of one kind, such as "measurement"."""
        names = _listed(self._keys.get(f"{kind}_files"))
        return [row for name in names for row in _rows(self._located(name))]

    def by_id(self, kind: str) -> dict[str, Row]:
        found: dict[str, Row] = {}
        for row in self.rows(kind):
            if found.setdefault(row[f"{kind}Id"], row) != row:
                raise row.fault(
                    f"the {kind} {row[f'{kind}Id']} is stated twice, in different ways."
                )
        return found

    def _only(self, given: Any, what: str) -> dict[str, Any]:
        entries = list(given.values()) if isinstance(given, dict) else _listed(given)
        if len(entries) > 1:
            raise self._refusal(f"more than one {what}")
        if not entries or not isinstance(entries[0], dict):
            raise ppe.InputError(f"{self.path} names no {what}, as version {self.version} does it.")
        return entries[0]

    def _located(self, name: Any) -> Path:
        if "://" in str(name):
            raise ppe.UnsupportedError(
                f"{self.path} names the URL {name}, but nothing is fetched. Download that file, "
                "and give its path."
            )
        return self.path.parent / str(name)

    def _refusal(self, feature: str) -> ppe.UnsupportedError:
        return ppe.UnsupportedError(f"{self.path} has {feature}, which is not supported.")


def read_text(path: Path) -> str:
    """Ids and numbers are ASCII, so a letter in an unknown encoding can only be in a comment."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ppe.InputError(f"{path} can't be read: {error.strerror}.") from error
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given] * (given is not None)


def _rows(path: Path) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(read_text(path), newline=None), delimiter="\t")
    lines = ([cell.strip() for cell in line] for line in reader if "".join(line).strip())
    columns = next(lines, [])
    if len(columns) == 1 and not columns[0].isidentifier():
        raise ppe.InputError(f"{path} has no tab in its first line. Separate the columns by tabs.")
    for cells in lines:
        pairs = zip(columns, cells, strict=False)
        row = Row({name: cell for name, cell in pairs if cell.lower() not in ("", "nan")})
        row.place = f"{path}, line {reader.line_num}"
        if any(cells[len(columns) :]):
            raise row.fault("it has more cells than the first line has names.")
        yield row
