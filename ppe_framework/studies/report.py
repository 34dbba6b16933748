"""A study as one HTML page."""

from html import escape
from typing import Any

from ppe_framework.results.files import PathLike, write_atomically


def write_report(path: PathLike, **parts: Any) -> None:
    body = "".join(f"<pre>{escape(str(part))}</pre>" for part in parts.values() if part)
    write_atomically(path, f'<!doctype html><meta charset="utf-8">{body}'.encode())
