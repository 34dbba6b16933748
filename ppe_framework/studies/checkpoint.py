"""Finished tasks, kept as JSON in SQLite: a write is whole or absent, and reading runs no code."""

import json
import os
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ppe_framework.base.errors import InputError
from ppe_framework.base.files import PathLike, as_path

FILE = "checkpoint.sqlite"
SCHEMA = """
CREATE TABLE IF NOT EXISTS study (part TEXT PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS tasks (number INTEGER PRIMARY KEY, record TEXT);
"""

Folder = PathLike | None


class Occupied(InputError):
    """A folder holds something other than this study."""


class Checkpoint:
    def __init__(self, folder: Path | None, database: sqlite3.Connection) -> None:
        self.folder, self._database = folder, database

    def seed(self, given: int | None) -> int:
        """A study without a seed draws one, and keeps it when it resumes."""
        drawn = int(self._identity().get("drawn seed", secrets.randbelow(2**31)))
        return drawn if given is None else given

    def claim(self, identity: Mapping[str, str], seed: int) -> None:
        """Make the folder this study's, unless it is another's."""
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            if not (held := self._identity()):
                held = {**identity, "drawn seed": str(seed)}
                self._database.executemany("INSERT INTO study VALUES (?, ?)", held.items())
        if changed := [part for part in identity if held.get(part) != identity[part]]:
            raise Occupied(
                f"{self.folder} holds another study. What differs: {', '.join(changed)}. Choose "
                "another folder, or delete that one."
            )

    def keep(self, records: Iterable[tuple[int, Any]]) -> None:
        rows = [(number, json.dumps(record)) for number, record in records]
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO tasks VALUES (?, ?)", rows)

    def records(self) -> Iterator[tuple[int, Any]]:
        """In the tasks' order, whatever the order in which they finished."""
        rows = self._database.execute("SELECT * FROM tasks ORDER BY number")
        return ((number, json.loads(record)) for number, record in rows)

    def __len__(self) -> int:
        return self._database.execute("SELECT count(*) FROM tasks").fetchone()[0]

    def __contains__(self, number: int) -> bool:
        query = "SELECT 1 FROM tasks WHERE number = ?"
        return bool(self._database.execute(query, (number,)).fetchone())

    def _identity(self) -> dict[str, str]:
        return dict(self._database.execute("SELECT * FROM study"))


@contextmanager
def open_checkpoint(folder: Folder) -> Iterator[Checkpoint]:
    """The checkpoint in `folder`, which is made if need be. With None, a temporary one."""
    path = None if folder is None else as_path(folder)
    if path is not None:
        try:
            path.mkdir(parents=True, exist_ok=True)
            names = [name for name in os.listdir(path) if not name.startswith(".")]
        except OSError as error:
            raise InputError(f"{path} can't be a study's folder: {error.strerror}.") from error
        if names and FILE not in names:
            raise Occupied(f"{path} holds other files, such as {names[0]}. Choose a new folder.")
    try:
        with closing(sqlite3.connect("" if path is None else path / FILE, timeout=60)) as database:
            database.executescript(SCHEMA)
            yield Checkpoint(path, database)
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{(path or Path()) / FILE} can't be used: {error}. If it is damaged, choose another "
            "folder or delete this one."
        ) from error
