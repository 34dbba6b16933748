import json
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
def table(tmp_path):
    def write(header, *columns):
        rows = (",".join(map(str, row)) for row in zip(*columns, strict=True))
        Path(tmp_path, "data.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
        return "data.csv"

    return write
