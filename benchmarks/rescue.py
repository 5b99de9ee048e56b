"""A search that no default was tuned on, as an outside environment. From this folder:

lsc compare --env rescue:Rescue --grid trail=true,false --steps 300000 --out runs/rescue
"""

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

BOATS, SIDE, SPEED, SIGHT, STEPS = 4, 600, 50, 80, 50
_ANGLES = np.arange(6) * np.pi / 3
_MOVES = SPEED * np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


class Rescue(ParallelEnv):
    """Boats leave one harbour to find a drifting raft. Each pays 1 a step while it is not there."""

    metadata = {"name": "rescue"}  # noqa: RUF012
    possible_agents = tuple(f"boat_{index}" for index in range(BOATS))

    def observation_space(self, agent):
        """Its place, whether it sees the raft, and if so the offset."""
        return Box(-SIDE, SIDE, (5,))

    def action_space(self, agent):
        return Discrete(len(_MOVES))

    def reset(self, seed=None, options=None):
        self.rng, self.time = np.random.default_rng(seed), 0
        self.agents = [*self.possible_agents]
        self.boats, self.raft = self.rng.uniform(0, 200, (BOATS, 2)), self.rng.uniform(0, SIDE, 2)
        return self.look()

    def step(self, actions):
        agents, self.time = self.agents, self.time + 1
        self.boats = (self.boats + _MOVES[[actions[agent] for agent in agents]]).clip(0, SIDE)
        self.raft = (self.raft + self.rng.normal(0, 5, 2)).clip(0, SIDE)
        away = np.hypot(*(self.raft - self.boats).T) > SIGHT
        observations, infos = self.look()
        flags = not away.any(), bool(away.any() and self.time == STEPS)
        self.agents = [] if any(flags) else agents
        rewards = dict(zip(agents, (-1.0 * away).tolist(), strict=True))
        return observations, rewards, *(dict.fromkeys(agents, flag) for flag in flags), infos

    def look(self):
        offsets = self.raft - self.boats
        sees = np.hypot(*offsets.T)[:, None] <= SIGHT
        views = np.hstack([self.boats, sees, offsets * sees], dtype=np.float32)
        infos = [{"position": place} for place in self.boats.tolist()]
        return tuple(dict(zip(self.agents, each, strict=True)) for each in (views, infos))
