"""Puts the data, the script and BokehJS into one file."""

import base64
import gzip
import json
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from string import Template

from bench.core.errors import InputError
from bench.render.explorer.views import page_data
from bench.score.board import Board

MARK = '<meta name="generator" content="fedunlearn-bench">'


def index_page(board: Board) -> str:
    """The data is packed, so that it is small and no user's text stands in the markup."""
    data = gzip.compress(json.dumps(page_data(board), allow_nan=False).encode(), 6, mtime=0)
    page, style, *scripts = (
        files(__package__).joinpath(name).read_text("utf-8")
        for name in ("page.html", "page.css", "charts.js", "page.js")
    )
    parts = {"style": style, "script": "\n".join(scripts), "data": base64.b64encode(data).decode()}
    return Template(page).substitute(parts, mark=MARK, library=_bokeh())


def _bokeh() -> str:
    """Found without importing the package, which takes a second."""
    if not (spec := find_spec("bokeh")) or not spec.origin:
        raise InputError("index.html needs the package bokeh. Install fedunlearn-bench again, which brings it.")
    folder = Path(spec.origin).parent / "server/static/js"
    return "\n".join((folder / name).read_text("utf-8") for name in ("bokeh.min.js", "bokeh-api.min.js"))
