"""Draws the figures of --plot."""

from dataclasses import dataclass
from pathlib import Path

from bench.common import optional_module


@dataclass
class Point:
    name: str
    latency: float
    rate: float
    recall: float = 1


def draw(points: list[Point], title: str, path: Path) -> None:
    if not (pyplot := optional_module("matplotlib.pyplot")):
        return
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(
        1, 2, figsize=(9, 1 + len(points) / 2), sharey=True, layout="constrained"
    )
    colours = ["#336791" if p.name.startswith("pgexact") else "#aaaaaa" for p in points]
    panels = [
        ("One client: mean latency", [point.latency * 1e3 for point in points], "{:.2f} ms"),
        ("32 clients: queries a second", [point.rate for point in points], "{:,.0f}"),
    ]
    for panel, (measure, values, label) in zip(axes, panels, strict=True):
        panel.bar_label(
            panel.barh([p.name for p in points], values, color=colours), fmt=label, padding=3
        )
        panel.set(title=measure, xticks=[], xlim=(0, 1.25 * max(values)))
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    axes[0].invert_yaxis()
    figure.suptitle(title)
    figure.savefig(path, metadata={"Date": None})
    print(f"\nWrote {path}")


def draw_curves(lines: dict[str, list[Point]], title: str, path: Path) -> None:
    """Searches a second against recall. A point is labelled by what follows its name's comma."""
    if not (pyplot := optional_module("matplotlib.pyplot")):
        return
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    for (name, points), colour in zip(lines.items(), ("#336791", "#999999"), strict=True):
        recalls, rates = [point.recall for point in points], [point.rate for point in points]
        axes.plot(recalls, rates, "o-", color=colour, label=name)
        for point in points:
            place = point.recall, point.rate
            axes.annotate(point.name.split(", ")[-1], place, (4, 4), textcoords="offset points")
    axes.set(title=title, xlabel="measured recall", ylabel="searches a second", ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None})
    print(f"\nWrote {path}")
