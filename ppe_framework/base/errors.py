"""The errors. A method raises when it cannot compute what it names; a doubt is a failed check."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self


class Message(str):
    """An error's text that keeps its `parts`, so that a caller can put some in its own terms."""

    parts: tuple[object, ...]

    def __new__(cls, *parts: object) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message


@dataclass(frozen=True)
class Remedy:
    """A part of a `Message` that one types in one way in Python, and in another in a command."""

    python: str
    command: str

    def __str__(self) -> str:
        return self.python


@dataclass(frozen=True)
class Element:
    """A part of a `Message`: a place in an argument, with its `value` if that is the fault."""

    argument: str
    index: tuple[Any, ...]
    value: Any = None

    def __str__(self) -> str:
        return self.argument + (f"[{', '.join(map(str, self.index))}]" if self.index else "")


@dataclass(frozen=True)
class Entry:
    """A part of a `Message`: a key of an argument such as `start`."""

    argument: str
    key: Any

    def __str__(self) -> str:
        return f"{self.argument} names {self.key!r}"


KNOWN_SIGMA = Remedy("ppe.noise.Gaussian(0.1)", "--sigma 0.1")
START_OR_BOUNDS = Remedy("start= or bounds=", "--start or --bound")


class Error(Exception):
    """The base of every error that this library raises."""

    @property
    def parts(self) -> tuple[object, ...]:
        """Those of its `Message`. Plain text is one part."""
        return getattr(self.args[0], "parts", (str(self),)) if self.args else ()


class InputError(Error, ValueError):
    """Bad data, model, option or name."""


class IdentifiabilityError(Error):
    """The data do not determine `parameters`. `result` holds the best fit."""

    def __init__(self, message: str, parameters: Iterable[str] = (), result: Any = None) -> None:
        super().__init__(message)
        self.parameters = tuple(parameters)
        self.result = result


class ConvergenceError(Error):
    """A solver or sampler used up its budget. `result` holds what it had."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class UnsupportedError(Error):
    """This method cannot treat this problem. The message names methods that can."""


class PluginError(Error):
    """A backend is missing, incompatible, broken or named twice."""


class CheckWarning(UserWarning):
    """A result came with failed checks."""


def suggestion(word: object, choices: Iterable[str]) -> str:
    """A sentence for an error message: the choice nearest to `word`, and the others."""
    known = list(choices)
    by_lower = {choice.lower(): choice for choice in known}
    close = difflib.get_close_matches(str(word).lower(), by_lower, n=1)
    listed = ", ".join(known[:20]) + (", ..." if len(known) > 20 else "")
    nearest = f"Did you mean {by_lower[close[0]]!r}? " if close else ""
    return f"{nearest}The choices are: {listed}." if known else "There are none to choose from."


def unknown_key(
    argument: str, key: Any, choices: Iterable[str], fault: str = "not a parameter"
) -> InputError:
    hint = suggestion(key, dict.fromkeys(choices))
    return InputError(Message(Entry(argument, key), f", which is {fault}. {hint}"))


def explain(error: BaseException) -> str:
    return " ".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])


def listed(items: Iterable[object], separator: str = ", ", most: int = 12) -> str:
    """For a message: the first few of `items`, and how many more there are."""
    texts = list(map(str, items))
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return separator.join(texts[:most]) + more


def describe(names: Iterable[str], values: Iterable[float], digits: int = 10) -> str:
    """For a message: "a=1, b=2"."""
    return listed(f"{name}={value:.{digits}g}" for name, value in zip(names, values, strict=True))
