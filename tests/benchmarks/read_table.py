"""The time of read_table on a million rows, as a ratio to pandas.read_csv. The target is 2.

pandas is told each file's delimiter, decimal mark and title lines; read_table is told nothing.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ppe_framework.tables import read_table

ROWS = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000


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
    middle = plain.index("\n", len(plain) // 2) + 1
    for name, line in [("a gap", "1,,2"), ("an empty row", ""), ("a typo", "1,2.o,3")]:
        yield name, f"{plain[:middle]}{line}\n{plain[middle:]}", {"low_memory": name != "a typo"}


def cpu_seconds(read):
    start = time.process_time()
    read()
    return time.process_time() - start


def main():
    print(f"{'file':24}{'read_table':>12}{'read_csv':>10}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, text, options in cases():
            path.write_bytes(text.encode())
            readers = partial(read_table, path), partial(pd.read_csv, path, **options)
            ours, peer = np.min([[cpu_seconds(read) for read in readers] for _ in range(3)], axis=0)
            print(f"{name:24}{ours:11.3f}s{peer:9.3f}s{ours / peer:7.2f}", flush=True)


if __name__ == "__main__":
    main()
