"""The report's pictures."""

from collections import Counter
from collections.abc import Callable, Sequence
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from lsc_rllib.report.ranking import Task, Variant, number
from lsc_rllib.report.statistics import estimate
from lsc_rllib.report.style import BLUE, COLOURS, VERMILION
from lsc_rllib.report.sweeps import Sweep

_MARKERS = "os^Dv*"
_MOST_LINES = 12
_THOUSANDS = StrMethodFormatter("{x:,g}")


def ranking(task: Task, measures: Sequence[str]) -> Figure:
    """For each measure, a row for each leader: its seeds, their estimate and its interval."""
    figure = Figure((9, 0.9 + 0.45 * len(task.leaders)), layout="constrained")
    (row,) = figure.subplots(1, len(measures), sharey=True, squeeze=False)
    for axes, measure in zip(row, measures, strict=True):
        top = _ceiling(axes.axvline, task.leaders, measure)
        for place, variant in enumerate(task.leaders):
            value, low, high = np.minimum(variant.estimate(measure), top)
            values = np.minimum(variant.values(measure), top)
            axes.plot([low, high], [place] * 2, color=BLUE, lw=9, alpha=0.3, solid_capstyle="butt")
            axes.plot(values, [place] * len(values), ".", color="black", markersize=4)
            axes.plot(value, place, "|", color=BLUE, markersize=15, markeredgewidth=2.5)
            above = {"xytext": (0, 9), "textcoords": "offset points", "ha": "center", "size": 8}
            axes.annotate(number(variant.estimate(measure).value), (value, place), **above)
        axes.set(xlabel=measure, ylim=(len(task.leaders) - 0.5, -0.8))
        axes.xaxis.set_major_formatter(_THOUSANDS)
        axes.margins(x=0.08)
        axes.grid(axis="y", alpha=0.3)
    row[0].set_yticks(range(len(task.leaders)), [*map(_name, task.leaders)])
    return figure


def curves(task: Task, measure: str) -> Figure:
    """A panel for each six leaders, since more lines cannot be told apart."""
    shown = task.leaders
    panels = [shown[first : first + len(COLOURS)] for first in range(0, len(shown), len(COLOURS))]
    figure = Figure((9, 3.2 * len(panels)), layout="constrained")
    column = figure.subplots(len(panels), 1, sharey=True, squeeze=False)[:, 0]
    for axes, variants in zip(column, panels, strict=True):
        for place, variant in enumerate(variants):
            steps = variant.done[0].curve_steps
            seeds = [
                np.interp(steps, run.curve_steps, np.array(run.curves[measure], float))
                for run in variant.done
            ]
            value, low, high = np.transpose([*map(estimate, np.transpose(seeds))])
            colour, marker = COLOURS[place], _MARKERS[place]
            axes.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
            every = (place % len(steps), len(COLOURS))  # Staggered, to show lines that coincide.
            axes.plot(steps, value, marker=marker, markevery=every, c=colour, label=_name(variant))
        _finish(axes, "training steps", measure)
    return figure


def against_cost(task: Task, cost: str) -> Figure:
    figure = Figure((9, max(3.4, 0.35 * len(task.leaders))), layout="constrained")
    axes = figure.subplots()
    top = _ceiling(axes.axhline, task.variants, task.measure)
    if rest := [variant for variant in task.variants if variant.done][len(task.leaders) :]:
        xs, ys = ([each.estimate(name).value for each in rest] for name in (cost, task.measure))
        axes.plot(xs, np.minimum(ys, top), ".", color="grey", label="the others")
    for place, variant in enumerate(task.leaders):
        x = variant.estimate(cost).value
        y, low, high = np.minimum(variant.estimate(task.measure), top)
        axes.plot([x, x], [low, high], color=_style(place)["color"])
        axes.plot(x, y, linestyle="", markersize=8, label=_name(variant), **_style(place))
    axes.set_xscale("symlog", linthresh=10)
    axes.set_xlim(-1, max(10, 2 * axes.dataLim.x1))
    _finish(axes, f"{cost} a step, of the whole team", task.measure)
    return figure


def along(sweep: Sweep, measure: str) -> Figure:
    """The lines and floors that reach highest in the ranking, if there are many."""
    best, floors = [*sweep.lines.items()][:_MOST_LINES], sweep.floors[: _MOST_LINES // 2]
    lines = dict(sorted(best))
    figure = Figure((9, max(3.2, 0.45 * (len(lines) + len(floors)))), layout="constrained")
    axes, values = figure.subplots(), sorted({x for line in lines.values() for x in line})
    drawn = [variant for line in lines.values() for variant in line.values()]
    top = _ceiling(axes.axhline, drawn + floors, measure)
    shares = values[-1] <= 1  # Counts are evenly spaced, since one may be "no limit".
    ticks = values if shares else [*range(len(values))]
    for place, (label, line) in enumerate(lines.items()):
        xs, style = [ticks[values.index(x)] for x in sorted(line)], _style(place)
        y, low, high = np.minimum([line[x].estimate(measure) for x in sorted(line)], top).T
        axes.fill_between(xs, low, high, color=style["color"], alpha=0.15, linewidth=0)
        axes.plot(xs, y, label=_wrapped(label), **style)
    for floor in floors:
        y, low, high = np.minimum(floor.estimate(measure), top)
        axes.axhline(y, color="black", linestyle="--", label=_name(floor))
        axes.fill_between([ticks[0], ticks[-1]], low, high, color="black", alpha=0.08, linewidth=0)
    _finish(axes, sweep.key, measure)
    axes.set_xticks(ticks, ["no limit" if x == np.inf else f"{x:g}" for x in values])
    return figure


def by_clusters(variant: Variant) -> Figure:
    """The paper's Figure 12."""
    counts: Counter[tuple[int, int]] = Counter()
    for run in variant.done:
        counts.update({(clusters, messages): steps for clusters, messages, steps in run.traffic})
    clusters, messages = np.repeat([*counts], [*counts.values()], axis=0).T
    places, size = np.unique(clusters), variant.done[0].team_size

    figure = Figure((9, 2.8), layout="constrained")
    axes = figure.subplots()
    boxes = [messages[clusters == each] for each in places]
    lines = {"medianprops": {"color": BLUE, "linewidth": 2}, "widths": 0.5, "whis": (0, 100)}
    axes.boxplot(boxes, positions=places, manage_ticks=False, **lines)  # type: ignore[arg-type]
    axes.axhline(2 * (size - 1), color=VERMILION, linestyle="--", label="one hub for all")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(
        title=f"{_name(variant)}, {size} agents", ylim=(0, 1.1 * max(messages.max(), 2 * size))
    )
    _finish(axes, "clusters", "messages in the step")
    return figure


def _ceiling(rule: Callable[..., Any], variants: Sequence[Variant], measure: str) -> float:
    """Where infinite values are drawn, beyond all others. `rule` marks it with a dotted line."""
    values = np.concatenate([variant.values(measure) for variant in variants])
    if not np.isposinf(values).any():
        return np.inf
    top = 1.25 * values[np.isfinite(values)].max(initial=0) or 1
    rule(top, color="grey", linestyle=":", label="infinite")
    return top


def _style(place: int) -> dict[str, Any]:
    turn, within = divmod(place, len(COLOURS))
    return {"color": COLOURS[within], "marker": _MARKERS[(within + turn) % len(_MARKERS)]}


def _finish(axes: Axes, x: str, y: str) -> None:
    axes.set(xlabel=x, ylabel=y)
    axes.xaxis.set_major_formatter(_THOUSANDS)
    axes.yaxis.set_major_formatter(_THOUSANDS)
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _name(variant: Variant) -> str:
    return _wrapped(variant.label)


def _wrapped(label: str) -> str:
    return fill(label, 32, max_lines=3)
