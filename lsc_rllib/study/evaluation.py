"""Greedy test episodes, without Ray."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import scipy

from lsc_rllib.envs.sides import Teams
from lsc_rllib.learning.hyperparameters import Code
from lsc_rllib.learning.measures import summarise
from lsc_rllib.report.results import EPISODES
from lsc_rllib.study.match import Match, Source


def evaluate(
    team: Source,
    episodes: int = EPISODES,
    seed: int = 0,
    env: Code | None = None,
    env_config: dict[str, Any] | None = None,
    *,
    others: Mapping[str, Source] | None = None,
    position_fn: Code | None = None,
    team_fn: Code | None = None,
    channel: Mapping[str, Any] | None = None,
    knock_out: Mapping[str, Any] | None = None,
    teams: Teams = None,
    max_episode_steps: int | None = None,
    info_measures: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Means over episodes, their 95% intervals under `ci95`, and what was played.

    The team plays the environment it was trained on, with `env_config` laid over that one's
    options, unless `env` names another. `others` gives a team, or "random", for any other side;
    by default they are those it was trained with. `channel` is laid over the team's own, and it and
    `knock_out` touch no other side. A figure that is not defined is NaN.
    """
    game = env, env_config, others, position_fn, team_fn
    test = channel, knock_out, teams, max_episode_steps, info_measures
    with closing(Match(team, episodes, seed, *game, *test)) as match:
        while not match.over:
            match.step()
    played, names = match.played, list(match.played[0])
    return {
        "env": match.env,
        "team": match.side,
        "opponent": match.opponent,
        "episodes": episodes,
        **summarise(played, names),
        "ci95": {name: _interval(name, [episode[name] for episode in played]) for name in names},
    }


def describe(result: dict[str, Any]) -> str:
    """A result of `evaluate` as a table."""
    against = f" against {result['opponent']}" if result["opponent"] else ""
    lines = [f"{result['episodes']} episodes of {result['env']}{against}"]
    lines[0] += f": mean for team {result['team']} (95% interval)"
    for name, mean in result.items():
        if isinstance(mean, float):
            low, high = result["ci95"].get(name, (np.nan, np.nan))
            interval = "" if np.isnan(low) else f"  ({low:.5g} to {high:.5g})"
            lines.append(f"  {name:<18}{mean:>10.5g}{interval}")
    return "\n".join(lines)


def _interval(name: str, values: list[float]) -> list[float]:
    """Wilson's for a rate, where Student's has no width at 0 and 1; else Student's."""
    n, mean = len(values), float(np.mean(values))
    if name.endswith("_rate") and {*values} <= {0, 1}:
        return [
            *map(float, scipy.stats.binomtest(round(n * mean), n).proportion_ci(method="wilson"))
        ]
    half = (
        float(scipy.special.stdtrit(n - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(n))
        if n > 1
        else np.nan
    )
    return [mean - half, mean + half]
