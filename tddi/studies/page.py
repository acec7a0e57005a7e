"""One self-contained HTML page of tables and figures."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from tddi.studies.reporting.text import Table

BLUE = "#0b57d0"
AS_PERCENT = FuncFormatter(lambda fraction, _: f"{100 * fraction:g}%")


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    figure: str = ""
    tables: Sequence[Table] = ()
    items: Sequence[str] = ()
    quotes: bool = False  # the last column of its tables holds lines of text


def page(title: str, headline: str, synthetic: bool, sections: list[Section], details: dict[str, Any]) -> str:
    template = Environment(loader=PackageLoader("tddi.studies"), autoescape=True).get_template("report.html")
    text = json.dumps(details, indent=2)
    return template.render(title=title, headline=headline, synthetic=synthetic, sections=sections, details=text)


def inline(figure: Figure) -> Markup:
    """A figure as an `<svg>` element."""
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = buffer.getvalue()
    return Markup(svg[svg.index("<svg") :])
