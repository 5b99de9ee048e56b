"""Opponents that need no training: two for the stock fighter, and a pool of any."""

from collections.abc import Callable, Sequence

import numpy as np

from lsc_rllib.envs.battle import ATTACKS, STOCK
from lsc_rllib.envs.discs import disc
from lsc_rllib.envs.world import Agents, Opponent

_MOVES = disc(STOCK.speed)
_CELLS = disc(STOCK.view)
_WALL, _FRIEND, _ENEMY, _ENEMY_HEALTH = 0, 1, 3, 4


def _cells_at(offsets: np.ndarray) -> np.ndarray:
    return (offsets[:, None] == _CELLS).all(axis=2).argmax(axis=1)


_MOVE_CELLS, _ATTACK_CELLS = _cells_at(_MOVES), _cells_at(ATTACKS)
_DISTANCES = np.hypot(*_CELLS.T).astype(np.float32)


class Random:
    """Picks any action."""

    def __call__(self, agents: Agents, fresh: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(len(_MOVES) + len(ATTACKS), size=len(agents.ids))


class Chaser:
    """Hits the weakest enemy in reach, else runs at the nearest in sight, else roams the middle."""

    def __init__(self, map_size: int) -> None:
        self._map_size = map_size

    def __call__(self, agents: Agents, fresh: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        cells = agents.views.reshape(len(agents.ids), len(_CELLS), 5)
        enemies = cells[..., _ENEMY] > 0

        nearest = _CELLS[np.where(enemies, _DISTANCES, np.inf).argmin(axis=1)]
        anywhere = rng.integers(self._map_size, size=agents.positions.shape) - agents.positions
        goals = np.where(enemies.any(axis=1, keepdims=True), nearest, anywhere)
        gaps = np.hypot(goals[:, :1] - _MOVES[:, 0], goals[:, 1:] - _MOVES[:, 1])
        taken = cells[:, _MOVE_CELLS][..., [_WALL, _FRIEND, _ENEMY]].any(axis=2)
        moves = np.where(taken, np.inf, gaps).argmin(axis=1)

        in_reach = enemies[:, _ATTACK_CELLS]
        weakest = np.where(in_reach, cells[:, _ATTACK_CELLS, _ENEMY_HEALTH], np.inf).argmin(axis=1)
        return np.where(in_reach.any(axis=1), len(_MOVES) + weakest, moves)


class Pool:
    """Draws one of its members for each episode."""

    def __init__(self, makers: Sequence[Callable[[], Opponent]]) -> None:
        self._members, self._drawn = [make() for make in makers], np.zeros(1, np.int64)

    def __call__(self, agents: Agents, fresh: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        self._drawn = np.where(
            fresh, rng.integers(len(self._members), size=len(fresh)), self._drawn
        )
        actions, theirs = np.empty(len(agents.ids), np.int64), self._drawn[agents.rows]
        for drawn in np.unique(theirs):
            own = agents.take(theirs == drawn)
            actions[theirs == drawn] = self._members[drawn](own, fresh, rng)
        return actions
