"""A coverage study's gain from two workers, and its memory at ten times the repeats.

python tests/benchmarks/studies.py [SECONDS]. The study is sized to take SECONDS (60) or more on one
worker. The targets are a gain of 1.6, on two idle cores, and flat memory. Each run is a whole
`ppe run`, with its start-up, checkpoint and report.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DATA = Path(__file__).parents[2] / "docs" / "examples" / "puromycin.csv"
STUDY = """model = "Vm*conc/(K + conc)"
seed = 1
estimators = {estimators}
data.file = '{data}'
start = {{ Vm = 200, K = 0.1 }}
coverage = {{ repeats = {repeats}, truth = {{ Vm = 212.7, K = 0.064, noise.sigma = 11 }} }}
"""
BOTH, CHEAP = '["linear", "imh"]', '[{ name = "linear", starts = 1 }]'


def run(estimators, repeats, *options):
    """Seconds, the largest process's peak memory in MB, and the table."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "study.toml")
        file.write_text(STUDY.format(estimators=estimators, data=DATA.resolve(), repeats=repeats))
        command = [sys.executable, "-m", "ppe_framework", "run", file, *options]
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        assert status == 0, "the study failed"
        megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        return seconds, megabytes, Path(folder, "study-results", "coverage.csv").read_text()


def speed(least):
    repeats = 100
    while (one := run(BOTH, repeats, "--workers=1"))[0] < least:
        repeats = int(repeats * 1.5 * least / one[0])
    two = run(BOTH, repeats, "--workers=2")
    assert one[2] == two[2], "the tables differ"
    print(f"{repeats:,} repeats: one worker {one[0]:.1f} s, two {two[0]:.1f} s")
    print(f"gain {one[0] / two[0]:.2f} (target 1.6)")


def memory(repeats):
    for options in ((), ("--workers=2",)):
        small, large = (run(CHEAP, count, *options)[1] for count in (repeats, 10 * repeats))
        print(
            f"{' '.join(options) or 'serial'}: {small:.0f} MB at {repeats:,} repeats, "
            f"{large:.0f} MB at ten times as many, ratio {large / small:.2f}"
        )


if __name__ == "__main__":
    seconds = float(sys.argv[1]) if sys.argv[1:] else 60
    speed(seconds)
    memory(int(seconds * 1000 / 60))
