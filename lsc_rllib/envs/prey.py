"""Predator-Prey (Singh et al., 2019): all must reach a prey that none can see from afar."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lsc_rllib.compiled import compiled
from lsc_rllib.envs.discs import disc
from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Agents, Step, Worlds, numbered

MOVES = disc(1)
_STEP_COST = -0.05


class Level(NamedTuple):
    predators: int
    side: int
    sight: int
    steps: int


LEVELS = {"easy": Level(3, 5, 0, 20), "medium": Level(5, 10, 1, 40), "hard": Level(10, 20, 1, 80)}


class Prey(Worlds):
    """For each cell in sight: which it is, one-hot; its predators; and whether it has the prey."""

    dimensions = 2

    def __init__(self, level: Level, count: int) -> None:
        self._size, self._side = level.predators, level.side
        y, x = np.mgrid[-level.sight : level.sight + 1, -level.sight : level.sight + 1]
        self._sight = np.column_stack([x.ravel(), y.ravel()])
        shape = (len(self._sight) * (level.side**2 + 2),)
        self.teams = {
            "predator": Spaces(
                shape=shape, actions=len(MOVES), low=0, high=level.predators, scale=1
            )
        }
        self.names = {"predator": numbered("predator", level.predators)}
        self._positions = np.zeros((count, level.predators, 2), np.int32)
        self._prey = np.zeros((count, 1, 2), np.int32)

    def reset(self, world: int, rng: np.random.Generator) -> None:
        cells = rng.choice(self._side**2, self._size + 1, replace=False)
        self._prey[world], *self._positions[world] = np.column_stack(np.divmod(cells, self._side))

    def living(self, team: int) -> np.ndarray:
        return np.full(len(self._prey), self._size)

    def observe(self, team: int, wanted: np.ndarray) -> Agents:
        positions, side = self._positions[wanted], self._side
        views = np.zeros((len(positions), self._size, len(self._sight), side**2 + 2), np.uint8)
        _look(positions, self._prey[wanted, 0], self._sight, side, views)
        width = self.teams["predator"].width
        return Agents.everyone(views.reshape(-1, self._size, width), positions, wanted)

    def step(self, actions: Sequence[np.ndarray], running: np.ndarray) -> Step:
        before, prey = self._positions[running], self._prey[running]
        moves = MOVES[actions[0]].reshape(before.shape) * (before != prey).any(2, keepdims=True)
        self._positions[running] = (before + moves).clip(0, self._side - 1)
        there = (self._positions == self._prey).all(axis=2)
        return Step([np.float32(_STEP_COST) * ~there[running].ravel()], there.all(axis=1))

    def idle(self, team: int) -> int:
        return len(MOVES) // 2

    def landmarks(self, world: int) -> dict[str, np.ndarray]:
        return {"prey": self._prey[world].copy()}


@compiled
def _look(
    positions: np.ndarray, prey: np.ndarray, sight: np.ndarray, side: int, views: np.ndarray
) -> None:
    for world, predator, cell in np.ndindex(views.shape[:3]):
        x = positions[world, predator, 0] + sight[cell, 0]
        y = positions[world, predator, 1] + sight[cell, 1]
        if 0 <= x < side and 0 <= y < side:
            there = 0
            for other in range(positions.shape[1]):
                there += (positions[world, other, 0] == x) & (positions[world, other, 1] == y)
            views[world, predator, cell, y * side + x] = 1
            views[world, predator, cell, -2] = there
            views[world, predator, cell, -1] = (prey[world, 0] == x) & (prey[world, 1] == y)
