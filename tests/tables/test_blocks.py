"""Totals and further tables are not data."""

import pytest

from ppe_framework import CheckWarning, InputError, list_tables, read_table
from ppe_framework.tables import load_table

X = [1, 2, 3, 4, 5, 6, 7, 8]
Y = [2.25, 3.5, 6.75, 8, 10.5, 11.25, 14.5, 16.25]  # their sum is 73
PLAIN = "x,y\n" + "".join(f"{x},{y}\n" for x, y in zip(X, Y, strict=True))
LABELLED = "id,x,y\n" + "".join(f"s{x},{x},{y}\n" for x, y in zip(X, Y, strict=True))
pytestmark = pytest.mark.parametrize("sign", ",;\t")


@pytest.mark.parametrize(
    "text",
    [
        LABELLED + "Total,36,73\n",
        LABELLED + "\nGrand total:,,73\n",
        LABELLED + "--------\nAll,36,73.0\n",
        LABELLED + "Mean,4.5,9.1\nSD,2.4,5.0\nn,8,8\n",
        LABELLED + "Summe,36,73\nMittelwert,4.5,9.125\n",
        LABELLED.replace("s1,", "Total,36,73\ns1,"),
        LABELLED.replace("s5,", "A Total,10,20.5\ns5,") + "B Total,26,52.5\nTotal,36,73\n",
        PLAIN + "Total,73\n",
        PLAIN + "36,73\n",
        PLAIN + ",73\n",
        PLAIN + "36,73.01\n4.5,9.125\n",
        PLAIN + "4.5,9.125\n2.45,5.0\n",
    ],
)
def test_totals_are_left_out_and_said_so(write, text, sign):
    with pytest.warns(CheckWarning, match="left out the totals on line"):
        frame = read_table(write(text.replace(",", sign)))
    assert (frame["x"].tolist(), frame["y"].tolist()) == (X, Y)


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1,2\n2,4\n3,6\n",
        "x,y\n0,0\n1,2\n2,4\n3,6\n",
        "x,y\n" + "".join(f"{2**k},{3 * 2**k}\n" for k in range(14)),
        "x,y,u\n-1,3.1,1\n1,7.2,1\n-1,2.9,1\n1,6.9,1\n0,5.1,1\n",
        LABELLED + "Total protein,9,18\n",
        LABELLED + "Max,9,18\n",
        LABELLED.replace("s2", "total") + "total,9,18\n",
        PLAIN.replace("5,10.5", "\n5,10.5"),
    ],
)
def test_rows_that_only_resemble_totals_are_data(write, text, sign):
    table = load_table(write(text.replace(",", sign)))
    assert (len(table), table.left_out) == (len(text.replace("\n\n", "\n").splitlines()) - 1, [])


def test_totals_replaces_the_guess(write, sign):
    path = write((PLAIN + "36,73\n").replace(",", sign))
    assert [len(read_table(path, totals=count)) for count in (0, 1, 2)] == [9, 8, 7]


@pytest.mark.parametrize(
    "second",
    [
        "\nx,y\n1,5\n2,7\n4,8\n",
        "x,y\n1,5\n2,7\n4,8\n",
        "\nRun 2\n1.5,5\n2,7\n4,8\n",
        "Ch 1,Ch 2,Ch 3\n1,5,0\n2,7,0\n4,8,0\n",
        "\n1,5,0\n2,7,0\n4,8,0\n",
    ],
)
def test_a_second_table_is_refused_listed_and_chosen(write, second, sign):
    path = write((PLAIN + second).replace(",", sign))
    with pytest.raises(InputError, match=r"(?s)2 table.*--table.*1: lines 2 to 9 \(x, y\)"):
        read_table(path, columns=[1, 2], drop_missing=True)
    assert list(list_tables(path)) == [1, 2]
    assert read_table(path, table=1)["y"].tolist() == Y
    assert read_table(path, table=2).iloc[:, 1].tolist() == [5, 7, 8]
    with pytest.raises(InputError, match="2 table"):
        read_table(path, table=3)


@pytest.mark.parametrize("header", [None, 1])
@pytest.mark.parametrize("end", ["\nResults\n,1,2\nA,7.5,3\n", "\nslope,offset\n2,0.1\n"])
def test_a_small_table_of_results_is_left_out_and_said_so(write, end, header, sign):
    with pytest.warns(CheckWarning, match="left out another table"):
        frame = read_table(write((PLAIN + end).replace(",", sign)), header=header)
    assert frame.to_dict("list") == {"x": X, "y": Y}


@pytest.mark.parametrize("text", [PLAIN, LABELLED])
def test_settings_are_no_table(write, text, sign):
    table = load_table(write(("Key,Value\nGain,3\nSlit,2\nRate,5\n\n" + text).replace(",", sign)))
    assert (table.numbers(["y"]).values["y"].tolist(), table.left_out) == (Y, [])
