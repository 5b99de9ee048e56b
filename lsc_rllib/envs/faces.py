"""Other interfaces to one world, with the face of a PettingZoo parallel environment."""

from collections.abc import Hashable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space, spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import aec_to_parallel

from lsc_rllib.envs.spaces import MASK_KEY
from lsc_rllib.envs.world import numbered

_AT_ONCE = "LSC needs agents that all act at once, since they talk before they act."
_BY_AGENT = ("position", MASK_KEY)


def as_parallel(env: Any) -> Any:
    if isinstance(env, ParallelEnv | Face):
        return env
    if isinstance(env, AECEnv):
        try:
            return aec_to_parallel(env)
        except AssertionError:
            raise ValueError(
                f"The agents of {env} take turns. {_AT_ONCE} If its world changes only after each "
                "round of turns, set metadata['is_parallelizable'] to True."
            ) from None
    if isinstance(env, gymnasium.Env):
        return Gymnasium(env)
    raise ValueError(
        f"LSC cannot step a {type(env).__name__}. Give it one environment of PettingZoo, RLlib, "
        "Gymnasium or VMAS, with no vector wrapper; or a batched simulator with reset_worlds."
    )


class Face:
    """Whatever it does not have is the environment's own."""

    def __init__(self, env: Any) -> None:
        self._env, self.agents = env, list[Hashable]()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)


class Gymnasium(Face):
    """Its spaces are a Tuple or Dict of agents. One reward is the team's, and is split evenly."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._seen, self._actions = map(_by_agent, (env.observation_space, env.action_space))
        if not self._actions or self._seen.keys() != self._actions.keys():
            raise ValueError(
                "A Gymnasium environment needs a Tuple or Dict of spaces, with one for each agent, "
                f"for observations and actions alike. Its actions are {env.action_space}."
            )
        self.possible_agents = [*self._actions]
        self._tuples = isinstance(env.action_space, spaces.Tuple)

    def observation_space(self, agent: Hashable) -> Space:
        return self._seen[agent]

    def action_space(self, agent: Hashable) -> Space:
        return self._actions[agent]

    def reset(self, seed: int) -> tuple[Any, Any]:
        seen, info = self._env.reset(seed=seed)
        seen = self._named(seen, "observation")
        self.agents = [*seen]
        return seen, self._infos(info)

    def step(self, actions: dict[Any, Any]) -> tuple[Any, ...]:
        acted, own = self.agents, self._actions
        if self._tuples:  # One that has finished still needs an action.
            answer = self._env.step(
                tuple(actions[a] if a in actions else own[a].sample() for a in own)
            )
        else:
            answer = self._env.step(actions)
        seen, paid, ended, cut, info = answer
        seen = self._named(seen, "observation")
        paid = self._each(paid if _is_each(paid) else paid / len(acted), "reward")
        ended, cut = self._each(ended, "flag"), self._each(cut, "flag")
        going = acted if self._tuples else seen
        self.agents = [agent for agent in going if not (ended.get(agent) or cut.get(agent))]
        return seen, paid, ended, cut, self._infos(info)

    def _each(self, value: Any, kind: str) -> Any:
        return self._named(value, kind) if _is_each(value) else dict.fromkeys(self.agents, value)

    def _named(self, values: Any, kind: str) -> Any:
        if isinstance(values, dict):
            return values
        if len(values) != len(self.possible_agents):
            raise ValueError(f"Each of {len(self._actions)} agents needs one {kind}: {values}.")
        return dict(zip(self.possible_agents, values, strict=False))

    def _infos(self, info: Any) -> Any:
        """One dict is everyone's, unless it is by agent."""
        if not info:
            return {}
        if not isinstance(info, Mapping) or not info.keys().isdisjoint(self._actions):
            return self._named(info, "info")
        own = {key: self._named(info[key], key) for key in _BY_AGENT if key in info}
        return {a: {**info, **{k: each.get(a) for k, each in own.items()}} for a in self._actions}


class RLlib(Face):
    """A `MultiAgentEnv`, whose agents act when they are given an observation."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._inner = getattr(env, "par_env", env)
        self.unwrapped = self._inner.unwrapped
        self.observation_space, self.action_space = env.get_observation_space, env.get_action_space

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    @property
    def possible_agents(self) -> list[Hashable]:
        """Older ones name their agents in other places, or nowhere."""
        env = self._env
        named = self._inner.possible_agents or getattr(env, "_agent_ids", ()) or env.action_spaces
        return [*dict.fromkeys([*(named or _by_agent(env.action_space)), *self.agents])]

    def reset(self, seed: int) -> tuple[Any, Any]:
        seen, infos = self._env.reset(seed=seed, options=None)
        self.agents = [*seen]
        return seen, infos

    def step(self, actions: dict[Any, Any]) -> tuple[Any, ...]:
        acted = self.agents
        seen, paid, ended, cut, infos = self._env.step(actions)
        if ended.get("__all__") or cut.get("__all__"):
            # An agent's own flag comes first.
            ended = {a: ended.get(a) or (ended.get("__all__") and not cut.get(a)) for a in acted}
            cut, self.agents = {agent: not ended[agent] for agent in acted}, []
            return seen, paid, ended, cut, infos
        for agent in (a for a in acted if not (a in seen or ended.get(a) or cut.get(a))):
            raise ValueError(
                f"Agent {agent!r} has not finished, and has no observation. {_AT_ONCE} "
                "Give each living agent an observation in every step."
            )
        self.agents = [agent for agent in seen if not (ended.get(agent) or cut.get(agent))]
        return seen, paid, ended, cut, infos


def _by_agent(space: Any) -> dict[Any, Space]:
    if isinstance(space, spaces.Tuple):
        return dict(zip(numbered("agent", len(space)), space, strict=True))
    return dict(space.spaces) if isinstance(space, spaces.Dict) else {}


def _is_each(value: Any) -> bool:
    return isinstance(value, list | tuple | dict) or (type(value) is np.ndarray and value.ndim > 0)
