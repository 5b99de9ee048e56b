"""`Worlds` from a user's simulator that steps all its worlds at once.

It is a PettingZoo parallel environment whose values have a first axis of `num_envs`;
docs/own-environments.md gives the protocol.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from lsc_rllib.envs.outside import Outside
from lsc_rllib.envs.roster import Roster, costs_of, rewards_of
from lsc_rllib.envs.spaces import COST_KEY, MASK_KEY, RADIO_KEY, each_of
from lsc_rllib.envs.world import Agents, Step


class Batched(Outside):
    """It plays the first `count` worlds. Any that is idle repeats its last actions."""

    def __init__(self, roster: Roster, env: Any, count: int) -> None:
        if count > env.num_envs:
            raise ValueError(
                f"num_envs_per_env_runner={count}, but the simulator has {env.num_envs} worlds. "
                "Make it with a larger num_envs, or lower that setting."
            )
        super().__init__(roster, [env], count)
        self._env, self._count, self._agents = env, count, [*roster.names.values()]
        self._due: dict[int, np.random.Generator] = {}  # Resets, which are made together.
        self._actions = {
            agent: np.array([env.action_space(agent).sample()] * env.num_envs)
            for agent in env.possible_agents
        }

    def reset(self, world: int, rng: np.random.Generator) -> None:
        super().reset(world, rng)
        self._due[world] = rng

    def living(self, team: int) -> np.ndarray:
        return np.full(self._count, len(self._agents[team]))

    def observe(self, team: int, wanted: np.ndarray) -> Agents:
        self._start()
        spaces, rows, views, places = self._spaces[team], np.flatnonzero(wanted), [], []
        for agent in self._agents[team]:
            seen, info, names = self._seen[agent], self._infos.get(agent, {}), [agent] * len(rows)
            masks = [*self._rows(info[MASK_KEY], rows)] if MASK_KEY in info else None
            radios = self._told(agent, RADIO_KEY, rows) if spaces.radios else None
            views.append(spaces.pack(self._rows(seen, rows), masks, names, radios))
            find = self._roster.position_fn
            given = find(self._env, agent, seen) if find else info.get("position")
            places.append(
                self._roster.places(self._rows(given, rows) if self.dimensions else (), names)
            )
        return Agents.everyone(np.stack(views, 1), np.stack(places, 1), wanted)

    def step(self, actions: Sequence[np.ndarray], running: np.ndarray) -> Step:
        self._start()
        rows = np.flatnonzero(running)
        for spaces, agents, chosen in zip(self._spaces, self._agents, actions, strict=True):
            own = spaces.own_actions(chosen, [*agents] * len(rows))
            for index, agent in enumerate(agents):
                column = own[index :: len(agents)]
                self._actions[agent][rows] = each_of(column) if own.dtype == object else column
        given = {agent: each.copy() for agent, each in self._actions.items()}
        self._seen, paid, *flags, self._infos = self._env.step(given)
        rewards = []
        for agents, tally in zip(self._agents, self._tallies, strict=True):
            columns = [rewards_of(self._rows(paid[a], rows), [a] * len(rows)) for a in agents]
            rewards.append(np.column_stack(columns).ravel())
            infos = [self._infos.get(agent, {}) for agent in agents]
            for key in tally.keys:
                values = [self._rows(info[key], rows) for info in infos if key in info]
                tally.add(key, np.tile(rows, len(values)), values)
        terminated, truncated = (self._rows(each, np.arange(self._count)) != 0 for each in flags)
        return Step(rewards, terminated, truncated)

    def head_costs(self, team: int, wanted: np.ndarray) -> np.ndarray:
        rows, agents = np.flatnonzero(wanted), self._agents[team]
        columns = [costs_of(self._told(a, COST_KEY, rows), [a] * len(rows)) for a in agents]
        return np.column_stack(columns).ravel()

    def states(self, wanted: np.ndarray) -> np.ndarray:
        self._start()
        return self._states(self._env, self._env.num_envs)[np.flatnonzero(wanted)]

    def infos(self, world: int) -> Mapping[Hashable, Any]:
        self._start()
        rows = np.array([world])
        return {agent: self._rows(info, rows)[0] for agent, info in self._infos.items() if info}

    def landmarks(self, world: int) -> dict[str, np.ndarray]:
        return self._env.landmarks(world) if hasattr(self._env, "landmarks") else {}

    def picture(self) -> np.ndarray | None:
        self._start()
        return super().picture()

    def _start(self) -> None:
        if self._due:
            worlds = range(self._env.num_envs) if len(self._due) == self._count else self._due
            seed, self._due = int(next(iter(self._due.values())).integers(2**31)), {}
            self._seen, self._infos = self._env.reset_worlds(np.array([*worlds]), seed)

    def _told(self, agent: Hashable, key: str, rows: np.ndarray) -> Any:
        return self._rows(self._infos.get(agent, {}).get(key, np.zeros(self._env.num_envs)), rows)

    def _rows(self, values: Any, rows: np.ndarray) -> Any:
        """Those worlds' values, from arrays or from any dict or tuple of them."""
        if isinstance(values, Mapping):
            columns = [self._rows(each, rows) for each in values.values()]
            return [dict(zip(values, row, strict=True)) for row in zip(*columns, strict=True)]
        if isinstance(values, tuple):
            return [*zip(*(self._rows(each, rows) for each in values), strict=True)]
        if (array := np.asarray(values)).shape[:1] != (self._env.num_envs,):
            raise ValueError(
                f"Each value of a batched simulator needs a first axis of {self._env.num_envs}, "
                f"which is its num_envs. One has shape {array.shape}."
            )
        return array[rows]
