"""What `ppe new-plugin` writes for each kind passes that kind's checks."""

import importlib

import pytest

from ppe_framework.base.descriptors import KINDS
from ppe_framework.base.registry import Plugin, installed
from ppe_framework.testing.runner import run_rules
from tests.cli.conftest import ppe  # noqa: F401

QUICK = {"estimator": {"draws": 800}, "noise": {"samplers": []}, "prior": {"samplers": []}}


@pytest.mark.parametrize("kind", KINDS)
def test_the_template_conforms(kind, request, tmp_path, monkeypatch):
    assert request.getfixturevalue("ppe")("new-plugin", f"my-{kind}", "--kind", kind).status == 0
    monkeypatch.syspath_prepend(tmp_path / f"ppe-my-{kind}")
    [offer] = importlib.import_module(f"ppe_my_{kind}").ppe_plugins()
    assert (offer.name, offer.kind) == (f"my-{kind}", kind)
    plugin = Plugin(name=offer.name, kind=kind, provider="", version="", target=offer.target)
    monkeypatch.setattr(installed(), "plugins", [*installed().plugins, plugin])
    report = run_rules(kind, offer.name, **QUICK.get(kind, {}))
    assert "passed" in {outcome.status for outcome in report}
