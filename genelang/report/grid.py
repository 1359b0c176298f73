"""Grids of many small panels. Their margins are fixed, since fitting them to the text takes most of the drawing."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.figure
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from genelang.report.style import canvas

WIDTH = 8.8  # inches, which the page shows at about their own size
LEFT, RIGHT, BOTTOM, TOP, GAP = 0.8, 0.15, 0.55, 0.35, 0.55


@contextmanager
def small_multiples(
    titles: Sequence[str], across: str, up: str, aspect: float = 0.66, columns: int | None = None
) -> Iterator[tuple[matplotlib.figure.Figure, list[Axes]]]:
    """One panel for each title, with one label for all axes across and one for all axes up."""
    columns = min(len(titles), columns or (3 if len(titles) in (3, 5, 6, 9) else 4 if len(titles) <= 24 else 5))
    rows = math.ceil(len(titles) / columns)
    wide = min(4.6, (WIDTH - LEFT - RIGHT + GAP) / columns - GAP)
    wrapped = [textwrap.wrap(title, int(14 * (wide + GAP / 2)), max_lines=3, placeholder="…") for title in titles]
    high, heading = wide * aspect, 0.15 * max(map(len, wrapped)) + 0.1
    width, height = LEFT + RIGHT - GAP + columns * (wide + GAP), TOP + BOTTOM - 0.28 + rows * (high + heading + 0.28)
    with canvas(0) as (drawing, _):
        drawing.set_layout_engine("none")
        drawing.set_size_inches(width, height)
        panels = []
        for position, lines in enumerate(wrapped):
            row, column = divmod(position, columns)
            left, bottom = LEFT + column * (wide + GAP), BOTTOM + (rows - 1 - row) * (high + heading + 0.28)
            axes = drawing.add_axes((left / width, bottom / height, wide / width, high / height))
            axes.set_title("\n".join(lines))
            axes.xaxis.set_major_locator(MaxNLocator(max(3, int(2 * wide)), steps=[1, 2, 5, 10], integer=True))
            axes.yaxis.set_major_locator(MaxNLocator(max(3, int(2 * high)), steps=[1, 2, 5, 10]))
            panels.append(axes)
        drawing.supxlabel(across, x=(LEFT + width - RIGHT) / 2 / width, y=0.06 / height)
        drawing.supylabel(up, x=0.06 / width)
        yield drawing, panels


def legend_above(drawing: matplotlib.figure.Figure, panels: Sequence[Axes]) -> None:
    """Each label of the panels once."""
    entries: dict[str, Artist] = {}
    for axes in panels:
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    place: Any = "upper center" if drawing.get_layout_engine() is None else "outside upper center"
    drawing.legend(entries.values(), entries, loc=place, ncols=min(len(entries), 7), columnspacing=1.2)
