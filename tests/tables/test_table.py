"""Finding columns, and taking their numbers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppe_framework.base.errors import InputError
from ppe_framework.tables import load_table, read_table


@pytest.mark.parametrize(
    ("names", "column", "expected"),
    [
        ("Time (s),y,z", " TIME ", "Time"),
        ("Time (s),y,z", "time (S)", "Time"),
        ("Time (s),y,z", "time[s]", "Time"),
        ("x,y,z", 2, "y"),
        ("x,y,z", "3", "z"),
        ("t,T,z", "T", "T"),
        ("t,T,z", "t", "t"),
        ("T (K),T (°C),z", "t (k)", "T (K)"),
        ("x,y,y", 3, "y_3"),
        ("x,y,7001", "7001", "7001"),
        ("x,y,2", 2, "y"),
        ("x,y,2", "#3", "2"),
    ],
)
def test_find(write, names, column, expected):
    assert load_table(write(names + "\n1.5,2.5,3.5\n")).find(column) == expected


@pytest.mark.parametrize(
    ("names", "column", "message"),
    [
        ("time,signal,z", "singal", "Did you mean 'signal'"),
        ("x,y,z", 0, "from 1 to 3"),
        ("x,y,z", "4", "from 1 to 3"),
        ("x,y,y", "y", "'#2' for 'y_2' or '#3' for 'y_3'"),
        ("ab,AB,z", "Ab", "ambiguous"),
        ("T (K),T (°C),z", "T", "ambiguous"),
        ("x,y,2", "2", "'#2' for 'y' or '#3' for '2'"),
    ],
)
def test_find_refuses(write, names, column, message):
    with pytest.raises(InputError, match=message):
        load_table(write(names + "\n1.5,2.5,3.5\n")).find(column)


def test_only_columns_in_use_are_checked(write):
    path = write("x,y,u,note\n1,2,0.1,007\n2,3,o.1,b\n3,4,,NA\n4,5,0.2,c\n")
    table = load_table(path)
    assert table.numbers(["X", 2]).values["y"].tolist() == [2, 3, 4, 5]
    with pytest.raises(InputError, match=r"line 3, column 'u': 'o.1'.*2 of the 4.*--drop-missing"):
        table.numbers(["x", "u"])
    with pytest.raises(InputError, match="No row is left"):
        load_table(write("x,note\n1,a\n2,b\n")).numbers(["note"], drop_missing=True)


def test_frame_keeps_text_and_every_row(write):
    path = write("x;y;note\n1;0,5;a\n2;o,1;NA\n;1,5;007\n")
    frame = read_table(path)
    np.testing.assert_array_equal(frame["x"], [1, 2, np.nan])
    assert frame["y"].tolist() == [0.5, "o,1", 1.5]
    assert frame["note"].tolist() == ["a", "NA", "007"]
    frame = read_table(path, columns=["y"], drop_missing=True)
    assert (frame.to_dict("list"), frame.attrs["dropped"]) == ({"y": [0.5, 1.5]}, 1)


def column_file(write, cells):
    return write("x;y\n" + "".join(f"{row};{cell}\n" for row, cell in enumerate(cells)))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["1\u00a0234,5", "\u22122,5"], [1234.5, -2.5]),
        (["1,234"] * 300 + ["2,5"], [1.234] * 300 + [2.5]),
        (["1.234"] * 300 + ["2,5"], [1234] * 300 + [2.5]),
        (["\uff11\uff0e\uff15", "\uff0d\uff12"], [1.5, -2]),
        (["1.5D+02", "0.00000000000000000001234"], [150, 1.234e-20]),
    ],
)
def test_a_column_settles_its_decimal_mark(write, cells, values):
    assert read_table(column_file(write, cells))["y"].tolist() == values


@pytest.mark.parametrize(
    "cells", [["7", "1,234"], ["998", "1.002"], ["2.5", "1,234", "2,5"], ["7", "1,000"] * 200]
)
def test_two_readings_are_refused(write, cells):
    path = column_file(write, cells)
    with pytest.raises(InputError, match=rf"line 3, column 'y': '{cells[1]}'.*--decimal"):
        read_table(path)
    with pytest.raises(InputError, match="--decimal"):
        load_table(path).numbers(["y"], drop_missing=True)
    assert load_table(path).numbers(["x"]).dropped == 0


def test_decimal_settles_it(write):
    path = column_file(write, ["7", "1,234"])
    assert read_table(path, decimal=",")["y"].tolist() == [7, 1.234]
    assert read_table(path, decimal=".")["y"].tolist() == [7, 1234]


def test_points_beside_decimal_commas_are_in_doubt(write):
    with pytest.raises(InputError, match=r"could be 1\.234 or 1234"):
        read_table(write("x\ty\n0,5\t1.234\n1,5\t2.345\n"))


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "data.csv"


FINITE = st.floats(allow_nan=False, allow_infinity=False)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(FINITE, FINITE), min_size=1, max_size=6), st.sampled_from(",;\t "))
def test_every_float_comes_back_exactly(scratch, rows, delimiter):
    scratch.write_text("".join(f"{a!r}{delimiter}{b!r}\n" for a, b in rows))
    assert read_table(scratch).to_numpy().tolist() == [list(row) for row in rows]


ODD = {"7": 7, '"3.5"': 3.5, " 4 ": 4, "9" * 25: 1e25, "+.5": 0.5, "1d+2": 100, "\u22122": -2}
ODD |= dict.fromkeys(["n/a", "1e", "True", "inf", "1_0", "0x1", "#N/A", '"', "1.5.2", "1d5"])


@pytest.mark.parametrize("delimiter", ",;\t ")
@pytest.mark.parametrize("above", [3, 300])
@pytest.mark.parametrize("cell", ODD)
def test_an_odd_cell_is_its_number_or_a_gap(write, cell, above, delimiter):
    cells = [*["1.25"] * above, cell, "2.5", "2.5"]
    path = write("".join(f"{row}{delimiter}{text}\n" for row, text in enumerate(cells)))
    found = read_table(path, columns=[2], drop_missing=True)["column2"].tolist()
    assert found == [*[1.25] * above, *filter(None, [ODD[cell]]), 2.5, 2.5]


def test_durations_are_seconds(write):
    frame = read_table(write("t\ty\n0:04:22\t1\n0:59:00.5\t3\n26:00:00\t2\n"), columns=["t"])
    assert (frame["t"].tolist(), frame.attrs["units"]) == ([262, 3540.5, 93600], ["s"])
    with pytest.raises(InputError, match=r"line 3.*midnight"):
        read_table(write("t,y\n23:59:00,1\n00:01:00,2\n"), columns=["t"])
    with pytest.raises(InputError, match="hours or minutes"):
        read_table(write("t,y\n4:22,1\n5:22,2\n"), columns=["t"])
