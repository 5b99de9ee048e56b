"""The environments as RLlib sees them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, MultiBinary, MultiDiscrete
from ray.rllib.env.base_env import BaseEnv
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune.registry import ENV_CREATOR, _global_registry

from lsc_rllib.catalog.environments import make_env
from lsc_rllib.envs.parallel import ScenarioEnv


def create_env(name: str, env_config: Mapping[str, Any]) -> ParallelPettingZooEnv:
    """The registered form, agent by agent, which RLlib's own algorithms can use."""
    return ParallelPettingZooEnv(make_env(name, **env_config))


def is_registered(name: str) -> bool:
    return _global_registry.contains(ENV_CREATOR, name)


class TeamEnv(BaseEnv):
    """The form that LSC trains on, with a team as one agent. Workers step worlds of their own."""

    def __init__(self, env_creator: Callable[[Any], Any], env_config: Any) -> None:
        env = env_creator(env_config)
        env = getattr(env, "par_env", env)  # Inside RLlib's ParallelPettingZooEnv.
        if not isinstance(env, ScenarioEnv):
            raise ValueError(
                "LSC trains on the environments of lsc_rllib.make_env, "
                f"not on {type(env).__name__}."
            )
        self.scenario = env.scenario
        world = self.scenario.make_world()
        self.team_size = world.team_size
        self.spaces, *others = self.scenario.open_teams(world).values()
        if any(spaces != self.spaces for spaces in others):
            raise ValueError(
                f"With opponent=None one network plays both teams, but those of "
                f"{self.scenario.name} have different spaces. Self-play works on battle_stock."
            )
        world.reset(np.random.default_rng(0))
        self.score_names = list(world.score(0))

    @property
    def observation_space(self) -> Dict:
        return Dict(
            observations=self.spaces.box(self.team_size),
            positions=Box(-np.inf, np.inf, (self.team_size, 2)),
            alive=MultiBinary(self.team_size),
        )

    @property
    def action_space(self) -> MultiDiscrete:
        return MultiDiscrete([self.spaces.actions] * self.team_size)
