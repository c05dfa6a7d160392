"""Plot the loss, the gradients and the updates over a run."""

import io
import math

from .image import Image
from .text import printable

LOSS, GRADIENT, UPDATE = "loss", "norm of .grad", "update / weights"
Curves = dict[str, dict[str, list[tuple[int, float]]]]  # by panel and by line: (step, value)


class CurvePlot(Image):
    forms = (".svg", ".png")

    def __init__(self, curves: Curves, marks: list[tuple[int, str]]) -> None:
        self.curves, self.marks = curves, marks

    def _render(self, form: str) -> bytes:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(7, 1.9 * len(self.curves)))
        panels = figure.subplots(len(self.curves), sharex=True, squeeze=False)[:, 0]
        colours: dict[str, str] = {}  # A module has the same one in each panel.
        for axes, (title, lines) in zip(panels, self.curves.items(), strict=True):
            values = [y for line in lines.values() for _, y in line if abs(y) < 1e100]
            sizes = [value for value in values if value > 1e-100]
            if sizes and (title != LOSS or 0 < 100 * min(values) < max(values)):
                # From one power of ten to another, or matplotlib would crowd the axis with labels.
                low, high = math.log10(min(sizes)) - 0.1, math.log10(max(sizes)) + 0.1
                axes.set(yscale="log", ylim=(10.0 ** math.floor(low), 10.0 ** math.ceil(high)))
                axes.minorticks_off()
            axes.set_ylabel(title)
            colours = {} if title == GRADIENT else colours
            for name, points in lines.items():
                colour = colours.setdefault(name, f"C{len(colours) % 10}")
                label = " " + printable(name)[-40:].replace("$", r"\$")  # "_" would hide it.
                axes.plot(*zip(*points, strict=True), ".-", lw=0.8, ms=2, c=colour, label=label)
            if title != UPDATE:
                axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
            for step, _ in self.marks:
                axes.axvline(step, color="#d92d20", lw=0.8, ls="--")
            axes.grid(alpha=0.3)
        for row, (step, kind) in enumerate(self.marks):
            above = {"transform": panels[0].get_xaxis_transform(), "color": "#d92d20", "size": 8}
            panels[0].text(step, 1.04 + 0.1 * row, kind, **above)
        panels[-1].set_xlabel("optimizer step")
        figure.savefig(file := io.BytesIO(), format=form, dpi=144, bbox_inches="tight")
        return file.getvalue()

    def __repr__(self) -> str:
        return "\n".join(f"{title}: {', '.join(lines)}" for title, lines in self.curves.items())
