"""Which columns of a table a formula means. The rules are in docs/command-line.md."""

from collections.abc import Collection, Iterable

from ppe_framework.base.errors import InputError
from ppe_framework.models.formulas import Formula
from ppe_framework.tables import Table


def assign(
    table: Table,
    formula: Formula,
    x: str | int | None,
    y: str | int | None,
    taken: Collection[str],
    parameters: Collection[str],
) -> tuple[dict[str, str], str]:
    """The column for each data name of `formula`, and the column of y.

    `taken` are the columns of the noise. `parameters` are names that the user has given a start,
    bound, prior or fixed value, and which are therefore not data.
    """
    formula = formula.with_columns(name for name in table.names if name in ("pi", "π"))
    if y is None and formula.response not in (None, "y"):
        is_pair = len(table.names) <= 2 + bool(table.index)
        y = _lookup(table, formula.response) if is_pair else formula.response
    response = None if y is None else table.find(y)
    matches = {
        name: column
        for name in formula.parameters
        if name not in parameters and (column := _lookup(table, name))
    }
    inputs = {name: column for name, column in matches.items() if column == name}
    predictor = default_predictor(table, response) if x is None else table.find(x)
    for name in formula.data:
        is_variable = name == "x" or f"`{name}`" not in formula.text  # or the t of "f(t) = ..."
        own = None if name == "x" else _lookup(table, name)
        inputs[name] = (own or predictor) if is_variable else table.find(name)
    loose = {n: c for n, c in matches.items() if n not in inputs and c not in (*taken, response)}
    if not inputs or (x is not None and predictor not in inputs.values()):
        likely = [name for name, column in loose.items() if column == predictor]
        if not likely and not inputs and len(loose) == 1:
            likely = [name for name in loose if len(name) > 1]
        inputs |= {name: loose.pop(name) for name in likely[:1]}
    response = response or default_response(table, inputs.values(), taken)
    for name, column in inputs.items():
        if column == response or (column in taken and name != "x"):
            role = "y" if column == response else "the noise"
            raise InputError(
                f"The formula's {name!r} is the column {column!r}, which is also {role}. Choose "
                f"the columns, or if {name} is a parameter, give it a start or another name."
            )
    for name, column in loose.items():
        if len(name) > 1 and column not in (response, *inputs.values()):
            raise InputError(
                f"The formula's {name!r} could be a parameter or the column {column!r}. For the "
                f"column, write `{column}`. For a parameter, give it a start."
            )
    return inputs, response


def default_predictor(table: Table, response: str | None) -> str:
    """The column called x, or else the first that is neither y nor row labels."""
    others = (n for n in table.names if n not in (response or _lookup(table, "y"), table.index))
    return _lookup(table, "x") or next(others, table.names[0])


def default_response(table: Table, inputs: Iterable[str], taken: Collection[str]) -> str:
    """The column called y, or else the second; in a table of two, the one that is not in use."""
    used = {*inputs, *taken}
    names = [name for name in table.names if name != table.index or name in used]
    second = names[1:2] if len(names) > 2 else names[::-1]
    for column in (_lookup(table, "y"), *second):
        if column and column not in used:
            return column
    listed = ", ".join(repr(name) for name in table.names if name in used)
    raise InputError(
        f"{table.source}: it is not clear which column is y, since the model or the noise uses "
        f"{listed}. Give y's column. If one of these is a parameter's name, give it a start."
    )


def refuse_doubtful_index(table: Table) -> None:
    """Whole numbers that don't count the rows may be wavelengths as well as a filtered index."""
    if table.index and table.holds_numbers(table.index):
        labels = sorted(table.numbers([1], drop_missing=True).values[table.index])
        if labels[0] not in (0, 1) or labels[-1] - labels[0] >= len(table):
            raise InputError(f"{table.source}: column 1 could be x or row labels. Give x's column.")


def _lookup(table: Table, name: str | None) -> str | None:
    try:
        return table.find(name or "")
    except InputError:
        return None
