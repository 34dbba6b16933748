"""A text file, standard input or a workbook's sheets, as UTF-8 with a line feed after each line."""

import csv
import io
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import nullcontext
from datetime import timedelta
from typing import Any

from charset_normalizer import from_bytes

from ppe_framework.base.errors import InputError, suggestion
from ppe_framework.base.silence import silenced
from ppe_framework.tables.cells import TWO_WAYS

# Beyond these, a table is likelier to exhaust memory than to be meant.
MAX_BYTES = 500_000_000
MAX_COLUMNS = 20_000  # over a workbook's own limit of 16,384
MAX_CELLS = 100_000_000  # which take 800 MB as numbers
_ENCODINGS = ["cp1252", "latin_1", "utf_16", "utf_32", "utf_8"]
_STRICT_NAMESPACE = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")
HEAD_BYTES = 20_000  # in which a format is sought: a whole file would be slow to search
# Formats that are not tables of columns, though they may hold rows of numbers.
_BY_FIRST_BYTES = {
    b"\x89HDF\r\n": "an HDF5 or NetCDF file",
    b"CDF\x01": "a NetCDF file",
    b"CDF\x02": "a NetCDF file",
    b"\x93NUMPY": "a NumPy array file",
    b"MATLAB 5.0 MAT": "a MATLAB file",
    b"MATLAB 7.3 MAT": "a MATLAB file",
    b"SIMPLE  =  ": "a FITS file",
    b"PAR1\x15": "a Parquet file",
    b"\x1f\x8b\x08": "a gzip archive",
    b"%PDF-": "a PDF document",
}
_BY_HEAD = {
    rb"\A\s*<\?xml": "XML",
    rb'\A\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:': "JSON",
    rb"(?m)^#NCOLUMNS *: *(?:[2-9]|1\d)(?s:.*)^#DATATYPE *: *Y": "an EMSA/MAS spectrum in rows",
    rb"(?m)^BANK +\d+ +\d+ +\d+ +CONS(?!.*FXY)": "a GSAS pattern, with several points on a line",
    rb"(?m)^\$DATA:\s+\d+ +\d+\s*\n *\d+ +\d+ +\d": "an SPE spectrum in rows",
    rb"(?m)^RawScan\s+\d+ *, *\d+ *,": "a Philips UDF scan, with several points on a line",
}
_JCAMP = re.compile(rb"(?im)^[ \t]*##(?:JCAMP[- _]?DX|XYDATA|XYPOINTS|(?:PEAK|DATA) ?TABLE) *=")
_JCAMP_FACTORS = re.compile(rb"(?im)^[ \t]*##[XY]?FACTOR *=([^$\n]*)")
_JCAMP_ROWS = re.compile(rb"(?im)^[ \t]*##(?:XYDATA|XYPOINTS|(?:PEAK|DATA) ?TABLE) *=(.*)([^#]*)")
_ONE = re.compile(rb"\+?1(?:\.0*)?(?:[eE][-+]?0+)?")
_NUMBER = rb"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]\d+)?"


def check_size(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(
            f"the table is over the limit of {limit:,} {what}. "
            "Split it, or load it yourself and pass the arrays to ppe.Problem."
        )


def read_pages(
    path: str, encoding: str | None, sheet: str | None, decimal: str | None
) -> Iterator[tuple[str | None, bytes]]:
    """The name and tab-separated text of each visible sheet, or None and the text of a file."""
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}.") from None
    check_size(len(raw), MAX_BYTES, "bytes")
    if raw.startswith(b"PK\x03\x04"):
        return _sheets(raw, sheet, decimal or ".")
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("this is an .xls or password-protected workbook. Save it as xlsx or CSV.")
    if sheet is not None:
        raise InputError(f"sheet {sheet!r} was asked for, but this is not an xlsx workbook.")
    _refuse_binary(raw)
    # ASCII is UTF-8 already, and to copy it twice takes a third as long as to parse it.
    text = raw if raw.isascii() and not encoding else _decoded(raw, encoding)
    text = text.replace(b"\0", b"") if b"\0" in text else text  # padding, or UTF-16 without a mark
    if b"\r" in text and re.search(rb"\r[^\n]", text):  # Windows line ends can stay
        text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    _refuse_packed(text)
    return iter([(None, text)])


def _decoded(raw: bytes, encoding: str | None) -> bytes:
    # A few symbols among numbers look like noise in any encoding, so no sample is judged
    # (chunk_size=0): the library goes by the byte-order mark and by what is valid.
    allowed = [encoding] if encoding else _ENCODINGS
    found = from_bytes(raw, steps=1, chunk_size=0, cp_isolation=allowed, preemptive_behaviour=False)
    if (match := found.best()) is None:
        raise InputError(f"this is not text in {encoding}. Check the encoding's name.")
    return raw.removeprefix(b"\xef\xbb\xbf") if match.encoding == "utf_8" else str(match).encode()


def _sheets(raw: bytes, sheet: str | None, mark: str) -> Iterator[tuple[str, bytes]]:
    import openpyxl

    try:
        with silenced():  # about styles, which we skip
            book = openpyxl.load_workbook(_transitional(raw), read_only=True, data_only=True)
        pages = [page for page in book.worksheets if page.sheet_state == "visible"]
        if sheet is not None:
            wanted = sheet.strip().casefold()
            pages = [page for page in book.worksheets if page.title.strip().casefold() == wanted]
            if not pages:
                raise InputError(f"no sheet {sheet!r}. {suggestion(sheet, book.sheetnames)}")
        yield from ((page.title, _sheet_as_text(page, mark)) for page in pages)
    except InputError:
        raise
    except Exception as error:  # a damaged workbook raises whatever its zip or XML layer does
        raise InputError(f"not a readable xlsx workbook ({error}). Save it again.") from error


def _transitional(raw: bytes) -> io.BytesIO:
    """The workbook with the usual XML namespaces, as openpyxl doesn't know those of Strict."""
    copy, usual = io.BytesIO(), rb"http://schemas.openxmlformats.org/\1/2006/"
    with zipfile.ZipFile(io.BytesIO(raw)) as old, zipfile.ZipFile(copy, "w") as new:
        check_size(sum(part.file_size for part in old.infolist()), MAX_BYTES, "bytes")
        for name in old.namelist():
            new.writestr(name, _STRICT_NAMESPACE.sub(usual, old.read(name)))
    return copy


def _sheet_as_text(page: Any, mark: str) -> bytes:
    page.reset_dimensions()  # some writers state too small a range, which would lose rows
    out = io.StringIO()
    writer = csv.writer(out, delimiter="\t", lineterminator="\n")
    with silenced():
        for values in page.iter_rows(values_only=True):
            writer.writerow([_cell_as_text(value, mark) for value in values])
            check_size(out.tell(), MAX_BYTES, "bytes")
    return out.getvalue().encode()


def _cell_as_text(value: object, mark: str) -> str:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds()), 3), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    if isinstance(value, float):  # it has one reading, and a fourth decimal keeps it so
        return str(value).replace(".", mark) + "0" * bool(TWO_WAYS.fullmatch(str(value)))
    return "" if value is None else " ".join(str(value).split())


def _refuse_binary(raw: bytes) -> None:
    for start, name in _BY_FIRST_BYTES.items():
        if raw.startswith(start):
            raise _refusal(name)


def _refuse_packed(text: bytes) -> None:
    head = text[:HEAD_BYTES]
    for pattern, name in _BY_HEAD.items():
        if re.search(pattern, head):
            raise _refusal(name)
    if _JCAMP.search(head) and not _is_plain_jcamp(text):
        raise _refusal("JCAMP-DX with packed or scaled values")


def _is_plain_jcamp(text: bytes) -> bool:
    """Whether each line is one point, whose values need no factor."""
    for form, rows in _JCAMP_ROWS.findall(text):
        others = 2 if re.search(rb"XY[WM]", form) else 1  # a peak's width or multiplicity
        point = re.compile(rb"\s*(?:%s(?:[ \t,]+%s){1,%d}[\s;]*)?" % (_NUMBER, _NUMBER, others))
        if not all(point.fullmatch(row.partition(b"$$")[0]) for row in rows.splitlines()):
            return False
    factors = b" ".join(_JCAMP_FACTORS.findall(text)).replace(b",", b" ").split()
    return all(map(_ONE.fullmatch, factors))


def _refusal(name: str) -> InputError:
    return InputError(
        f"this is {name}, and not a table of columns. Export it as CSV, or load it with a library "
        "for that format and pass the arrays to ppe.Problem."
    )
