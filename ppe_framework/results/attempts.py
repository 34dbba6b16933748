"""Trying the user's model at an x that it may not take."""

from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_tb

from ppe_framework.base.errors import Error
from ppe_framework.models.response import Response


@contextmanager
def unless_the_model_fails() -> Iterator[None]:
    """Pass over whatever a model raises, our own refusals, and the `ValueError` that an output of
    the wrong shape brings. Any other exception is a fault of ours, and is raised.
    """
    try:
        yield
    except (Error, ValueError):
        pass
    except Exception as error:
        codes = (frame.f_code for frame, _ in walk_tb(error.__traceback__))
        if Response.call.__code__ not in codes:
            raise
