"""The PettingZoo face of a scenario: the same arrays, one agent at a time."""

from collections.abc import Mapping
from itertools import filterfalse
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.utils import EzPickle
from pettingzoo import ParallelEnv

from lsc_rllib.envs.spaces import COST_KEY, RADIO_KEY
from lsc_rllib.envs.vector import VectorEnv
from lsc_rllib.envs.world import Scenario

Observations = dict[str, np.ndarray]
Infos = dict[str, dict[str, Any]]


class ScenarioEnv(ParallelEnv, EzPickle):
    """Agents are named `<team>_<index>`, and `infos[agent]["position"]` is (x, y)."""

    render_mode = None

    def __init__(self, scenario: Scenario) -> None:
        EzPickle.__init__(self, scenario)  # The engine cannot be pickled; a copy starts afresh.
        self.scenario = scenario
        self.metadata = {"name": scenario.name, "render_modes": []}
        self._envs = envs = VectorEnv(scenario, 1, np.random.default_rng())
        self._names = [np.array(envs.worlds.names[team], object) for team in envs.teams]
        self.possible_agents = [name for names in self._names for name in names]
        self.agents: list[str] = []
        self.observation_spaces: dict[str, Box] = {}
        self.action_spaces: dict[str, Discrete] = {}
        for names, spaces in zip(self._names, envs.teams.values(), strict=True):
            self.observation_spaces |= dict.fromkeys(names, spaces.box())
            self.action_spaces |= dict.fromkeys(names, Discrete(spaces.actions))

    def observation_space(self, agent: str) -> Box:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Discrete:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, Infos]:
        if seed is not None:
            self._envs.rng = np.random.default_rng(seed)
        self._envs.reset(0)
        observations, infos = self._observe()
        while not self.agents:
            if not self._envs.running[0]:  # Nobody came at all.
                self._envs.reset(0)
            self._envs.step(self._pack({}, np.int64))
            observations, infos = self._observe()
        return observations, infos

    def step(
        self, actions: Mapping[str, int]
    ) -> tuple[Observations, dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        """Every living agent needs an action; those of the dead are ignored.

        PettingZoo takes no agents for the end, so steps in which there are none are skipped.
        """
        if not self.agents:
            raise RuntimeError("No episode is running: call reset() first.")
        actors, places = self.agents, self._places
        step = self._envs.step(self._pack(actions))
        rewards = dict(zip(actors, np.concatenate(step.rewards).tolist(), strict=True))
        observations, infos = self._observe()
        while not self.agents and self._envs.running[0]:
            step = self._envs.step(self._pack({}, np.int64))
            observations, infos = self._observe()
        if self.agents != actors:
            rewards = dict.fromkeys(self.agents, 0.0) | rewards
            rewards |= {self._names[late.team][late.id]: late.reward for late in step.late}
        terminations = dict.fromkeys(rewards, bool(step.terminated[0]))
        # For those who just died too: RLlib's wrapper ends an episode only if all flags agree.
        truncations = dict.fromkeys(rewards, bool(step.truncated[0]))
        for agent, place in zip(actors, places, strict=True) if self.agents != actors else ():
            if agent not in observations:
                observations[agent] = np.zeros(self.observation_space(agent).shape, np.float32)
                infos[agent] = {"position": place}
                terminations[agent] = True
        if not self._envs.running[0]:
            self.agents = []
        return observations, rewards, terminations, truncations, infos

    def score(self) -> dict[str, float]:
        """The game's own measures of the episode so far, for the first team."""
        return self._envs.worlds.score(0, 0)

    def _pack(self, actions: Mapping[str, int], dtype: type | None = None) -> list[np.ndarray]:
        for stranger in filterfalse(self.action_spaces.__contains__, actions):
            raise ValueError(f"There is no agent {stranger!r}.")
        try:
            return [np.array([actions[agent] for agent in team], dtype) for team in self._living]
        except KeyError as missing:
            raise ValueError(f"Living agent {missing} has no action.") from None
        except ValueError:
            raise ValueError("Each action must be one integer.") from None

    def _observe(self) -> tuple[Observations, Infos]:
        observations: Observations = {}
        told: dict[str, dict[str, Any]] = {}
        self._living: list[list[str]] = []
        self._places: list[tuple[int, ...]] = []
        for team, spaces in enumerate(self._envs.teams.values()):
            agents = self._envs.worlds.observe(team, np.ones(1, bool))
            names = self._names[team][agents.ids].tolist()
            observations.update(zip(names, spaces.decode(agents.views), strict=True))
            self._living.append(names)
            if (radios := spaces.long_range(agents.views)) is not None:
                told[RADIO_KEY] = dict(zip(names, radios.tolist(), strict=True))
            if spaces.head_costs:
                costs = self._envs.worlds.head_costs(team, np.ones(1, bool))
                told[COST_KEY] = dict(zip(names, costs.tolist(), strict=True))
            self._places += zip(*agents.positions.T.tolist(), strict=True)
        self.agents = list(observations)
        infos = {a: {"position": at} for a, at in zip(self.agents, self._places, strict=True)}
        for key, values in told.items():
            for agent, value in values.items():
                infos[agent][key] = value
        return observations, infos
