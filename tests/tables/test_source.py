"""Encodings, workbooks, standard input and the limits."""

import gzip
import subprocess
import sys
import zipfile
from datetime import timedelta

import openpyxl
import pytest

from ppe_framework.base.errors import InputError
from ppe_framework.tables import list_tables, load_table, read_table
from ppe_framework.tables.source import MAX_BYTES, MAX_COLUMNS


@pytest.mark.parametrize("rows", [1, 2, 500])
@pytest.mark.parametrize("name", ["y", "Größe", "durée", "T °C", "µV", "d Å", "m/s² ±", "€"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_encodings(write, encoding, name, rows):
    frame = read_table(write((f"x,{name}\r\n" + "1.5,2.25\r\n" * rows).encode(encoding)))
    assert frame.to_dict("list") == {"x": [1.5] * rows, name: [2.25] * rows}


@pytest.mark.parametrize("name", ["R / kΩ", "℃", "2θ", "Δt→∞", "温度"])
def test_valid_utf8_is_never_taken_for_anything_else(write, name):
    assert list(read_table(write(f"{name},y\n1,2\n"))) == [name, "y"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_without_its_mark(write, encoding):
    frame = read_table(write("Größe,µV\r\n1.5,2\r\n".encode(encoding)))
    assert frame.to_dict("list") == {"Größe": [1.5], "µV": [2]}


@pytest.mark.parametrize(
    ("name", "encoding"), [("Сила", "cp1251"), ("温度、圧力", "cp932"), ("€", "utf-16-le")]
)
def test_other_code_pages_give_their_numbers_and_by_name_their_text(write, name, encoding):
    path = write(f"x,{name}\n1,2\n3,4\n".encode(encoding))
    assert read_table(path).to_numpy().tolist() == [[1, 2], [3, 4]]
    assert list(read_table(path, encoding=encoding)) == ["x", name]


def test_standard_input_and_a_late_import_of_pandas():
    code = (
        "import sys, ppe_framework as ppe; "
        "print('pandas' in sys.modules, ppe.read_table('-').to_dict('list'))"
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


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(workbook, state):
    book = openpyxl.load_workbook(workbook)
    assert list_tables(workbook)[2] == "sheet 'Run 2', lines 1 to 1 (no names)"
    assert read_table(workbook, table=2).to_numpy().tolist() == [[5, 6]]
    book["Run 1"].sheet_state = state
    book.save(workbook)
    assert read_table(workbook).to_numpy().tolist() == [[5, 6]]
    assert list(read_table(workbook, sheet="Run 1")) == ["t", "y", "z"]


@pytest.mark.parametrize("decimal", [None, ","])
def test_stored_numbers_and_durations_have_one_reading(tmp_path, decimal):
    book = openpyxl.Workbook()
    for row in [["t", "y"], [timedelta(hours=26), 1.234], [timedelta(days=2, seconds=1.5), 1e-7]]:
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    frame = read_table(tmp_path / "book.xlsx", columns=["t", "y"], decimal=decimal)
    assert frame.to_numpy().tolist() == [[93600, 1.234], [172801.5, 1e-7]]


def test_a_strict_workbook(workbook, tmp_path):
    usual, strict = b"http://schemas.openxmlformats.org/%s/2006/", b"http://purl.oclc.org/ooxml/%s/"
    with zipfile.ZipFile(workbook) as old, zipfile.ZipFile(tmp_path / "s.xlsx", "w") as new:
        for name in old.namelist():
            part = old.read(name)
            for family in (b"spreadsheetml", b"officeDocument", b"drawingml"):
                part = part.replace(usual % family, strict % family)
            new.writestr(name, part)
    assert read_table(tmp_path / "s.xlsx")["t"].tolist() == [1.234, 2]


def test_the_home_folder(write, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert read_table(f"~/{write('1,2').name}").to_numpy().tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("x,y\n", {}, "no row of numbers"),
        (gzip.compress(b"x,y\n1,2\n", mtime=0), {}, "gzip archive"),
        (b"\xd0\xcf\x11\xe0", {}, "Save it as xlsx"),
        ("1,2\n", {"decimal": ";"}, "decimal is ';'"),
        ("1,2\n", {"delimiter": "ab"}, "delimiter is 'ab'"),
        ("1,2\n", {"totals": 1}, "totals is 1"),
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
