"""Finished tasks, kept as JSON in SQLite: a write is whole or absent, and reading runs no code."""

import json
import os
import secrets
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ppe_framework.base.errors import InputError
from ppe_framework.base.files import PathLike, as_path

FILE = "checkpoint.sqlite"
SCHEMA = """
CREATE TABLE IF NOT EXISTS study (part TEXT PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS tasks (label TEXT, number INTEGER, record TEXT, UNIQUE (label, number));
"""


class Occupied(InputError):
    """A folder holds something other than this run."""


@dataclass
class Checkpoint:
    """Numbered records under labels, such as a study's estimators, which can come and go."""

    folder: Path | None
    database: sqlite3.Connection

    def seed(self, given: int | None) -> int:
        """A run without a seed draws one, and keeps it when it resumes."""
        row = self.database.execute("SELECT value FROM study WHERE part = 'drawn'").fetchone()
        return given if given is not None else int(row[0]) if row else secrets.randbelow(2**31)

    def claim(self, identity: Mapping[str, str], seed: int, kind: str = "study") -> None:
        """Make the folder this run's, unless it knows any of its parts otherwise."""
        with self.database:
            rows = [*identity.items(), ("drawn", str(seed))]
            self.database.executemany("INSERT OR IGNORE INTO study VALUES (?, ?)", rows)
            held = dict(self.database.execute("SELECT * FROM study"))
            if changed := [part for part in identity if held[part] != identity[part]]:
                raise self.occupied(kind, changed)

    def occupied(self, kind: str, changed: Iterable[str]) -> Occupied:
        return Occupied(
            f"{self.folder} holds another {kind}. What differs: {', '.join(changed)}. "
            "Choose another folder, or delete that one."
        )

    def hold(self) -> None:
        """Have it to this run alone, and write without waiting for the disk, which can take longer
        than a call of the model. A power cut may then lose the last records, but damages none.
        """
        for setting in ("locking_mode = EXCLUSIVE", "journal_mode = WAL", "synchronous = NORMAL"):
            self.database.execute(f"PRAGMA {setting}")

    def keep(self, records: Iterable[tuple[str, int, Any]]) -> None:
        rows = [(label, number, json.dumps(record)) for label, number, record in records]
        with self.database:
            self.database.executemany("INSERT OR REPLACE INTO tasks VALUES (?, ?, ?)", rows)

    def forget(self, label: str) -> None:
        with self.database:
            self.database.execute("DELETE FROM tasks WHERE label = ?", (label,))

    def records(self, label: str, first: int = 0, last: int = 2**62) -> Iterator[Any]:
        """In the order of their numbers, whatever the order in which they finished."""
        query = "SELECT * FROM tasks WHERE label = ? AND number BETWEEN ? AND ? ORDER BY number"
        return (json.loads(row[2]) for row in self.database.execute(query, (label, first, last)))


@contextmanager
def open_checkpoint(folder: PathLike | None) -> Iterator[Checkpoint]:
    """The checkpoint in `folder`, which is made if need be. With None, a temporary one."""
    path = None if folder is None else as_path(folder)
    if path is not None:
        try:
            path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path).close()  # SQLite would call it damaged
            names = [name for name in os.listdir(path) if not name.startswith(".")]
        except OSError as error:
            raise InputError(
                f"{path} can't hold a checkpoint: {error.strerror}. Make room on its disk, or "
                "choose one that you can write to, with checkpoint=, --checkpoint or --out."
            ) from error
        if names and FILE not in names:
            raise Occupied(f"{path} holds other files, such as {names[0]}. Choose a new folder.")
    try:
        with closing(sqlite3.connect("" if path is None else path / FILE, timeout=60)) as database:
            database.executescript(SCHEMA)
            yield Checkpoint(path, database)
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # without the extended part
        remedy = (
            "It is damaged: choose another folder, or delete this one."
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
            else "The finished tasks are kept. See that the disk has room and that no other run "
            "is using the folder, and run it again to resume."
        )
        raise InputError(f"{(path or Path()) / FILE} can't be used: {error}. {remedy}") from error
