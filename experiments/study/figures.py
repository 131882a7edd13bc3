"""The detection study's kinds of figure: box plots, densities, heat maps and the scatter of indicator phrases."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np

from salf.experiments.reports.charts import COLOURS, Chart, new_axes, svg_of
from salf.experiments.study.phrases import distinct
from salf.experiments.study.record import Indicators

_RATE_LIMITS = (-0.03, 1.03)
_LABELLED_PHRASES = 20
_LABEL_STYLE = {"fontsize": 9, "bbox": {"facecolor": "#ffffff", "alpha": 0.75, "linewidth": 0, "pad": 0.5}}


def box_plot(rates: Mapping[str, Sequence[float]], x_label: str) -> Chart:
    with new_axes(height=0.9 + 0.5 * len(rates)) as axes:
        drawn = axes.boxplot(
            list(rates.values()),
            tick_labels=[_wrapped(name) for name in rates],
            orientation="horizontal",
            widths=0.55,
            patch_artist=True,
            medianprops={"color": "#000000", "linewidth": 2},
        )
        for box, colour in zip(drawn["boxes"], cycle(COLOURS)):
            box.set(facecolor=colour, alpha=0.5)
        axes.set(xlabel=x_label, xlim=_RATE_LIMITS)
        axes.invert_yaxis()
        axes.grid(axis="x")
        return Chart(svg_of(axes), "")


def density_plot(rates: Mapping[str, Sequence[float]], x_label: str) -> Chart:
    from scipy.stats import norm

    grid = np.linspace(0, 1, 101)
    legend = []
    with new_axes(height=2.6) as axes:
        for (name, values), colour in zip(rates.items(), cycle(COLOURS)):
            points = np.asarray(values)
            # Scott's rule, with a floor: rates from a few stories come in steps, and a model's can all be equal.
            width = max(points.std() * len(points) ** -0.2, 0.06)
            mirrored = np.concatenate([points, -points, 2 - points])
            density = norm.pdf(grid[:, None], mirrored, width).sum(axis=1) / len(points)
            axes.plot(grid, density, color=colour)
            axes.fill_between(grid, density, color=colour, alpha=0.12)
            legend.append((name, colour, "■"))
        axes.set(xlabel=x_label, ylabel="Density", xlim=(0, 1), ylim=(0, None))
        return Chart(svg_of(axes), "", legend)


def heat_map(
    rows: Sequence[str], columns: Sequence[str], values: Sequence[Sequence[float]], caption: str, *, of_rates: bool
) -> Chart:
    """NaN leaves a cell blank."""
    grid = np.array(values, dtype=float)
    top = 1.0 if of_rates else max(np.nanmax(grid), 1.0)
    with new_axes(height=(1.5 if len(columns) > 3 else 0.8) + 0.36 * len(rows)) as axes:
        axes.pcolormesh(grid, cmap="Blues", vmin=0, vmax=top, edgecolors="#ffffff", linewidth=1)
        for (row, column), value in np.ndenumerate(grid):
            if not np.isnan(value):
                text, colour = f"{value:.2f}" if of_rates else f"{value:.0f}", "w" if value > 0.6 * top else "k"
                axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, fontsize=9)
        axes.set_yticks(np.arange(len(rows)) + 0.5, [_wrapped(name) for name in rows], fontsize=9)
        labels = [_wrapped(name, 14, 4) for name in columns]
        axes.set_xticks(np.arange(len(columns)) + 0.5, labels, fontsize=9, rotation=90 if len(columns) > 3 else 0)
        axes.xaxis.tick_top()
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        return Chart(svg_of(axes), caption)


def indicator_plot(found: Indicators, caption: str) -> Chart:
    """Each phrase at its share of the explanations for missed (x) and for caught (y) fakes."""
    # On square-root axes, or the few very common phrases would push the rest into a corner.
    places = {
        phrase.text: (math.sqrt(phrase.missed / max(found.missed, 1)), math.sqrt(phrase.caught / max(found.caught, 1)))
        for phrase in found.phrases
    }
    top = 1.08 * max(max(place) for place in places.values())
    named = distinct(sorted(places, key=lambda text: -abs(places[text][0] - places[text][1])), _LABELLED_PHRASES)
    with new_axes(height=4.6) as axes:
        axes.plot([0, top], [0, top], color="#777777", linestyle="--", linewidth=1)
        axes.scatter(*zip(*places.values(), strict=True), s=12, color=COLOURS[0], alpha=0.4, linewidths=0)
        taken: list[tuple[float, float, float]] = []
        for text in named:
            x, y = (value / top for value in places[text])
            width = 0.017 * len(text) * (1 if text.isascii() else 2)
            left = x + 0.02 if x + width < 0.98 else x - 0.02 - width
            if all(abs(y - level) > 0.04 or left > end or left + width < start for start, end, level in taken):
                taken.append((min(left, x), max(left + width, x), y))
                axes.plot(*places[text], "o", color=COLOURS[1], markersize=4)
                offset, side = ((4, 0), "left") if left > x else ((-4, 0), "right")
                axes.annotate(
                    text, places[text], offset, textcoords="offset points", ha=side, va="center", **_LABEL_STYLE
                )
        shares = [share for share in (0, 0.01, 0.05, 0.1, 0.2, 0.4, 0.7, 1) if share <= top**2]
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(np.sqrt(shares), [f"{share:.0%}" for share in shares], fontsize=9)
        limits = (-0.03 * top, top)
        axes.set(xlabel="Share among missed fakes", ylabel="Share among caught fakes", xlim=limits, ylim=limits)
        return Chart(svg_of(axes), caption)


def _wrapped(name: str, width: int = 22, lines: int = 2) -> str:
    return textwrap.fill(name.replace("_", " "), width, max_lines=lines, placeholder="…")
