"""One copy of a PettingZoo parallel environment: who is alive in it, and what they were told."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from lsc_rllib.envs.roster import rewards_of
from lsc_rllib.envs.world import Late, Names


class Living(NamedTuple):
    """Some agents of a team, in its order."""

    names: list[Hashable]
    ids: list[int]


class Event(NamedTuple):
    """What else a step brought, as in `Step`."""

    terminated: bool
    truncated: bool
    late: list[Late]
    parting: dict[int, Living]


class Game:
    """An agent that comes back after its end has a new id, so no return spans that."""

    def __init__(self, env: Any, names: Names) -> None:
        self.env, self._names = env, [*names.values()]
        self._team_of = {agent: team for team, each in enumerate(self._names) for agent in each}
        self.living = [Living([], [])] * len(names)

    def reset(self, seed: int) -> None:
        self.seen, self.infos = self.env.reset(seed=seed)
        self.last_infos = dict(self.infos)
        self._lives: Counter[Hashable] = Counter()
        self._gone: dict[Hashable, tuple[int, int]] = {}  # Id, and the time of the last action.
        self._time = -1  # Of the latest action.
        self._line_up(self.env.agents)

    def step(self, moves: dict[Hashable, Any]) -> tuple[Mapping[Hashable, Any], Event | None]:
        """The rewards, and an event unless the same agents play on."""
        self.seen, paid, terminated, truncated, self.infos = self.env.step(moves)
        self.last_infos |= self.infos
        self._time += 1
        acted, listed = self._playing, self.env.agents
        ends = any(terminated.values()) or any(truncated.values())
        if not ends and paid.keys() <= acted and {*listed} == acted:
            return paid, None

        going = {a for a in listed if not (terminated.get(a) or truncated.get(a))}
        late = [self._late(a, paid[a], going) for a in paid.keys() - acted if np.any(paid[a])]
        # Those whom only a time limit stopped are observed once more, to bootstrap from.
        left = acted - going
        cut = {a for a in left if truncated.get(a) and not terminated.get(a) and a in self.seen}
        if not going:
            self._line_up(cut)
            return paid, Event(not cut, bool(cut), sorted(late), {})
        for living in self.living if left else ():
            pairs = zip(*living, strict=True)
            self._gone |= {agent: (id, self._time) for agent, id in pairs if agent in left}
        parting = {}
        if cut:
            self._line_up(going | cut)
            parting = {team: self.living[team] for team in {self._team_of[a] for a in cut}}
        self._lives.update(left)
        self._line_up(going)
        return paid, Event(False, False, sorted(late), parting)

    def _late(self, agent: Hashable, reward: Any, going: set[Hashable]) -> Late:
        if agent not in self._team_of:
            raise ValueError(f"{agent!r} got a reward, but is not among possible_agents.")
        id, time = self._gone[agent] if agent in self._gone and agent not in going else (-1, -1)
        return Late(self._team_of[agent], id, time, rewards_of([reward], [agent]).item())

    def _line_up(self, playing: Iterable[Hashable]) -> None:
        self._playing = agents = set(playing)
        if strangers := agents - self._team_of.keys():
            raise ValueError(f"Agent {strangers.pop()!r} is not among possible_agents.")
        self.living = []
        for names in self._names:
            places = [index for index, agent in enumerate(names) if agent in agents]
            ids = [index + len(names) * self._lives.get(names[index], 0) for index in places]
            self.living.append(Living([names[index] for index in places], ids))
