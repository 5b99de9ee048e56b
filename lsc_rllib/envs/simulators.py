"""What LSC knows of two public simulators. Neither is imported unless the user has done so."""

import sys
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces

from lsc_rllib.envs.faces import Face


def is_vmas(env: Any) -> bool:
    return _is(env, "vmas.simulator.environment", "Environment")


def is_mpe2(env: Any) -> bool:
    return _is(getattr(env, "unwrapped", env), "mpe2._mpe_utils.simple_env", "SimpleEnv")


def mpe2_position(env: Any, agent: Hashable, observation: Any = None) -> np.ndarray:
    inner = env.unwrapped
    return inner.world.agents[inner._index_map[agent]].state.p_pos


def vmas_position(env: Vmas, agent: Hashable, observation: Any) -> np.ndarray:
    return env.bodies[agent].state.pos.numpy(force=True)


class Vmas(Face):
    """VMAS with the protocol of `Batched`."""

    render_mode = "rgb_array"

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.bodies = {agent.name: agent for agent in env.agents}
        self.agents = self.possible_agents = [*self.bodies]

    def observation_space(self, agent: Hashable) -> Space:
        return _converted(self._named(self._env.observation_space.spaces)[agent])

    def action_space(self, agent: Hashable) -> Space:
        return _converted(self._named(self._env.action_space.spaces)[agent])

    def reset_worlds(self, worlds: np.ndarray, seed: int) -> tuple[Any, Any]:
        env = self._env
        env.seed(seed)
        if len(worlds) == env.num_envs:
            env.reset(return_observations=False)
        else:
            for world in worlds.tolist():
                env.reset_at(world, return_observations=False)
        (seen,) = env.get_from_scenario(True, False, False, False)
        return _arrays(self._named(seen)), {}  # A scenario's infos may need a step first.

    def step(self, actions: Mapping[Hashable, np.ndarray]) -> tuple[Any, ...]:
        env = self._env
        seen, paid, *flags, infos = env.step([torch.from_numpy(actions[a]) for a in self.bodies])
        if len(flags) == 1:  # It does not tell a time limit from the end of the game.
            cut = env.steps >= (env.max_steps or np.inf)
            flags = [env.scenario.done() if cut.any() else flags[0], cut]
        return tuple(
            map(_arrays, (self._named(seen), self._named(paid), *flags, self._named(infos)))
        )

    def render(self) -> np.ndarray:
        return self._env.render(mode="rgb_array")

    def landmarks(self, world: int) -> dict[str, np.ndarray]:
        places = [each.state.pos[world].tolist() for each in self._env.world.landmarks]
        return {"landmark": np.array(places)} if places else {}

    def _named(self, values: Any) -> Any:
        return values if self._env.dict_spaces else dict(zip(self.bodies, values, strict=True))


def _is(env: Any, module: str, name: str) -> bool:
    return isinstance(env, getattr(sys.modules.get(module), name, ()))


def _arrays(values: Any) -> Any:
    if isinstance(values, Mapping):
        return {key: _arrays(each) for key, each in values.items()}
    return values.numpy(force=True)


def _converted(space: Any) -> Space:
    """VMAS has the spaces of Gymnasium's forerunner, Gym."""
    match type(space).__name__:
        case "Discrete":
            return spaces.Discrete(space.n)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(space.nvec)
        case "Dict":
            return spaces.Dict({key: _converted(each) for key, each in space.items()})
    return spaces.Box(space.low, space.high, dtype=space.dtype)
