"""Checks on the options of an estimator or a solver."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any

from ppe_framework.base.errors import InputError, UnsupportedError
from ppe_framework.base.options import build
from ppe_framework.testing import expect
from ppe_framework.testing.expect import ConformanceError


def check_options(plugin: Any, use: Callable[[Any], Any], reserved: Sequence[str]) -> None:
    """`use` puts a plugin to work, since some options are checked only then."""
    cls = type(plugin)
    expect.that(
        dataclasses.is_dataclass(plugin)
        and cls.__dataclass_params__.frozen
        and all(field.kw_only for field in dataclasses.fields(plugin)),
        f"Expected {cls.__name__} to be a frozen keyword-only dataclass.",
        "it lacks @dataclass(frozen=True, kw_only=True). Its fields are its options.",
    )
    fields = [field for field in dataclasses.fields(plugin) if field.init]
    options = {field.name: getattr(plugin, field.name) for field in fields}
    for field in fields:
        expect.that(
            field.name not in reserved,
            f"Expected no option called {field.name!r}, which the core takes for itself.",
            "a backend's own name for an option. Rename it.",
        )
        if not re.search(r"\b(int|float)\b", str(field.type)):
            continue
        try:  # -1 may mean something, but must not crash
            use(build(cls.__name__, cls, options | {field.name: -1}))
        except (InputError, UnsupportedError):
            continue
        except Exception as error:
            raise ConformanceError(
                f"Expected InputError for {field.name}=-1, but got {type(error).__name__}: {error} "
                "Likely cause: the option is unchecked. Check it in __post_init__, as with "
                "require_count."
            ) from error
