"""What `solve --plot` draws."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from genelang.report.style import FITTED, Figure, canvas, finish, time_label
from genelang.solvers.solution import Observable, Solution
from genelang.study.panels import time_text

MOST_CURVES = 8


def solution_figure(solution: Solution, unit: str | None) -> Figure:
    """A row for each observation: its mean and spread over time, and its distributions where it is a count."""
    order = np.argsort(solution.times)
    course = len(np.unique(solution.times)) > 1
    counted = any(observable.pmf is not None for observable in solution.observables.values())
    columns = 2 if course and counted else 1
    with canvas(columns * len(solution.observables), columns, (4.4, 2.9)) as (drawing, panels):
        tables = []
        for row, (name, observable) in enumerate(solution.observables.items()):
            first, last = panels[columns * row], panels[columns * (row + 1) - 1]
            if course or observable.pmf is None:
                tables.append(_course(first, name, solution.times[order], observable, order, unit))
            if observable.pmf is not None:
                tables += _distributions(last, name, solution.times[order], observable.pmf[order], unit)
            elif last is not first:
                last.remove()
        caption = f"By the {solution.method.upper()}, with measurement noise included."
        return finish(drawing, "solution", "The model over time", caption, *tables)


def _course(
    axes: Axes, name: str, times: np.ndarray, observable: Observable, order: np.ndarray, unit: str | None
) -> dict[str, Any]:
    mean, sd = observable.mean[order], observable.sd[order]
    if len(np.unique(times)) > 1:
        axes.plot(times, mean, color=FITTED, marker="o" if len(times) < 12 else None, label="mean")
        low = mean - sd if observable.pmf is None else np.maximum(mean - sd, 0)
        axes.fill_between(times, low, mean + sd, color=FITTED, alpha=0.2, linewidth=0, label="± 1 sd")
    else:
        axes.errorbar(times, mean, sd, fmt="o", color=FITTED, label="mean ± 1 sd")
        axes.set_xticks(times[:1])
    axes.set(xlabel=time_label(unit), ylabel=name)
    axes.legend()
    return {"observation": name, "time": times, "mean": mean, "sd": sd}


def _distributions(axes: Axes, name: str, times: np.ndarray, pmf: np.ndarray, unit: str | None) -> list[dict[str, Any]]:
    picks = np.unique(np.linspace(0, len(times) - 1, MOST_CURVES).round().astype(int))
    reach = max(4, *(np.searchsorted(np.cumsum(row), 0.999) + 2 for row in pmf[picks]))
    shown = pmf[picks, :reach]
    counts = np.arange(shown.shape[1])
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(picks))) if len(picks) > 1 else [FITTED]
    for time, row, colour in zip(times[picks], shown, colours, strict=True):
        axes.plot(counts, row, color=colour, marker="o" if reach < 25 else None, label=time_text([time], unit))
    # Cells that have made nothing yet would flatten every other curve.
    spread = shown[shown[:, 0] < 0.8, 1:]
    cut = spread.size and shown.max() > 4 * spread.max()
    axes.set(xlabel=f"{name} (count in a cell)", ylabel="Probability (cut at the top)" if cut else "Probability")
    axes.set_ylim(0, 1.3 * spread.max() if cut else None)
    axes.legend(loc="upper right", ncols=2 if len(picks) > 4 else 1)
    return [
        {"observation": name, "time": time, "count": counts, "probability": row}
        for time, row in zip(times[picks], shown, strict=True)
    ]
