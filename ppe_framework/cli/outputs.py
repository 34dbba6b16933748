"""The files that a command writes. Each is checked before the work, and written whole."""

import io
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ppe_framework.base.errors import InputError
from ppe_framework.base.files import as_path, write_atomically
from ppe_framework.results.spreadsheets import write_csv

PICTURES = (".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")
DOTS_PER_INCH = 200


def require_writable(outputs: Mapping[str, Path | None], data: list[str]) -> None:
    """Refuse an output that would be lost or would replace the data."""
    if (plot := outputs.get("--plot")) and plot.suffix.lower() not in PICTURES:
        raise InputError(f"--plot {plot} must end in one of: {', '.join(PICTURES)}.")
    if (table := outputs.get("--table")) and table.suffix.lower() not in (".csv", ".txt"):
        raise InputError(
            f"--table {table} must be a file that ends in .csv, to write the answers to, or the "
            "number of a table in the data."
        )
    seen = {as_path(file): "the data file" for file in data if file != "-"}
    for flag, path in ((flag, as_path(given)) for flag, given in outputs.items() if given):
        for other, role in seen.items():
            both_exist = path.exists() and other.exists()
            if path.samefile(other) if both_exist else path.resolve() == other.resolve():
                raise InputError(f"{flag} {path} is also {role}. Choose another name.")
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise InputError(f"{flag} {path} is not a file that can be written. Choose another.")
        try:
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
        except OSError as error:
            raise InputError(f"{flag} {path} can't be written: {error.strerror}.") from error
        seen[path] = f"the file for {flag}"


def write_table(path: Path | None, frame: Callable[[], Any]) -> None:
    if path:
        write_csv(frame(), path)


def write_plot(path: Path | None, figure: Callable[[], Any]) -> None:
    if path:
        content = io.BytesIO()
        figure().savefig(content, format=path.suffix[1:].lower(), dpi=DOTS_PER_INCH)
        write_atomically(path, content.getbuffer())
