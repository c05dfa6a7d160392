"""Widgets that run real code and show its verdict, its gradients and its graph.

Each also renders as plain HTML and text for readers who have no kernel. Those forms leave out
gradient norms, whose last digits differ between machines; the picture still has them.
"""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

import torch
import whygrad
from IPython.utils.capture import capture_output
from ipywidgets import HTML, Checkbox, HBox, IntSlider, Label, RadioButtons, VBox, Widget
from torch import Tensor, nn

Params = nn.Module | Mapping[str, nn.Module | Tensor]
Setting = Mapping[str, object]

RED, AMBER, GREEN, GREY = "#d92d20", "#dd7a12", "#3c9a5f", "#7f8a9a"
NEEDS_KERNEL = "Run this notebook to work the controls."


@dataclass
class Run:
    """What one run of the reader's code left to see."""

    pictures: dict[object, Any] = field(default_factory=dict)
    tensors: dict[str, list[Tensor]] = field(default_factory=dict)
    printed: str = ""
    error: str = ""
    complaint: str = ""  # what is wrong although nothing was raised
    findings: list[whygrad.Finding] = field(default_factory=list)

    def verdict(self) -> tuple[str, str]:
        if self.error:
            return self.error, RED
        if self.complaint or self.findings:
            return f"No error, but {self.complaint or 'whygrad has a finding'}.", AMBER
        return "Ran without an error.", GREEN

    def text(self) -> str:
        parts = [*map(repr, self.pictures.values()), self.printed, self.verdict()[0]]
        return "\n\n".join(filter(None, [*parts, *map(repr, self.findings)]))

    def html(self, digits: bool) -> str:
        pictures = " ".join(picture.html() for picture in self.pictures.values())
        caption = "The graph earlier on, at the last <code>show</code>:<br>" if pictures else ""
        summary = self.verdict_html() + self.gradients_html(digits)
        return f"{summary}<div>{caption}{pictures}</div>{self.findings_html()}"

    def findings_html(self) -> str:
        return "".join(finding._repr_html_() for finding in self.findings)

    def verdict_html(self) -> str:
        return _block(*self.verdict()) + (_block(self.printed, GREY) if self.printed else "")

    def gradients_html(self, digits: bool) -> str:
        entries = [
            f"<code>{escape(name)}</code> {_gradient_text(tensors, digits)}"
            for name, tensors in self.tensors.items()
        ]
        heading = "Norm of <code>.grad</code>" if digits else "<code>.grad</code>"
        return f"<div>{heading} at the end: {', '.join(entries)}</div>" if entries else ""

    def weights_unlike(self, other: "Run") -> list[str]:
        return [
            name
            for name, tensors in self.tensors.items()
            if not all(
                torch.allclose(ours, theirs, atol=1e-5)
                for ours, theirs in zip(tensors, other.tensors[name], strict=True)
            )
        ]


_runs: list[Run] = []


def show(losses: Any, params: Params | None = None) -> Any:
    """Take the playground's picture here. In a loop, the last one taken on each line is kept."""
    picture = whygrad.draw(losses, params)
    if _runs:
        caller = inspect.stack(0)[1]
        _runs[-1].pictures[caller.filename, caller.lineno] = picture
        _runs[-1].tensors = _leaves_by_name(params)
    return picture


class Panel(VBox):
    """Controls above a stage, and a still form of both for a reader without a kernel."""

    def __init__(self, controls: Widget, stage: HTML, text: str, html: str) -> None:
        super().__init__([controls, stage])
        self.stage = stage.add_class("whygrad-stage")
        self._still = {"text/plain": text, "text/html": f"{html}<p><i>{NEEDS_KERNEL}</i></p>"}
        self.add_class("whygrad-playground")

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return super()._repr_mimebundle_(**options) | self._still


def playground(
    fn: Callable[..., str | None], right: Sequence[Setting] = (), **controls: Sequence | bool
) -> Panel:
    """Run `fn(**choices)` whenever a control changes. A control is a list of choices or a bool.

    A run can be wrong without an error. `fn` may return the end of the sentence "No error, but".
    And `right` lists settings that train correctly: a run must end with the weights of one of them.
    """
    inspect.signature(fn).bind(**controls)  # A misspelt control is the author's error: raise it.
    inputs = {name: _control(name, choices) for name, choices in controls.items()}
    stage = HTML()

    def update(_: object = None) -> tuple[str, Run]:
        chosen = {name: control.value for name, control in inputs.items()}
        run = _run(lambda: fn(**chosen))
        if right and not run.error and not run.complaint:
            run.complaint = _compare(run, fn, chosen, right)
        stage.value = _heading(_spell(chosen)) + run.html(digits=True)
        return _spell(chosen), run

    columns = []
    for name, control in inputs.items():
        control.observe(update, "value")
        label = (
            [] if isinstance(control, Checkbox) else [Label(name, style={"font_weight": "bold"})]
        )
        columns.append(VBox([*label, control], layout={"margin": "0 24px 0 0"}))
    setting, run = update()
    text, html = f"{setting}\n\n{run.text()}", _heading(setting) + run.html(digits=False)
    panel = Panel(HBox(columns, layout={"flex_flow": "wrap"}), stage, text, html)
    panel.fn, panel.inputs = fn, inputs
    return panel


def stepper(generator_fn: Callable[[], Iterator[tuple[str, Any, Params]]]) -> Panel:
    """A slider over the `(caption, losses, params)` that `generator_fn()` yields."""
    steps: list[tuple[str, str, Any]] = []

    def take_pictures() -> None:
        for caption, losses, params in generator_fn():
            picture = whygrad.draw(losses, params, versions=True)
            steps.append((caption, repr(picture), picture))

    run = _run(take_pictures)
    if not steps:
        raise ValueError(f"{generator_fn.__name__}() yielded no step. {run.error}".strip())
    pages = [picture.html() for _, _, picture in steps]
    if run.error:
        steps.append(("the next line raises", run.text(), None))
        pages.append("")
    if run.error or run.findings or run.printed:
        pages[-1] += run.verdict_html() + run.findings_html()
    titles = [f"{number}. {step[0]}" for number, step in enumerate(steps, 1)]
    slider, stage = IntSlider(1, min=1, max=len(steps), description="step"), HTML()

    def update(_: object = None) -> None:
        stage.value = _heading(titles[slider.value - 1]) + pages[slider.value - 1]

    slider.observe(update, "value")
    update()
    text = "\n\n".join(f"{title}\n{step[1]}" for title, step in zip(titles, steps, strict=True))
    html = "".join(
        f"<details{' open' * (n == 0)}><summary>{escape(title)}</summary>{pages[n]}</details>"
        for n, title in enumerate(titles)
    )
    return Panel(slider, stage, text, html)


def _control(name: str, choices: Sequence | bool) -> Widget:
    layout = {"width": "max-content"}
    if isinstance(choices, bool):
        return Checkbox(choices, description=name, indent=False, layout=layout)
    if isinstance(choices, list | tuple) and choices:
        return RadioButtons(options=[(str(choice), choice) for choice in choices], layout=layout)
    raise TypeError(f"control {name!r} must be a bool or a list of choices: {choices!r}")


def _run(work: Callable[[], str | None], watched: bool = True) -> Run:
    """Run from one seed, so that only the controls make a difference."""
    _runs.append(run := Run())
    report = whygrad.Report()
    with capture_output() as captured, torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        try:
            with whygrad.watch() if watched else nullcontext(report) as report:
                run.complaint = work() or ""
        except Exception as error:
            # What follows PyTorch's first sentence is advice, which the finding replaces.
            run.error = f"{type(error).__name__}: {str(error).split('. ')[0]}"
        finally:
            _runs.pop()
    run.printed = captured.stdout.strip()
    # The stage has a picture already, so the findings go without theirs.
    run.findings = [replace(finding, outline=None) for finding in report.findings]
    return run


def _compare(run: Run, fn: Callable, chosen: Setting, right: Sequence[Setting]) -> str:
    """Say how `run` differs from the first right setting, unless it agrees with any."""
    complaints = []
    for setting in right:
        if setting.items() <= chosen.items():
            return ""
        reference = _run(lambda setting=setting: fn(**{**chosen, **setting}), watched=False)
        if not (names := run.weights_unlike(reference)):
            return ""
        complaints.append(
            f"the weights of {', '.join(names)} end up other than with {_spell(setting)}"
        )
    return complaints[0]


def _leaves_by_name(params: Params | None) -> dict[str, list[Tensor]]:
    if isinstance(params, nn.Module):
        params = dict(params.named_children()) | dict(params.named_parameters(recurse=False))
    leaves = {
        name: list(part.parameters()) if isinstance(part, nn.Module) else [part] * part.is_leaf
        for name, part in (params or {}).items()
    }
    return {name: tensors for name, tensors in leaves.items() if tensors}


def _gradient_text(tensors: list[Tensor], digits: bool) -> str:
    norms = [tensor.grad.double().norm().item() for tensor in tensors if tensor.grad is not None]
    if not norms:
        return "none"
    if not math.isfinite(norm := math.hypot(*norms)):
        return "non-finite"
    return f"{norm:.3g}" if digits else "present" if norm else "zero"


def _spell(setting: Setting) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in setting.items())


def _heading(text: str) -> str:
    return f"<div><b>{escape(text)}</b></div>"


def _block(text: str, colour: str) -> str:
    style = f"border-left:4px solid {colour};margin:6px 0;padding:2px 10px;line-height:1.35"
    style += ";font-family:monospace;white-space:pre-wrap;word-break:normal"
    return f'<pre style="{style}">{escape(text)}</pre>'
