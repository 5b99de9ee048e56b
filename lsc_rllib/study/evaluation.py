"""Greedy test episodes, without Ray."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import stdtrit

from lsc_rllib.catalog.environments import ENVIRONMENTS
from lsc_rllib.catalog.teams import companions, load_team
from lsc_rllib.envs.arena import Arena
from lsc_rllib.learning.measures import Measures, summarise
from lsc_rllib.learning.player import Decider, decide_at_random
from lsc_rllib.learning.rollout import Rollout
from lsc_rllib.options import name_of, unknown
from lsc_rllib.plugin.envs import find_creator, is_registered, open_scenario
from lsc_rllib.team import Team, read_header

_WORLDS = 16
Source = Team | str | Path
Code = str | Callable[..., Any]


def evaluate(
    team: Source,
    episodes: int = 50,
    seed: int = 0,
    env: Code | None = None,
    env_config: dict[str, Any] | None = None,
    *,
    others: Mapping[str, Source] | None = None,
    position_fn: Code | None = None,
    team_fn: Code | None = None,
) -> dict[str, Any]:
    """Means over episodes, their 95% intervals under `ci95`, and what was played.

    The team plays the environment it was trained on, with `env_config` laid over that one's
    options, unless `env` names another. `others` gives a team, or "random", for any other side;
    by default they are those it was trained with. A figure that is not defined is NaN.
    """
    if episodes < 1:
        raise ValueError(f"episodes must be at least 1, not {episodes}.")
    if seed < 0:
        raise ValueError(f"seed must not be negative, as {seed} is.")
    team = team if isinstance(team, Team) else load_team(team)
    origin, others = team.origin, others or {}
    if env is None and origin.env not in ENVIRONMENTS and not is_registered(origin.env):
        raise ValueError(
            f"The team was trained on {origin.env}, and a team file imports no code. "
            "Pass the environment in as `env`."
        )
    env = env or origin.env
    same = env == origin.env or not (env in ENVIRONMENTS or origin.env in ENVIRONMENTS)
    options = (origin.env_config if same else {}) | (env_config or {})
    scenario = open_scenario(env, find_creator(env), options, position_fn, team_fn)
    arena = Arena(scenario, min(episodes, _WORLDS), np.random.default_rng(seed))
    side, players = _line_up(team, others, arena)
    deciders = {name: _decider(player, name, arena) for name, player in players.items()}

    rollout = Rollout(arena, deciders.__getitem__, [*arena.teams], episodes)
    played: list[Measures] = []
    while len(played) < episodes:
        rollout.restart()
        was_running = arena.running
        rollout.step()
        for world in np.flatnonzero(was_running & ~arena.running).tolist():
            played.append(rollout.measures(world, [*arena.teams].index(side)))

    names = list(played[0])
    rivals = [f"{n}={_label(others.get(n) or p)}" for n, p in players.items() if p is not team]
    return {
        "env": name_of(env),
        "team": side,
        "opponent": scenario.opponent_name or ", ".join(rivals) or None,
        "episodes": episodes,
        **summarise(played, names),
        "ci95": {name: _interval(name, [episode[name] for episode in played]) for name in names},
    }


def _line_up(
    team: Team, others: Mapping[str, Source], arena: Arena
) -> tuple[str, dict[str, Team | None]]:
    """The side that `team` is measured on, and who plays each side; None plays at random."""
    for name in others.keys() - arena.teams.keys():
        raise unknown("team", name, arena.teams)
    free = [name for name in arena.teams if name not in others]
    if not free:
        raise ValueError("`others` leaves the team no side to play.")
    own = [name for name in free if name in team.origin.plays]
    side, *_ = own + [name for name in free if arena.teams[name] == team.spaces] + free

    players: dict[str, Team | None] = {}
    for name in arena.teams:
        source = team if name == side else others.get(name) or _partner(team, name, arena)
        if isinstance(source, Team):
            players[name] = source
        else:
            parts = team.network.parts
            players[name] = None if source == "random" else load_team(source, None, **parts)
    return side, players


def _decider(player: Team | None, side: str, arena: Arena) -> Decider:
    spaces, world = arena.teams[side], arena.worlds[0]
    if player is None:
        return partial(decide_at_random, spaces)
    player.check_fits(spaces, f"team {side} of {arena.scenario.name}")
    player.network.architecture.check_world(world.dimensions, len(world.names[side]))
    return player.decide


def _partner(team: Team, side: str, arena: Arena) -> Source:
    """Whoever played `side` in training, or in a symmetric game the team itself."""
    for file in companions(team.file).values() if team.file else ():
        if file != team.file and side in read_header(file).origin.plays:
            return file
    if side in team.origin.plays or arena.scenario.symmetric:
        return team
    raise ValueError(f"Nobody plays team {side}. Set others.{side} to a team, or to random.")


def _label(source: Source | None) -> str:
    return str(source.file or source.origin.policy if isinstance(source, Team) else source)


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
    """Wilson's for the win rate, where Student's has no width at 0 and 1; else Student's."""
    n, mean = len(values), float(np.mean(values))
    if name == "win_rate":
        prior = 1.96**2 / n
        centre = (mean + prior / 2) / (1 + prior)
        half = float(np.sqrt(prior * (mean * (1 - mean) + prior / 4))) / (1 + prior)
        return [max(0.0, centre - half), min(1.0, centre + half)]
    half = float(stdtrit(n - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(n)) if n > 1 else np.nan
    return [mean - half, mean + half]
