"""Plot gradient size by layer, to show vanishing, exploding and missing gradients."""

import io
from collections import defaultdict

from .image import Image
from .outline import Leaf, dotted, size_of, state_of
from .words import printable

# A log axis has no place for these, so they sit on its edges.
MARKERS = {"non-finite": "C3^", "cut off": "C1x", "frozen": "C0s", "zero": "C4v", "no .grad": "C7d"}


class SizePlot(Image):
    """The norm of each layer's `.grad`, in the model's order. `print` gives the numbers."""

    forms = (".svg", ".png")

    def __init__(self, leaves: list[Leaf]) -> None:
        layers = defaultdict(list)
        for leaf in leaves:
            layers[printable(dotted(leaf.path[:-1]) or dotted(leaf.path))].append(leaf)
        self.sizes: dict[str, float | str] = {}
        for name, inside in layers.items():
            size, state = size_of(inside), state_of(inside)
            missing = state if state in MARKERS else "no .grad"
            self.sizes[name] = missing if size is None or state == "non-finite" else size or "zero"

    def _render(self, form: str) -> bytes:
        from matplotlib.figure import Figure

        figure, sizes = Figure(figsize=(7.5, 2.6)), list(self.sizes.values())
        axes = figure.add_subplot(yscale="log", ylabel="norm of .grad", ymargin=0.2)
        axes.plot([float("nan") if size in MARKERS else size for size in sizes], "C2.-", lw=0.6)
        for label, marker in MARKERS.items():
            if places := [n for n, size in enumerate(sizes) if size == label]:
                edge = [0.96 if label == "non-finite" else 0.04] * len(places)
                axes.plot(places, edge, marker, label=label, transform=axes.get_xaxis_transform())
                axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        ticks = range(0, len(sizes), len(sizes) // 24 + 1)
        names = [name[-32:] for name in self.sizes][:: ticks.step]
        axes.set_xticks(ticks, names, rotation=45, ha="right", size=8, parse_math=False)
        axes.grid(axis="y", alpha=0.3)
        figure.savefig(file := io.BytesIO(), format=form, dpi=144, bbox_inches="tight")
        return file.getvalue()

    def __str__(self) -> str:
        return "\n".join(f"{n}: {s:{'' if s in MARKERS else '.2g'}}" for n, s in self.sizes.items())

    def __repr__(self) -> str:
        return "\n".join(
            f"{n}: {s if s in MARKERS else 'has .grad'}" for n, s in self.sizes.items()
        )
