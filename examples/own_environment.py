"""An environment of your own: one agent sees which door is right, and all must pick it.

PYTHONPATH=examples lsc train --env own_environment:Doors --steps 10000 --out runs/doors
"""

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv


class Doors(ParallelEnv):
    """The right door and its scout are drawn anew in each step, so only a message can help."""

    def __init__(self, team_size=8, doors=4, max_steps=10):
        self.metadata = {"name": "doors"}
        self.possible_agents = [f"agent_{index}" for index in range(team_size)]
        self.doors, self.max_steps = doors, max_steps
        self.rng = np.random.default_rng()

    def observation_space(self, agent):
        return Box(0, 1, (self.doors,))

    def action_space(self, agent):
        return Discrete(self.doors)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.time = list(self.possible_agents), 0
        self.infos = {agent: {"position": self.rng.uniform(0, 10, 2)} for agent in self.agents}
        return self.deal(), self.infos

    def step(self, actions):
        rewards = {agent: float(actions[agent] == self.door) for agent in self.agents}
        observations = self.deal()
        self.time += 1
        terminations = dict.fromkeys(self.agents, False)
        truncations = dict.fromkeys(self.agents, self.time >= self.max_steps)
        if self.time >= self.max_steps:
            self.agents = []
        return observations, rewards, terminations, truncations, self.infos

    def deal(self):
        """The scout observes the right door as a one-hot vector, and the others zeros."""
        self.door, scout = self.rng.integers(self.doors), self.rng.choice(self.agents)
        observations = {agent: np.zeros(self.doors, np.float32) for agent in self.agents}
        observations[scout][self.door] = 1
        return observations
