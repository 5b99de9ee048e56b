"""Agents that break down in mid-episode."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field, PositiveInt

from lsc_rllib.envs.world import Agents, Step, World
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
    """A `World` in which one team's agents can be knocked out: they stay, idle and unseen by it."""

    def __init__(self, world: World, team: int, knock_out: KnockOut) -> None:
        self.teams, self.names, self.dimensions = world.teams, world.names, world.dimensions
        self.score, self.landmarks, self.idle = world.score, world.landmarks, world.idle
        self._world, self._team, self._shares = world, team, knock_out
        spaces, action = [*world.teams.values()][team], knock_out.action
        idle = world.idle(team) if action is None else action - spaces.first_action
        if idle is None:
            raise ValueError("Set knock_out.action to this environment's action that does nothing.")
        if not 0 <= idle < spaces.actions:
            raise ValueError(f"knock_out.action={action} is not an action of this environment.")
        self._action = idle

    def knock_out(self, heads: np.ndarray) -> None:
        """Its shares of the living: of these heads, given by id, and of everyone."""
        living, rng = self.observe(self._team).ids, self._rng
        pools = (np.intersect1d(heads, living), self._shares.heads), (living, self._shares.agents)
        # Rounded at random, so that half of one head is out in half of the episodes.
        drawn = [
            rng.permutation(ids)[: int(share * len(ids) + rng.random())] for ids, share in pools
        ]
        self._out = np.concatenate(drawn)

    def reset(self, rng: np.random.Generator) -> None:
        self._world.reset(rng)
        self._rng, self._out = rng.spawn(1)[0], np.zeros(0, np.int64)

    def living(self, team: int) -> int:
        return len(self.observe(team).ids) if team == self._team else self._world.living(team)

    def observe(self, team: int) -> Agents:
        agents = self._world.observe(team)
        if team != self._team:
            return agents
        working = self._working(agents)
        return Agents.one_row(*(column[working] for column in agents[:3]))

    def step(self, actions: Sequence[np.ndarray]) -> Step:
        team, everyone = self._team, [*actions]
        working = self._working(self._world.observe(team))
        everyone[team] = np.full(len(working), self._action)
        everyone[team][working] = actions[team]
        step = self._world.step(everyone)
        step.rewards[team] = step.rewards[team][working]
        return step

    def _working(self, agents: Agents) -> np.ndarray:
        return ~np.isin(agents.ids, self._out)
