"""A trained team at play, greedily and without Ray."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lsc_rllib.catalog.environments import ENVIRONMENTS
from lsc_rllib.catalog.teams import companions, load_team
from lsc_rllib.envs.knock_out import Fragile, KnockOut
from lsc_rllib.envs.sides import Teams
from lsc_rllib.envs.vector import VectorEnv
from lsc_rllib.learning.acting import Actor, act_at_random
from lsc_rllib.learning.hyperparameters import Code
from lsc_rllib.learning.measures import Measures
from lsc_rllib.learning.rollout import MOST_EPISODES, Rollout, Turn
from lsc_rllib.options import name_of, unknown
from lsc_rllib.plain import Missing, missing
from lsc_rllib.plugin.creators import find_creator, is_known
from lsc_rllib.plugin.envs import FUNCTIONS, open_scenario
from lsc_rllib.team import Origin, Team, read_header

_WORLDS = 16
Source = Team | str | Path


class Match:
    """Exactly so many episodes, a step at a time. Close it afterwards.

    The arguments are those of `evaluate`.
    """

    def __init__(
        self,
        team: Source,
        episodes: int,
        seed: int,
        env: Code | None = None,
        env_config: dict[str, Any] | None = None,
        others: Mapping[str, Source] | None = None,
        position_fn: Code | None = None,
        team_fn: Code | None = None,
        channel: Mapping[str, Any] | None = None,
        knock_out: Mapping[str, Any] | None = None,
        teams: Teams = None,
        max_episode_steps: int | None = None,
        info_measures: Sequence[str] | None = None,
    ) -> None:
        if not 1 <= episodes <= MOST_EPISODES:
            raise ValueError(
                f"episodes must be at least 1 and at most {MOST_EPISODES:,}, not {episodes}."
            )
        if seed < 0:
            raise ValueError(f"seed must not be negative, as {seed} is.")
        team = team if isinstance(team, Team) else load_team(team)
        origin, others = team.origin, others or {}
        given: dict[str, Any] = {"position_fn": position_fn, "team_fn": team_fn, "teams": teams}
        given |= {"max_episode_steps": max_episode_steps, "info_measures": info_measures}
        game = _game(origin, env, env_config or {}, given)
        scenario = open_scenario(game, find_creator(game["env"]), game["env_config"])
        self.env, self.episodes, self.close = name_of(game["env"]), episodes, scenario.close
        worlds = scenario.batch or min(_WORLDS, (scenario.copies and origin.copies) or _WORLDS)
        try:
            envs = VectorEnv(scenario, min(episodes, worlds), np.random.default_rng(seed))
            self._begin(team, envs, others, channel, knock_out)
        except BaseException:
            self.close()
            raise

    def _begin(
        self,
        team: Team,
        envs: VectorEnv,
        others: Mapping[str, Source],
        channel: Mapping[str, Any] | None,
        knock_out: Mapping[str, Any] | None,
    ) -> None:
        side, players = _line_up(team, others, envs)
        players[side] = team.with_channel(**channel or {})
        self._knock_out = KnockOut.parse(knock_out or {}, "knock_out key")
        if self._knock_out.heads and not team.network.architecture.has_heads:
            raise ValueError(
                f"{team.origin.method} has no heads to knock out. Set knock_out.agents."
            )
        self._own = [*envs.teams].index(side)
        if self._knock_out:
            envs.worlds = self._fragile = Fragile(envs.worlds, self._own, self._knock_out)
        actors = {name: _actor(player, name, envs) for name, player in players.items()}

        self.team, self.envs, self.side = team, envs, side
        self.rollout = Rollout(envs, actors.__getitem__, [*envs.teams], self.episodes)
        self.played_by: dict[str, list[Measures]] = {name: [] for name in envs.teams}
        self.played = self.played_by[side]
        strangers = {name: p for name, p in players.items() if name != side and p is not team}
        rivals = [f"{name}={_label(others.get(name) or p)}" for name, p in strangers.items()]
        self.opponent = envs.scenario.opponent_name or ", ".join(rivals) or None
        self.rollout.restart()

    @property
    def over(self) -> bool:
        return len(self.played) == self.episodes

    def step(self) -> Turn:
        """What the team saw and did."""
        self.rollout.step()
        (turn,) = self.rollout.turns[self._own]
        for index, played in enumerate(self.played_by.values()):
            played += [self.rollout.measures(world, index) for world in self.rollout.ended]
        if self._knock_out:
            due = self.envs.running & (self.envs.times == self._knock_out.step)
            for world in np.flatnonzero(due).tolist():
                self._fragile.knock_out(world, turn.agents.keys[turn.decision.graph.heads])
        self.rollout.restart()
        return turn


def _game(
    origin: Origin, env: Code | None, options: dict[str, Any], given: dict[str, Any]
) -> dict[str, Any]:
    """The game of training, but for what is given. What a team file cannot hold is asked for."""
    if env is None and origin.env not in ENVIRONMENTS and not is_known(origin.env):
        raise ValueError(
            f"The team was trained on {origin.env}, and a team file imports no code. "
            "Pass the environment in as `env`."
        )
    if (limit := given["max_episode_steps"]) is not None and limit < 1:
        raise ValueError(f"max_episode_steps must be at least 1, not {limit}.")
    env = env or origin.env
    if env != origin.env and (env in ENVIRONMENTS or origin.env in ENVIRONMENTS):
        return given | {"env": env, "env_config": options}
    trained = {key: Missing(name) for key in FUNCTIONS if (name := getattr(origin, key))}
    if given["teams"] or given["team_fn"]:
        trained.pop("team_fn", None)
    game: dict[str, Any] = {key: value or trained.get(key) for key, value in given.items()}
    game["teams"] = given["teams"] or origin.teams
    game["info_measures"] = given["info_measures"] or origin.info_measures
    game["max_episode_steps"] = limit or origin.max_episode_steps
    game |= {"env": env, "env_config": origin.env_config | options}
    if lacking := [*missing(game)]:
        raise ValueError(
            f"The team was trained with {' and '.join(lacking)}, which a team file cannot hold. "
            "Pass that in again."
        )
    return game


def _line_up(
    team: Team, others: Mapping[str, Source], envs: VectorEnv
) -> tuple[str, dict[str, Team | None]]:
    """The side that `team` is measured on, and who plays each side; None plays at random."""
    for name in others.keys() - envs.teams.keys():
        raise unknown("team", name, envs.teams)
    free = [name for name in envs.teams if name not in others]
    if not free:
        raise ValueError("`others` leaves the team no side to play.")
    own = [name for name in free if name in team.origin.plays]
    side, *_ = own + [name for name in free if envs.teams[name] == team.spaces] + free

    players: dict[str, Team | None] = {}
    for name in envs.teams:
        source = team if name == side else others.get(name) or _partner(team, name, envs)
        if isinstance(source, Team):
            players[name] = source
        else:
            parts = team.network.parts
            players[name] = None if source == "random" else load_team(source, None, **parts)
    return side, players


def _actor(player: Team | None, side: str, envs: VectorEnv) -> Actor:
    spaces, worlds = envs.teams[side], envs.worlds
    if player is None:
        return partial(act_at_random, spaces)
    player.check_fits(spaces, f"team {side} of {envs.scenario.name}")
    player.network.architecture.check_world(worlds.dimensions, len(worlds.names[side]))
    return player.step


def _partner(team: Team, side: str, envs: VectorEnv) -> Source:
    """Whoever played `side` in training, or in a symmetric game the team itself."""
    for file in companions(team.file).values() if team.file else ():
        if file != team.file and side in read_header(file).origin.plays:
            return file
    if side in team.origin.plays or envs.scenario.symmetric:
        return team
    raise ValueError(f"Nobody plays team {side}. Set others.{side} to a team, or to random.")


def _label(source: Source | None) -> str:
    return str(source.file or source.origin.policy if isinstance(source, Team) else source)
