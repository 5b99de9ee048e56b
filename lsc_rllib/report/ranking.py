"""Results sorted into what may be compared, and what may be pooled."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from lsc_rllib.catalog.methods import METHODS
from lsc_rllib.envs.infos import KINDS
from lsc_rllib.learning.measures import NAMES
from lsc_rllib.options import unknown
from lsc_rllib.report.results import EPISODES, GAME, GAME_KEYS, Result
from lsc_rllib.report.significance import wins
from lsc_rllib.report.statistics import LEAST_SEEDS, Estimate, chance_to_beat, estimate

_HIGHER_IS_BETTER: tuple[str, ...] = (
    "return",
    "reward_per_step",
    "kills",
    "win_rate",
    "kill_death_ratio",
    "margin",
)
_HIGHER_IS_BETTER += ("success_rate", "cars_out")
_MEASURES = tuple(dict.fromkeys([*_HIGHER_IS_BETTER, "deaths", *NAMES]))
_LEADERS = 12  # More cannot be told apart in a picture, and all pairs of many are too many.


@dataclass(eq=False)
class Variant:
    """Runs that differ in their seed alone."""

    label: str
    results: list[Result]
    _estimates: dict[str, Estimate] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def done(self) -> list[Result]:
        return [result for result in self.results if result.status == "done"]

    @property
    def settings(self) -> dict[str, Any]:
        return self.results[0].settings

    @property
    def code(self) -> dict[str, str]:
        return self.results[0].code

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

    @cached_property
    def doubt(self) -> str:
        """Why no verdict rests on it, if none does. The runs that fail are seldom average."""
        if lacking := [each.status for each in self.results if each.status != "done"]:
            return ", ".join(f"{lacking.count(each)} {each}" for each in sorted(set(lacking)))
        return "too few seeds" if len(self.done) < LEAST_SEEDS else ""

    def values(self, measure: str) -> np.ndarray:
        return np.array([result.measures.get(measure) for result in self.done], float)

    def estimate(self, measure: str) -> Estimate:
        if self.done and measure not in self._estimates:
            self._estimates[measure] = estimate(self.values(measure))
        return self._estimates.get(measure, Estimate(np.nan, np.nan, np.nan))


class Task:
    """Variants that played one game, under one code and for equally many steps, the best first."""

    def __init__(
        self, results: Sequence[Result], measure: str | None, current: Collection[str] = ()
    ) -> None:
        groups = _group(results, lambda result: [result.settings, result.code])
        everything = [group[0].settings for group in groups]
        varied = _varied(everything)
        self.shared = {k: _text(v) for k, v in sorted(everything[0].items()) if k not in varied}
        self.code = results[0].code.get(GAME)
        self.is_current = self.code in current

        codes = [group[0].code for group in groups]
        modules = sorted({module for code in codes for module in code})
        changed = [m for m in modules if len({code[m] for code in codes if m in code}) > 1]
        self.variants = [
            Variant(" ".join([label, *_versions(group[0].code, changed, current)]), group)
            for label, group in zip(_labels(everything, varied), groups, strict=True)
        ]
        teams = max((result.teams for result in results), key=len)
        self.notes = [
            f"Runs of different versions of {m} get no verdict between them." for m in changed
        ]
        if any(result.rivals for result in results):
            self.notes.append("Scores in self-play do not measure strength. Set a fixed opponent.")
        if len(teams) > 1:
            self.notes.append(f"Figures are of all the trained teams together: {', '.join(teams)}.")

        found = {name for result in results for name in result.measures}
        from_infos = sorted(name for name in found if name.startswith(KINDS))
        self.measures = [name for name in (*_MEASURES, *from_infos) if name in found]
        default = next((m for m in ("margin", "success_rate") if m in self.measures), "return")
        self.measure = measure if measure in self.measures else default
        self.sign = 1 if self.measure in (*_HIGHER_IS_BETTER, *from_infos) else -1
        self.variants.sort(key=self._place)
        self.leaders = [variant for variant in self.variants if variant.done][:_LEADERS]

        # No two tasks may share a title, which is all that tells them apart in a table.
        named = [
            key for key in sorted(_game(everything[0])) if key not in ("env", "steps", "episodes")
        ]
        named += ["episodes"] if everything[0]["episodes"] != EPISODES else []
        options = _pairs(everything[0], named)
        opponent = next((result.opponent for result in results if result.opponent), None)
        against = opponent and "env_config.opponent" not in self.shared
        parts = [self.shared["env"] + (f" against {opponent}" if against else ""), *options]
        self.title = ", ".join([*parts, f"{everything[0]['steps']:,} steps"])

    def chance(self, first: Variant, second: Variant) -> float:
        """That a run of the first beats a run of the second."""
        ours, theirs = (self.sign * each.values(self.measure) for each in (first, second))
        defined = all(len(values) and not np.isnan(values).any() for values in (ours, theirs))
        return chance_to_beat(ours, theirs) if defined else np.nan

    def doubt(self, variant: Variant) -> str:
        """Why no verdict by this measure rests on it, if none does."""
        if variant.doubt:
            return variant.doubt
        if undefined := np.isnan(variant.values(self.measure)).sum():
            return f"undefined for {undefined} of its seeds"
        is_score = self.measure in (*_HIGHER_IS_BETTER, "deaths", "steps")
        return "self-play" if is_score and variant.done[0].rivals else ""

    def beats(self, first: Variant, second: Variant) -> bool:
        """By more than luck, at 5% over all the pairs of this task."""
        places, table = self._wins
        return first in places and second in places and bool(table[places[first], places[second]])

    def verdict(self, variant: Variant) -> str:
        if doubt := self.doubt(variant):
            return doubt
        places, table = self._wins
        beaten = [other.label for other in compress(places, table[places[variant]].tolist())]
        if len(beaten) >= _LEADERS:
            beaten[3:] = [f"and {len(beaten) - 3} more"]
        return f"beats {'; '.join(beaten)}" if beaten else ""

    @cached_property
    def _wins(self) -> tuple[dict[Variant, int], np.ndarray]:
        judged = [variant for variant in self.variants if not self.doubt(variant)]
        table = wins([self.sign * variant.values(self.measure) for variant in judged])
        for module in {module for variant in judged for module in variant.code}:
            code = np.array([variant.code.get(module, "") for variant in judged])
            table &= (code[:, None] == code) | (code[:, None] == "") | (code == "")
        return {variant: place for place, variant in enumerate(judged)}, table

    def _place(self, variant: Variant) -> tuple[float, list[float], str]:
        value, ties = variant.estimate(self.measure).value, []
        if np.isinf(value):
            share = np.isinf(variant.values(self.measure)).mean()
            ties = [-share, -np.nan_to_num(variant.estimate("kills").value)]
        return np.inf if np.isnan(value) else -self.sign * value, ties, variant.label


class Study:
    """`tasks` holds a ranking for each game; printing a study gives them as text.

    `current` holds the digests of the code as it is now, if that is known. Its tasks come first.
    """

    def __init__(
        self, results: Iterable[Result], measure: str | None = None, current: Collection[str] = ()
    ) -> None:
        check_measure(measure)
        self.results = list(results)
        self.tasks: list[Task] = []
        for game in _group(self.results, lambda result: _game(result.settings)):
            versions = _group(game, lambda result: result.code.get(GAME))
            tasks = [Task(version, measure, current) for version in versions]
            for task in tasks if len(tasks) > 1 else ():
                task.title += f", code {_version(task.code, current)}"
                task.notes.append("This game was also run under other code, which is ranked apart.")
            self.tasks += tasks
        self.tasks.sort(key=lambda task: not task.is_current)

    def __str__(self) -> str:
        lines = []
        for task in self.tasks:
            lines.append(f"{task.title}: {task.measure}, interquartile mean (95% interval)")
            width = max(len(variant.label) for variant in task.variants)
            for variant in task.variants:
                figure = spell(variant.estimate(task.measure))
                row = f"  {variant.label:<{width}}  seeds: {len(variant.done)}  {figure:<28}"
                lines.append(f"{row}{task.verdict(variant)}".rstrip())
            lines += [f"  {note}" for note in task.notes]
        lines += [f"Failed: {each.name}: {each.error}" for each in self.results if each.error]
        return "\n".join(lines)


def check_measure(measure: str | None) -> None:
    if measure not in (None, *_MEASURES) and not str(measure).startswith(KINDS):
        raise unknown("measure", measure, _MEASURES)


def number(value: float) -> str:
    if np.isinf(value):
        return "inf" if value > 0 else "-inf"
    return "–" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 999 else f"{value:.3g}"


def spell(figure: Estimate) -> str:
    interval = "" if np.isnan(figure.low) else f" ({number(figure.low)} to {number(figure.high)})"
    return number(figure.value) + interval


def _group(results: Sequence[Result], by: Callable[[Result], Any]) -> list[list[Result]]:
    groups = defaultdict(list)
    for result in sorted(results, key=lambda result: result.seed):
        groups[json.dumps(by(result), sort_keys=True)].append(result)
    return [groups[key] for key in sorted(groups)]


def _game(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that runs must share to be ranked together. Frozen policies are opponents."""
    trained = settings.get("policies_to_train")

    def counts(key: str) -> bool:
        section, policy, *_ = *key.split("."), None
        if trained is not None and section in ("policies_to_train", "policy_mapping_fn"):
            return settings[key] is not None
        if trained is not None and section == "policies" and policy:
            return not (isinstance(trained, list) and policy in trained)
        return section in (*GAME_KEYS, "steps", "episodes")

    return {key: value for key, value in settings.items() if counts(key)}


def _varied(everything: Sequence[Mapping[str, Any]]) -> list[str]:
    keys = sorted({key for settings in everything for key in settings})
    return [key for key in keys if len({json.dumps(each.get(key)) for each in everything}) > 1]


def _labels(everything: Sequence[Mapping[str, Any]], varied: list[str]) -> Iterable[str]:
    """The method, and what sets it apart. Presets differ in many keys, and are named for them."""
    apart = {}
    for preset in {each.get("preset") for each in everything} if "preset" in varied else ():
        apart[preset] = ["preset", *_varied([s for s in everything if s.get("preset") == preset])]
    for settings in everything:
        keys = apart.get(settings.get("preset"), varied)
        shown = [key for key in keys if key != "method" and key in settings]
        yield " ".join([str(settings["method"]), *_pairs(settings, shown)])


def _versions(code: Mapping[str, str], modules: list[str], current: Collection[str]) -> list[str]:
    return [f"{module}@{_version(code[module], current)}" for module in modules if module in code]


def _version(digest: str | None, current: Collection[str]) -> str:
    return f"{digest} (current)" if digest in current else digest or "unknown"


def _pairs(settings: Mapping[str, Any], keys: Iterable[str]) -> list[str]:
    return [f"{key.removeprefix('env_config.')}={_text(settings[key])}" for key in keys]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
