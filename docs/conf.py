"""Sphinx's settings for the manual."""

import contextlib
import inspect
from pathlib import Path
from typing import Any

from docutils.nodes import document
from pygments.lexers.special import TextLexer
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.pycode import ModuleAnalyzer
from sphinx.util.logging import getLogger

from bench.core.files import write_atomically
from bench.render.explorer.page import index_page
from bench.workflows.publishing import published_board

project = html_title = "fedunlearn-bench"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 4  # links to a heading are written as on GitHub
smartquotes = False  # or --flag would lose a hyphen
default_role = "code"  # docstrings quote code with single backticks
python_use_unqualified_type_names = True
python_maximum_signature_line_length = 100
toc_object_entries_show_parents = "hide"
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
autodoc_default_options = {"members": True, "undoc-members": True, "exclude-members": "model_config"}


def require_descriptions(app: Sphinx, page: document) -> None:
    for entry in page.findall(addnodes.desc):
        signature, content = entry.children[0], entry.children[-1]
        if all(isinstance(part, addnodes.desc | addnodes.index) for part in content.children):
            _undescribed(signature["fullname"])


def require_attributes(app: Sphinx, kind: str, name: str, member: Any, options: Any, lines: list[str]) -> None:
    """Autodoc passes in silence over an attribute that `__init__` sets without a comment."""
    if kind != "class":
        return
    source = ModuleAnalyzer.for_module(member.__module__)
    source.analyze()
    inherited = {name for base in member.__mro__[1:] for name in inspect.get_annotations(base)}
    for owner, _, attribute in (own.rpartition(".") for own in source.tagorder):
        hidden = attribute.startswith("_") or hasattr(member, attribute) or attribute in inherited
        if owner == member.__name__ and not hidden and (owner, attribute) not in source.attr_docs:
            _undescribed(f"{owner}.{attribute}")


def _undescribed(name: str) -> None:
    getLogger(__name__).warning("%s is public and has no description.", name)


def write_board(app: Sphinx, error: Exception | None) -> None:
    if not error and app.builder.format == "html":
        with contextlib.chdir(Path(app.confdir).parent):
            write_atomically(Path(app.outdir, "board/index.html"), index_page(published_board()))


def setup(app: Sphinx) -> None:
    app.add_lexer("csv", TextLexer)
    app.connect("build-finished", write_board)
    app.connect("doctree-read", require_descriptions)
    app.connect("autodoc-process-docstring", require_attributes)
