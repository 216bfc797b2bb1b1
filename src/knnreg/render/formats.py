"""Writes a document for a terminal, as Markdown, as LaTeX or as HTML. Users' text stays text."""

import html
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from knnreg.errors import visible
from knnreg.render.document import Block, Cell, Formula, Grid, Heading, Paragraph

MARKS = {"caution": "Caution: "}


def render(blocks: Sequence[Block], form: str, width: int = 80) -> str:
    if form == "text":
        from rich.console import Console

        console = Console(
            file=(out := io.StringIO()), width=width, color_system=None, force_jupyter=False
        )
        console.print(*renderables(blocks), sep="\n")
        return "\n".join(line.rstrip() for line in out.getvalue().splitlines())
    writers: dict[str, Callable[[Block], str]] = {"markdown": _markdown, "html": _html}
    body = "\n\n".join(map(writers.get(form, _latex), blocks)) + "\n"
    if form == "html":
        return f'<div class="knnreg">\n<style>{STYLE}</style>\n{body}</div>\n'
    return f"{PREAMBLE}\n{body}\n\\end{{document}}\n" if form == "latex" else body


def _plain(cell: Cell) -> str:
    return cell.text if isinstance(cell, Formula) else visible(cell)


def renderables(blocks: Sequence[Block]) -> Iterator[Any]:
    """For Rich. Everything is `Text`, in which brackets are not markup."""
    from rich import box
    from rich.padding import Padding
    from rich.table import Table
    from rich.text import Text

    styles = {"result": "bold", "caution": "yellow"}
    for block in blocks:
        if isinstance(block, Heading):
            yield Text("\n" + visible(block.text), "bold underline")
        elif isinstance(block, Paragraph):
            text = (
                MARKS.get(block.tone, "")
                + visible(block.text)
                + (f" {block.formula.text}" if block.formula else "")
            )
            yield Padding(
                Text(text, styles.get(block.tone, "")),
                (0, 0, 0, 0 if block is blocks[0] else 2),
                expand=False,
            )
        else:
            table = Table(
                box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
            )
            for j, name in enumerate(block.header):
                table.add_column(
                    Text(visible(name)),
                    justify="left" if j < block.left else "right",
                    overflow="fold",
                )
            for i, row in enumerate(block.rows):
                table.add_row(
                    *(Text(_plain(cell)) for cell in row), style="bold" if i in block.marked else ""
                )
            yield Padding(table, (0, 0, 0, 2), expand=False)


def _markdown_text(cell: Cell) -> str:
    """Entities for what HTML would read, and backslashes for what Markdown would."""
    if isinstance(cell, Formula):
        return "$" + cell.latex.replace("|", r"\vert ").strip() + "$"
    text = re.sub(
        r"[\\`*_\[\]|$~#]|(?<=:)/|(?<=www)\.|@", r"\\\g<0>", html.escape(visible(cell), quote=False)
    )
    return re.sub(
        r"^([-+=])(?= )|^([0-9]+)([.)])(?= )",
        lambda match: f"{match[2] or ''}\\{match[1] or match[3]}",
        text,
    )


def _markdown(block: Block) -> str:
    if isinstance(block, Heading):
        return f"## {_markdown_text(block.text)}"
    if isinstance(block, Paragraph):
        text = _markdown_text(block.text)
        text = {"result": f"**{text}**", "caution": f"**Caution:** {text}"}.get(block.tone, text)
        return text + (f" {_markdown_text(block.formula)}" if block.formula else "")
    rule = ["---" if j < block.left else "--:" for j in range(len(block.header))]
    rows = [
        [*map(_markdown_text, block.header)],
        rule,
        *([*map(_markdown_text, row)] for row in block.rows),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


STYLE = """
.knnreg table { border-collapse: collapse; margin: .5em 0; font-variant-numeric: tabular-nums }
.knnreg th, .knnreg td { padding: .2em .7em; text-align: right; border-bottom: 1px solid #8884 }
@media screen { .knnreg table { display: block; overflow-x: auto } }
.knnreg p { overflow-wrap: anywhere }
.knnreg .left { text-align: left }
.knnreg .result, .knnreg .marked { font-weight: 600 }
.knnreg .caution { border-left: 3px solid #d98e04; padding-left: .6em }
"""


def _html_text(cell: Cell) -> str:
    return html.escape(_plain(cell))


def _html(block: Block) -> str:
    # Notebooks typeset whatever lies between two dollar signs, except within these classes.
    inert = "tex2jax_ignore mathjax_ignore"
    if isinstance(block, Heading):
        return f"<h4>{_html_text(block.text)}</h4>"
    if isinstance(block, Paragraph):
        text = _html_text(block.text) + (f" {_html_text(block.formula)}" if block.formula else "")
        return f'<p class="{block.tone} {inert}">{text}</p>'.replace("$", "<span>$</span>")

    def row(cells: Sequence[Cell], tag: str, marked: bool) -> str:
        inner = "".join(
            f'<{tag} class="{"left" if j < block.left else ""}">{_html_text(cell)}</{tag}>'
            for j, cell in enumerate(cells)
        )
        return f'<tr class="{"marked" if marked else ""}">{inner}</tr>'.replace(
            "$", "<span>$</span>"
        )

    body = "\n".join(row(cells, "td", i in block.marked) for i, cells in enumerate(block.rows))
    head = row(block.header, "th", False)
    return f'<table class="{inert}">\n<thead>{head}</thead>\n<tbody>\n{body}\n</tbody>\n</table>'


PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage{amsmath}
\usepackage[margin=2cm]{geometry}
\setlength{\parindent}{0pt}
\setlength{\parskip}{4pt}
\begin{document}
"""
LATEX_SIGNS = {sign: "\\" + sign for sign in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "-": "-{}",
    "`": r"\textasciigrave{}",
    "…": r"\dots{}",
    "€": r"\texteuro{}",
}


def _latex_sign(sign: str) -> str:
    """Beyond Latin letters pdfLaTeX has no glyphs to count on, so a code point stands in."""
    if sign in LATEX_SIGNS or sign <= "ÿ":
        return LATEX_SIGNS.get(sign, sign)
    base = unicodedata.normalize("NFD", sign)[0]
    return (
        sign
        if sign <= "ž" and base.isascii() and sign not in "ĢģĨĩĬĭĮįŲų"
        else f"{{[}}U+{ord(sign):04X}{{]}}"
    )


def _latex_text(cell: Cell) -> str:
    if isinstance(cell, Formula):
        return (
            "$"
            + re.sub(
                r"(?<=[0-9])e([-+]?)0*([0-9]+)",
                lambda m: rf" \cdot 10^{{{m[1].strip('+')}{m[2]}}}{{}}",
                cell.latex,
            )
            + "$"
        )
    return "".join(map(_latex_sign, visible(cell)))


def _latex(block: Block) -> str:
    if isinstance(block, Heading):
        return rf"\subsection*{{{_latex_text(block.text)}}}"
    if isinstance(block, Paragraph):
        text = _latex_text(MARKS.get(block.tone, "") + block.text)
        return (rf"\textbf{{{text}}}" if block.tone == "result" else text) + (
            f" {_latex_text(block.formula)}" if block.formula else ""
        )
    assert isinstance(block, Grid)
    header, *rows = (
        " & ".join(map(_latex_text, row)) + r" \\" for row in (block.header, *block.rows)
    )
    columns = "".join("l" if j < block.left else "r" for j in range(len(block.header)))
    opening = rf"{{\small\renewcommand{{\arraystretch}}{{1.3}}\begin{{tabular}}{{{columns}}}"
    return "\n".join([opening, header, r"\hline", *rows, r"\end{tabular}}"])
