"""Charts as inline SVG. Labels stay text, so the browser's fonts draw them, in any script."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from typing import Any, Literal

from salf.metrics.intervals import Interval

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#777777")
_MARKERS = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼"}
_MOST_STEP_MARKERS = 12
# Narrow enough to be read unscaled on a phone.
_WIDTH_INCHES = 5.0
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "salf",
    "text.parse_math": False,
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
}


@dataclass(frozen=True)
class Chart:
    """Made by the functions below; `svg` goes into the page unescaped."""

    svg: str
    caption: str
    legend: Sequence[tuple[str, str, str]] = ()
    """Name, colour and symbol. Set in HTML, where long names wrap."""


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[tuple[float, float | Interval]]
    """An interval is drawn with an error bar."""
    style: Literal["line", "steps", "dots"] = "line"


def xy_chart(
    series: Sequence[Series],
    *,
    x_label: str,
    y_label: str,
    caption: str = "",
    y_range: tuple[float, float] | None = None,
    baseline: float | None = None,
    x_from_zero: bool = False,
) -> Chart:
    """Lines, steps or dots. `baseline` draws a dashed level, such as chance."""
    from matplotlib.ticker import EngFormatter, MaxNLocator

    legend = []
    with new_axes(height=3.1) as axes:
        for one, colour, marker in zip(series, cycle(COLOURS), cycle(_MARKERS)):
            axes.plot(
                [x for x, _ in one.points],
                [_value(y) for _, y in one.points],
                color=colour,
                marker=marker,
                markevery=1 + len(one.points) // _MOST_STEP_MARKERS if one.style == "steps" else None,
                # Hollow dots stay visible where two coincide.
                markersize=8 if one.style == "dots" else 5,
                fillstyle="none" if one.style == "dots" else "full",
                linestyle="none" if one.style == "dots" else "-",
                drawstyle="steps-post" if one.style == "steps" else "default",
            )
            for x, y in one.points:
                if isinstance(y, Interval):
                    axes.vlines(x, y.low, y.high, color=colour, alpha=0.45)
            legend.append((one.name, colour, _MARKERS[marker]))
        xs = [x for one in series for x, _ in one.points]
        whole = all(x == int(x) for x in xs)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=whole, min_n_ticks=1, steps=[1, 2, 5, 10]))
        if max(xs, default=0) >= 10_000:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if x_from_zero:
            end = max(xs, default=0) or 1
            axes.set_xlim(-0.04 * end, 1.06 * end)
        if baseline is not None:
            axes.axhline(baseline, color="#777777", linestyle="--", linewidth=1)
        axes.set(xlabel=x_label, ylabel=y_label, ylim=y_range)
        axes.grid(axis="y")
        return Chart(svg_of(axes), caption, legend)


def ranking_chart(
    values: Mapping[str, float | Interval], *, x_label: str, caption: str = "", baseline: float | None = None
) -> Chart:
    """A dot per name, top to bottom, with its interval if it has one."""
    with new_axes(height=0.8 + 0.42 * len(values)) as axes:
        for row, value in enumerate(values.values()):
            axes.plot(_value(value), row, "o", color=COLOURS[0])
            if isinstance(value, Interval):
                axes.hlines(row, value.low, value.high, color=COLOURS[0])
        names = [textwrap.fill(name, 22, max_lines=2, placeholder="…") for name in values]
        axes.set_yticks(range(len(values)), names)
        if baseline is not None:
            axes.axvline(baseline, color="#777777", linestyle="--", linewidth=1)
        axes.set(xlabel=x_label, ylim=(len(values) - 0.4, -0.6))
        axes.locator_params(axis="x", nbins=5)
        axes.grid(axis="x")
        return Chart(svg_of(axes), caption)


def _value(y: float | Interval) -> float:
    return y.value if isinstance(y, Interval) else y


@contextmanager
def new_axes(height: float) -> Iterator[Any]:
    from matplotlib import style
    from matplotlib.figure import Figure

    # Starting from the defaults keeps a user's matplotlibrc from sending labels through LaTeX.
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # matplotlib's font only measures the text.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield Figure(figsize=(_WIDTH_INCHES, height), layout="constrained").subplots()


def svg_of(axes: Any) -> str:
    document = io.StringIO()
    axes.figure.savefig(document, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    text = document.getvalue()
    return text[text.index("<svg") :]
