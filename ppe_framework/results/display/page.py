"""Self-contained HTML pages: one style, escaping by default, and figures embedded as PNG.

A template in `templates/` extends "page.html", and shows a figure with `picture(figure, text)`.
"""

from __future__ import annotations

import base64
import io
from functools import cache
from typing import TYPE_CHECKING, Any

from ppe_framework.base.files import PathLike, write_atomically
from ppe_framework.base.silence import silenced

if TYPE_CHECKING:
    from jinja2 import Environment
    from matplotlib.figure import Figure

DOTS_PER_INCH = 150  # more give sharper figures, and a larger page


@cache
def environment() -> Environment:
    """Use its `from_string` for a template that is kept elsewhere."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    pages = Environment(
        loader=PackageLoader("ppe_framework.results.display"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.globals["picture"] = picture
    return pages


def render(template: str, **content: Any) -> str:
    return environment().get_template(template).render(content)


def write_page(path: PathLike, html: str) -> None:
    write_atomically(path, html.encode("utf-8", "backslashreplace"))


def png(figure: Figure, dpi: float = DOTS_PER_INCH) -> bytes:
    content = io.BytesIO()
    with silenced(category=UserWarning):  # of missing glyphs; the tables show such a name in full
        figure.savefig(content, format="png", dpi=dpi, metadata={"Software": None})
    return content.getvalue()


def picture(figure: Figure, text: str) -> str:
    """An <img> that holds `figure`, described by `text`."""
    from markupsafe import Markup

    tag = Markup('<img alt="{}" width="{:.0f}" src="data:image/png;base64,{}">')
    return tag.format(text, 96 * figure.get_figwidth(), base64.b64encode(png(figure)).decode())
