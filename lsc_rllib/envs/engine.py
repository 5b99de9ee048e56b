"""The MAgent2 engine, with its faults kept behind one class."""

import os
from collections.abc import Sequence
from unittest.mock import patch

import numpy as np

from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Agents

# The import would halve OMP_NUM_THREADS for torch and every child process, and greet on stdout.
with patch.dict(os.environ, PYGAME_HIDE_SUPPORT_PROMPT="1"):
    from magent2 import gridworld


class _GridWorld(gridworld.GridWorld):
    # The stock destructor looks the library up in a module that is gone at interpreter exit.
    _delete = gridworld._LIB.env_delete_game

    def __del__(self) -> None:
        self._delete(self.game)


class Engine:
    """A grid world whose groups are teams."""

    def __init__(self, config: gridworld.Config) -> None:
        self._grid = _GridWorld(config)
        self._handles = self._grid.get_handles()

    def reset(self, starts: Sequence[np.ndarray], rng: np.random.Generator) -> None:
        """Place each team on its [n, 2] cells."""
        self._rng = rng
        self._grid.reset()
        self._grid.set_seed(int(rng.integers(1, 2**31 - 1)))  # Other seeds alias these.
        for handle, cells in zip(self._handles, starts, strict=True):
            self._grid.add_agents(handle, method="custom", pos=cells)
        self.living = self._count()
        if self.living != [len(cells) for cells in starts]:  # It drops them silently.
            raise ValueError("Some agents were placed on a wall or on each other.")
        self._first_ids = [sum(self.living[:team]) for team in range(len(starts))]

    def observe(self, team: int, spaces: Spaces) -> Agents:
        if not self.living[team]:
            return Agents.nobody(spaces)
        handle = self._handles[team]
        return Agents.one_row(
            spaces.encode(self._grid.get_observation(handle)[0]),
            self._grid.get_pos(handle),
            self._grid.get_agent_id(handle) - self._first_ids[team],
        )

    def step(self, actions: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The rewards of everyone who acted, including those who died."""
        # Teams move in the order they are called, and the first tends to lose.
        for team in self._rng.permutation(len(actions)):
            self._grid.set_action(
                self._handles[team], np.ascontiguousarray(actions[team], np.int32)
            )
        self._grid.step()
        rewards = [self._grid.get_reward(handle) for handle in self._handles]
        self._grid.clear_dead()
        self.living = self._count()
        return rewards

    def _count(self) -> list[int]:
        return [self._grid.get_num(handle) for handle in self._handles]
