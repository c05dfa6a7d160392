"""A whole report as HTML."""

from html import escape

from ..formatting import prose
from .findings import Report
from .html import finding_html, history_html

PAGE = "font-family:system-ui,sans-serif;max-width:64em;margin:2em auto;padding:0 1em"


def report_page(report: Report, title: str) -> str:
    """One self-contained page."""
    body = "".join(finding_html(finding, link=False) for finding in report.findings)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="generator" content="whygrad"><meta name="color-scheme" content="light dark">'
        f"<title>whygrad: {escape(title)}</title></head>"
        f'<body style="{PAGE}">'
        f"<h1>whygrad: {escape(title)}</h1><p>{prose(str(report.watched or ''))}</p>"
        f"{body or escape(report.remark)}{history_html(report.history, report.findings)}"
        "</body></html>\n"
    )
