import os

import pytest
from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "Agg"

# The same examples on every run, and no verdict that depends on the machine's load.
settings.register_profile(
    "repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")


@pytest.fixture
def registered(monkeypatch):
    """An outsider's noise has a name, for one test alone."""
    from ppe_framework.base import registry
    from tests.uses.families import WideningSecant

    own = registry.installed.__wrapped__()
    monkeypatch.setattr(registry, "installed", lambda: own)
    monkeypatch.setattr(WideningSecant, "_registered_as", "", raising=False)
    registry.register("widening_secant", WideningSecant, kind="noise")
