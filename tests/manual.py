"""Run the examples of a page of the manual. `python -m tests.manual PAGE ...` renews their output.

A page's Python blocks are one script, in a new process. A text block directly after a block states
what that prints, where `...` stands for anything. A shell block is run if it has such output.
"""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
from decimal import Decimal
from pathlib import Path

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(
    r"^ *(?P<fence>`{3,})(?P<language>python|sh)\b[^\n]*\n(?P<code>.*?)^ *(?P=fence)\n"
    r"(?:\n```text\n(?P<output>.*?)^```)?",
    re.M | re.S,
)
NUMBER = re.compile(r"(-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?)")
ROW = re.compile(rf"\s{NUMBER.pattern} +{NUMBER.pattern} +\[")  # mean, uncertainty, interval
END_OF_BLOCK = "\N{SYMBOL FOR END OF TEXT}"
# Another version of NumPy or of BLAS rounds otherwise, and so a sampler takes other steps.
LAST_DIGITS = 3
# Of the uncertainty: at an effective size of 2,000, the end of a 95% interval has a Monte Carlo
# error of 0.06. This is four such errors, for the difference between two runs.
MONTE_CARLO = Decimal("0.34")


def script_of(page):
    """The page's Python blocks, each on its own lines, so that a traceback points into the page."""
    script = ""
    for block in _blocks(page, "python"):
        script += "\n" * (page.count("\n", 0, block.start("code")) - script.count("\n"))
        script += f"{textwrap.dedent(block['code'])}print(end={END_OF_BLOCK!r})\n"
    return script


def has_examples(page):
    return any(block["language"] == "python" or block["output"] for block in BLOCK.finditer(page))


def outputs(page, folder):
    """Each block whose output is stated, with what it prints."""
    shutil.copytree(ROOT / "docs" / "examples", folder / "docs" / "examples")
    (folder / "page.py").write_text(script_of(page), encoding="utf-8")
    printed = _python(["page.py"], folder).split(END_OF_BLOCK)
    pairs = zip(_blocks(page, "python"), printed, strict=False)
    found = [(block, text) for block, text in pairs if block["output"] is not None]
    shells = [block for block in _blocks(page, "sh") if block["output"] is not None]
    return found + [(block, _shell(block["code"], folder)) for block in shells]


def agrees(stated, printed):
    """The same words, and the same numbers but for rounding and Monte Carlo error."""
    is_sampled = "draws of the posterior" in stated
    allowed = [pair for line in stated.splitlines() for pair in _numbers(line, is_sampled)]
    pieces = [NUMBER.split(" ".join(part.split())) for part in stated.split("...")]
    patterns = [NUMBER.pattern.join(map(re.escape, piece[::2])) for piece in pieces]
    match = re.fullmatch(".*?".join(patterns), " ".join(printed.split()))
    return bool(match) and all(
        abs(_decimal(found) - number) <= slack
        for (number, slack), found in zip(allowed, match.groups(), strict=True)
    )


def _numbers(line, is_sampled):
    """Each number, with how far it may be off."""
    row = ROW.search(line) if is_sampled else None
    for match in NUMBER.finditer(line):
        number = _decimal(match[0])
        slack = Decimal(LAST_DIGITS).scaleb(number.as_tuple().exponent)
        if row and match.start() > row.start():
            slack = max(slack, MONTE_CARLO * _decimal(row[2]))
        elif line[match.end() :].startswith(" draws of"):  # a run goes on until it has converged
            slack = 3 * number
        elif not re.search("[.e]", match[0]):
            slack = 0
        yield number, slack


def _decimal(text):
    return Decimal(text.replace(",", ""))


def _blocks(page, language):
    return [block for block in BLOCK.finditer(page) if block["language"] == language]


def _python(arguments, folder):
    command = [sys.executable, "-X", "utf8", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", timeout=900)
    assert done.returncode == 0, f"{arguments} failed:\n{done.stderr}"
    return done.stdout


def _shell(code, folder):
    printed = ""
    for line in code.replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "ppe"
        printed += _python(["-m", "ppe_framework", *arguments], folder)
    return printed


def renew(path):
    """Write what the examples print into the page, and copy the figures that it shows."""
    page = path.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder:
        found = outputs(page, Path(folder))
        for link in re.findall(r"!\[.*?\]\((.*?)\)", page):
            if (figure := Path(folder, Path(link).name)).exists():
                shutil.copy(figure, path.parent / link)
    for block, printed in sorted(found, key=lambda pair: -pair[0].start()):
        if "..." not in block["output"] or not agrees(block["output"], printed):
            lines = "".join(f"{line.rstrip()}\n" for line in printed.splitlines())
            page = page[: block.start("output")] + lines + page[block.end("output") :]
    path.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        renew(Path(name))
