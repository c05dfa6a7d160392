"""Send a traceback, an error, a finding or a symptom in words to the lesson about it."""

import difflib
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any

from ipywidgets import Dropdown, Output, Textarea, VBox

from .routes import ROUTES, TITLES, Route

ALL = [route for group in ROUTES.values() for route in group]
UNKNOWN = "This page does not know that error or symptom."
FIRST_AID = ["06", "10", "16"]
LONGEST = 100_000  # characters; a longer paste is judged by its end, where the error is
EXAMPLE = "weights stay the same after optimizer.step()"

# A colour code, also as logs and JSON spell its escape character, or with that character lost.
COLOUR = re.compile(r"(\x1b|␛|\^\[|\\(x1b|033|u001b|e))\[[\d;?]*[A-Za-z]|\[[\d;]+m")
# What torchrun, pytest, a quoting mail and a box put before each line.
MARGIN = re.compile(r"^([ \t]*(\[(rank|default)\d+\]:|E(?=  )|[>│|]))+", re.MULTILINE)
ERROR = r"[\w.]{0,80}(?:Error|Exception)"
OWN_LINE = re.compile(rf"^[ \t]*{ERROR}(?::|[ \t]*$)", re.MULTILINE)
IN_A_LINE = re.compile(rf"(?<![\w.\"'])(?<!except )(?<!# ){ERROR}:")
WARNING = re.compile(r"\wWarning:")
FRAME = re.compile(r'File "[^"\n]*", line \d|Traceback \(most recent|Cell In ?\[|^-+> \d', re.M)
FINDING = re.compile(r"^[ \t]*(?:\[rank \d+\] )?([a-z]+(?:-[a-z]+)+)(?::|\s*\Z)", re.MULTILINE)
COMMON = r"the|and|for|not|that|with|does|has|have|was|are|you|any|all|how|got|but|can|\w*error"


def match(text: str) -> list[Route]:
    """The routes that fit, best first. An error has one; a symptom may have a few."""
    text = _clean(text)
    # A finding comes first, because it knows more than the error beside it.
    for kind in FINDING.findall(text):
        if routes := [route for route in ALL if kind in route.kinds.split()]:
            return routes
    messages = _messages(text)
    if not messages and FRAME.search(text):
        return []  # A traceback without its last line. The code that it quotes proves nothing.
    for message in messages or [text]:
        if route := _by_error(message):
            return [route]
    if messages:
        return []
    words = " ".join(text.lower().split())
    return [route for route in ALL if route.words and re.search(route.words, words)][:3]


def nearest(text: str) -> list[str]:
    """Three lessons whose routes share the most words with `text`, allowing for typing slips."""
    text = _clean(text)
    asked = list(_words(next(iter(_messages(text)), "" if FRAME.search(text) else text)))[:60]
    known = [_words(f"{route.sign} {route.cause} {links(route.lessons)}") for route in ALL]
    spread = Counter(word for words in known for word in words)
    meant = {near for word in asked for near in difflib.get_close_matches(word, spread, 2, 0.8)}
    scores = [sum(1 / spread[word] for word in sorted(meant & words.keys())) for words in known]
    ranked = sorted(zip(scores, ALL, strict=True), key=lambda pair: -pair[0])
    numbers = [route.lessons[0].partition("#")[0] for score, route in ranked if score]
    return list(dict.fromkeys(numbers + FIRST_AID))[:3]


def answer(text: str) -> str:
    """Markdown that says where to go. It never repeats the reader's own text."""
    if not text.strip():
        return ""
    if found := [_describe(route) for route in match(text)]:
        return "\n\n".join(found)
    return f"**{UNKNOWN}** The nearest lessons: {links(nearest(text))}"


def address(lesson: str) -> tuple[str, str]:
    """The notebook's name and its link, for "07" or "07#A heading"."""
    number, _, heading = lesson.partition("#")
    (name,) = (name for name in TITLES if name.startswith(f"{number}_"))
    anchor = heading.replace(" ", "-")  # JupyterLab finds no anchor that is percent-encoded.
    return name, f"{name}.ipynb#{anchor}".removesuffix("#")


def links(lessons: list[str]) -> str:
    return " · ".join(f"[{TITLES[name]}]({link})" for name, link in map(address, lessons))


def contents() -> str:
    """The start page's tables, as Markdown."""
    parts = []
    for heading, routes in ROUTES.items():
        rows = [f"| {route.sign} | {links(route.lessons)} |" for route in routes]
        parts.append("\n".join([f"## {heading}\n", "| | Go to |", "|:--|:--|", *rows]))
    return "\n\n".join(parts)


class Finder(VBox):
    def __init__(self) -> None:
        size = {"width": "98%", "max_width": "48em"}
        hint = "Paste an error or a whole traceback, or type a symptom: the loss does not move"
        self.text = Textarea(placeholder=hint, rows=4, layout=size)
        choices = [(route.sign.replace("`", ""), route) for route in ALL if route.sign[0] != '"']
        self.symptom = Dropdown(options=[("Or pick a symptom", None), *choices], layout=size)
        # JupyterLab opens relative links in an Output's Markdown, but not in an HTML widget.
        self.result = Output()
        super().__init__([self.text, self.symptom, self.result])
        self.add_class("whygrad-finder")
        self.text.observe(lambda change: self._show(answer(change.new)), "value")
        self.symptom.observe(lambda change: self._show(_describe(change.new)), "value")

    def _show(self, markdown: str) -> None:
        if not all(Path(name).exists() for name in re.findall(r"\w+\.ipynb", markdown)):
            markdown += "\n\nThe links need the other notebooks. Run `!whygrad notebooks .` first."
        data = {"text/markdown": markdown}
        self.result.outputs = ({"output_type": "display_data", "data": data, "metadata": {}},)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        sentence = "Run this cell for a search box like this one."
        (route,) = match(EXAMPLE)
        name, link = address(route.lessons[0])
        box = "border:1px solid #7f8a9a;padding:4px 8px 20px;max-width:46em"
        html = (
            f'<div style="{box}">{EXAMPLE}</div><p><b>{route.sign}</b><br>{route.cause}<br>'
            f'Go to: <a href="{link}">{TITLES[name]}</a></p><p><i>{sentence}</i></p>'
        )
        still = {"text/plain": "Run this cell for a search box.", "text/html": html}
        return super()._repr_mimebundle_(**options) | still


def _describe(route: Route | None) -> str:
    return f"**{route.sign}**  \n{route.cause}  \nGo to: {links(route.lessons)}" if route else ""


def _clean(text: str) -> str:
    text = unicodedata.normalize("NFKC", COLOUR.sub("", text[-LONGEST:]))
    text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    text = MARGIN.sub("", "\n".join(text.splitlines()))
    return re.sub("\n?".join("Error:"), "Error:", text)  # Even this word may be wrapped.


def _messages(text: str) -> list[str]:
    """What each error's own line says, with the lines that it was wrapped onto. The last first."""
    for pattern in (OWN_LINE, IN_A_LINE, WARNING):
        if starts := [found.start() for found in pattern.finditer(text)]:
            parts = [text[a:b] for a, b in zip(starts, [*starts[1:], None], strict=True)]
            return [FRAME.split(re.split(r"\n\s*\n", part)[0])[0] for part in reversed(parts)]
    return []


def _by_error(message: str) -> Route | None:
    """The route whose words come first in the message: its advice may quote another error."""
    letters = _letters(message)
    hits = [
        (letters.find(piece), number)
        for number, route in enumerate(ALL)
        for piece in map(_letters, route.errors.split("|"))
        if piece and piece in letters
    ]
    return ALL[min(hits)[1]] if hits else None


def _letters(text: str) -> str:
    """Wrapping may break a line anywhere, even inside a word, so spaces cannot count."""
    return re.sub(r"[^a-z]", "", text.lower())


def _words(text: str) -> dict[str, None]:
    return dict.fromkeys(
        w for w in re.findall(r"[a-z]{3,30}", text.lower()) if not re.fullmatch(COMMON, w)
    )
