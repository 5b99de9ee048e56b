"""The MAgent2 engine, with its faults kept behind one class."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any
from unittest.mock import patch

import numpy as np

from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Agents, Names, Step, numbered

# The import would halve OMP_NUM_THREADS for torch and every child process, and greet on stdout.
with patch.dict(os.environ, PYGAME_HIDE_SUPPORT_PROMPT="1"):
    from magent2 import gridworld


class _GridWorld(gridworld.GridWorld):
    # The stock destructor looks the library up in a module that is gone at interpreter exit.
    _delete = gridworld._LIB.env_delete_game

    def __del__(self) -> None:
        self._delete(self.game)


class GridGame(ABC):
    """A `World` whose teams are groups of a grid. It ends when any group is empty."""

    dimensions = 2

    def __init__(
        self,
        grid: gridworld.GridWorld,
        handles: Sequence[Any],
        teams: dict[str, Spaces],
        sizes: list[int],
        duel: bool,
    ) -> None:
        grid.__class__ = _GridWorld
        self.teams = teams
        self.names: Names = {team: numbered(team, n) for team, n in zip(teams, sizes, strict=True)}
        self._grid, self._handles, self._sizes, self.duel = grid, handles, sizes, duel
        self._spaces = list(teams.values())

    @abstractmethod
    def place(self) -> None:
        """Put the walls and agents on the empty grid, team by team."""

    def reset(self, rng: np.random.Generator) -> None:
        self._rng, self._stepped = rng, False
        self._grid.reset()
        self._grid.set_seed(int(rng.integers(1, 2**31 - 1)))  # Other seeds alias these.
        self.place()
        self._alive = [self._grid.get_alive(handle) for handle in self._handles]
        self._living = [*map(len, self._alive)]
        if self._living != self._sizes:  # It drops them silently.
            raise ValueError("Some agents were placed on a wall or on each other.")

    def living(self, team: int) -> int:
        return self._living[team]

    def observe(self, team: int) -> Agents:
        handle, spaces, alive = self._handles[team], self._spaces[team], self._alive[team]
        if not self._living[team]:
            return Agents.nobody(spaces)
        images, features = self._grid.get_observation(handle)
        columns = (
            spaces.encode(images, features[:, -spaces.tiled :] if spaces.tiled else None),
            self._grid.get_pos(handle),
            self._grid.get_agent_id(handle) - sum(self._sizes[:team]),
        )
        everyone = self._living[team] == len(alive)
        return Agents.one_row(*(column if everyone else column[alive] for column in columns))

    def step(self, actions: Sequence[np.ndarray]) -> Step:
        # As in stock, the dead stay until now: minimaps and last rewards depend on it.
        if self._stepped:
            self._grid.clear_dead()
        self._stepped = True
        # Teams move in the order they are called, and the first tends to lose.
        for team in self._rng.permutation(len(actions)):
            self._grid.set_action(
                self._handles[team], np.ascontiguousarray(actions[team], np.int32)
            )
        over = self._grid.step()
        self._alive = [self._grid.get_alive(handle) for handle in self._handles]
        self._living = [int(np.count_nonzero(alive)) for alive in self._alive]
        return Step([self._grid.get_reward(handle) for handle in self._handles], over)

    def score(self, team: int) -> dict[str, float]:
        losses = [size - living for size, living in zip(self._sizes, self._living, strict=True)]
        if not self.duel:
            return {"deaths": losses[team]}
        win = float(not self._living[1 - team])
        return {"kills": losses[1 - team], "deaths": losses[team], "win_rate": win}
