"""A table of answers, as Markdown."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Table:
    """The first row is the heading."""

    rows: Sequence[Sequence[str]]

    def __repr__(self) -> str:
        head, *body = self.rows
        rows = [head, [":--"] * len(head), *body]
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)

    def _repr_markdown_(self) -> str:
        return repr(self)


def table(ways: Mapping[str, Callable], questions: Sequence[Callable]) -> Table:
    """Run `question(way, w)` for every pair. The answers that differ from most are in bold."""
    columns = [["", *(f"`{name}`" for name in ways)]]
    for question in questions:
        answers = [_answer(question, way) for way in ways.values()]
        usual = max(answers, key=answers.count)
        marked = [answer if answer == usual else f"**{answer}**" for answer in answers]
        columns.append([question.__name__.replace("_", " "), *marked])
    return Table(list(zip(*columns, strict=True)))


def _answer(question: Callable, way: Callable) -> str:
    try:
        answer = question(way, torch.tensor([2.0], requires_grad=True))
    except RuntimeError:
        return "raises"
    return {True: "yes", False: "no"}.get(answer, answer)
