"""A target that few agents see and all must reach, so that only messages can guide the rest."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field, PositiveInt

from lsc_rllib.envs.discs import disc
from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Agents, Names, Step, numbered
from lsc_rllib.options import Options

MOVES = disc(1)
SPACES = Spaces(shape=(5,), actions=len(MOVES), low=-1, high=1)


class BeaconOptions(Options):
    map_size: int = Field(40, ge=2, le=1000)
    team_size: int = Field(64, ge=1, le=40_000)
    max_steps: PositiveInt = 20
    view_radius: float = Field(3, ge=0)


class Beacon:
    """A `World`. An agent observes (x, y, sees the target, target x, target y), from -1 to 1."""

    dimensions = 2

    def __init__(self, options: BeaconOptions) -> None:
        self.teams = {"agent": SPACES}
        self.names: Names = {"agent": numbered("agent", options.team_size)}
        self._size = options.team_size
        self._edge = options.map_size - 1
        self._view_radius = options.view_radius
        self._ids = np.arange(self._size, dtype=np.int32)

    def reset(self, rng: np.random.Generator) -> None:
        self._positions = rng.integers(self._edge + 1, size=(self._size, 2), dtype=np.int32)
        self._target = (rng.choice(self._positions) + rng.choice(disc(2))).clip(0, self._edge)

    def living(self, team: int) -> int:
        return self._size

    def observe(self, team: int) -> Agents:
        sees = np.hypot(*(self._positions - self._target).T) <= self._view_radius
        views = np.zeros((self._size, 5), np.float32)
        views[:, :2] = 2 * self._positions / self._edge - 1
        views[sees, 2:] = 1, *(2 * self._target / self._edge - 1)
        return Agents.one_row(views, self._positions, self._ids)

    def step(self, actions: Sequence[np.ndarray]) -> Step:
        before = self._distances()
        self._positions = (self._positions + MOVES[actions[0]]).clip(0, self._edge).astype(np.int32)
        return Step([(before - self._distances()).astype(np.float32)])

    def idle(self, team: int) -> int:
        return len(MOVES) // 2

    def score(self, team: int) -> dict[str, float]:
        return {}

    def landmarks(self) -> dict[str, np.ndarray]:
        return {"target": self._target[None]}

    def _distances(self) -> np.ndarray:
        return np.abs(self._positions - self._target).sum(axis=1)
