"""Formats that are not tables of columns, though they may hold rows of numbers."""

import re

from ppe_framework.base.errors import InputError

HEAD_BYTES = 20_000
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


def refuse_binary(raw: bytes) -> None:
    for start, name in _BY_FIRST_BYTES.items():
        if raw.startswith(start):
            raise _refusal(name)


def refuse_packed(text: bytes) -> None:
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
