"""The check of the import rules tells a violation from a lawful import."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parent.parent / ".ci" / "check_imports.py"
CORE = "ppe_framework/numerics.py"
BUNDLED = "plugins/bundled/ppe_one/__init__.py"
SEPARATE = "plugins/ppe-far/ppe_far/__init__.py"


@pytest.mark.parametrize(
    ("file", "source", "allowed"),
    [
        (CORE, "from ppe_framework.estimate import estimate", True),
        (CORE, "import ppe_one", False),
        (CORE, "def late(): from ppe_far.inner import thing", False),
        (CORE, "importlib.import_module('ppe_one')", False),
        (BUNDLED, "import ppe_two, ppe_framework.noise; from . import inner", True),
        (BUNDLED, "import ppe_far", False),
        (SEPARATE, "from ppe_far.inner import thing", True),
        (SEPARATE, "from ppe_framework import Problem, estimate, plugin", True),
        (SEPARATE, "from ppe_framework.plugin import hookimpl", True),
        (SEPARATE, "from ppe_one import thing", False),
        (SEPARATE, "from ppe_framework import numerics", False),
        (SEPARATE, "from ppe_framework.estimate import helper", False),
        (SEPARATE, "import ppe_framework as ppe; ppe.numerics.helper()", False),
    ],
)
def test_verdict(tmp_path, file, source, allowed):
    files = {
        **dict.fromkeys([CORE, BUNDLED, SEPARATE, "plugins/bundled/ppe_two/__init__.py"], ""),
        "ppe_framework/__init__.py": "__all__ = ['Problem', 'estimate']",
        "ppe_framework/estimate.py": "",
        file: source,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    done = subprocess.run([sys.executable, CHECK, tmp_path], capture_output=True, text=True)
    assert done.returncode == (0 if allowed else 1), done.stderr
    assert (f"{file}:1:" in done.stdout) != allowed
