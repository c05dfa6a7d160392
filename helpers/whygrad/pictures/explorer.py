"""The picture as a widget: open and close modules, find a parameter, look inside a box."""

import html
from dataclasses import replace
from typing import Any

from ipywidgets import HTML, Button, Combobox, HBox, Select, ToggleButton, VBox

from .fold import Folding
from .ops import Op
from .outline import Leaf, dotted
from .picture import Picture
from .text import printable, shape_text

MOST_ROWS = 12


class Explorer(HBox):
    """Shows the plain picture to a reader who has no kernel."""

    def __init__(self, folding: Folding, details: dict[Op, tuple[str, str]]) -> None:
        self._folding, self._details = folding, details
        self._view, outline = folding.fit()
        self._still = Picture(outline)
        leaves = reversed(folding.graph.leaves)  # Each name leads to its first parameter.
        self._paths = {dotted(leaf.path[:n]): leaf for leaf in leaves for n in _levels(leaf.path)}
        self.find = Combobox(options=sorted(self._paths), placeholder="Find a parameter or module")
        self.boxes, self.sizes = Select(rows=12), ToggleButton(description="Gradient sizes")
        self.opener, self.closer = Button(description="Open"), Button(description="Close")
        self.picture, self.about = HTML(layout={"flex": "1 1 0"}), HTML()
        self.opener.on_click(self._open)
        self.closer.on_click(self._close)
        self.find.observe(self._find, "value")
        self.boxes.observe(self._show, "index")
        self.sizes.observe(self._show, "value")
        self._refold("")
        side = [self.find, self.boxes, HBox([self.opener, self.closer, self.sizes]), self.about]
        self.find.layout.width = self.boxes.layout.width = "auto"
        super().__init__([VBox(side, layout={"width": "380px"}), self.picture])

    def _open(self, _: object) -> None:
        name = dotted(self._outline.boxes[self.boxes.index or 0].path)
        self._refold(name, opened=self._view.opened | {name}, closed=self._view.closed - {name})

    def _close(self, _: object) -> None:
        name = dotted(self._outline.boxes[self.boxes.index or 0].path[:-1])
        self._refold(name, closed=self._view.closed | {name})

    def _find(self, change: Any) -> None:
        if (name := change.new) and name in self._paths:
            above = {dotted(self._paths[name].path[:n]) for n in _levels(self._paths[name].path)}
            self._refold(name, focus=self._view.focus | {name}, closed=self._view.closed - above)

    def _refold(self, name: str, **changes: Any) -> None:
        self._view = replace(self._view, **changes)
        self._outline, self._ops = self._folding.fold(self._view)
        boxes, leaf = self._outline.boxes, self._paths.get(name)
        self.boxes.unobserve(self._show, "index")
        self.boxes.options = [printable(f"{n}. {box.title}") for n, box in enumerate(boxes, 1)]
        self.boxes.index = next((n for n, box in enumerate(boxes) if leaf in box.leaves), 0)
        self.boxes.observe(self._show, "index")
        self._show()

    def _show(self, _: object = None) -> None:
        box = self._outline.boxes[chosen := self.boxes.index or 0]
        self.opener.disabled, self.closer.disabled = box.role != "module", len(box.path) < 2
        self.about.value = self._list(box.leaves, self._ops[chosen])
        try:
            picture = Picture(self._outline, chosen=chosen)
            self.picture.value = (picture.gradient_sizes() if self.sizes.value else picture).html()
        except (ImportError, RuntimeError, ValueError) as error:  # Callbacks raise in silence.
            self.picture.value = html.escape(str(error))

    def _list(self, leaves: list[Leaf], ops: list[Op]) -> str:
        rows = []
        for leaf in leaves[:MOST_ROWS]:
            size = "no .grad" if leaf.size is None else f"|grad| {leaf.size:.2g}"
            state = f"{leaf.state}, {size}, at version {leaf.version}"
            rows.append((dotted(leaf.path), shape_text(leaf.shape), state, ""))
        known = sorted((op for op in ops if op in self._details), key=lambda op: not op.overwritten)
        for op in known[:MOST_ROWS]:
            rows.append((op.name, shape_text(op.shape), *self._details[op]))
        more = len(leaves) + len(ops) - len(rows)
        notes = [f"And {more} more."] * (more > 0)
        if known and not any(self._details[op][1] for op in known):
            notes.append("For lines, run forward and explore() in one <code>watch()</code>.")
        row = "<p><b>{}</b> {}<br><small>{}<i style=display:block>{}</i></small></p>"
        lines = (row.format(*(html.escape(printable(text)) for text in texts)) for texts in rows)
        return f'<div style="line-height:1.3">{"".join(lines)}{" ".join(notes)}</div>'

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        still = {"text/plain": repr(self._still), "text/html": self._still._repr_html_()}
        return super()._repr_mimebundle_(**options) | still


def _levels(path: tuple[str, ...]) -> range:
    return range(1, len(path) + 1)
