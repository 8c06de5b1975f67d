"""Fills the templates of the Markdown pages."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from bench.render import front_tables, tables, text
from bench.render.findings import findings
from bench.score.recipe_check import recipe_mismatch

# An underscore within a word is harmless.
_SPECIAL = re.compile(r"[\\`*\[\]<>|&$~#@!]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\.")


def _plain(value: object) -> Markup:
    """Whatever a template prints is shown as it is, unless it is a macro's Markdown."""
    return value if isinstance(value, Markup) else Markup(_SPECIAL.sub(r"\\\g<0>", " ".join(str(value).split())))


_TEMPLATES = Environment(
    loader=PackageLoader("bench.render"),
    autoescape=True,
    finalize=_plain,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(
    tables=tables, front=front_tables, text=text, findings=findings, recipe_mismatch=recipe_mismatch
)


def page(template: str, **values: Any) -> str:
    return re.sub(r"\n{3,}", "\n\n", _TEMPLATES.get_template(f"{template}.md.jinja").render(values)).strip() + "\n"
