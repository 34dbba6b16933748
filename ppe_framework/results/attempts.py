"""Calling the user's model, noise or prior where it may fail, and we can do without it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_tb
from types import FrameType

from ppe_framework.base.errors import Error
from ppe_framework.models.response import Response

# Packages in which an unexpected exception is a fault of ours.
NOT_THE_USERS = {"ppe_framework", "numpy", "scipy", *sys.stdlib_module_names}


@contextmanager
def unless_user_code_fails() -> Iterator[None]:
    """Pass over whatever the user's code or a plugin raises, our own refusals, and the `ValueError`
    that an output of the wrong shape brings. Any other exception is a fault of ours, and is raised.
    """
    try:
        yield
    except (Error, ValueError):
        pass
    except Exception as error:
        if not any(_is_the_users(frame) for frame, _ in walk_tb(error.__traceback__)):
            raise


def _is_the_users(frame: FrameType) -> bool:
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    return package not in NOT_THE_USERS or frame.f_code is Response.call.__code__
