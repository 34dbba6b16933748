"""Tables as instruments and spreadsheets write them.

`source` gives a file's text, `settings` empties what stands around the data, and `blocks` finds the
tables, each with its layout (from `records`) and `header`. `body` parses the rows of the chosen
one, which less its totals becomes a `Table`.
"""

from ppe_framework.tables.load import list_tables, load_table, read_table
from ppe_framework.tables.table import Numbers, Table

__all__ = ["Numbers", "Table", "list_tables", "load_table", "read_table"]
