"""Agents that break down in mid-episode."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field, PositiveInt

from lsc_rllib.envs.world import Agents, Step, Worlds
from lsc_rllib.options import Options


class KnockOut(Options):
    """docs/channel.md describes each setting."""

    heads: float = Field(default=0, ge=0, le=1)
    agents: float = Field(default=0, ge=0, le=1)
    step: PositiveInt = 10
    action: int | None = None

    def __bool__(self) -> bool:
        return bool(self.heads or self.agents)


class Fragile:
    """`Worlds` in which one team's agents can be knocked out: they stay, idle and unseen by it."""

    def __init__(self, worlds: Worlds, team: int, knock_out: KnockOut) -> None:
        self.teams, self.names, self.dimensions = worlds.teams, worlds.names, worlds.dimensions
        self.score, self.landmarks, self.idle = worlds.score, worlds.landmarks, worlds.idle
        self.states, self.infos, self.picture = worlds.states, worlds.infos, worlds.picture
        self.finds_positions = worlds.finds_positions
        self._worlds, self._team, self._shares = worlds, team, knock_out
        spaces, action = [*worlds.teams.values()][team], knock_out.action
        if spaces.roles or spaces.controls:
            raise ValueError("knock_out takes a team with Discrete actions and no roles.")
        idle = worlds.idle(team) if action is None else action - spaces.first_action
        if idle is None:
            raise ValueError("Set knock_out.action to this environment's action that does nothing.")
        if not 0 <= idle < spaces.actions:
            raise ValueError(f"knock_out.action={action} is not an action of this environment.")
        self._action, self._rngs = idle, dict[int, np.random.Generator]()
        self._begun = np.zeros(len(worlds.living(team)), bool)
        self._out = np.zeros(0, np.int64)  # As `Agents.keys`.

    def knock_out(self, world: int, heads: np.ndarray) -> None:
        """Its shares of the living: of these heads, given by key, and of everyone."""
        living = self.observe(self._team, np.arange(len(self._begun)) == world).keys
        pools = (np.intersect1d(heads, living), self._shares.heads), (living, self._shares.agents)
        # Rounded at random, so that half of one head is out in half of the episodes.
        rng = self._rngs[world]
        drawn = [
            rng.permutation(keys)[: int(share * len(keys) + rng.random())] for keys, share in pools
        ]
        self._out = np.concatenate([self._out, *drawn])

    def reset(self, world: int, rng: np.random.Generator) -> None:
        self._worlds.reset(world, rng)
        self._rngs[world], self._begun[world] = rng.spawn(1)[0], True
        self._out = self._out[self._out >> 32 != world]

    def living(self, team: int) -> np.ndarray:
        return self.observe(team, self._begun).sizes

    def observe(self, team: int, wanted: np.ndarray) -> Agents:
        agents = self._worlds.observe(team, wanted)
        return agents.take(~np.isin(agents.keys, self._out)) if team == self._team else agents

    def head_costs(self, team: int, wanted: np.ndarray) -> np.ndarray:
        out = np.isin(self._worlds.observe(team, wanted).keys, self._out) & (team == self._team)
        return self._worlds.head_costs(team, wanted)[~out]

    def step(self, actions: Sequence[np.ndarray], running: np.ndarray) -> Step:
        team, everyone = self._team, [*actions]
        working = ~np.isin(self._worlds.observe(team, running).keys, self._out)
        everyone[team] = np.full(len(working), self._action)
        everyone[team][working] = actions[team]
        step = self._worlds.step(everyone, running)
        step.rewards[team] = step.rewards[team][working]
        return step
