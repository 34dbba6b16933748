"""The report as a certificate, and a notebook in a real kernel."""

import nbformat
import pytest
from nbclient import NotebookClient

import ppe_framework as ppe
from tests.cases import X, line
from tests.reference import metrology
from tests.results.kinds import KNOWN, Y, fit
from tests.results.test_display import NAMES, Page, report_of

CELLS = {
    "setup": """
import ppe_framework as ppe, ppe_framework.base.progress
ppe_framework.base.progress.PATIENCE = -1
x, y = [1, 2, 3, 4, 5], [1.1, 1.9, 3.2, 3.9, 5.1]
problem = ppe.Problem(ppe.formula("a + b*x"), x, y, units={"b": "<V>"})
""",
    "bar": 'result = ppe.estimate(problem, "forward", draws=200, solver="scipy", seed=1)',
    "result": "result",
    "budget": "result.invert(2.5).budget()",
    "plot": "result.plot_fit()",
}


def rows_of(page):
    return [row for row in page.text.splitlines() if row]


def test_a_certificate_states_each_result_with_its_budget(tmp_path):
    data = metrology("eurachem-a5")["data"]
    problem = ppe.Problem(line, data["concentration"], data["absorbance"], units={"x": "mg/L"})
    result = fit(problem, "linear")
    include = {"Cd": result.invert(data["sample_absorbance"]), "slope": "b", "s": "noise_sigma"}
    rows = rows_of(report_of(result, tmp_path, include=include, details={"Date": "5 May"}))
    for cells in (
        ("Cd", "0.260", "mg/L", "0.018", "13", "2.16", "0.039", "[0.222, 0.299]"),
        ("s", "0.0055", "0.0011", "13", "[0.0040, 0.0088]"),  # lopsided, so without a U
        ("Cd", "x that gave the readings 0.0712, 0.0716"),
        ("fit's scatter", "0.0077", "13", "18.6%"),
        ("new reading", "0.016", "13", "81.4%"),
        ("Date", "5 May"),
    ):
        assert "".join(cells) in rows


def test_a_certificate_keeps_text_as_text_and_says_what_it_lacks(tmp_path):
    result = fit(ppe.Problem(line, X, Y - 1, noise=KNOWN, units={"x": NAMES[0]}), "imh")
    include = {NAMES[0]: "b/a", NAMES[3]: "b", "ends": result.derive({"low": "a"})}
    page = report_of(
        result, tmp_path, include=include, units={NAMES[3]: NAMES[0]}, details={NAMES[0]: NAMES[0]}
    )
    assert "script" not in dict(page.tags) and f"contribution ({NAMES[0]})" in page.text
    assert f"{NAMES[0]} has no budget" in page.text and NAMES[3] in page.text
    assert "ends: low" in page.text
    for bad, message in (({"r": "c"}, "not a parameter"), (3, "must be a dict")):
        with pytest.raises(ppe.InputError, match=message):
            result.report(tmp_path / "bad.html", include=bad)
    assert not (tmp_path / "bad.html").exists()


def test_a_notebook_shows_tables_a_progress_bar_and_plots():
    updates = []

    class Client(NotebookClient):
        def process_message(self, message, *others):
            if message["msg_type"] == "update_display_data":
                updates.append(message["content"]["data"]["text/html"])
            return super().process_message(message, *others)

    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, CELLS.values())])
    Client(notebook, timeout=120, startup_timeout=120).execute()
    shown = {
        name: cell.outputs[-1].data
        for name, cell in zip(CELLS, notebook.cells, strict=True)
        if name != "setup"
    }
    assert any("<progress" in html for html in updates) and shown["bar"]["text/html"] == ""
    table = Page(shown["result"]["text/html"])
    assert "table" in dict(table.tags) and "<V>" in table.text
    assert "new reading" in shown["budget"]["text/html"]
    assert shown["plot"]["image/png"].startswith("iVBOR")
