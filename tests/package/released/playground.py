"""Widgets that run real code and show its graph, its gradients and its error.

Each also renders as plain HTML and text for readers who have no kernel. Those forms leave out
gradient norms, whose last digits differ between machines; the picture still has them.
"""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

import torch
import whygrad
from IPython.utils.capture import capture_output
from ipywidgets import HTML, Checkbox, HBox, IntSlider, Label, RadioButtons, VBox, Widget
from whygrad.diagnose.picture.fold import Folder
from whygrad.diagnose.picture.outline import Leaf, size_of, state_of
from whygrad.diagnose.picture.survey import Survey
from whygrad.findings import Finding
from whygrad.graph import Params
from whygrad.present.picture import Picture

RED, GREEN = "#d92d20", "#3c9a5f"
NEEDS_KERNEL = "Run this notebook to work the controls."


@dataclass
class Run:
    """What one run of the reader's code left to see."""

    pictures: dict[object, Picture] = field(default_factory=dict)
    params: Params | None = None
    gradients: dict[str, list[Leaf]] = field(default_factory=dict)
    printed: str = ""
    error: str = ""
    findings: list[Finding] = field(default_factory=list)

    def text(self) -> str:
        parts = [*map(repr, self.pictures.values()), self.printed, self.outcome()]
        return "\n\n".join(filter(None, [*parts, *map(repr, self.findings)]))

    def outcome(self) -> str:
        return self.error or "Ran without an error."

    def html(self, digits: bool) -> str:
        pictures = " ".join(picture._repr_html_() for picture in self.pictures.values())
        summary = self.verdict_html() + self.gradients_html(digits)
        return f"{summary}<div>{pictures}</div>{self.findings_html()}"

    def findings_html(self) -> str:
        return "".join(finding._repr_html_() for finding in self.findings)

    def verdict_html(self) -> str:
        printed = _block(self.printed, "#7f8a9a") if self.printed else ""
        return _block(self.outcome(), RED if self.error else GREEN) + printed

    def gradients_html(self, digits: bool) -> str:
        entries = []
        for name, leaves in self.gradients.items():
            size = size_of(leaves)
            if size is None or state_of(leaves) == "non-finite":
                value = "none" if size is None else "non-finite"
            else:
                value = f"{size:.3g}" if digits else "present" if size else "zero"
            entries.append(f"<code>{escape(name)}</code> {value}")
        heading = "Norm of <code>.grad</code>" if digits else "<code>.grad</code>"
        return f"<div>{heading} at the end: {', '.join(entries)}</div>" if entries else ""


_runs: list[Run] = []


def show(losses: Any, params: Params | None = None) -> Picture:
    """Take the playground's picture here. In a loop, the last one taken on each line is kept."""
    picture = whygrad.draw(losses, params)
    if _runs:
        caller = inspect.currentframe().f_back
        _runs[-1].pictures[caller.f_code, caller.f_lineno] = picture
        _runs[-1].params = params
    return picture


def playground(fn: Callable[..., object], **controls: list | tuple | bool) -> Widget:
    """Run `fn(**choices)` whenever a control changes. A control is a list of choices or a bool."""
    inputs, columns = {}, []
    for name, choices in controls.items():
        if isinstance(choices, bool):
            inputs[name] = Checkbox(choices, description=name, indent=False)
            column = [inputs[name]]
        elif isinstance(choices, list | tuple) and choices:
            inputs[name] = RadioButtons(options=[(str(choice), choice) for choice in choices])
            column = [Label(name, style={"font_weight": "bold"}), inputs[name]]
        else:
            raise TypeError(f"control {name!r} must be a bool or a list of choices: {choices!r}")
        inputs[name].layout.width = "max-content"
        columns.append(VBox(column, layout={"margin": "0 24px 0 0"}))
    inspect.signature(fn).bind(**controls)  # A misspelt control is the author's error: raise it.
    stage = HTML()

    def update(_: object = None) -> tuple[str, Run]:
        chosen = {name: control.value for name, control in inputs.items()}
        run = _run(lambda: fn(**chosen))
        setting = ", ".join(f"{name}={value!r}" for name, value in chosen.items())
        stage.value = _heading(setting) + run.html(digits=True)
        return setting, run

    for control in inputs.values():
        control.observe(update, "value")
    setting, run = update()
    html = _heading(setting) + run.html(digits=False)
    return _Panel(
        HBox(columns, layout={"flex_flow": "wrap"}), stage, f"{setting}\n\n{run.text()}", html
    )


def stepper(generator_fn: Callable[[], Iterator[tuple[str, Any, Params]]]) -> Widget:
    """A slider over the `(caption, losses, params)` that `generator_fn()` yields."""
    steps: list[tuple[str, str, Picture | None]] = []

    def take_pictures() -> None:
        for caption, losses, params in generator_fn():
            if isinstance(losses, torch.Tensor) or losses:
                picture = whygrad.draw(losses, params, versions=True)
            else:  # Before the forward pass there are only parameters.
                picture = Picture(Folder(Survey({}, params)).fit()[1], versions=True)
            steps.append((caption, repr(picture), picture))

    run = _run(take_pictures)
    if not steps:
        raise ValueError(f"{generator_fn.__name__}() yielded no step. {run.error}".strip())
    ending = run.verdict_html() + run.findings_html()
    if run.error:
        steps.append(("the next line raises", run.text(), None))
    titles = [f"{number}. {step[0]}" for number, step in enumerate(steps, 1)]
    slider, stage = IntSlider(1, min=1, max=len(steps), description="step"), HTML()

    def page(index: int) -> str:
        picture = steps[index][2]
        is_eventful_end = index == len(steps) - 1 and (run.error or run.findings or run.printed)
        return (picture._repr_html_() if picture else "") + (ending if is_eventful_end else "")

    def update(_: object = None) -> None:
        stage.value = _heading(titles[slider.value - 1]) + page(slider.value - 1)

    slider.observe(update, "value")
    update()
    text = "\n\n".join(f"{title}\n{step[1]}" for title, step in zip(titles, steps, strict=True))
    html = "".join(
        f"<details{' open' * (n == 0)}><summary>{escape(title)}</summary>{page(n)}</details>"
        for n, title in enumerate(titles)
    )
    return _Panel(slider, stage, text, html)


class _Panel(VBox):
    def __init__(self, controls: Widget, stage: HTML, text: str, html: str) -> None:
        super().__init__([controls, stage])
        self.stage = stage.add_class("whygrad-stage")
        self._still = {"text/plain": text, "text/html": f"{html}<p><i>{NEEDS_KERNEL}</i></p>"}
        self.add_class("whygrad-playground")

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return super()._repr_mimebundle_(**options) | self._still


def _run(work: Callable[[], object]) -> Run:
    """Run watched and from one seed, so that only the controls make a difference."""
    _runs.append(run := Run())
    report = None
    with capture_output() as captured, torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        try:
            with whygrad.watch() as report:
                work()
        except Exception as error:
            # What follows PyTorch's first sentence is advice, which the finding replaces.
            run.error = f"{type(error).__name__}: {str(error).split('. ')[0]}"
        finally:
            _runs.pop()
    run.printed = captured.stdout.strip()
    if report is not None:  # The stage has a picture already, so the findings go without theirs.
        run.findings = [replace(finding, outline=None) for finding in report.findings]
    for leaf in Survey({}, run.params).leaves:
        run.gradients.setdefault(leaf.path[0] or leaf.path[1], []).append(leaf)
    run.params = None
    return run


def _heading(text: str) -> str:
    return f"<div><b>{escape(text)}</b></div>"


def _block(text: str, colour: str) -> str:
    style = f"border-left:4px solid {colour};margin:6px 0;padding:2px 10px;line-height:1.35"
    return f'<pre style="{style};font-family:monospace;white-space:pre-wrap">{escape(text)}</pre>'
