"""`Worlds` as a loop over array games that are simulated one at a time."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Agents, Names, Step, Worlds


class World(Protocol):
    """As `Worlds`, for one."""

    teams: dict[str, Spaces]
    names: Names
    dimensions: int

    def reset(self, rng: np.random.Generator) -> None: ...
    def living(self, team: int) -> int: ...
    def observe(self, team: int) -> Agents: ...
    def step(self, actions: Sequence[np.ndarray]) -> Step: ...

    def idle(self, team: int) -> int | None:
        return None

    def score(self, team: int) -> dict[str, float]:
        return {}

    def landmarks(self) -> dict[str, np.ndarray]:
        return {}


class Loop(Worlds):
    def __init__(self, make: Callable[[], World], count: int) -> None:
        first, *_ = self.games = [make() for _ in range(count)]
        self.teams, self.names, self.dimensions = first.teams, first.names, first.dimensions
        self._nobody = [Agents.nobody(each, self.dimensions) for each in self.teams.values()]
        self._living = np.zeros((len(self.teams), count), np.int64)

    def reset(self, world: int, rng: np.random.Generator) -> None:
        self.games[world].reset(rng)
        self._count(world)

    def living(self, team: int) -> np.ndarray:
        return self._living[team]

    def observe(self, team: int, wanted: np.ndarray) -> Agents:
        pairs = zip(self.games, wanted, strict=True)
        return Agents.join([g.observe(team) if want else self._nobody[team] for g, want in pairs])

    def step(self, actions: Sequence[np.ndarray], running: np.ndarray) -> Step:
        bounds = np.pad((self._living * running).cumsum(1), [(0, 0), (1, 0)]).tolist()
        terminated, rewards = np.zeros(len(running), bool), []
        for world in np.flatnonzero(running).tolist():
            pairs = zip(actions, bounds, strict=True)
            step = self.games[world].step([each[at[world] : at[world + 1]] for each, at in pairs])
            self._count(world)
            terminated[world] = step.terminated
            rewards.append(step.rewards)
        return Step([*map(np.concatenate, zip(*rewards, strict=True))], terminated)

    def idle(self, team: int) -> int | None:
        return self.games[0].idle(team)

    def score(self, world: int, team: int) -> dict[str, float]:
        return self.games[world].score(team)

    def landmarks(self, world: int) -> dict[str, np.ndarray]:
        return self.games[world].landmarks()

    def _count(self, world: int) -> None:
        for team, living in enumerate(self._living):
            living[world] = self.games[world].living(team)
