"""The MAgent2 engine, with its faults kept behind one class."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from ctypes import addressof, c_char, c_void_p
from typing import Any, Literal
from unittest.mock import patch

import numpy as np

from lsc_rllib.envs.loop import World
from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Agents, Names, Step, numbered

# The import would halve OMP_NUM_THREADS for torch and every child process, and greet on stdout.
with patch.dict(os.environ, PYGAME_HIDE_SUPPORT_PROMPT="1"):
    from magent2 import gridworld

_LIB, _Pair = gridworld._LIB, c_void_p * 2
Side = Literal["left", "right", "either"]  # Where the first team of a duel starts.


class _GridWorld(gridworld.GridWorld):
    """Stock's readers take longer to count the agents and cast pointers than the engine to work."""

    # The stock destructor looks the library up in a module that is gone at interpreter exit.
    _delete = _LIB.env_delete_game

    def __del__(self) -> None:
        self._delete(self.game)

    def read(self, handle: Any, name: bytes, into: np.ndarray) -> np.ndarray:
        """`into` needs a row for everyone in the group, the dead too until they are cleared."""
        if name == b"reward":
            _LIB.env_get_reward(self.game, handle, _address(into))
        else:
            _LIB.env_get_info(self.game, handle, name, _address(into))
        return into

    def look(self, handle: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
        images = np.empty((count, *self.view_space[handle.value]), np.float32)
        features = np.empty((count, *self.feature_space[handle.value]), np.float32)
        _LIB.env_get_observation(self.game, handle, _Pair(_address(images), _address(features)))
        return images, features

    def order(self, handle: Any, actions: np.ndarray) -> None:
        actions = np.array(actions, np.int32)  # The engine misreads a strided array.
        _LIB.env_set_action(self.game, handle, _address(actions))


def _address(array: np.ndarray) -> c_void_p:
    return c_void_p(addressof(c_char.from_buffer(array.data)) if array.size else None)


class GridGame(World, ABC):
    """A `World` whose teams are groups of a grid. It ends when any group is empty."""

    dimensions = 2

    def __init__(
        self,
        grid: gridworld.GridWorld,
        handles: Sequence[Any],
        teams: dict[str, Spaces],
        sizes: list[int],
        duel: bool,
        side: Side,
    ) -> None:
        grid.__class__ = _GridWorld
        self.teams = teams
        self.names: Names = {team: numbered(team, n) for team, n in zip(teams, sizes, strict=True)}
        self._grid, self._handles, self._sizes, self.duel = grid, handles, sizes, duel
        self._spaces, self._side = list(teams.values()), side

    @abstractmethod
    def place(self, swapped: bool) -> None:
        """Put the walls and agents on the empty grid; in a duel, perhaps with sides `swapped`."""

    def reset(self, rng: np.random.Generator) -> None:
        self._rng, self._stepped = rng, False
        self._grid.reset()
        self._grid.set_seed(int(rng.integers(1, 2**31 - 1)))  # Other seeds alias these.
        self.place(rng.random() < 0.5 if self._side == "either" else self._side == "right")
        self._alive = [self._grid.get_alive(handle) for handle in self._handles]
        self._living = [*map(len, self._alive)]
        self._ids = [np.arange(size, dtype=np.int32) for size in self._sizes]
        if self._living != self._sizes:  # It drops them silently.
            raise ValueError("Some agents were placed on a wall or on each other.")

    def living(self, team: int) -> int:
        return self._living[team]

    def observe(self, team: int) -> Agents:
        handle, spaces, alive = self._handles[team], self._spaces[team], self._alive[team]
        if not self._living[team]:
            return Agents.nobody(spaces)
        images, features = self._grid.look(handle, len(alive))
        views = spaces.encode(images, features[:, -spaces.tiled :] if spaces.tiled else None)
        positions = self._grid.read(handle, b"pos", np.empty((len(alive), 2), np.int32))
        if self._living[team] < len(alive):
            views, positions = views.compress(alive, 0), positions.compress(alive, 0)
        return Agents.one_row(views, positions, self._ids[team])

    def step(self, actions: Sequence[np.ndarray]) -> Step:
        # As in stock, the dead stay until now: minimaps and last rewards depend on it.
        if self._stepped:
            self._grid.clear_dead()
        self._stepped = True
        # Teams move in the order they are called, and the first tends to lose.
        order = [*range(len(actions))]
        self._rng.shuffle(order)
        for team in order:
            self._grid.order(self._handles[team], actions[team])
        over, rewards = self._grid.step(), []
        for team, handle in enumerate(self._handles):
            count = self._living[team]
            rewards.append(self._grid.read(handle, b"reward", np.empty(count, np.float32)))
            self._alive[team] = alive = self._grid.read(handle, b"alive", np.empty(count, bool))
            self._ids[team] = self._ids[team][alive]
            self._living[team] = len(self._ids[team])
        return Step(rewards, over)

    def idle(self, team: int) -> int:
        moves, _ = self._grid.get_view2attack(self._handles[team])
        return moves // 2

    def score(self, team: int) -> dict[str, float]:
        losses = [size - living for size, living in zip(self._sizes, self._living, strict=True)]
        if not self.duel:
            return {"deaths": losses[team]}
        win = float(not self._living[1 - team])
        return {"kills": losses[1 - team], "deaths": losses[team], "win_rate": win}

    def landmarks(self) -> dict[str, np.ndarray]:
        grid, playing = self._grid, {handle.value for handle in self._handles}
        idle = [handle for handle in grid.get_handles() if handle.value not in playing]
        food = {"food": grid.get_pos(*idle)} if idle else {}  # Only gather has such a group.
        return {"wall": grid._get_walls_info().copy(), **food}
