"""A study as tidy CSV: one figure in each row."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from lsc_rllib.report.ranking import Study

_Rows = Iterator[Sequence[Any]]


def csv_files(study: Study) -> dict[str, bytes]:
    tables = {"runs": _runs, "curves": _curves, "summary": _summary, "pairs": _pairs}
    return {f"{name}.csv": _csv(rows(study)) for name, rows in tables.items()}


def _runs(study: Study) -> _Rows:
    yield "task", "variant", "method", "seed", "run", "status", "measure", "value", "error"
    for task in study.tasks:
        for variant in task.variants:
            for run in variant.results:
                which = variant.label, run.settings["method"], run.seed, run.name, run.status
                figures = run.measures and run.measures | {"seconds": run.seconds}
                for measure, value in figures.items() or [("", None)]:
                    yield task.title, *which, measure, value, run.error


def _curves(study: Study) -> _Rows:
    yield "task", "variant", "seed", "steps", "measure", "value"
    for task in study.tasks:
        for variant in task.variants:
            for run in variant.done:
                for measure, curve in run.curves.items():
                    for steps, value in zip(run.curve_steps, curve, strict=True):
                        yield task.title, variant.label, run.seed, steps, measure, value


def _summary(study: Study) -> _Rows:
    yield "task", "variant", "seeds", "doubt", "measure", "iqm", "low", "high", "mean", "sd"
    for task in study.tasks:
        for variant in task.variants:
            which = task.title, variant.label, len(variant.done), task.doubt(variant)
            for measure in task.measures:
                values = variant.values(measure)
                mean = values.mean() if len(values) else None
                spread = (
                    values.std(ddof=1) if len(values) > 1 and np.isfinite(values).all() else None
                )
                yield *which, measure, *variant.estimate(measure), mean, spread


def _pairs(study: Study) -> _Rows:
    yield "task", "variant", "other", "measure", "chance_to_beat", "beats"
    for task in study.tasks:
        leaders = {*task.leaders}
        for pair in (
            (variant, other)
            for variant in task.variants
            for other in (task.variants if variant in leaders else task.leaders)
            if other is not variant
        ):
            labels = (variant.label for variant in pair)
            yield task.title, *labels, task.measure, task.chance(*pair), task.beats(*pair)


def _csv(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")  # Without the mark, Excel misreads accents.


def _cell(value: Any) -> Any:
    if isinstance(value, str):  # A spreadsheet would run it as a formula.
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return None if isinstance(value, float) and np.isnan(value) else value
