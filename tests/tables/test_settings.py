"""The "key: value" lines around a table."""

import pytest

import ppe_framework as ppe

ROWS = "".join(f"{i},{i * i}\n" for i in range(30))


@pytest.mark.parametrize("columns", [None, ["t"]])
@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (f"t,y\n{ROWS}", {}),
        (
            f"Bath (K): 297.5\r\nOperator: A. N. Other\r\n\r\nt,y\n{ROWS}",
            {"Bath (K)": "297.5", "Operator": "A. N. Other"},
        ),
        (
            f"# pH = 7.4\n# Channel 2: on\n# t,y\n{ROWS}# Ended: 12:30:05\n",
            {"pH": "7.4", "Channel 2": "on", "Ended": "12:30:05"},
        ),
        (
            f'sep=,\n"Gain:",3,,\nNote:,,\nt,y\n{ROWS}Gain: 4\nLamp: off',
            {"Gain": "3", "Lamp": "off"},
        ),
        (f"Started 12:30\nSee https://example.org\nt,ratio a:b\n{ROWS}", {}),
    ],
)
def test_settings_are_text(text, settings, columns, tmp_path):
    (path := tmp_path / "run.csv").write_bytes(text.encode())
    frame = ppe.read_table(path, columns=columns)
    assert frame.attrs["settings"] == settings and len(frame) == 30


def test_each_scan_has_its_own(tmp_path):
    scans = "".join(f"\nT: {kelvins}\nt,y\n{ROWS}" for kelvins in (280, 300))
    (path := tmp_path / "run.csv").write_text(f"Sample: Fe\n{scans}")
    found = [ppe.read_table(path, table=number).attrs["settings"] for number in (1, 2)]
    assert found == [{"Sample": "Fe", "T": "280"}, {"Sample": "Fe", "T": "300"}]


def test_a_workbook(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [["Wavelength:", 600], [], ["t", "y"], *([i, i * i] for i in range(30))]:
        book.active.append(row)
    book.save(tmp_path / "run.xlsx")
    assert ppe.read_table(tmp_path / "run.xlsx").attrs["settings"] == {"Wavelength": "600"}
