"""The one writer of LaTeX."""

import re
from collections.abc import Collection, Sequence
from itertools import accumulate, pairwise

_COMMANDS = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"±": r"$\pm$", "β": r"$\beta$", "†": r"$\dagger$", "≥": r"$\geq$", "–": "--", "−": "$-$"}
    | {"×": r"$\times$", "∞": r"$\infty$", "χ": r"$\chi$", "²": "$^2$", "₀": "$_0$"}
    | {"↑": r"$\uparrow$", "↓": r"$\downarrow$", "→": r"$\rightarrow$", "Δ": r"$\Delta$"}
)


def escaped(text: object) -> str:
    # Two hyphens in a row would be printed as one dash.
    return "{}".join(part.translate(_COMMANDS) for part in re.split("(?<=-)(?=-)", " ".join(str(text).split())))


def table(
    name: str,
    caption: str,
    rows: Sequence[Sequence[str]],
    rules_above: Collection[int] = (),
    groups: Sequence[tuple[str, int]] = (),
    fit: bool = True,
) -> str:
    """The caption and the cells are LaTeX, and the first row is the header. To `fit` the page it needs graphicx.

    Each of the `groups` is a heading and the number of columns under it, from the second column on.
    """
    lines = [r"\midrule " * (n in rules_above) + " & ".join(row) + r" \\" for n, row in enumerate(rows)]
    start = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    head = [start, r"\toprule", *_headings(groups), lines[0]]
    body = "\n".join([*head, r"\midrule", *lines[1:], r"\bottomrule", r"\end{tabular}"])
    if fit:
        body = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%" + f"\n{body}}}"
    small = r"\smallskip\small\setlength{\tabcolsep}{4pt}"
    return _floating("table", rf"\caption{{{caption}}}", rf"\label{{tab:{name}}}", small, body)


def _headings(groups: Sequence[tuple[str, int]]) -> list[str]:
    ends = list(accumulate((width for _, width in groups), initial=1))
    cells = "".join(rf" & \multicolumn{{{width}}}{{c}}{{{heading}}}" for heading, width in groups)
    return [cells + r" \\", "".join(rf"\cmidrule(lr){{{a + 1}-{b}}}" for a, b in pairwise(ends))] * bool(groups)


def figure(name: str, caption: str) -> str:
    picture = rf"\includegraphics[width=\linewidth]{{{name}.pdf}}"
    return _floating("figure", picture, rf"\caption{{{caption}}}", rf"\label{{fig:{name}}}")


def _floating(kind: str, *lines: str) -> str:
    return "\n".join([rf"\begin{{{kind}}}[tbp]", r"\centering", *lines, rf"\end{{{kind}}}", ""])
