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
    """Seconds, the largest process's peak memory, and the table."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "study.toml")
        file.write_text(STUDY.format(estimators=estimators, data=DATA.resolve(), repeats=repeats))
        command = [sys.executable, "-m", "ppe_framework", "run", file, *options]
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        assert status == 0, "the study failed"
        return seconds, usage.ru_maxrss, Path(folder, "study-results", "coverage.csv").read_text()


def ratios(seconds=60):
    """Yields `(label, ratio)`."""
    repeats = 100
    while (one := run(BOTH, repeats, "--workers=1"))[0] < seconds:
        repeats = int(repeats * 1.5 * seconds / one[0])
    two = run(BOTH, repeats, "--workers=2")
    assert one[2] == two[2], "the tables differ"
    yield f"Coverage, {repeats:,} repeats: time on one worker over two", one[0] / two[0]
    repeats = int(seconds * 1000 / 60)
    for where, options in {"serial": (), "two workers": ("--workers=2",)}.items():
        small, large = (run(CHEAP, count, *options)[1] for count in (repeats, 10 * repeats))
        yield f"Coverage, {where}: memory at ten times {repeats:,} repeats", large / small


if __name__ == "__main__":
    for label, ratio in ratios(*map(float, sys.argv[1:])):
        print(f"{label}: {ratio:.2f}")
