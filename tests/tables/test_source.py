"""Encodings, workbooks, standard input and the limits."""

import gzip
import subprocess
import sys

import openpyxl
import pytest

from ppe_framework.base.errors import InputError
from ppe_framework.tables import load_table, read_table
from ppe_framework.tables.source import MAX_BYTES, MAX_COLUMNS


@pytest.mark.parametrize("rows", [1, 2, 500])
@pytest.mark.parametrize("name", ["y", "Größe", "durée", "T °C", "µV", "d Å", "m/s² ±", "€"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings(write, encoding, name, rows):
    frame = read_table(write((f"x,{name}\r\n" + "1.5,2.25\r\n" * rows).encode(encoding)))
    assert frame.to_dict("list") == {"x": [1.5] * rows, name: [2.25] * rows}


@pytest.mark.parametrize(("name", "encoding"), [("Сила", "cp1251"), ("温度、圧力", "cp932")])
def test_other_code_pages_give_their_numbers_and_by_name_their_text(write, name, encoding):
    path = write(f"x,{name}\n1,2\n3,4\n".encode(encoding))
    assert read_table(path).to_numpy().tolist() == [[1, 2], [3, 4]]
    assert list(read_table(path, encoding=encoding)) == ["x", name]


def test_standard_input_and_a_late_import_of_pandas():
    code = (
        "import sys; from ppe_framework.tables import read_table; "
        "print('pandas' in sys.modules, read_table('-').to_dict('list'))"
    )
    text = "x;y\n1,5;2\n".encode("utf-16")
    done = subprocess.run([sys.executable, "-c", code], input=text, capture_output=True, check=True)
    assert done.stdout.strip() == b"False {'x': [1.5], 'y': [2.0]}"


@pytest.fixture
def workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes only"])
    first, second = book.create_sheet("Run 1"), book.create_sheet("Run 2")
    for row in [["A title"], [], ["t\n(s)", "y", "z"], [1.234, 0.1, "2,5"], [2, None, "3,5"]]:
        first.append([None, *row])
    second.append([5, 6])
    book.save(tmp_path / "book.xlsx")
    return tmp_path / "book.xlsx"


def test_workbook(workbook):
    table = load_table(workbook)
    assert (table.names, table.units) == (["t", "y", "z"], ["s", None, None])
    values = table.numbers([1, 3]).values
    assert (values["t"].tolist(), values["z"].tolist()) == ([1.234, 2], [2.5, 3.5])
    with pytest.raises(InputError, match="line 5, column 'y': the cell is empty"):
        table.numbers(["y"])
    assert read_table(workbook, sheet="run 2").to_numpy().tolist() == [[5, 6]]
    with pytest.raises(InputError, match="Did you mean 'Run 2'"):
        read_table(workbook, sheet="Run2")
    workbook.write_bytes(workbook.read_bytes()[:2000])
    with pytest.raises(InputError, match="not a readable xlsx"):
        read_table(workbook)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("x,y\n", {}, "no row of numbers"),
        (gzip.compress(b"x,y\n1,2\n", mtime=0), {}, "no row of numbers"),
        (b"\xd0\xcf\x11\xe0", {}, "Save it as xlsx"),
        ("1,2\n", {"decimal": ";"}, "decimal is ';'"),
        ("1,2\n", {"delimiter": "ab"}, "delimiter is 'ab'"),
        ("1,2\n", {"header": 5}, "header is 5"),
        ("1,2\n", {"encoding": "klingon"}, "klingon"),
        ("1,2\n", {"sheet": "a"}, "not an xlsx"),
        ("1," * (MAX_COLUMNS + 1), {}, "20,000 columns"),
        ("1" * 1_000_001, {}, "1,000,000 bytes"),
        ("a," * 10_000 + "\n" + "1,2\n" * 10_001, {}, "100,000,000 cells"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input(write, content, options, message):
    with pytest.raises(InputError, match=message):
        read_table(write(content), **options)


def test_missing_file_or_folder(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match="cannot be read"):
            read_table(path)


def test_too_large_a_file(tmp_path):
    with open(tmp_path / "large.csv", "wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="500,000,000 bytes"):
        read_table(tmp_path / "large.csv")
