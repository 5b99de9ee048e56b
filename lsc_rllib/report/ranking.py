"""Results sorted into what may be compared, and what may be pooled."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lsc_rllib.catalog.methods import METHODS
from lsc_rllib.learning.measures import NAMES
from lsc_rllib.options import unknown
from lsc_rllib.report.results import EPISODES, Result
from lsc_rllib.report.statistics import LEAST_SEEDS, Estimate, chance_to_beat, differ, estimate

_HIGHER_IS_BETTER = ("return", "reward_per_step", "kills", "win_rate", "kill_death_ratio", "margin")
_MEASURES = tuple(dict.fromkeys([*_HIGHER_IS_BETTER, "deaths", *NAMES]))
_TASK_KEYS = ("env", "env_config", "steps", "episodes", "team_fn")


@dataclass
class Variant:
    """Runs that differ in their seed alone."""

    label: str
    results: list[Result]

    @cached_property
    def done(self) -> list[Result]:
        return [result for result in self.results if result.status == "done"]

    @property
    def settings(self) -> dict[str, Any]:
        return self.results[0].settings

    @property
    def method(self) -> str:
        return str(self.settings["method"])

    @property
    def summary(self) -> str:
        own = self.method not in METHODS or self.settings.get("topology")
        return "" if own else METHODS[self.method].summary

    @property
    def elects(self) -> bool:
        return any(result.measures.get("election_messages") for result in self.done)

    @property
    def doubt(self) -> str:
        """Why no verdict rests on it, if none does. The runs that fail are seldom average."""
        if lacking := [each.status for each in self.results if each.status != "done"]:
            return ", ".join(f"{lacking.count(each)} {each}" for each in sorted(set(lacking)))
        return "too few seeds" if len(self.done) < LEAST_SEEDS else ""

    def values(self, measure: str) -> np.ndarray:
        return np.array([result.measures.get(measure) for result in self.done], float)

    def estimate(self, measure: str) -> Estimate:
        return estimate(self.values(measure)) if self.done else Estimate(np.nan, np.nan, np.nan)


class Task:
    """Variants that played one game for equally many steps, the best first."""

    def __init__(self, results: Sequence[Result], measure: str | None) -> None:
        groups = _group(results, lambda key: True)
        everything = [group[0].settings for group in groups]
        keys = sorted({key for settings in everything for key in settings})
        varied = [key for key in keys if len({_text(each.get(key)) for each in everything}) > 1]
        self.shared = {key: _text(everything[0].get(key)) for key in keys if key not in varied}
        self.variants = [Variant(_label(g[0].settings, everything, varied), g) for g in groups]

        self.measures = [name for name in _MEASURES if any(name in r.measures for r in results)]
        default = "margin" if "margin" in self.measures else "return"
        self.measure = measure if measure in self.measures else default
        self.sign = 1 if self.measure in _HIGHER_IS_BETTER else -1
        self.variants.sort(key=self._place)

        # No two tasks may share a title, which is all that tells them apart in a table.
        named = [key for key in self.shared if key.startswith(("env_config.", "team_fn"))]
        named += ["episodes"] if everything[0]["episodes"] != EPISODES else []
        options = _pairs(self.shared, named)
        opponent = next((result.opponent for result in results if result.opponent), None)
        against = opponent and "env_config.opponent" not in self.shared
        parts = [self.shared["env"] + (f" against {opponent}" if against else ""), *options]
        self.title = ", ".join([*parts, f"{everything[0]['steps']:,} steps"])

    def chance(self, first: Variant, second: Variant) -> float:
        """That a run of the first beats a run of the second."""
        ours, theirs = (self.sign * each.values(self.measure) for each in (first, second))
        return chance_to_beat(ours, theirs) if len(ours) and len(theirs) else np.nan

    def beats(self, first: Variant, second: Variant) -> bool:
        if first.doubt or second.doubt or not self.chance(first, second) > 0.5:
            return False
        return differ(first.values(self.measure), second.values(self.measure))

    def verdict(self, variant: Variant) -> str:
        beaten = [other.label for other in self.variants if self.beats(variant, other)]
        return variant.doubt or (f"beats {'; '.join(beaten)}" if beaten else "")

    def _place(self, variant: Variant) -> tuple[float, str]:
        value = variant.estimate(self.measure).value
        return np.inf if np.isnan(value) else -self.sign * value, variant.label


class Study:
    """`tasks` holds a ranking for each game; printing a study gives them as text."""

    def __init__(self, results: Iterable[Result], measure: str | None = None) -> None:
        check_measure(measure)
        self.results = list(results)
        groups = _group(self.results, lambda key: key.partition(".")[0] in _TASK_KEYS)
        self.tasks = [Task(group, measure) for group in groups]

    def __str__(self) -> str:
        lines = []
        for task in self.tasks:
            lines.append(f"{task.title}: {task.measure}, interquartile mean (95% interval)")
            width = max(len(variant.label) for variant in task.variants)
            for variant in task.variants:
                figure = spell(variant.estimate(task.measure))
                row = f"  {variant.label:<{width}}  seeds: {len(variant.done)}  {figure:<28}"
                lines.append(f"{row}{task.verdict(variant)}".rstrip())
        lines += [f"Failed: {each.name}: {each.error}" for each in self.results if each.error]
        return "\n".join(lines)


def check_measure(measure: str | None) -> None:
    if measure not in (None, *_MEASURES):
        raise unknown("measure", measure, _MEASURES)


def number(value: float) -> str:
    return "–" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 999 else f"{value:.3g}"


def spell(figure: Estimate) -> str:
    interval = "" if np.isnan(figure.low) else f" ({number(figure.low)} to {number(figure.high)})"
    return number(figure.value) + interval


def _group(results: Sequence[Result], counts: Callable[[str], bool]) -> list[list[Result]]:
    groups = defaultdict(list)
    for result in sorted(results, key=lambda result: result.seed):
        settings = {key: value for key, value in result.settings.items() if counts(key)}
        groups[json.dumps(settings, sort_keys=True)].append(result)
    return [groups[key] for key in sorted(groups)]


def _label(settings: Mapping[str, Any], everything: Sequence[Any], varied: list[str]) -> str:
    """The method, and what sets it apart. Presets differ in many keys, and are named for them."""
    if "preset" in varied:
        peers = [each for each in everything if each.get("preset") == settings.get("preset")]
        apart = [k for k in varied if any(each.get(k) != settings.get(k) for each in peers)]
        varied = ["preset", *apart]
    shown = [key for key in varied if key != "method" and key in settings]
    return " ".join([str(settings["method"]), *_pairs(settings, shown)])


def _pairs(settings: Mapping[str, Any], keys: Iterable[str]) -> list[str]:
    return [f"{key.removeprefix('env_config.')}={_text(settings[key])}" for key in keys]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
