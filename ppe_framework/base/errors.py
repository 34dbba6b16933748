"""The errors. A method raises when it cannot compute what it names; a doubt is a failed check."""

import difflib
from collections.abc import Iterable
from typing import Any


class Error(Exception):
    """The base of every error that this library raises."""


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
