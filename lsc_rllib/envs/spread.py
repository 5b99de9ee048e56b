"""Cooperative navigation (Lowe et al., 2017), with the rules of mpe2's `simple_spread`."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field, PositiveInt

from lsc_rllib.compiled import compiled
from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Agents, Step, Worlds, numbered
from lsc_rllib.options import Options

_PUSHES = 5.0 * np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])
_TICK, _KEPT_SPEED, _DIAMETER, _STIFFNESS, _SOFTNESS = 0.1, 0.75, 0.3, 100, 1e-3


class SpreadOptions(Options):
    team_size: int = Field(3, ge=1, le=256)  # Each sees all the others.
    max_steps: PositiveInt = 25


class Spread(Worlds):
    """As many landmarks as agents are to be covered, with no collisions."""

    dimensions = 2

    def __init__(self, options: SpreadOptions, count: int) -> None:
        n = options.team_size
        self.teams = {"agent": Spaces(shape=(6 * n,), actions=len(_PUSHES))}
        self.names = {"agent": numbered("agent", n)}
        self.positions, self._speeds, self.goals = np.zeros((3, count, n, 2))
        self._size = n

    def reset(self, world: int, rng: np.random.Generator) -> None:
        self.positions[world], self.goals[world] = rng.uniform(-1, 1, (2, self._size, 2))
        self._speeds[world] = 0

    def living(self, team: int) -> np.ndarray:
        return np.full(len(self.goals), self._size)

    def observe(self, team: int, wanted: np.ndarray) -> Agents:
        own = self.positions[wanted]
        views = _look(own, self._speeds[wanted], self.goals[wanted])
        return Agents.everyone(views, own, wanted)

    def step(self, actions: Sequence[np.ndarray], running: np.ndarray) -> Step:
        own, speeds = self.positions[running], self._speeds[running]
        _move(own, speeds, _PUSHES[actions[0]].reshape(own.shape))
        self.positions[running], self._speeds[running] = own, speeds
        return Step([_rewards(own, self.goals[running]).ravel()])

    def idle(self, team: int) -> int:
        return 0

    def landmarks(self, world: int) -> dict[str, np.ndarray]:
        return {"landmark": self.goals[world].copy()}


@compiled
def _look(own: np.ndarray, speeds: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """Speed, position, the offsets of the goals and of the others, and what those say: nothing."""
    worlds, n, _ = own.shape
    views = np.zeros((worlds, n, 3 * n, 2), np.float32)
    for world, i, axis in np.ndindex(own.shape):
        here = own[world, i, axis]
        views[world, i, 0, axis], views[world, i, 1, axis] = speeds[world, i, axis], here
        for j in range(n):
            views[world, i, 2 + j, axis] = goals[world, j, axis] - here
            if j != i:
                views[world, i, 2 + n + j - (j > i), axis] = own[world, j, axis] - here
    return views.reshape(worlds, n, 6 * n)


@compiled
def _move(own: np.ndarray, speeds: np.ndarray, forces: np.ndarray) -> None:
    for world, i, j in np.ndindex(len(own), own.shape[1], own.shape[1]):
        gap = _distance(own, own, world, i, j)
        if 0 < gap < _DIAMETER + 50 * _SOFTNESS:  # From further away the push rounds to nothing.
            overlap = _SOFTNESS * np.logaddexp(0, (_DIAMETER - gap) / _SOFTNESS)
            for axis in range(2):
                away = own[world, i, axis] - own[world, j, axis]
                forces[world, i, axis] += _STIFFNESS * overlap * away / gap
    own += _TICK * speeds
    speeds[:] = _KEPT_SPEED * speeds + _TICK * forces


@compiled
def _rewards(own: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """Half of how far the goals are from being covered, and half of an agent's collisions."""
    worlds, n, _ = own.shape
    costs = np.zeros((worlds, n))
    for world, j in np.ndindex(worlds, n):
        nearest = np.inf
        for i in range(n):
            nearest = min(nearest, _distance(own, goals, world, i, j))
            costs[world, i] += i != j and _distance(own, own, world, i, j) < _DIAMETER
        costs[world] += nearest
    return (-costs / 2).astype(np.float32)


@compiled
def _distance(starts: np.ndarray, ends: np.ndarray, world: int, i: int, j: int) -> float:
    x, y = starts[world, i, 0] - ends[world, j, 0], starts[world, i, 1] - ends[world, j, 1]
    return (x * x + y * y) ** 0.5
