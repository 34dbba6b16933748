"""The manual's examples run, and print what it says that they print."""

import re

import pytest

from tests.manual import ROOT, agrees, has_examples, outputs

PAGES = {
    path.relative_to(ROOT).as_posix(): page
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if has_examples(page := path.read_text(encoding="utf-8"))
}


@pytest.mark.parametrize("page", PAGES)
def test_page_runs_and_prints_what_it_shows(page, tmp_path):
    for block, printed in outputs(PAGES[page], tmp_path):
        assert agrees(block["output"], printed), f"{block[0]}\n\nbut it prints:\n{printed}"


def test_the_command_in_the_readme_makes_its_first_fit(tmp_path):
    command = re.search(r"bin/(ppe fit .*)", PAGES["README.md"])[1]
    stated = re.search(r"```text\n.*?```", PAGES["README.md"], re.S)[0]
    [(block, printed)] = outputs(f"```sh\n{command}\n```\n\n{stated}", tmp_path)
    _, table = printed.split("\n", 1)  # the command first says what it read
    assert agrees(block["output"], table), printed


def test_a_broken_block_is_reported_at_its_line(tmp_path):
    page = "```python\nn = 0\n```\n```sh\nls -l\n```\n- item\n  ```python\n  1 / n\n  ```\n"
    with pytest.raises(AssertionError, match=r"(?s)line 9.*ZeroDivisionError"):
        outputs(page, tmp_path)


def test_each_block_is_held_against_its_own_output(tmp_path):
    page = "```python\nprint(1)\n```\n```python\nprint(2)\n```\n\n```text\n3\n```\n"
    assert [(block["output"], text) for block, text in outputs(page, tmp_path)] == [("3\n", "2\n")]


@pytest.mark.parametrize(
    ("printed", "same"),
    [
        ("K  0.0648 from 12 rows, in 3 s.", True),
        ("K 0.0650 from 12 rows, quickly.", True),
        ("K 0.0658 from 12 rows, in 3 s.", False),
        ("K -0.0648 from 12 rows, in 3 s.", False),
        ("K 0.0648 from 13 rows, in 3 s.", False),
        ("V 0.0648 from 12 rows, in 3 s.", False),
        ("K 0.0648 from 12 rows, in 3 s. A check failed!", False),
    ],
)
def test_only_the_last_digit_may_differ(printed, same):
    assert agrees("K 0.0648 from 12 rows, ... .", printed) == same


@pytest.mark.parametrize(("low", "same"), [("2310", True), ("2330", False)])
def test_a_sampled_row_may_differ_by_its_monte_carlo_error(low, same):
    table = "a[0]  2395  47  [{}, 2490]\nFrom 4,000 draws of the posterior (9 degrees of freedom)."
    assert agrees(table.format(2303), table.format(low)) == same
