"""Draw the geometry through training: Figures 2, 4, 5 and 6 of Luthra, Salunkhe and Galanti.

python benchmarks/collapse/dynamics.py RUN.npz [RUN.npz ...] [--output FOLDER]

The runs come from train.py. The figures show the first run of each loss; the tables use them all.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from tracking import Track, track

from skdircol.metrics import ResultTable
from skdircol.plotting import CollapseDisplay, TaskInterferenceDisplay, VarianceDecompositionDisplay


def draw_collapse(splits: dict[str, Any], ax: Axes) -> None:
    for split, style in (("held_out", "-"), ("train", ":")):
        total, directional = splits[split].T
        display = CollapseDisplay(names=range(len(total)), cdnv=total, directional_cdnv=directional)
        display.plot(ax)
        for line in (display.cdnv_line_, display.directional_line_):
            line.set(label=f"{line.get_label()}, {split.replace('_', '-')}", linestyle=style)
            line.set(alpha=0.5 if split == "held_out" else 1)


def draw_decomposition(results: list[Any], ax: Axes) -> None:
    VarianceDecompositionDisplay(names=range(len(results)), decompositions=results).plot(ax)


def draw_interference(results: list[Any], ax: Axes) -> None:
    TaskInterferenceDisplay(names=range(len(results)), interferences=results).plot(ax)
    ax.set(ylim=(0, 1.05), ylabel="|cosine|")


def save_grid(
    panels: dict[str, dict[str, Any]], draw: Callable[[Any, Axes], None], path: Path
) -> None:
    """Draw a row for each loss and a column for each labeling, under one legend."""
    shape = len(panels), len(next(iter(panels.values())))
    options = {"sharex": True, "sharey": True, "squeeze": False, "layout": "constrained"}
    figure, axes = plt.subplots(*shape, figsize=(11, 0.6 + 2.4 * shape[0]), **options)
    for row, (loss, columns) in zip(axes, panels.items(), strict=True):
        for ax, (name, results) in zip(row, columns.items(), strict=True):
            draw(results, ax)
            ax.get_legend().remove()
            plt.setp(ax.lines, marker="")
            ax.set_title(f"{loss}\n{name}", fontsize="small")
            ax.set_xlabel("Epoch")
            ax.yaxis.label.set_fontsize("small")
            ax.label_outer()
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    figure.savefig(path, dpi=90)
    print(f"Wrote {path}")


def curves(run: Track) -> Iterator[tuple[tuple[str, str], Any]]:
    """Yield each measure's course over the epochs, by measure and labeling."""
    for name, splits in run.collapse.items():
        yield ("CDNV", name), splits["held_out"][:, 0]
        yield ("directional CDNV", name), splits["held_out"][:, 1]
        yield ("directional CDNV, train", name), splits["train"][:, 1]
        yield ("2-way 5-shot error", name), run.errors[name]
    for name, errors in run.probe_errors.items():
        yield ("linear probe's error", name), errors
    for name, parts in run.decompositions.items():
        yield ("variance along the axis", name), [part.along_axis for part in parts]
        yield ("variance off the axis", name), [part.orthogonal for part in parts]
    for name, results in run.interferences.items():
        yield ("median cosine", name), [np.median(result.cosines) for result in results]
        yield ("median bound", name), [np.median(result.bounds) for result in results]
        yield ("largest cosine / bound", name), [np.max(r.cosines / r.bounds) for r in results]


def summarise(runs: list[Track]) -> ResultTable:
    """Return each measure's mean and range over runs: at the start, at the end, at its highest."""
    courses = [dict(curves(run)) for run in runs]
    return ResultTable(
        {
            "measure": key[0],
            "labeling": key[1],
            "untrained": _mean_and_range([course[key][0] for course in courses]),
            "trained": _mean_and_range([course[key][-1] for course in courses]),
            "highest": max(float(np.max(course[key])) for course in courses),
        }
        for key in sorted(courses[0], key=lambda key: key[0])
    )


def _mean_and_range(values: list[float]) -> str:
    return f"{np.mean(values):.3g} ({min(values):.3g} to {max(values):.3g})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--output", type=Path, default=Path("build/figures"))
    args = parser.parse_args()
    by_loss: dict[str, list[Track]] = {}
    for path in args.runs:
        try:
            run = track(path)
        except (OSError, EOFError, BadZipFile, KeyError, TypeError, ValueError) as error:
            sys.exit(f"error: {path} cannot be read as a run that train.py wrote: {error}")
        by_loss.setdefault(run.loss, []).append(run)
    for loss, runs in by_loss.items():
        print(f"{loss}, {len(runs)} run(s)\n{summarise(runs)}\n")
    args.output.mkdir(parents=True, exist_ok=True)
    for field, draw, name in [
        ("collapse", draw_collapse, "epochs"),
        ("decompositions", draw_decomposition, "decomposition"),
        ("interferences", draw_interference, "interference"),
    ]:
        panels = {loss: getattr(runs[0], field) for loss, runs in by_loss.items()}
        save_grid(panels, draw, args.output / f"collapse_{name}.png")


if __name__ == "__main__":
    main()
