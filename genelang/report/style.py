"""The one look of all figures, and the record that holds a finished one."""

from __future__ import annotations

import base64
import csv
import html
import io
import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import matplotlib.figure
import matplotlib.style
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.ticker import FuncFormatter, LogFormatter, LogLocator, NullFormatter

from genelang.diagnostics import Diagnostic, InputError

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
FITTED, PREDICTED = COLOURS[:2]
MEASURED, SHADE = "#333333", "#c4c4c4"  # points and lines; bars and bands
COLOUR_MAP = "cividis"
FORMATS = (".svg", ".pdf", ".png")
STYLE = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "text.parse_math": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.titlesize": 9,
    "axes.titley": 1.0,
    "axes.titlepad": 4,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "figure.labelsize": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 3.5,
    "image.cmap": COLOUR_MAP,
    "savefig.dpi": 200,
    "svg.fonttype": "none",
    "svg.hashsalt": "genelang",
    "pdf.fonttype": 42,
}
Z_95 = 1.96  # standard deviations to each side that hold 95% of a Gaussian
_SVG_DPI = 72  # the unit of an SVG is the point
_DIGITS = 8  # of a number in a CSV file
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@dataclass(frozen=True, eq=False)
class Figure:
    """A finished figure with its numbers. `name` is the stem of its files."""

    name: str
    title: str
    caption: str
    svg: str = field(repr=False)
    csv: str = field(repr=False)
    drawing: matplotlib.figure.Figure = field(repr=False)

    @property
    def uri(self) -> str:
        """The SVG as a data URI, for a page that needs no other file."""
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg.encode()).decode()

    def save(self, path: str | Path) -> None:
        """Saves the figure as SVG, PDF or PNG, by the ending of `path`."""
        path = Path(path)
        if path.suffix.lower() not in FORMATS:
            raise InputError(Diagnostic(f"a figure's file must end in one of {', '.join(FORMATS)}", place=str(path)))
        if path.suffix.lower() == ".svg":
            path.write_text(self.svg, encoding="utf-8")
            return
        with _styled():
            self.drawing.savefig(path)

    def write(self, folder: Path) -> None:
        """Writes NAME.svg into a folder, and NAME.csv with the mark that tells Excel it is UTF-8."""
        self.save(folder / f"{self.name}.svg")
        (folder / f"{self.name}.csv").write_text(self.csv, encoding="utf-8-sig", newline="")

    def _repr_html_(self) -> str:
        title, caption = html.escape(self.title), html.escape(self.caption)
        return f'<figure><img src="{self.uri}" alt="{title}"><figcaption>{title}. {caption}</figcaption></figure>'


@contextmanager
def _styled() -> Iterator[None]:
    """Within the block, Matplotlib uses our style and none of the user's."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # An SVG holds its text as text, so the viewer supplies what the layout's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


@contextmanager
def canvas(
    panels: int = 1, columns: int = 3, size: tuple[float, float] = (3.2, 2.4), **sharing: Any
) -> Iterator[tuple[matplotlib.figure.Figure, list[Axes]]]:
    """A new figure and its panels, row by row, each of `size` inches. Draw, and call `finish`, inside the block."""
    columns = max(1, min(columns, panels))
    rows = max(1, math.ceil(panels / columns))
    with _styled():
        drawing = matplotlib.figure.Figure((size[0] * columns, size[1] * rows), _SVG_DPI, layout="constrained")
        FigureCanvasSVG(drawing)  # so that text is measured as it will be drawn
        grid = list(drawing.subplots(rows, columns, squeeze=False, **sharing).flat) if panels else []
        for position in range(panels, len(grid)):
            grid[position].remove()
            grid[position - columns].xaxis.set_tick_params(labelbottom=True)
        yield drawing, grid[:panels]


def finish(
    drawing: matplotlib.figure.Figure, name: str, title: str, caption: str, *tables: Mapping[str, Any]
) -> Figure:
    """The record of a drawing, with plain labels on its log axes. `tables` hold the numbers drawn: see `table_text`."""
    for axes in drawing.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(axis.get_major_formatter(), LogFormatter):  # its labels are mathtext
                low, high = sorted(axis.get_view_interval())
                if axis.get_scale() == "log" and high < 100 * low:
                    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 30 * low else (1, 3), numticks=5))
                axis.set_major_formatter(FuncFormatter(lambda value, _: _power_text(value)))
                axis.set_minor_formatter(NullFormatter())
    stem = re.sub(r"[^\w-]+", "_", name)[:100]
    return Figure(stem, title, caption, NOT_IN_XML.sub("", _svg(drawing)), table_text(tables), drawing)


def _svg(drawing: matplotlib.figure.Figure) -> str:
    """The drawing as SVG. It is laid out here, since `savefig` would draw it all a further time to that end."""
    text, engine = io.StringIO(), drawing.get_layout_engine()
    if engine:
        engine.execute(drawing)
    drawing.set_layout_engine(None)
    drawing.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    drawing.set_layout_engine(engine)
    return text.getvalue()


def _power_text(value: float) -> str:
    """A tick's label, with a power of ten in superscript digits if it is very large or small."""
    if value == 0 or 1e-3 <= abs(value) < 1e5:
        return f"{value:.5g}"
    digits, exponent = f"{value:.3e}".split("e")
    factor = "" if float(digits) == 1 else f"{float(digits):g}×"
    return f"{factor}10" + str(int(exponent)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))


def table_text(tables: Sequence[Mapping[str, Any]], digits: Mapping[str, int] | None = None) -> str:
    """CSV of tables one under another. Each maps a header to a column, or to one value for all its rows.

    `digits` names the columns whose numbers need more than the usual ones.
    """
    header = list(dict.fromkeys(name for table in tables for name in table))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, header))
    for table in tables:
        columns = np.broadcast_arrays(*(np.atleast_1d(np.asarray(table.get(name), object)) for name in header))
        precision = [repeat((digits or {}).get(name, _DIGITS)) for name in header]
        writer.writerows(zip(*map(partial(map, _cell), columns, precision), strict=True))
    return text.getvalue()


def _cell(value: Any, digits: int = _DIGITS) -> Any:
    """A value as it is written in a CSV file."""
    if isinstance(value, str):
        # A spreadsheet would run a text that begins like a formula.
        return "'" + value if value.lstrip().startswith(("=", "+", "-", "@")) else value
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else f"{value:.{digits}g}"
    return value


def evenly_spaced(count: int, most: int) -> np.ndarray:
    """The indices of at most so many of `count` items, evenly spaced from the first to the last."""
    return np.unique(np.linspace(0, count - 1, most).round().astype(int))


def time_label(unit: str | None) -> str:
    return f"Time ({unit})" if unit else "Time"
