"""Output. Names and cells come from users' files, so nothing in them may steer the terminal."""

import json
import math
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ppe_framework.base.errors import Error

# Control characters but for the line end, and the marks that reorder text.
_STEERING = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# The library's remedies, as one types them here.
_REMEDIES = {
    "ppe.noise.Poisson()": "--noise poisson",
    "ppe.noise.Gaussian(0.1)": "--sigma 0.1",
    "start= or bounds=": "--start or --bound",
    "use fixed=": "use --fix",
    "Raise max_evaluations": "Raise --option max_evaluations=N",
    " The draws so far are in this error's result.": "",
    " To look elsewhere, pass within=(low, high).": "",
    "local=": "--local",
    "random=": "--random",
}


@contextmanager
def remedies_as_options() -> Iterator[None]:
    try:
        yield
    except Error as error:
        error.args = (as_options(str(error)),)
        raise


def as_options(message: str) -> str:
    for python, shell in _REMEDIES.items():
        message = message.replace(python, shell)
    return message


def say(text: object) -> None:
    print(_harmless(str(text)))


def note(text: object) -> None:
    """To standard error, which is where all but the answer goes."""
    print(_harmless(str(text)), file=sys.stderr)


def complain(message: str, label: str = "Error") -> None:
    note(f"{label}: {message}")


def say_json(value: Any) -> None:
    """Strict JSON: a number that is not finite becomes null."""
    print(json.dumps(_plain(value), indent=2, allow_nan=False, default=str))


def _harmless(text: str) -> str:
    return _STEERING.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
