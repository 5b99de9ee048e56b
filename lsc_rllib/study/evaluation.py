"""Greedy test episodes, without Ray."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import stdtrit

from lsc_rllib.catalog.environments import make_scenario
from lsc_rllib.catalog.teams import load_team
from lsc_rllib.envs.arena import Arena
from lsc_rllib.learning.measures import Measures, summarise
from lsc_rllib.learning.rollout import Rollout
from lsc_rllib.team import Team

_WORLDS = 16


def evaluate(
    team: Team | str | Path,
    episodes: int = 50,
    seed: int = 0,
    env: str | None = None,
    env_config: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Means over episodes, their 95% intervals under `ci95`, and what was played.

    The team plays the environment it was trained on, with `env_config` laid over that one's
    options, unless `env` names another. A figure that is not defined is NaN.
    """
    if episodes < 1:
        raise ValueError(f"episodes must be at least 1, not {episodes}.")
    if seed < 0:
        raise ValueError(f"seed must not be negative, as {seed} is.")
    team = team if isinstance(team, Team) else load_team(team)
    env = env or team.origin.env
    inherited = team.origin.env_config if env == team.origin.env else {}
    scenario = make_scenario(env, inherited | (env_config or {}))
    arena = Arena(scenario, min(episodes, _WORLDS), np.random.default_rng(seed))
    for name, spaces in arena.teams.items():
        team.check_fits(spaces, f"team {name} of {env}")

    rollout = Rollout(arena, team.decide, episodes)
    played: list[Measures] = []
    while len(played) < episodes:
        rollout.restart()
        was_running = arena.running
        rollout.step()
        played += map(rollout.measures, np.flatnonzero(was_running & ~arena.running).tolist())

    names = list(played[0])
    return {
        "env": env,
        "opponent": scenario.opponent_name,
        "episodes": episodes,
        **summarise(played, names),
        "ci95": {name: _interval(name, [episode[name] for episode in played]) for name in names},
    }


def describe(result: dict[str, Any]) -> str:
    """A result of `evaluate` as a table."""
    against = f" against {result['opponent']}" if result["opponent"] else ""
    lines = [f"{result['episodes']} episodes of {result['env']}{against}: mean (95% interval)"]
    for name, mean in result.items():
        if isinstance(mean, float):
            low, high = result["ci95"].get(name, (np.nan, np.nan))
            interval = "" if np.isnan(low) else f"  ({low:.5g} to {high:.5g})"
            lines.append(f"  {name:<17}{mean:>10.5g}{interval}")
    return "\n".join(lines)


def _interval(name: str, values: list[float]) -> list[float]:
    """Wilson's for the win rate, where Student's has no width at 0 and 1; else Student's."""
    n, mean = len(values), float(np.mean(values))
    if name == "win_rate":
        prior = 1.96**2 / n
        centre = (mean + prior / 2) / (1 + prior)
        half = float(np.sqrt(prior * (mean * (1 - mean) + prior / 4))) / (1 + prior)
        return [max(0.0, centre - half), min(1.0, centre + half)]
    half = float(stdtrit(n - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(n)) if n > 1 else np.nan
    return [mean - half, mean + half]
