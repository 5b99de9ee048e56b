"""The environments as RLlib sees them."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property
from math import inf
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, MultiBinary, MultiDiscrete
from ray.rllib.env.base_env import BaseEnv
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv

from lsc_rllib.catalog.defaults import needs_survey
from lsc_rllib.envs.adapter import adapt, is_patched
from lsc_rllib.envs.faces import RLlib
from lsc_rllib.envs.leaves import space_of
from lsc_rllib.envs.roster import Reading
from lsc_rllib.envs.sides import Rivalry, check_teams
from lsc_rllib.envs.spaces import MASK_KEY, RADIO_KEY, Spaces
from lsc_rllib.envs.survey import Survey, survey
from lsc_rllib.envs.world import Scenario
from lsc_rllib.learning.measures import NAMES
from lsc_rllib.networks.architecture import MOST_STATE
from lsc_rllib.options import name_of, resolve
from lsc_rllib.plugin.creators import Creator

FUNCTIONS = ("position_fn", "team_fn")
READING = (*FUNCTIONS, "teams", "max_episode_steps", "info_measures")

# What set-up has opened, for the local worker that RLlib is about to build.
OPENED: ContextVar[TeamEnv | None] = ContextVar("opened", default=None)


def open_scenario(game: Mapping[str, Any], creator: Creator, env_config: Any) -> Scenario:
    """`game` has the config's `env`, and those of READING. Close it afterwards."""
    context = env_config if isinstance(env_config, EnvContext) else EnvContext(env_config, 0)
    name = name_of(game["env"])

    def make(index: int) -> Any:
        try:
            return creator(context.copy_with_overrides(vector_index=index))
        except TypeError as error:
            raise ValueError(f"Cannot make {name} from {env_config}: {error}.") from error

    position_fn, team_fn = (game[key] and resolve(key, game[key]) for key in FUNCTIONS)
    teams, keys = team_fn or check_teams(game["teams"]), tuple(game["info_measures"] or ())
    scenario = adapt(name, make, Reading(position_fn or None, teams, keys), _unwrap)
    return replace(scenario, max_steps=min(scenario.max_steps, game["max_episode_steps"] or inf))


def _unwrap(env: Any) -> Any:
    """RLlib's wrappers come off, unless a user has changed them."""
    if type(env) in (ParallelPettingZooEnv, PettingZooEnv) and not is_patched(env):
        return env.env if type(env) is PettingZooEnv else env.par_env
    return RLlib(env) if isinstance(env, MultiAgentEnv) else env


def team_spaces(spaces: Spaces, size: int, dimensions: int) -> tuple[Dict, Space]:
    """Those of a whole team, as one agent."""
    observation_space = Dict(
        observations=space_of(spaces.leaves, size) if spaces.leaves else spaces.box(size),
        positions=Box(-np.inf, np.inf, (size, dimensions)),
        alive=MultiBinary(size),
    )
    if spaces.masked:
        observation_space[MASK_KEY] = MultiBinary((size, spaces.actions))
    if spaces.radios and spaces.leaves:
        observation_space[RADIO_KEY] = MultiBinary(size)
    if spaces.parts:  # RLlib takes no more axes.
        return observation_space, Box(-np.inf, np.inf, (size * len(spaces.parts),))
    actions = MultiDiscrete([spaces.actions] * size, start=[spaces.first_action] * size)
    return observation_space, actions


def game_of(config: Any) -> dict[str, Any]:
    """A config that casts policies has said that names make the sides."""
    game = {key: config[key] for key in ("env", *READING)}
    casts = config.policy_mapping_fn is not config.DEFAULT_POLICY_MAPPING_FN
    if (casts or config.is_multi_agent) and not (game["teams"] or game["team_fn"]):
        game["teams"] = "by_name"
    return game


def look_over(config: Any, scenario: Scenario, teams: int) -> tuple[Survey | None, Rivalry | None]:
    """Where defaults need a survey, and where only names say that agents belong together."""
    declared = config.teams or config.team_fn or scenario.task or teams > 1
    rivalry = None if declared else Rivalry(scenario.name)
    wanted = rivalry or needs_survey(config.preset, scenario.task)
    return survey(scenario, rivalry) if wanted else None, rivalry


class TeamEnv(BaseEnv):
    """What there is to know of the environment, and a worker's copies of it."""

    # Each policy makes its own spaces, since teams differ.
    observation_space = action_space = MultiBinary(1)

    def __init__(self, config: Any, creator: Creator, env_config: Any) -> None:
        self.scenario = open_scenario(game_of(config), creator, env_config)
        self.count = 0  # The worlds that its worker plays.
        worlds = self.scenario.make_worlds(1)
        self.teams = self.scenario.open_teams(worlds)
        self.names, self.dimensions = worlds.names, worlds.dimensions
        if not self.scenario.copies:
            worlds.reset(0, np.random.default_rng(0))
        self.measure_names = [*NAMES, *worlds.score(0, 0)]

    @cached_property
    def state_size(self) -> int:
        """0 if there is none, or it is too large to keep for each step."""
        copies = self.scenario.copies
        in_use, worlds = copies and copies.envs, self.scenario.make_worlds(1)
        if not in_use:
            worlds.reset(0, np.random.default_rng(0))
        size = worlds.states(np.ones(1, bool)).shape[1]
        return size if size <= MOST_STATE else 0

    def get_sub_environments(self, as_dict: bool = False) -> Any:
        """The user's own, as their code made them."""
        copies, count = (
            self.scenario.copies,
            min(self.count, 1) if self.scenario.batch else self.count,
        )
        envs = copies.open(count) if copies else []
        return dict(enumerate(envs)) if as_dict else envs

    def stop(self) -> None:
        self.scenario.close()
