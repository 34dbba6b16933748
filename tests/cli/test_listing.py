import json
import subprocess
import sys

HOOK = """
from ppe_framework.plugin import Descriptor, hookimpl

@hookimpl
def ppe_plugins():
    return [Descriptor(name={!r}, kind="estimator", summary="[red]", api={}, target="heavy.a:A")]
"""
BASE = "from dataclasses import *\n@dataclass(frozen=True)\nclass Base:\n  tol: float = 1"
HEAVY = """
from dataclasses import dataclass
from .base import Base

@dataclass(frozen=True, kw_only=True)
class A(Base):
    steps: int = 10
"""


def test_plugins_in_every_state_are_listed_with_their_options(tmp_path, install):
    files = {
        "heavy/__init__.py": "print('noise')",
        "heavy/base.py": BASE,
        "heavy/a.py": HEAVY,
    }
    modules = {"good": HOOK.format("mine", 1), "old": HOOK.format("dated", 0)}
    modules |= {"twin": HOOK.format("linear", 1), "broken": "1 / 0"}
    modules["late"] = HOOK.format("late", 1).replace("heavy.a", "absent")
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    environment = install(modules)
    done = subprocess.run(
        [sys.executable, "-m", "ppe_framework", "list", "--json"],
        env=environment,
        capture_output=True,
    )
    rows = {row["provider"]: row for row in json.loads(done.stdout)}
    assert (rows["good"]["state"], rows["good"]["version"]) == ("ready", "2.0")
    assert rows["good"]["options"] == ["tol=1", "steps=10"]
    assert "API version 0" in rows["old"]["fault"]
    assert "'twin:linear'" in rows["twin"]["fault"]
    assert "ZeroDivisionError" in rows["broken"]["fault"]
    assert rows["late"]["state"] == "unusable" and "failed to import" in rows["late"]["fault"]


def test_one_kind_as_text(ppe):
    done = ppe("list", "priors")
    assert "lognorm" in done.out and "s, loc=0, scale=1" in done.out and "linear" not in done.out
    assert ppe("list", "prio").status == 2
