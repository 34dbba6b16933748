"""Tables as instruments and spreadsheets write them.

A file passes through `source` (bytes), `records` (rows of cells), `layout` (the delimiter),
`header` (names, units and the first row) and `body` or `fast` (columns), and becomes a `Table`.
"""

from ppe_framework.tables.load import load_table, read_table
from ppe_framework.tables.table import Numbers, Table

__all__ = ["Numbers", "Table", "load_table", "read_table"]
