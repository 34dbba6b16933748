import os

from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "Agg"

# The same examples on every run, and no verdict that depends on the machine's load.
settings.register_profile(
    "repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")
