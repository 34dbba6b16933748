"""The checks on a reader. The kit has no file in its format, so it can try only bad ones."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ppe_framework.base.errors import InputError
from ppe_framework.testing import expect
from ppe_framework.testing.expect import Checks, ConformanceError


def checks() -> Checks:
    return {"suffixes": suffixes, "bad_files": bad_files}


def suffixes(reader: Any) -> None:
    given = getattr(type(reader), "suffixes", None)
    expect.that(
        isinstance(given, tuple) and given and all(s[:1] == "." and s == s.lower() for s in given),
        f'Expected the class to have suffixes, such as (".yaml",), but got {given!r}.',
        "a missing comma or dot, or a capital letter.",
    )


def bad_files(reader: Any) -> None:
    for what, content in {"missing": None, "empty": b"", "scrambled": bytes(range(256))}.items():
        with TemporaryDirectory() as folder:
            path = Path(folder, what + reader.suffixes[0])
            if content is not None:
                path.write_bytes(content)
            try:
                reader.read(path)
            except InputError:
                continue
        raise ConformanceError(f"Expected InputError for a file that is {what}, but it was read.")
