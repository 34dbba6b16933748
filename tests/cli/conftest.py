import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from ppe_framework.cli import main


def refuse_constant(word):
    raise AssertionError(f"{word} is not JSON")


@pytest.fixture
def ppe(capsys, tmp_path, monkeypatch):
    """Run the command in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PPE_TRACEBACK", raising=False)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        parse = lambda: json.loads(out, parse_constant=refuse_constant)  # noqa: E731
        return SimpleNamespace(status=stop.value.code, out=out, err=err, json=parse)

    return run


@pytest.fixture
def install(tmp_path):
    """Make each module a plugin, for a new process that has the returned environment."""

    def write(modules):
        for name, source in modules.items():
            (tmp_path / f"{name}.py").write_text(source)
            (info := tmp_path / f"{name}-2.0.dist-info").mkdir()
            (info / "METADATA").write_text(f"Name: {name}\nVersion: 2.0\n")
            (info / "entry_points.txt").write_text(f"[ppe_framework]\n{name} = {name}\n")
        return os.environ | {"PYTHONPATH": str(tmp_path)}

    return write


@pytest.fixture
def table(tmp_path):
    def write(header, *columns):
        rows = (",".join(map(str, row)) for row in zip(*columns, strict=True))
        Path(tmp_path, "data.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
        return "data.csv"

    return write
