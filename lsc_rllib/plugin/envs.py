"""The environments as RLlib sees them."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pettingzoo
from gymnasium.spaces import Box, Dict, MultiBinary, MultiDiscrete
from pettingzoo.env_registry.exceptions import PettingZooRegistryError
from ray.rllib.env.base_env import BaseEnv
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune.registry import ENV_CREATOR, _global_registry

from lsc_rllib.catalog.environments import ENVIRONMENTS, make_env
from lsc_rllib.envs.adapter import adapt
from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Scenario
from lsc_rllib.learning.measures import NAMES
from lsc_rllib.options import name_of, resolve

Creator = Callable[[Any], Any]  # From env_config to an environment.


def create_env(name: str, env_config: Mapping[str, Any]) -> ParallelPettingZooEnv:
    """The registered form, agent by agent, which RLlib's own algorithms can use."""
    return ParallelPettingZooEnv(make_env(name, **env_config))


def _from_pettingzoo(name: str, env_config: Mapping[str, Any]) -> Any:
    """By its id in PettingZoo's registry, after any "module:" that registers it."""
    module, _, id = name.rpartition(":")
    try:
        if module:
            import_module(module)
        return pettingzoo.make("parallel", id, **env_config)
    except (ImportError, PettingZooRegistryError) as error:
        raise ValueError(f"Cannot make {name}: {error}") from None


def is_registered(name: str) -> bool:
    return _global_registry.contains(ENV_CREATOR, name)


def find_creator(env: Any) -> Creator:
    """For a name in any registry, a class, or a function that may be "module:name"."""
    if isinstance(env, str) and is_registered(env):
        return _global_registry.get(ENV_CREATOR, env)
    if isinstance(env, str) and env in ENVIRONMENTS:  # ray.shutdown() empties the registry.
        return partial(create_env, env)
    if isinstance(env, str) and "/" in env:
        return partial(_from_pettingzoo, env)
    if isinstance(env, type):  # As RLlib calls a class.
        return env
    function = resolve("environment", env, ENVIRONMENTS)
    return lambda env_config: function(**env_config)


def is_built_in(env: Any) -> bool:
    """Not so if a user has registered something else under one of our names."""
    return getattr(find_creator(env), "func", None) is create_env


def open_scenario(
    env: Any, creator: Creator, env_config: Mapping[str, Any], position_fn: Any, team_fn: Any
) -> Scenario:
    context = env_config if isinstance(env_config, EnvContext) else EnvContext(env_config, 0)

    def make() -> Any:
        try:
            return creator(context.copy_with_overrides())
        except TypeError as error:
            raise ValueError(f"Cannot make {name_of(env)} from {env_config}: {error}.") from error

    position_fn = position_fn and resolve("position_fn", position_fn)
    return adapt(name_of(env), make, position_fn, team_fn and resolve("team_fn", team_fn))


def team_spaces(spaces: Spaces, size: int, dimensions: int) -> tuple[Dict, MultiDiscrete]:
    """Those of a whole team, as one agent."""
    observation_space = Dict(
        observations=spaces.box(size),
        positions=Box(-np.inf, np.inf, (size, dimensions)),
        alive=MultiBinary(size),
    )
    return observation_space, MultiDiscrete([spaces.actions] * size)


class TeamEnv(BaseEnv):
    """What there is to know of the environment. Workers step worlds of their own."""

    # Each policy makes its own spaces, since teams differ.
    observation_space = action_space = MultiBinary(1)

    def __init__(self, config: Mapping[str, Any], creator: Creator, env_config: Any) -> None:
        self.scenario = open_scenario(
            config["env"], creator, env_config, config["position_fn"], config["team_fn"]
        )
        world = self.scenario.make_world()
        self.teams = self.scenario.open_teams(world)
        self.names, self.dimensions = world.names, world.dimensions
        world.reset(np.random.default_rng(0))
        self.measure_names = [*NAMES, *world.score(0)]
