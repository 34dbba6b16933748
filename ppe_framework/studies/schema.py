"""A TOML file whose faults are reported with their line and key."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ppe_framework.base.errors import InputError, suggestion

MAX_BYTES = 10_000_000  # a larger file is likelier data, and slow to parse as TOML
WORDS = {
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}

Keys = tuple[str | int, ...]


class Placed(InputError):
    """An error that already says where it is."""


@dataclass(frozen=True)
class TomlValue:
    """A `value` in a file, and the `keys` that lead to it. A missing one has the value None."""

    file: Path
    text: str
    keys: Keys
    value: Any

    @classmethod
    def read(cls, file: Path) -> "TomlValue":
        try:
            if file.stat().st_size > MAX_BYTES:
                raise InputError(f"{file} is over {MAX_BYTES:,} bytes. Is it a study file?")
            text = file.read_text(encoding="utf-8-sig")
            return cls(file, text, (), tomllib.loads(text))
        except OSError as error:
            raise InputError(f"{file} can't be read: {error.strerror}.") from error
        except UnicodeError as error:
            raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from error
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            hint = 'Text needs quotes, as does a name like "A.sd", and backslashes single ones.'
            raise InputError(f"{file} is not valid TOML: {error}. {hint}") from error

    def __getitem__(self, key: str | int) -> "TomlValue":
        return TomlValue(self.file, self.text, (*self.keys, key), _follow(self.value, (key,)))

    def otherwise(self, other: "TomlValue") -> "TomlValue":
        """This one, or if it is missing, the `other`."""
        return other if self.value is None else self

    def items(self) -> Iterator[tuple[str, "TomlValue"]]:
        return ((key, self[key]) for key in self.of(dict) or ())

    def elements(self) -> Iterator["TomlValue"]:
        return (self[index] for index in range(len(self.of(list) or ())))

    def of(self, *types: type) -> Any:
        """The value, which must be missing or of one of `types`. A whole number is a number."""
        kind = type(self.value)
        if self.value is None or kind in types or (kind is int and float in types):
            return self.value
        wanted = " or ".join(WORDS[one] for one in types)
        raise self.fault(f"it is {self.value!r:.80}, but must be {wanted}.")

    def table(self, schema: Mapping[str, tuple[type, ...]], *required: str) -> dict[str, Any]:
        """The value, which may have only the keys of `schema`, each with one of its types."""
        for key, node in self.items():
            if key not in schema:
                raise node.fault(f"there is no such key here. {suggestion(key, schema)}")
            node.of(*schema[key])
        for key in required:
            if self[key].value is None:
                raise self.fault(f"the key {key!r} is missing.")
        return dict(self.value or {})

    def fault(self, message: str) -> Placed:
        path = "".join(f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in self.keys)
        line = self._line()
        place = [str(self.file), f"line {line}" if line else "", path[1:]]
        return Placed(f"{', '.join(filter(None, place))}: {message}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Give this place to any complaint about input."""
        try:
            yield
        except Placed:
            raise
        except InputError as error:
            raise self.fault(str(error)) from error

    def _line(self) -> int | None:
        """tomllib keeps no positions, so find the first line after which the key exists."""
        lines = self.text.split("\n")
        last = next((key for key in reversed(self.keys) if isinstance(key, str)), None)
        for first in [i for i, line in enumerate(lines) if last and last in line][:50]:
            for end in range(first, min(first + 50, len(lines))):  # a value may span lines
                with suppress(tomllib.TOMLDecodeError):
                    head = tomllib.loads("\n".join(lines[: end + 1]))
                    if _follow(head, self.keys) is not None:
                        return first + 1
                    break
        return None


def _follow(value: Any, keys: Keys) -> Any:
    try:
        for key in keys:
            value = None if isinstance(value, str) else value[key]
    except (LookupError, TypeError):
        return None
    return value
