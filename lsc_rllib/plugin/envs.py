"""The environments as RLlib sees them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from importlib import import_module
from inspect import signature
from math import inf
from typing import Any

import numpy as np
import pettingzoo
from gymnasium import Space
from gymnasium.spaces import Box, Dict, MultiBinary, MultiDiscrete
from pettingzoo.env_registry.exceptions import PettingZooRegistryError
from pettingzoo.utils import BaseParallelWrapper
from ray.rllib.env.base_env import BaseEnv
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune.registry import ENV_CREATOR, _global_registry

from lsc_rllib.catalog.defaults import is_derived
from lsc_rllib.catalog.environments import ENVIRONMENTS, make_env
from lsc_rllib.envs.adapter import adapt, is_patched
from lsc_rllib.envs.leaves import space_of
from lsc_rllib.envs.sides import Rivalry, check_teams
from lsc_rllib.envs.spaces import MASK_KEY, Spaces
from lsc_rllib.envs.survey import Survey, survey
from lsc_rllib.envs.world import Scenario
from lsc_rllib.learning.measures import NAMES
from lsc_rllib.networks.architecture import MOST_STATE
from lsc_rllib.options import name_of, resolve

FUNCTIONS = ("position_fn", "team_fn")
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


def is_known(name: str) -> bool:
    """Whether it can be made with no import that the name asks for."""
    return is_registered(name) or name in pettingzoo.parallel_registry


def find_creator(env: Any) -> Creator:
    """For a name in any registry, a class, or a function that may be "module:name"."""
    if isinstance(env, str) and is_registered(env):
        return _global_registry.get(ENV_CREATOR, env)
    if isinstance(env, str) and env in ENVIRONMENTS:  # ray.shutdown() empties the registry.
        return partial(create_env, env)
    if isinstance(env, str) and "/" in env:
        return partial(_from_pettingzoo, env)
    code = resolve("environment", env, ENVIRONMENTS)
    return lambda options: code(options) if _takes_config(code, options) else code(**options)


def _takes_config(code: Callable[..., Any], options: Mapping[str, Any]) -> bool:
    """RLlib's custom is one argument with all options, and PettingZoo's a keyword for each."""
    makers = [each.__init__ for each in code.__mro__[:-1]] if isinstance(code, type) else [code]  # type: ignore[misc]
    for maker in makers:
        takes = [*signature(maker).parameters.values()][isinstance(code, type) :]
        if named := [p for p in takes if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]:
            first = named[0]
            if first.name in options or first.kind is first.KEYWORD_ONLY:
                return False
            if re.search("conf|cfg|context|ctx", first.name):
                return True
            if any(p.name in options for p in named):
                return False
            # Or else it is a keyword of its own, and the options are misspelt.
            bare = first.default in (None, {}) and len(takes) == 1 and first.name != "render_mode"
            return first.default is first.empty or bool(bare and options)
        if not any(p.kind is p.VAR_POSITIONAL for p in takes):  # Or else it hands them on.
            break
    return False


def is_built_in(env: Any) -> bool:
    """Not so if a user has registered something else under one of our names."""
    return getattr(find_creator(env), "func", None) is create_env


def open_scenario(game: Mapping[str, Any], creator: Creator, env_config: Any) -> Scenario:
    """`game` has the config's `env`, `position_fn`, `team_fn`, `teams` and `max_episode_steps`."""
    context = env_config if isinstance(env_config, EnvContext) else EnvContext(env_config, 0)
    name = name_of(game["env"])

    def make() -> Any:
        try:
            env = creator(context.copy_with_overrides())
        except TypeError as error:
            raise ValueError(f"Cannot make {name} from {env_config}: {error}.") from error
        if not isinstance(env, ParallelPettingZooEnv):
            return env
        plain = type(env) is ParallelPettingZooEnv and not is_patched(env)
        return env.par_env if plain else _Wrapped(env)

    position_fn, team_fn = (game[key] and resolve(key, game[key]) for key in FUNCTIONS)
    scenario = adapt(name, make, position_fn, team_fn or check_teams(game["teams"]))
    return replace(scenario, max_steps=min(scenario.max_steps, game["max_episode_steps"] or inf))


class _Wrapped(BaseParallelWrapper):
    """A `ParallelPettingZooEnv` that a user has changed. Everything passes through it."""

    def __init__(self, outer: ParallelPettingZooEnv) -> None:
        super().__init__(outer.par_env)
        self._outer, self.close = outer, outer.close

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        return self._outer.reset(seed=seed, options=options)

    def step(self, actions: Any) -> Any:
        seen, rewards, *flags, infos = self._outer.step(actions)
        ended, cut = (
            dict.fromkeys(actions, True) if each.get("__all__") else each for each in flags
        )
        return seen, rewards, ended, cut, infos

    def observation_space(self, agent: Any) -> Space:
        return self._space("observation", agent) or self.env.observation_space(agent)

    def action_space(self, agent: Any) -> Space:
        return self._space("action", agent) or self.env.action_space(agent)

    def _space(self, kind: str, agent: Any) -> Space | None:
        spaces = getattr(self._outer, f"{kind}_spaces") or getattr(self._outer, f"{kind}_space")
        return spaces.get(agent) if isinstance(spaces, Mapping) else spaces


def team_spaces(spaces: Spaces, size: int, dimensions: int) -> tuple[Dict, MultiDiscrete]:
    """Those of a whole team, as one agent."""
    observation_space = Dict(
        observations=space_of(spaces.leaves, size) if spaces.leaves else spaces.box(size),
        positions=Box(-np.inf, np.inf, (size, dimensions)),
        alive=MultiBinary(size),
    )
    if spaces.masked:
        observation_space[MASK_KEY] = MultiBinary((size, spaces.actions))
    actions = MultiDiscrete([spaces.actions] * size, start=[spaces.first_action] * size)
    return observation_space, actions


def game_of(config: Any) -> dict[str, Any]:
    """A config that casts policies has said that names make the sides."""
    game = {key: config[key] for key in ("env", "teams", "max_episode_steps", *FUNCTIONS)}
    casts = config.policy_mapping_fn is not config.DEFAULT_POLICY_MAPPING_FN
    if (casts or config.is_multi_agent) and not (game["teams"] or game["team_fn"]):
        game["teams"] = "by_name"
    return game


def look_over(config: Any, scenario: Scenario, teams: int) -> tuple[Survey | None, Rivalry | None]:
    """Where defaults need a survey, and where only names say that agents belong together."""
    declared = config.teams or config.team_fn or scenario.task or teams > 1
    rivalry = None if declared else Rivalry(scenario.name)
    wanted = rivalry or is_derived(config.preset, scenario.task)
    return survey(scenario, rivalry) if wanted else None, rivalry


class TeamEnv(BaseEnv):
    """What there is to know of the environment. Workers step worlds of their own."""

    # Each policy makes its own spaces, since teams differ.
    observation_space = action_space = MultiBinary(1)

    def __init__(self, config: Any, creator: Creator, env_config: Any) -> None:
        self.scenario = open_scenario(game_of(config), creator, env_config)
        worlds = self.scenario.make_worlds(1)
        self.teams = self.scenario.open_teams(worlds)
        self.names, self.dimensions = worlds.names, worlds.dimensions
        worlds.reset(0, np.random.default_rng(0))
        self.measure_names = [*NAMES, *worlds.score(0, 0)]

    @cached_property
    def state_size(self) -> int:
        """0 if there is none, or it is too large to keep for each step."""
        worlds = self.scenario.make_worlds(1)
        worlds.reset(0, np.random.default_rng(0))
        size = worlds.states(np.ones(1, bool)).shape[1]
        return size if size <= MOST_STATE else 0
