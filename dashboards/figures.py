"""Draws a chart with Matplotlib, for the page and for a paper alike."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis as DrawnAxis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from dashboards.content import Axis, Chart, Matrix, Panel, Series

# Okabe and Ito's colours, which stay apart for colour-blind readers, and three more.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255", "#999933", "#222"]
_GREY, _INK = "#8a94a0", "#1f2933"
_VERDICTS = {"better": "#009e73", "worse": "#d55e00", "inconclusive": "#5b6773", "no test": "#b8c0c9"}
_STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.parse_math": False,
    "text.hinting": "none",
    "svg.fonttype": "none",
    "svg.hashsalt": "medsweep",
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,
    "axes.edgecolor": _GREY,
    "axes.formatter.useoffset": False,
    "figure.constrained_layout.w_pad": 0.1,  # A browser may draw an SVG's text in a wider font.
    "grid.color": "#e6e9ed",
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
}
# Inches.
_CHARACTER, _LINE, _PANEL_WIDTH, _PANEL_HEIGHT = 0.072, 0.2, 3.0, 2.3
_LONGEST_NAME = 48


def draw(chart: Chart, formats: Iterable[str] = ("svg",)) -> dict[str, bytes]:
    """The same chart always gives the same bytes."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A browser has fonts of its own for an SVG's text.
        figure = _figure(chart)
        files = {}
        for kind in formats:
            buffer = io.BytesIO()
            undated = {"CreationDate": None} if kind == "pdf" else dict.fromkeys(("Date", "Creator", "Format", "Type"))
            figure.savefig(buffer, format=kind, metadata=undated)
            files[kind] = buffer.getvalue()
    return files


def _figure(chart: Chart) -> Figure:
    panels = chart.panels
    labels = list(dict.fromkeys(series.label for panel in panels for series in panel.series if series.label))
    colours = {label: _COLOURS[index % len(_COLOURS)] for index, label in enumerate(labels)}
    if _VERDICTS.keys() >= set(labels):
        colours = {label: _VERDICTS[label] for label in labels}
    across = 2 if len(panels) == 4 else min(len(panels), 3)
    down = math.ceil(len(panels) / across)
    width = _PANEL_WIDTH * (1.25 if across < 3 else 1)
    # The size leaves about enough room for the text. The layout engine then measures it, and places the panels.
    full_width = across * (width + 0.5 + _CHARACTER * max(_longest(panel.y, 6) for panel in panels))
    legend_entry = 0.6 + _CHARACTER * max((len(_short(label)) for label in labels), default=0)
    legend_columns = max(min(int(full_width / legend_entry), len(labels)), 1)
    marks = textwrap.wrap(chart.marks, int(full_width / _CHARACTER))
    lines = math.ceil(len(labels) / legend_columns) + len(marks)
    height = max(_height(panel) + _slant(panel.x, width) for panel in panels)

    figure = Figure((full_width, down * (height + 0.75) + _LINE * lines), layout="constrained")
    grid = figure.add_gridspec(down, across)
    for index, panel in enumerate(panels):
        _panel(figure.add_subplot(grid[index]), panel, colours, width)
    if labels:
        handles = [Line2D([], [], color=colour, linewidth=4) for colour in colours.values()]
        names = [f" {_short(label)}" for label in labels]  # Matplotlib hides a name that starts with "_".
        figure.legend(handles, names, loc="outside upper center", ncols=legend_columns, frameon=False, handlelength=1)
    if marks:
        figure.supxlabel("\n".join(marks), x=0.99, ha="right", color="#b42318", size=7.5)
    # Laid out once here, since `savefig` would draw the whole figure a second time for each format.
    figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
    figure.set_layout_engine(None)
    return figure


def _height(panel: Panel) -> float:
    if panel.y.names is None:
        return _PANEL_HEIGHT
    return max(0.23 * len(panel.y.names), _PANEL_HEIGHT if panel.matrix else 0.9)


def _short(name: str) -> str:
    """Cuts the middle of a long name, since names usually differ at one end."""
    name, half = "".join(char if char.isprintable() else " " for char in name), _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def _longest(axis: Axis, default: int) -> int:
    return max(len(_short(name)) for name in axis.names) if axis.names else default


def _slant(axis: Axis, width: float) -> float:
    """The extra height that names take when they are too long to stand side by side."""
    length = _CHARACTER * _longest(axis, 0)
    return 0.6 * length if axis.names and length * len(axis.names) > width else 0.0


def _panel(axes: Axes, panel: Panel, colours: dict[str, str], width: float) -> None:
    if panel.x.log:
        axes.set_xscale("log")
    if panel.matrix:
        _matrix(axes, panel.matrix)
    for series in panel.series:
        _series(axes, series, colours.get(series.label, _GREY if colours or series.kind == "guide" else _COLOURS[0]))
    axes.set_title(_short(panel.title), loc="left")
    _axis(axes.xaxis, panel.x)
    _axis(axes.yaxis, panel.y)
    if panel.x.limits:
        axes.set_xlim(panel.x.limits)
    elif panel.x.names:
        axes.set_xlim(-0.5, len(panel.x.names) - 0.5)
    if panel.y.limits or panel.y.names:
        axes.set_ylim(panel.y.limits or (len(panel.y.names or ()) - 0.5, -0.5))
    if _slant(panel.x, width):
        for label in axes.get_xticklabels():
            label.set(rotation=35, ha="right", rotation_mode="anchor")


def _axis(drawn: DrawnAxis, axis: Axis) -> None:
    drawn.set_label_text(_short(axis.label))
    drawn.set_minor_locator(NullLocator())
    if axis.names is not None:
        drawn.set_ticks(range(len(axis.names)), [_short(name) for name in axis.names])
        return
    drawn.grid(True)
    low, high = drawn.get_data_interval()
    if axis.log:
        drawn.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,), numticks=7))
        drawn.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    else:
        drawn.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=high - low >= 2))


def _series(axes: Axes, series: Series, colour: str) -> None:
    x, y, kind = series.x, series.y, series.kind
    if kind == "guide":
        # One value stands for an upright line.
        line = axes.plot(x, y)[0] if y else axes.axvline(x[0])
        line.set(color=colour, linewidth=0.9, linestyle="--")
    elif kind == "steps":
        axes.stairs(y, x, color=colour, fill=True, alpha=0.55)
    elif kind in ("line", "marked_line"):
        axes.plot(x, y, color=colour, linewidth=1.4, marker="o" if kind == "marked_line" or len(x) == 1 else "", ms=4)
        if series.low and series.high:
            axes.fill_between(x, series.low, series.high, color=colour, alpha=0.15, linewidth=0)
    elif kind == "bars":
        # One path, where `barh` would make an object of each bar.
        axes.hlines(y, 0, x, color=colour, linewidth=11, alpha=0.85)
    else:
        size = 5 if len(x) < 100 else 2
        axes.plot(x, y, "x" if kind == "crosses" else "o", color=colour, markersize=size, alpha=0.85)
    if kind in ("bars", "estimates") and series.low and series.high:
        axes.hlines(y, series.low, series.high, color=_INK if kind == "bars" else colour, linewidth=1.2)
    for place, text in zip(y, series.texts or (), strict=False):
        axes.text(1.01, place, text, transform=axes.get_yaxis_transform(), va="center", size=12)


def _matrix(axes: Axes, matrix: Matrix) -> None:
    shades, (low, high) = np.array(matrix.shades, float), matrix.limits
    shares = (shades - low) / ((high - low) or 1)
    edges = (np.arange(size + 1) - 0.5 for size in shades.shape[::-1])
    axes.pcolormesh(*edges, shares, cmap="Blues", vmin=-0.1, vmax=1.1, edgecolors="white", linewidth=0.5)
    axes.spines[:].set_visible(False)
    for row, texts in enumerate(matrix.texts or ()):
        for column, text in enumerate(texts):
            colour = "white" if shares[row, column] > 0.6 else _INK
            axes.text(column, row, text, ha="center", va="center", color=colour, size=min(8.5, 52 / len(texts)))
