"""Findings as HTML. Only inline styles, since an untrusted notebook strips the rest."""

from collections.abc import Sequence
from contextlib import suppress
from html import escape
from pathlib import Path

from ..formatting import EXCERPT, prose
from ..pictures.curves import CurvePlot, Curves
from ..pictures.picture import Picture
from . import text
from .data import FindingData

# Mid-tones, which read on light and dark themes alike.
COLOURS = {"error": "#e0454d", "warning": "#c77c0a", "cause": "#e0454d", "related": "#2f86d6"}


def finding_html(finding: FindingData, link: bool = True) -> str:
    lines = [
        f'<span style="{_style(style)}">{escape(line)}</span>'
        for line, style in text.excerpt_lines(finding)
    ]
    excerpt = "\n".join(lines)
    rows = [(label, prose(body)) for label, body in text.explanations(finding)]
    notebook = f"{finding.lesson}.ipynb"
    beside = link and Path(notebook).exists()
    see = f'<a href="{notebook}">{notebook}</a>' if beside else prose(text.lesson(finding))
    rows.append(("see", see))
    colour = COLOURS[finding.severity]
    return (
        f'<div class="mathjax_ignore tex2jax_ignore" style="border-left:4px solid {colour};'
        'padding:2px 12px;margin:8px 0">'
        f'<p><b style="color:{colour}">{escape(text.title(finding))}</b>: '
        f"{prose(finding.message)}</p>"
        + (f'<pre style="{EXCERPT}">{excerpt}</pre>' if lines else "")
        + "".join(f'<p style="margin:4px 0"><b>{label}:</b> {body}</p>' for label, body in rows)
        + _picture(finding)
        + "</div>"
    )


def history_html(history: Curves | None, findings: Sequence[FindingData]) -> str:
    """The plots of a run, if it was long enough to draw a line."""
    if history and any(len(line) > 1 for panel in history.values() for line in panel.values()):
        marks = [(finding.step, finding.kind) for finding in findings if finding.step]
        with suppress(ImportError):  # The text stands without matplotlib.
            return CurvePlot(history, marks).html()
    return ""


def _picture(finding: FindingData) -> str:
    if finding.outline is None:
        return ""
    try:
        return Picture(finding.outline).html()
    except (ImportError, RuntimeError, ValueError) as error:  # The text stands without it.
        return f"<p><i>No picture: {escape(str(error))}</i></p>"


def _style(style: str) -> str:
    return f"color:{COLOURS[style]}" if style in COLOURS else "font-weight:bold" if style else ""
