"""How a check fails, and the checks that several kinds of plugin share."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ppe_framework.base.errors import Error, InputError, UnsupportedError
from ppe_framework.base.options import build, given_options
from ppe_framework.base.types import Array

STANDARD_ERRORS = 5  # correct code fails one such comparison in 1.7 million
MANY = 40_000  # draws from a noise model or a prior: more find smaller faults, and take longer

Checks: TypeAlias = dict[str, Callable[[Any], str | None]]
"""By name, functions of a plugin. One that returns text was refused, for that reason."""


class ConformanceError(Error, AssertionError):
    """A plugin failed the kit. The message says what was expected, and the likely cause."""


def that(holds: Any, finding: str, cause: str) -> None:
    if not holds:
        raise ConformanceError(f"{finding} Likely cause: {cause}")


def shape(label: str, value: Any, wanted: tuple[int, ...]) -> None:
    found = value.shape if isinstance(value, np.ndarray) else type(value).__name__
    that(
        found == wanted,
        f"Expected {label} to be an array of shape {wanted}, but got {found}.",
        "a missing or swapped axis. The first axis counts the points.",
    )


def zero_mean(terms: Array, finding: str, cause: str) -> None:
    """Each column of `terms`, `(draws, ...)`, must average zero, within its Monte Carlo error."""
    errors = terms.std(axis=0) / np.sqrt(len(terms))
    worst = np.max(np.abs(terms.mean(axis=0)) / np.maximum(errors, 1e-12))
    that(worst < STANDARD_ERRORS, f"{finding}, but it is {worst:.1f} standard errors off.", cause)


def seeded(draw: Callable[[int], Array], source: str) -> None:
    """`draw` takes a seed, and gives the plugin its randomness in `source`."""
    first = draw(1)
    that(
        np.array_equal(first, draw(1), equal_nan=True),
        "Expected the same draws from the same seed, but they differ.",
        f"randomness that does not come from {source}, such as a backend's own generator, or "
        "state that is kept between calls.",
    )
    that(
        not np.array_equal(first, draw(2), equal_nan=True),
        "Expected other draws from another seed, but they are the same.",
        f"a fixed seed. Take all randomness from {source}.",
    )


def untouched(label: str, before: Any, after: Any) -> None:
    try:
        np.testing.assert_equal(after, before)
    except AssertionError:
        raise ConformanceError(
            f"Expected {label} to be left untouched, but there is a change. Likely cause: work "
            "done in place, as by += or np.random.seed. Work on a copy."
        ) from None


def sound_options(plugin: Any, use: Callable[[Any], Any], reserved: Sequence[str]) -> None:
    """`use` puts a plugin to work, since some options are checked only then."""
    cls = type(plugin)
    that(
        dataclasses.is_dataclass(plugin)
        and cls.__dataclass_params__.frozen
        and all(field.kw_only for field in dataclasses.fields(plugin)),
        f"Expected {cls.__name__} to be a frozen keyword-only dataclass.",
        "it lacks @dataclass(frozen=True, kw_only=True). Its fields are its options.",
    )
    fields = [field for field in dataclasses.fields(plugin) if field.init]
    options = given_options(plugin)
    for field in fields:
        that(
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
        except Exception as error:  # the plugin's
            raise ConformanceError(
                f"Expected InputError for {field.name}=-1, but got {type(error).__name__}: {error} "
                "Likely cause: the option is unchecked. Check it in __post_init__, as with "
                "require_count."
            ) from error
