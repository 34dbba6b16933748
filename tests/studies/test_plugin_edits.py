"""A study is not resumed once the code of one of its plugins has changed."""

import importlib

from ppe_framework.studies.entrants import Trial
from ppe_framework.studies.fingerprint import fingerprint
from tests import cases

SOURCE = """
class Mine:
    def estimate(self, job):
        return job.closed_form(job.fit(), meaning="both")
"""


def test_an_edit_anywhere_in_the_package_changes_the_fingerprint(tmp_path, monkeypatch):
    (package := tmp_path / "edited_plugin").mkdir()
    (package / "__init__.py").write_text(SOURCE)
    (package / "moves.py").write_text("STEP = 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    entrants = {"mine": importlib.import_module("edited_plugin").Mine()}
    trial = Trial({"": cases.exact_line()}, entrants, 100, 1)
    before = fingerprint(trial)
    assert fingerprint(trial) == before
    (package / "moves.py").write_text("STEP = 3\n")
    assert fingerprint(trial)["estimators['mine']"] != before["estimators['mine']"]
