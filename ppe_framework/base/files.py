"""Write a file whole, or not at all."""

import os
import secrets
import shutil
from pathlib import Path
from typing import TypeAlias

from ppe_framework.base.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path is {path!r}, but must be a file's name.")
    return Path(os.path.expanduser(path))


def write_atomically(path: PathLike, content: bytes | memoryview) -> None:
    """Whenever the process ends, `path` holds either what it held before or all of `content`."""
    target = Path(os.path.realpath(as_path(path)))  # a link stays a link
    draft = target.parent / f".ppe-{secrets.token_hex(8)}.tmp"
    try:
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise InputError(f"Can't write {path}: it is read-only, or not a regular file.")
        file = draft.open("xb")
        try:
            with file:
                if target.exists():
                    shutil.copymode(target, draft)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        hint = "" if os.path.isdir(target.parent) else f" Create the folder {target.parent} first."
        raise InputError(f"Can't write {path}: {error.strerror or error}.{hint}") from error
