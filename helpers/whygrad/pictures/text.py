"""The words in each box, which the picture and the text form share."""

from collections import Counter

from ..formatting import number
from .outline import STATES, Box, Outline, Shape, size_of


def printable(text: str) -> str:
    """Spell out control characters, which neither a terminal nor XML can be trusted with."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shape_text(shape: Shape) -> str:
    return "" if shape is None else str(list(shape)) if shape else "scalar"


def all_freed(outline: Outline) -> bool:
    """After an ordinary backward, one note says what every box would otherwise repeat."""
    return {box.freed for box in outline.boxes if box.role != "tensor" and box.losses} == {True}


def facts(box: Box, outline: Outline, versions: bool, sizes: bool = True) -> list[str]:
    """What is known about a box's gradient."""
    if box.role == "loss":
        return ["has no graph"] if box.state else []
    words = [box.state] if box.leaves or box.state != "reached" else []
    if len(states := Counter(leaf.state for leaf in box.leaves)) > 1:
        words = [f"{states[state]} {state or 'trainable'}" for state in STATES if state in states]
    if len(outline.losses) > 1 and box.losses and words and box.state not in ("frozen", "no grad"):
        words = [word for word in words if word != "reached"]
        words.append(f"reached by {', '.join(box.losses)}")
    if (size := size_of(box.leaves)) is not None and box.state != "non-finite":
        words.append(f"|grad| {number(size)}" if sizes else "has .grad")
    if versions and box.leaves:
        words.append(f"version {max(leaf.version for leaf in box.leaves)}")
    words += ["freed"] * (box.freed and not all_freed(outline))
    words += ["saved tensor overwritten"] * (box.overwritten and not box.captions)
    return list(filter(None, words))


def as_text(outline: Outline, versions: bool, sizes: bool) -> str:
    """One numbered line for each box, from inputs to losses."""
    lines = []
    for index, box in enumerate(outline.boxes):
        about = ", ".join(filter(None, box.about))
        sources = ", ".join(str(a + 1) for a, b in sorted(outline.edges) if b == index)
        parts = box.title, about and f"({about})", shape_text(box.shape), sources and "from"
        line = " ".join(filter(None, (f"{index + 1:>2}.", *parts, sources)))
        known = ", ".join(facts(box, outline, versions, sizes))
        cuts = [f"cut from {a + 1}: {caption}" for a, b, caption in outline.cuts if b == index]
        lines += [f"{line}: {known}" if known else line]
        lines += [f"    ^ {caption}" for caption in box.captions + cuts]
    lines += ["Backward has freed this graph."] * all_freed(outline)
    return "\n".join(map(printable, lines))
