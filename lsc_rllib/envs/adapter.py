"""Gives anyone's PettingZoo parallel environment the array interface."""

import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import inf, isfinite
from typing import Any

import numpy as np
from pettingzoo import AECEnv, ParallelEnv

from lsc_rllib.envs.loop import Loop, World
from lsc_rllib.envs.parallel import ScenarioEnv
from lsc_rllib.envs.sides import TeamFn, Teams, line_up
from lsc_rllib.envs.spaces import MASK_KEY, Spaces, kind_of
from lsc_rllib.envs.stock import STOCK_GAMES, StockGame, is_stock
from lsc_rllib.envs.world import Agents, Late, Scenario, Step

PositionFn = Callable[[Any, Any, Any], Any]  # (env, agent, observation) -> coordinates


def adapt(
    name: str, make: Callable[[], Any], position_fn: PositionFn | None, teams: Teams | TeamFn
) -> Scenario:
    """The scenario of whatever `make` returns, on the fast path if nobody has changed it."""
    env = make()
    if not isinstance(env, ParallelEnv):
        advice = ": use its parallel_env" if isinstance(env, AECEnv) else ""
        raise ValueError(f"LSC needs a PettingZoo ParallelEnv, not {type(env).__name__}{advice}.")
    loop = partial(Loop, lambda: Adapter(make(), position_fn, teams))
    scenario, inner = Scenario(name, loop, inf), env.unwrapped
    if isinstance(inner, ScenarioEnv):
        scenario = replace(scenario, task=inner.scenario.task, symmetric=inner.scenario.symmetric)
    elif is_stock(inner):
        task = inner.metadata["name"]
        scenario = replace(scenario, task=task, symmetric=STOCK_GAMES[task].duel)
    if scenario.task:  # Its names are known to be its sides.
        teams = teams or "by_name"

    if teams == "by_name" and not (position_fn or is_patched(env)):
        if type(env) is ScenarioEnv:
            return env.scenario
        if is_stock(env):
            loop = partial(Loop, lambda: StockGame(make()))
            return replace(scenario, make_worlds=loop, max_steps=env.max_cycles)
    env.close()
    if (other := make()) is env:
        raise ValueError(f"{name} must make a new environment each time: LSC steps several.")
    other.close()
    return scenario


def is_patched(env: Any) -> bool:
    return any(callable(getattr(type(env), key, None)) for key in vars(env))


class Adapter(World):
    """An agent that comes back after its end has a new id, so no return spans that."""

    def __init__(
        self, env: ParallelEnv, position_fn: PositionFn | None, teams: Teams | TeamFn
    ) -> None:
        self._env, self._position_fn = env, position_fn
        weakref.finalize(self, env.close)
        self._seen, self._infos = env.reset(seed=0)  # Only infos tell of positions and masks.
        if not (env.agents and getattr(env, "possible_agents", None)):
            raise ValueError("The environment needs possible_agents, and agents after a reset.")
        position = self._position(env.agents[0])
        self.dimensions = 0 if position is None else np.size(position)
        masked = any(MASK_KEY in self._infos.get(agent, ()) for agent in env.agents)

        self.names = line_up(env.possible_agents, teams)
        self.teams = {
            team: self._spaces_of(each, masked, not callable(teams))
            for team, each in self.names.items()
        }
        self._spaces = list(self.teams.values())
        self._team_of = {a: team for team, each in enumerate(self.names.values()) for a in each}

    def reset(self, rng: np.random.Generator) -> None:
        self._seen, self._infos = self._env.reset(seed=int(rng.integers(2**31)))
        self._lives: Counter[Hashable] = Counter()
        self._gone: dict[Hashable, tuple[int, int]] = {}  # Id, and the time of the last action.
        self._time = 0
        self._line_up(self._env.agents)

    def living(self, team: int) -> int:
        return len(self._living[team])

    def observe(self, team: int) -> Agents:
        agents, spaces = self._living[team], self._spaces[team]
        if not agents:
            return Agents.nobody(spaces, self.dimensions)
        masks = [self._infos.get(agent, {}).get(MASK_KEY) for agent in agents]
        views = spaces.pack([self._seen[agent] for agent in agents], masks, agents)
        return Agents.one_row(views, self._positions(agents), self._ids[team])

    def step(self, actions: Sequence[np.ndarray]) -> Step:
        moves = {
            agent: action
            for agents, chosen, spaces in zip(self._living, actions, self._spaces, strict=True)
            for agent, action in zip(agents, spaces.own_actions(chosen).tolist(), strict=True)
        }
        self._seen, paid, terminated, truncated, self._infos = self._env.step(dict(moves))
        rewards = [_rewards(agents, paid) for agents in self._living]
        going = {a for a in self._env.agents if not (terminated.get(a) or truncated.get(a))}
        late = [self._late(a, paid, going) for a in paid if a not in moves and np.any(paid[a])]
        # Those whom only a time limit stopped are observed once more, to bootstrap from.
        left = moves.keys() - going
        cut = {a for a in left if truncated.get(a) and not terminated.get(a) and a in self._seen}
        if not going:
            self._line_up(cut)
            return Step(rewards, not cut, bool(cut), late)

        for agents, ids in zip(self._living, self._ids, strict=True) if left else ():
            pairs = zip(agents, ids.tolist(), strict=True)
            self._gone |= {agent: (id, self._time) for agent, id in pairs if agent in left}
        parting = {}
        if cut:
            self._line_up(going | cut)
            parting = {team: self.observe(team) for team in {self._team_of[a] for a in cut}}
        self._lives.update(left)
        self._line_up(going)
        self._time += 1
        return Step(rewards, late=late, parting=parting)

    def state(self) -> np.ndarray:
        try:
            state = np.asarray(self._env.state(), np.float32).ravel()
        except NotImplementedError:
            return np.zeros(0, np.float32)
        if not np.isfinite(state).all():
            raise ValueError("The environment's state holds NaN or infinity.")
        return state

    def _late(self, agent: Hashable, paid: Mapping[Hashable, Any], going: set[Hashable]) -> Late:
        if agent not in self._team_of:
            raise ValueError(f"{agent!r} got a reward, but is not among possible_agents.")
        id, time = self._gone[agent] if agent in self._gone and agent not in going else (-1, -1)
        return Late(self._team_of[agent], id, time, _rewards([agent], paid).item())

    def _line_up(self, playing: Iterable[Hashable]) -> None:
        agents = set(playing)
        if strangers := agents - self._team_of.keys():
            raise ValueError(f"Agent {strangers.pop()!r} is not among possible_agents.")
        if blind := agents - self._seen.keys():
            raise ValueError(f"Living agent {blind.pop()!r} has no observation.")
        self._living, self._ids = [], []
        for names in self.names.values():
            places = [index for index, agent in enumerate(names) if agent in agents]
            self._living.append([names[index] for index in places])
            ids = [index + len(names) * self._lives[names[index]] for index in places]
            self._ids.append(np.array(ids, np.int32))

    def _position(self, agent: Hashable) -> Any:
        if self._position_fn:
            return self._position_fn(self._env, agent, self._seen[agent])
        return self._infos.get(agent, {}).get("position")

    def _positions(self, agents: Sequence[Hashable]) -> np.ndarray:
        positions = np.zeros((len(agents), self.dimensions))
        for row, agent in enumerate(agents if self.dimensions else ()):
            position = self._position(agent)
            if position is None or np.size(position) != self.dimensions:
                raise ValueError(
                    f"Agent {agent!r} has position {position!r}, not {self.dimensions} numbers."
                )
            positions[row] = position
        if not np.isfinite(positions).all():
            raise ValueError("A position is NaN or infinite.")
        return positions

    def _spaces_of(self, agents: Sequence[Hashable], masked: bool, declared: bool) -> Spaces:
        """In a team that `teams` has `declared`, names of different kinds are roles."""
        env = self._env
        each = {a: Spaces.of(env.observation_space(a), env.action_space(a), masked) for a in agents}
        alike = len({*each.values()}) == 1 and not (declared and len({*map(kind_of, agents)}) > 1)
        return each[agents[0]] if alike else Spaces.of_roles(each)


def _rewards(agents: Sequence[Hashable], paid: Mapping[Hashable, Any]) -> np.ndarray:
    rewards = np.zeros(len(agents), np.float32)
    for row, agent in enumerate(agents):
        reward = np.asarray(paid.get(agent, 0), np.float32)
        if reward.size != 1 or not isfinite(value := reward.item()):
            raise ValueError(f"Agent {agent!r} got the reward {paid[agent]}: not a finite number.")
        rewards[row] = value
    return rewards
