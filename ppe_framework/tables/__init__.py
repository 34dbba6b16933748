"""Tables as instruments and spreadsheets write them.

`source` gives a file's text, and `blocks` the tables in it, each with its `layout` and `header`.
`body` parses the rows of the chosen one, which less its `totals` becomes a `Table`.
"""

from ppe_framework.tables.load import list_tables, load_table, read_table
from ppe_framework.tables.table import Numbers, Table

__all__ = ["Numbers", "Table", "list_tables", "load_table", "read_table"]
