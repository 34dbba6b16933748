"""One table, written in many ways."""

import numpy as np
import pytest

from ppe_framework.base.errors import InputError
from ppe_framework.tables import load_table, read_table

ROWS = "0.5,10.25\n1.5,-2\n2.5,3e-4\n"
VALUES = [[0.5, 10.25], [1.5, -2], [2.5, 3e-4]]
DIALECTS = {
    "comma": lambda text: text,
    "semicolon": lambda text: text.replace(",", ";"),
    "tab": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "   "),
    "padded": lambda text: text.replace(",", " , "),
    "comma and tab": lambda text: text.replace(",", ",\t"),
    "semicolon, decimal comma": lambda text: text.replace(",", ";").replace(".", ","),
    "tab, decimal comma": lambda text: text.replace(",", "\t").replace(".", ","),
    "space, decimal comma": lambda text: text.replace(",", " ").replace(".", ","),
    "closing delimiter": lambda text: text.replace("\n", ",\n"),
    "Windows": lambda text: text.replace("\n", "\r\n"),
    "old Mac": lambda text: text.replace("\n", "\r"),
}
dialects = pytest.mark.parametrize("dialect", DIALECTS.values(), ids=list(DIALECTS))


@dialects
@pytest.mark.parametrize(
    "text",
    [
        "t,y\n" + ROWS,
        " t,y \n" + ROWS.strip(),
        '"t","y"\n' + ROWS,
        "Run 5 of 12\n\nt,y\n\n" + ROWS + "\n,\n\n",
        "Operator,Bob\nSamples,3\nt,y\n" + ROWS,
        "Gain:,3\nOffset:,4\nt,y\n" + ROWS,
        "t,y\n" + ROWS.replace("\n", "\n\t\n \n", 1),
        "2024\nt,y\n" + ROWS,
        "# made today\n# t,y\n" + ROWS,
        "# made today\nt,y\n# first\n" + ROWS.replace("\n", "\n# 7,8\n\n", 1) + "# end\n",
        "t,y\n" + ROWS.replace("25\n", "25 # warm\n"),
        "```csv\nt,y\n" + ROWS + "```\n",
        "t,y\n" + ROWS + "End of data\n",
    ],
)
def test_same_table(write, dialect, text):
    frame = read_table(write(dialect(text)))
    assert list(frame) == ["t", "y"]
    assert frame.to_numpy().tolist() == VALUES
    assert set(frame.dtypes) == {np.dtype("float64")}
    assert frame.attrs["units"] is None


@dialects
@pytest.mark.parametrize(
    ("head", "units"),
    [
        ("t,y\ns,mV\n", ["s", "mV"]),
        ("t,y\n[s],(furlong)\n", ["s", "furlong"]),
        ("t,y\n1/s,nA\n", ["1/s", "nA"]),
        ("t (s),y\n", ["s", None]),
        ("t[s],y(°C)\n", ["s", "°C"]),
        ("# t,y\n# s,kg/m^3\n", ["s", "kg/m^3"]),
    ],
)
def test_units(write, dialect, head, units):
    frame = read_table(write(dialect(head + ROWS)))
    assert (list(frame), frame.attrs["units"]) == (["t", "y"], units)
    assert frame.to_numpy().tolist() == VALUES


@dialects
@pytest.mark.parametrize("head", ["", "Results of the first run\n", "Gain:,3\n", "#1.5,2\n"])
def test_no_header(write, dialect, head):
    frame = read_table(write(dialect(head + ROWS)))
    assert list(frame) == ["column1", "column2"]
    assert frame.to_numpy().tolist() == VALUES


@dialects
@pytest.mark.parametrize("head", ["t,y\n", "A title\nt,y\ns,V\n", ""])
@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize(
    "row", ["1.o,2", "1,2x", ",2", "1,", "1", "n/a,n/a", "1.o,2.o", "#DIV/0!,2", "1,inf", "?,-"]
)
def test_a_damaged_row_is_reported_or_counted(write, dialect, head, place, row):
    rows = ROWS.splitlines()
    rows.insert(place, row)
    table = load_table(write(dialect(head + "\n".join(rows) + "\n")))
    line = head.count("\n") + place + 1
    with pytest.raises(InputError, match=rf"line {line}\b"):
        table.numbers([1, 2])
    values, lines, dropped = table.numbers([1, 2], drop_missing=True)
    assert np.transpose(list(values.values())).tolist() == VALUES
    assert dropped == 1
    assert line not in lines


@dialects
@pytest.mark.parametrize(
    "row", ["oops,2", "1,oops", "OVER,OVER", "bad,bad", "oops", "1,s", "1.o,bad", "n/a,bad"]
)
def test_a_word_in_the_first_row_is_not_a_header(write, dialect, row):
    with pytest.raises(InputError, match=r"line 2\b"):
        load_table(write(dialect(f"t,y\n{row}\n{ROWS}"))).numbers([1, 2])


@dialects
def test_dashes_are_units_under_the_names_and_gaps_elsewhere(write, dialect):
    frame = read_table(write(dialect("t,y\n-,-\n" + ROWS)))
    assert (frame.to_numpy().tolist(), frame.attrs["units"]) == (VALUES, None)
    assert read_table(write(dialect("t,y\ns,-\n" + ROWS))).attrs["units"] == ["s", None]
    for text in ("t,y\ns,V\n-,-\n" + ROWS, "t,y\n" + ROWS + "-,-\n"):
        assert load_table(write(dialect(text))).numbers([1, 2], drop_missing=True).dropped == 1


def test_a_line_that_could_be_names_or_data_is_refused(write):
    path = write("time,450\n" + ROWS)
    with pytest.raises(InputError, match=r"line 1 .*--header"):
        read_table(path)
    assert list(read_table(path, header=1)) == ["time", "450"]
    assert len(read_table(path, header=0)) == 4


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("nm,400,450\n1,0.5,0.6\n2,0.7,0.8\n", ["nm", "400", "450"]),
        (",0,1\n0,0.5,0.6\n1,0.7,0.8\n", ["column1", "0", "1"]),
        ("#,x,y\n1,0.5,0.6\n2,0.7,0.8\n", ["column1", "x", "y"]),
        ("2theta,counts\n1,5\n2,7\n", ["2theta", "counts"]),
        ("x,sin(x),p[0]\n1,2,3\n4,5,6\n", ["x", "sin(x)", "p[0]"]),
        ('"Time\nof day",y\n1,2\n3,4\n', ["Time of day", "y"]),
        ("x\t\ty\tz\n1\t2\t3\n4\t5\t6\n", ["x", "y", "z"]),
        ("Ch 1    Ch 2\n1 2\n3 4\n", ["Ch 1", "Ch 2"]),
        ("x   y\n-------\n1 2\n3 4\n", ["x", "y"]),
        ("note,x,y\nfirst: cold,1,2\nb,3,4\n", ["note", "x", "y"]),
        ("sep=;\nx;y\n1;2\n3;4\n", ["x", "y"]),
        (",,x,y\n,,1,2\n,,3,4\n", ["x", "y"]),
        ("x\n1.5\n2.5\n", ["x"]),
        ("name x\na 1,5\nb 2,5\n", ["name", "x"]),
        ("when,y\n2024-01-01 12:00,1\n2024-01-01 13:00,2\n", ["when", "y"]),
        ("<script>alert(1)</script>,[red]x\n1,2\n3,4\n", ["<script>alert(1)</script>", "[red]x"]),
    ],
)
def test_names(write, text, names):
    frame = read_table(write(text))
    assert (list(frame), len(frame)) == (names, 2)


def test_names_after_the_word_columns(write):
    frame = read_table(write("#gain 1 2\r\n#columns q I dI\r\n1 2 3e-006\r\n4 5 6\r\n"))
    assert frame.to_dict("list") == {"q": [1, 4], "I": [2, 5], "dI": [3e-6, 6]}


def test_settings_above_spaced_names_above_tabs(write):
    text = (
        "Angle:\t90.0\nBath (K):\t300\n\nDelay time (s)    g-1\n1E-06\t0.5\t\t\n2E-06\t0.25\t\t\n"
    )
    frame = read_table(write(text))
    assert frame.to_dict("list") == {"Delay time": [1e-6, 2e-6], "g-1": [0.5, 0.25]}
    assert frame.attrs["units"] == ["s", None]


def test_quoted_export_with_serial_numbers_for_names(write):
    text = '\ufeff"Test: 2"\n""\n"Weg ";"7001 ";"7002 "\n"mm";"kN";"kN"\n"1,5";"-2,25";"4,5E-05"\n'
    frame = read_table(write(text))
    assert frame.to_dict("list") == {"Weg": [1.5], "7001": [-2.25], "7002": [4.5e-5]}
    assert frame.attrs["units"] == ["mm", "kN", "kN"]


def test_commas_as_both_delimiter_and_decimal_mark_are_refused(write):
    for text in ["x,y\n1,5,2,5\n2,5,3,5\n", "x\n1,5\n2,5\n", "x,y\n1,2\n2,5,3\n4,5\n6,7\n"]:
        with pytest.raises(InputError, match="cell"):
            read_table(write(text))
    assert read_table(write("x\n1,5\n2,5\n"), delimiter=";")["x"].tolist() == [1.5, 2.5]


def test_a_gap_between_spaces_does_not_shift_the_columns(write):
    table = load_table(write("x y u\n1 2 0.1\n2   0.1\n3 4 0.1\n"))
    with pytest.raises(InputError, match=r"line 3.*2 cell"):
        table.numbers(["x", "y"])


def test_stray_quotes_swallow_no_rows(write):
    frame = read_table(write('x,y,note\n1,2,same\n2,3,"\n3,4,b\n4,5,"\n5,6,c\n'))
    assert frame["x"].tolist() == [1, 2, 3, 4, 5]


def test_lines_are_counted_through_a_cell_of_several_lines(write):
    table = load_table(write('x,y,note\n1,2,"a\nb"\n\n3,4,c\n'))
    assert table.numbers(["x"]).lines.tolist() == [2, 5]


@pytest.mark.parametrize("line", ["", "# 7,8", "% 7,8", ",,", "\t", '9,9,"a\nb"', "9,9 # warm"])
@pytest.mark.parametrize("place", [1, 4094, 4095, 4096, 9000])
def test_an_irregular_line_anywhere_in_a_long_file(write, line, place):
    rows = [f"{row},{row % 7}.5,ok" for row in range(9000)]
    text = "\n".join(["x,y,note", *rows[:place], line, *rows[place:]])
    values, lines, _ = load_table(write(text)).numbers(["x"])
    extra = [9] * line.startswith("9")
    assert values["x"].tolist() == [*range(place), *extra, *range(place, 9000)]
    assert text.split("\n")[lines[-1] - 1].startswith(f"{values['x'][-1]:.0f},")


def test_a_remark_may_hold_the_delimiter(write):
    frame = read_table(write("x,y,note\n1,2,a\n2,3,hot, then cold\n3,4,b\n4,5,c\n"))
    assert frame["note"].tolist() == ["a", "hot,then cold", "b", "c"]


def test_a_label_that_looks_like_a_comment_is_refused(write):
    with pytest.raises(InputError, match="line 3 starts with '#1'"):
        read_table(write("sample,x,y\nblank,0,0\n#1,1,2\n"))
    assert len(read_table(write('sample,x,y\nblank,0,0\n"#1",1,2\n# 2,3,4\n'))) == 2


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("x\ty\n1 234,5\t2\n2 000,5\t3\n", [1234.5, 2000.5]),
        ("x,y\n1,\n2,\n3,\n4,5\n", [1, 2, 3, 4]),
        ("x,y\n1,2\n3,4\n5;6\n", [1, 3, "5;6"]),
        ("x,y\n1,2\n3,\n" + ",\n" * 5000, [1, 3]),
        ("Run 5\nx\n1\n2\n", [1, 2]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_rows_that_suit_another_delimiter(write, text, x):
    assert read_table(write(text))["x"].tolist() == x
