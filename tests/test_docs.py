"""Every Python block in the manual runs. A page's blocks are one script, in a new process."""

import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^ *(?P<fence>`{3,})python\b[^\n]*\n(?P<code>.*?)^ *(?P=fence)", re.M | re.S)


def script_of(page):
    """The page's Python blocks, each on its own lines, so that a traceback points into the page."""
    script = ""
    for block in BLOCK.finditer(page):
        script += "\n" * (page.count("\n", 0, block.start("code")) - script.count("\n"))
        script += textwrap.dedent(block["code"])
    return script


def run(script, folder):
    shutil.copytree(ROOT / "docs" / "examples", folder / "docs" / "examples")
    (folder / "page.py").write_text(script, encoding="utf-8")
    command = [sys.executable, "-X", "utf8", "page.py"]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", timeout=900)


SCRIPTS = {
    page.relative_to(ROOT).as_posix(): script
    for page in PAGES
    if (script := script_of(page.read_text(encoding="utf-8")))
}


@pytest.mark.parametrize("page", SCRIPTS)
def test_page_runs(page, tmp_path):
    done = run(SCRIPTS[page], tmp_path)
    assert done.returncode == 0, f"{page}, as page.py:\n{done.stderr}"


def test_a_broken_block_is_reported_at_its_line(tmp_path):
    page = "```python\nn = 0\n```\n```sh\nls -l\n```\n- item\n  ```python\n  1 / n\n  ```\n"
    done = run(script_of(page), tmp_path)
    assert done.returncode == 1
    assert "line 9" in done.stderr
    assert "ZeroDivisionError" in done.stderr
