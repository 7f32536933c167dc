"""Pictures of an evaluation."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pipeline.train.scoring import POOLED


def plot_curves(report: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(7, 5), layout="constrained")
    axes = figure.subplots()
    for name, score in {POOLED: report["pooled_by_size"]["all"], **report["by_class"]}.items():
        style = {"color": "black", "linewidth": 2.5} if name == POOLED else {}
        label = f"{_plain(name)}: AP50 {score['ap50'] or 0:.2f}"
        axes.plot(np.linspace(0, 1, len(score["curve"])), score["curve"], label=label, **style)  # type: ignore[arg-type]
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(loc="lower left", fontsize="small")
    figure.savefig(path, dpi=130)


def plot_confusion(report: dict[str, Any], path: Path) -> None:
    names = [_plain(name) for name in report["confusion"]["names"]]
    counts = np.array(report["confusion"]["is_by_called"])
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    figure = Figure(figsize=(7, 6), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts):
        ink = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=ink)
    axes.set_xticks(range(len(names)), names, rotation=40, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel=f"Called, at a score of {report['threshold']:g}", ylabel="Labelled")
    figure.savefig(path, dpi=130)


def _plain(name: str) -> str:
    return name.replace("$", r"\$")
