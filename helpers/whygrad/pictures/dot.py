"""Write an outline as DOT. Opaque boxes and mid-toned lines read on light and dark pages."""

import html
import textwrap

from .outline import IN_CHECKPOINT, Box, Outline
from .text import all_freed, facts, printable, shape_text

INK, LINE, RED, FREED = "#1b2330", "#7f8a9a", "#d92d20", "#d9dce1"
LOSS_COLOURS = ("#2a72c7", "#a545bf", "#0f8377", "#9c6a0a", "#c43f70", "#5f7d14")
LOOKS = {  # fill, border, line style, sign
    "reached": ("#e1f4e6", "#3c9a5f", "solid", "✓"),
    "frozen": ("#e2edfb", "#6c93c7", "solid", "❄"),
    "cut off": ("#ffeed6", "#dd7a12", "dashed", "✂"),
    "non-finite": ("#ffdcd9", RED, "bold", "⚠"),
    "no grad": ("#f6f7f9", "#98a2b0", "solid", "○"),
    IN_CHECKPOINT: ("#f6f7f9", LINE, "dashed", "?"),
    "": ("#f6f7f9", "#98a2b0", "solid", ""),
}
FONT = '"Arial,Liberation Sans,sans-serif"'  # The same widths, for Graphviz and for the browser.
HEADER = """digraph {{
graph [bgcolor=transparent ranksep=0.3 nodesep=0.3 pad=0.1 nslimit=8 fontname={font}]
graph [fontsize=9.75 label=<<table border="0" cellspacing="4" cellpadding="3"><tr>{}</tr></table>>]
node [shape=box fontname={font} fontsize=10.5 height=0.1 margin="0.12,0.03"]
edge [arrowsize=0.6 penwidth=1.4 fontname={font} fontsize=10.5]"""


def as_dot(outline: Outline, versions: bool, chosen: int | None) -> str:
    boxes, states = outline.boxes, {box.state for box in outline.boxes} - {""}
    keys = {f"{look[3]} {state}": look[0] for state, look in LOOKS.items() if state in states}
    keys |= {"dotted: freed by backward": FREED} if any(box.freed for box in boxes) else {}
    keys["↓ forward, ↑ gradient"] = LOOKS[""][0]
    legend = (f'<td bgcolor="{keys[key]}"><font color="{INK}">{key}</font></td>' for key in keys)
    lines = [HEADER.format("".join(legend), font=FONT)]
    lines += [f"{n} [{_node(box, outline, versions, n == chosen)}]" for n, box in enumerate(boxes)]
    for a, b in outline.edges + [(n, n) for n, box in enumerate(boxes) if box.recurrent]:
        box = boxes[b]
        style = "dotted" if box.freed else "solid" if box.losses or not box.state else "dashed"
        ranked = a < b or boxes[a].role == "tensor"
        lines += [f'{a} -> {b} [color="{_colour(box, outline)}" style={style} constraint={ranked}]']
    for a, b, caption in outline.cuts:
        label = _table("", [f"✂ {caption}"])
        lines.append(f'{a} -> {b} [color="{RED}" style=dashed arrowhead=tee label=<{label}>]')
    # Boxes outside the graph would stretch out in one long row: stack them instead.
    linked = {end for link in (*outline.edges, *outline.cuts) for end in link[:2]}
    if len(loose := [str(n) for n in range(len(boxes)) if n not in linked]) > 1:
        lines.append(" -> ".join(loose) + " [style=invis]")
    return "\n".join([*lines, "}\n"])


def _node(box: Box, outline: Outline, versions: bool, chosen: bool) -> str:
    fill, border, style, sign = LOOKS[box.state if box.leaves or box.state != "reached" else ""]
    fill, ink = FREED if box.freed and not all_freed(outline) and style == "solid" else fill, INK
    if box.role == "loss" and not box.state:
        fill = border = _colour(box, outline).replace(LINE, "#56647e")
        ink = "white"
    about, known = ", ".join(filter(None, box.about)), " · ".join(facts(box, outline, versions))
    title = (
        f'<b>{_text(box.title)}</b>   <font point-size="9.75">{_text(shape_text(box.shape))}</font>'
    )
    small = [about, known and f"{sign} {known}"]
    small = ["   ".join(small)] if len(about + known) < 52 else small
    texts = [title, *(f'<font point-size="9.75">{_text(x)}</font>' for x in small if x.strip())]
    label = _table("".join(f"<tr><td>{text}</td></tr>" for text in texts), box.captions)
    width = 4 if chosen else 2.2 if box.captions or box.overwritten or style == "bold" else 1.1
    border = LOSS_COLOURS[0] if chosen else RED if box.captions or box.overwritten else border
    style = f"filled,{style}" if box.role == "tensor" else f"rounded,filled,{style}"
    colours = f'fillcolor="{fill}" color="{border}" fontcolor="{ink}"'
    return f'label=<{label}> style="{style}" penwidth={width} {colours}'


def _colour(box: Box, outline: Outline) -> str:
    alone = len(outline.losses) > 1 and len(box.losses) == 1
    return LOSS_COLOURS[outline.losses.index(box.losses[0]) % len(LOSS_COLOURS)] if alone else LINE


def _table(rows: str, captions: list[str]) -> str:
    row = (
        '<tr><td bgcolor="#b42318" cellpadding="3"><font color="white"><b>{}  </b></font></td></tr>'
    )
    rows += "".join(row.format(_text(caption)) for caption in captions)
    return f'<table border="0" cellspacing="1" cellpadding="1">{rows}</table>'


def _text(text: str) -> str:
    """Wrap and escape. Graphviz reads backslashes even here, and crashes on empty text."""
    lines = textwrap.wrap(printable(text).strip(), 64, max_lines=4, placeholder=" …") or [" "]
    return "<br/>".join(html.escape(line).replace("\\", "\\\\") for line in lines)
