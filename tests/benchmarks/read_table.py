"""read_table on a million rows over pandas.read_csv (target 2), and a whole `ppe fit` over
importing scipy.optimize and pandas (target 1.2), in CPU time.

pandas is told each file's delimiter, decimal mark and title lines; read_table is told nothing.
"""

import os
import resource
import subprocess
import sys
import tempfile
from csv import QUOTE_NONNUMERIC
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ppe_framework.tables import read_table

ROWS = 1_000_000
PUROMYCIN = Path(__file__).parents[2] / "docs" / "examples" / "puromycin.csv"


def cases():
    """Each case's name, text and options for pandas."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=["x", "y", "sigma"])
    yield "17 digits", frame.to_csv(index=False), {}
    plain = frame.round(5).to_csv(index=False)
    yield "5 decimals", plain, {}
    yield "Windows line ends", plain.replace("\n", "\r\n"), {}
    yield "spaces", plain.replace(",", " "), {"sep": r"\s+"}
    german = "\ufeffL\u00e4nge in \u00b5m\n" + plain.replace(",", ";").replace(".", ",")
    yield "title, decimal commas", german, {"sep": ";", "decimal": ",", "skiprows": 1}
    labelled = frame.round(5).assign(sample=rng.choice(["left", "right"], ROWS))
    yield "a text column", labelled.to_csv(index=False), {}
    yield (
        "quoted labels first",
        labelled.set_index("sample").to_csv(quoting=QUOTE_NONNUMERIC),
        {},
    )
    middle = plain.index("\n", len(plain) // 2) + 1
    for name, line in [("a gap", "1,,2"), ("an empty row", ""), ("a typo", "1,2.o,3")]:
        yield name, f"{plain[:middle]}{line}\n{plain[middle:]}", {"low_memory": name != "a typo"}


def cpu_seconds():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def ratio(ours, peer, repeats=5):
    """Of the best times, taken in turns."""
    times = []
    for work in [ours, peer] * repeats:
        start = cpu_seconds()
        work()
        times.append(cpu_seconds() - start)
    return min(times[::2]) / min(times[1::2])


def start_up():
    with tempfile.TemporaryDirectory() as cache:  # both have bytecode, as installed packages do
        environment = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        run = partial(subprocess.run, env=environment, check=True, capture_output=True)
        fit = ["-m", "ppe_framework", "fit", PUROMYCIN, "--model", "Vm*conc/(K + conc)"]
        imports = ["-c", "import scipy.optimize, pandas"]
        return ratio(partial(run, [sys.executable, *fit]), partial(run, [sys.executable, *imports]))


def ratios():
    """Each measurement's label and ratio."""
    yield "ppe fit on 12 rows, time over importing scipy.optimize and pandas", start_up()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, text, options in cases():
            path.write_bytes(text.encode())
            readers = partial(read_table, path), partial(pd.read_csv, path, **options)
            yield f"A million rows ({name}), time over read_csv's", ratio(*readers)


if __name__ == "__main__":
    for label, value in ratios():
        print(f"{label:70}{value:6.2f}", flush=True)
