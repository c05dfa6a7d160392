"""Tables and sentences, as text and as HTML."""

import re
import unicodedata
from collections.abc import Sequence
from html import escape

EXCERPT = "margin:8px 0;overflow-x:auto;white-space:pre;font-family:monospace"


def table_text(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    padded = ([c + " " * (w - width(c)) for c, w in zip(row, widths, strict=True)] for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in padded)


def table_html(rows: Sequence[Sequence[str]]) -> str:
    def cell(value: str, heading: bool) -> str:
        tag = "th" if heading else "td"
        return f'<{tag} style="text-align:left">{escape(value)}</{tag}>'

    lines = (
        "".join(cell(v, not (r and c)) for c, v in enumerate(row)) for r, row in enumerate(rows)
    )
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def number(value: float | None) -> str:
    """Two digits, which are the same on every machine."""
    return "-" if value is None else f"{float(f'{value:.2g}'):g}"


def width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))


def prose(words: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(words)).replace("\n", "<br>")
