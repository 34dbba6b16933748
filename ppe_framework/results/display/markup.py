"""A printed table as LaTeX or Markdown, in which users' names stay text."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

_LATEX = {c: "\\" + c for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\N{MINUS SIGN}": "$-$",
}
_LATEX_NUMBERS = {"+-": r"\pm", "inf": r"\infty", "nan": r"\mathrm{NaN}"}
_MARKDOWN = {c: "\\" + c for c in "\\`*_|$~"} | {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_GREEK = re.compile(r"GREEK (SMALL|CAPITAL) LETTER (?!OMICRON)(\w+)")
_OWN_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"  # others look Latin


class Printed(NamedTuple):
    """Rows of text under the first, which is their header.

    `kinds` has "t" for each column of text, and "n" for each of numbers.
    """

    rows: Sequence[Sequence[str]]
    kinds: str

    @classmethod
    def labelled(cls, rows: Sequence[Sequence[str]]) -> "Printed":
        """With text in the first column alone."""
        return cls(rows, "t".ljust(len(rows[0]), "n"))


class Tabular:
    """For whatever prints as a table."""

    def printed(self) -> Printed:
        raise NotImplementedError

    def remarks(self) -> list[str]:
        """What is printed under the table."""
        return []

    def to_latex(self) -> str:
        """The table as it is printed, as a LaTeX `tabular` that needs no package."""
        (header, *rows), kinds = self.printed()
        cells = (
            [
                _as_math(cell) if kind == "n" else _as_latex(cell)
                for cell, kind in zip(row, kinds, strict=True)
            ]
            for row in rows
        )
        first, *others = (" & ".join(row) + r" \\" for row in (map(_as_latex, header), *cells))
        sides = kinds.replace("t", "l").replace("n", "r")
        lines = rf"\begin{{tabular}}{{{sides}}}", r"\hline", first, r"\hline", *others, r"\hline"
        return "\n".join([*lines, r"\end{tabular}", ""])

    def to_markdown(self) -> str:
        """The table as it is printed, in the form that GitHub, Pandoc and Jupyter read."""
        rows, kinds = self.printed()
        header, *body = ([_as_markdown(cell) for cell in row] for row in rows)
        rule = ["---:" if kind == "n" else ":---" for kind in kinds]
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *body))


def _as_math(numbers: str) -> str:
    text = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", numbers)
    text = re.sub(r"\+-|inf|nan", lambda match: _LATEX_NUMBERS[match[0]], text)
    return text and "$" + text.replace(" [", r"\ [") + "$"


def _as_latex(text: str) -> str:
    """After the end of a row, a [ or a * would be taken for an argument of that command."""
    escaped = "".join(_LATEX.get(c) or _beyond_ascii(c) for c in text)
    return "{}" + escaped if escaped.startswith(("[", "*")) else escaped


def _beyond_ascii(character: str) -> str:
    """Greek letters, superscripts and subscripts, which pdfLaTeX does not take as they are."""
    plain, form = unicodedata.normalize("NFKC", character), unicodedata.decomposition(character)
    if form.startswith(("<super>", "<sub>")):
        return rf"\text{form[1 : form.index('>')]}script{{{_as_latex(plain)}}}"
    if greek := len(plain) == 1 and _GREEK.fullmatch(unicodedata.name(plain, "")):
        name = greek[2].replace("LAMDA", "LAMBDA")
        if greek[1] == "SMALL" or name.title() in _OWN_CAPITALS.split():
            return f"$\\{name.lower() if greek[1] == 'SMALL' else name.title()}$"
    return character


def _as_markdown(text: str) -> str:
    escaped = "".join(_MARKDOWN.get(c, c) for c in text)
    return escaped.replace("](", r"\]\(").replace("+-", "±")
