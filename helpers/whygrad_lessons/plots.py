"""Plots. Each is a small PNG on white, which reads in any theme, with a line of text for it."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from IPython.display import display
from torch import Tensor


@contextmanager
def figure(description: str, width: float = 7, height: float = 2.6) -> Iterator[Any]:
    """Give a matplotlib figure to draw on, and show it when the block ends."""
    from matplotlib import style  # Slow to load, so not before the first plot.
    from matplotlib.figure import Figure

    with style.context("default"):
        canvas = Figure(figsize=(width, height), dpi=80, layout="constrained")
        yield canvas
        canvas.savefig(png := io.BytesIO(), format="png", metadata={"Software": None})
    bundle = {"image/png": png.getvalue(), "text/plain": description}
    display(bundle, raw=True, metadata={"image/png": {"alt": description}})


def plot(
    curves: Mapping[str, Sequence[float] | Tensor],
    ylabel: str,
    xlabel: str = "step",
    x: Sequence[float] | Tensor | None = None,
    log: bool = False,
) -> None:
    """One line for each curve, told apart by its style as well as its colour."""
    with figure(f"Plot of {ylabel} by {xlabel}, for: {'; '.join(curves)}") as canvas:
        axes = canvas.subplots()
        for number, (label, curve) in enumerate(curves.items()):
            style = ("--", "-", ":", "-.")[number % 4]
            axes.plot(range(len(curve)) if x is None else x, curve, style, label=label, lw=2)
        axes.set(xlabel=xlabel, ylabel=ylabel, yscale="log" if log else "linear")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def plot_images(rows: Mapping[str, Tensor]) -> None:
    """The first ten of each row's flattened 8 × 8 images."""
    names = "; ".join(" ".join(label.split()) for label in rows)
    with figure(f"Ten images each of: {names}", 8, 2.4) as canvas:
        for line, (label, images) in zip(canvas.subplots(len(rows), 10), rows.items(), strict=True):
            for axis, image in zip(line, images, strict=False):
                axis.imshow(image.view(8, 8), cmap="gray", vmin=0, vmax=1)
                axis.set(xticks=[], yticks=[])
            line[0].set_ylabel(label, rotation=0, ha="right", va="center")


def plot_samples(real: Tensor, before: Tensor, after: Mapping[str, Tensor]) -> None:
    """Points in the plane: one panel for each way of training."""
    with figure(f"Real and generated points, for: {'; '.join(after)}", 9, 2.5) as canvas:
        axes = canvas.subplots(1, len(after), sharex=True, sharey=True)
        for axis, (title, fakes) in zip(axes, after.items(), strict=True):
            axis.scatter(*real.T, s=10, color="0.75", label="real")
            axis.scatter(*before.T, s=10, color="C1", marker="x", lw=0.7, label="G at first")
            axis.scatter(*fakes.T, s=10, color="C0", label="G after training")
            axis.set(title=title, aspect="equal", xticks=[], yticks=[])
        canvas.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)


def plot_training(curves: Mapping[float, Sequence[tuple[int, float, float]]]) -> None:
    """`(step, reconstruction error, domain leak)` for each weight of the confusion term."""
    with figure("Reconstruction error and domain leak by step", 9, 2.8) as canvas:
        left, right = canvas.subplots(1, 2)
        for (confusion, curve), style in zip(curves.items(), ("--", "-"), strict=True):
            steps, errors, leaks = zip(*curve, strict=True)
            left.semilogy(steps, errors, style, label=f"confusion = {confusion}")
            right.plot(steps, leaks, style)
        right.axhline(1 / 3, color="0.5", linestyle=":", label="chance")
        left.set(title="Reconstruction error", xlabel="step")
        right.set(title="Domain leak", xlabel="step", ylim=(0, 1.05))
        left.legend()
        right.legend(loc="lower left")


def plot_words(history: Sequence[Tensor], shares: Sequence[float]) -> None:
    """The share of real words at each step, under some of the generator's samples."""
    with figure("The share of real words by step, with samples", 8, 3) as canvas:
        axis = canvas.subplots()
        axis.plot(shares)
        for step in torch.linspace(0, len(history) - 1, 9).long().tolist():
            words = [
                "".join(chr(ord("a") + i) for i in word) for word in history[step][:3].tolist()
            ]
            axis.text(step, 1.08, "\n".join(words), ha="center", va="bottom", family="monospace")
        axis.set(xlabel="step", ylabel="share of real words", ylim=(-0.02, 1.45))
        axis.set(yticks=[0, 0.5, 1], title="What the generator writes")


def plot_frames(real: Mapping[str, Tensor], fake: Mapping[str, Tensor]) -> None:
    """The mean generated frame of each phoneme, over the band that real frames lie in."""
    with figure("Generated and real frames for each phoneme", 9, 2.6) as canvas:
        axes = canvas.subplots(1, 4, sharey=True)
        for phoneme, axis in enumerate(axes):
            real_frames, fake_frames = (
                batch["mfcc"][batch["phoneme"][:, phoneme] == 1] for batch in (real, fake)
            )
            low, high = real_frames.quantile(torch.tensor([0.05, 0.95]), dim=0)
            axis.fill_between(range(len(low)), low, high, color="0.8", label="90% of real frames")
            axis.plot(fake_frames.mean(dim=0), ".-", label="mean generated frame")
            axis.set(title=f"phoneme {phoneme}", xlabel="MFCC feature")
        canvas.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)


def plot_slopes(op: Callable[[Tensor], Tensor]) -> None:
    """What an elementwise op's backward returns, over the slope that its forward has."""
    x = torch.linspace(-4, 4, 400, dtype=torch.float64, requires_grad=True)
    (claimed,) = torch.autograd.grad(op(x).sum(), x)
    x = x.detach()
    measured = (op(x + 1e-6) - op(x - 1e-6)) / 2e-6
    with figure("The slope by backward and by finite differences", 6) as canvas:
        axis = canvas.subplots()
        axis.plot(x, measured, color="0.75", lw=5, label="finite differences")
        axis.plot(x, claimed, color="C3", label="backward")
        axis.set(xlabel="x", ylabel="slope")
        axis.legend(loc="upper left")
