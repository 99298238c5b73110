"""Tables as text and as HTML, in which names that users supply stay plain text."""

import html
import re
from collections.abc import Sequence

from sklearn import config_context

Cells = Sequence[str]
MOST_ROWS = 30  # of a table, when it is shown


def printable(name: object) -> str:
    """Return a name on one line, with control characters spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(name))


def describe_penalty(penalty: object) -> str:
    """Return a penalty's repr on one line, with defaults shown and floats cut to four digits."""
    with config_context(print_changed_only=False):
        text = " ".join(repr(penalty).split())
    return re.sub(r"\d\.\d{10,}", lambda number: f"{float(number[0]):.4g}", text)


def shortened(rows: list[Cells]) -> list[Cells]:
    """Return the first `MOST_ROWS` rows of a long table, and a row that counts the rest."""
    if len(rows) <= MOST_ROWS + 1:
        return rows
    return [*rows[:MOST_ROWS], (f"and {len(rows) - MOST_ROWS} more", *[""] * (len(rows[0]) - 1))]


def text_table(headings: Cells, rows: Sequence[Cells]) -> list[str]:
    """Return the lines of a table with left-aligned columns."""
    lines = [list(map(printable, row)) for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def html_table(headings: Cells, rows: Sequence[Cells]) -> str:
    def line(tag: str, cells: Cells) -> str:
        parts = (f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in cells)
        return f"<tr>{''.join(parts)}</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', headings)}</thead><tbody>{body}</tbody></table>"


def html_block(headline: str, content: str) -> str:
    # The classes keep MathJax away from dollar signs in the user's names.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>{escape(headline)}</strong></p>{content}</div>"
    )


def escape(text: str) -> str:
    return html.escape(text, quote=False)
