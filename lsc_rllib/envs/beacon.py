"""A target that few agents see and all must reach, so that only messages can guide the rest."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field, PositiveInt

from lsc_rllib.envs.discs import disc
from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Agents, Step, Worlds, numbered
from lsc_rllib.options import Options

MOVES = disc(1)
_BATTERY = 2  # What a head without mains power pays in a step.
SPACES = Spaces(shape=(5,), actions=len(MOVES), low=-1, high=1)


class BeaconOptions(Options):
    map_size: int = Field(40, ge=2, le=1000)
    team_size: int = Field(64, ge=1, le=40_000)
    max_steps: PositiveInt = 20
    view_radius: float = Field(3, ge=0)
    gateways: float | None = Field(None, ge=0, le=1)  # The share that have a long-range radio.
    mains: float | None = Field(None, ge=0, le=1)  # The share that pay nothing for being a head.


class Beacon(Worlds):
    """An agent observes (x, y, sees the target, target x, target y), from -1 to 1.

    Where agents differ in it, it also observes whether it has mains power, and then a radio.
    """

    dimensions = 2

    def __init__(self, options: BeaconOptions, count: int) -> None:
        self._shares = [share for share in (options.mains, options.gateways) if share is not None]
        told = {"radios": options.gateways is not None, "head_costs": options.mains is not None}
        self.teams = {"agent": SPACES.model_copy(update=told | {"shape": (5 + len(self._shares),)})}
        self._equipment = np.zeros((count, options.team_size, len(self._shares)), bool)
        self.names = {"agent": numbered("agent", options.team_size)}
        self._size, self._edge = options.team_size, options.map_size - 1
        self._view_radius = options.view_radius
        self._positions = np.zeros((count, self._size, 2), np.int32)
        self._targets = np.zeros((count, 1, 2), np.int32)

    def reset(self, world: int, rng: np.random.Generator) -> None:
        self._positions[world] = rng.integers(self._edge + 1, size=(self._size, 2), dtype=np.int32)
        near = rng.choice(self._positions[world]) + rng.choice(disc(2))
        self._targets[world] = near.clip(0, self._edge)
        for kind, share in enumerate(self._shares):
            self._equipment[world, :, kind] = rng.permutation(self._size) < round(
                share * self._size
            )

    def living(self, team: int) -> np.ndarray:
        return np.full(len(self._targets), self._size)

    def observe(self, team: int, wanted: np.ndarray) -> Agents:
        positions, targets = self._positions[wanted], self._targets[wanted]
        gaps = positions - targets
        sees = np.hypot(gaps[..., :1], gaps[..., 1:]) <= self._view_radius
        parts = (
            2 * positions / self._edge - 1,
            sees,
            np.where(sees, 2 * targets / self._edge - 1, 0),
            self._equipment[wanted],
        )
        return Agents.everyone(np.concatenate(parts, 2, dtype=np.float32), positions, wanted)

    def step(self, actions: Sequence[np.ndarray], running: np.ndarray) -> Step:
        before, targets = self._positions[running], self._targets[running]
        after = (before + MOVES[actions[0]].reshape(before.shape)).clip(0, self._edge)
        self._positions[running] = after
        gains = (np.abs(before - targets) - np.abs(after - targets)).sum(axis=2)
        return Step([gains.ravel().astype(np.float32)])

    def head_costs(self, team: int, wanted: np.ndarray) -> np.ndarray:
        return np.float32(_BATTERY) * ~self._equipment[wanted, :, 0].ravel()

    def idle(self, team: int) -> int:
        return len(MOVES) // 2

    def landmarks(self, world: int) -> dict[str, np.ndarray]:
        return {"target": self._targets[world].copy()}
