"""`Worlds` from copies of a user's environment. Arrays are made once for all the copies."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import chain, compress
from typing import Any

import numpy as np

from lsc_rllib.envs.game import Game, Living
from lsc_rllib.envs.outside import Outside
from lsc_rllib.envs.roster import Roster, costs_of, rewards_of
from lsc_rllib.envs.spaces import COST_KEY, MASK_KEY, RADIO_KEY, each_of
from lsc_rllib.envs.world import Agents, Step

_NOBODY = Living([], [])


class Games(Outside):
    def __init__(self, roster: Roster, envs: Sequence[Any]) -> None:
        super().__init__(roster, envs, len(envs))
        self._games = [Game(env, roster.names) for env in envs]

    def reset(self, world: int, rng: np.random.Generator) -> None:
        super().reset(world, rng)
        self._games[world].reset(int(rng.integers(2**31)))

    def living(self, team: int) -> np.ndarray:
        return np.array([len(game.living[team].ids) for game in self._games])

    def observe(self, team: int, wanted: np.ndarray) -> Agents:
        pairs = zip(self._games, wanted.tolist(), strict=True)
        return self._pack(team, [game.living[team] if want else _NOBODY for game, want in pairs])

    def step(self, actions: Sequence[np.ndarray], running: np.ndarray) -> Step:
        worlds, moves, acted = np.flatnonzero(running).tolist(), [], []
        for team, (spaces, chosen) in enumerate(zip(self._spaces, actions, strict=True)):
            acted.append([agent for w in worlds for agent in self._games[w].living[team].names])
            moves.append(iter(each_of(spaces.own_actions(chosen, acted[-1]))))
        terminated, truncated = np.zeros((2, len(running)), bool)
        rewards, late, parting = [list[Any]() for _ in moves], [], dict[int, list[Living]]()
        for world in worlds:
            game, given = self._games[world], dict[Hashable, Any]()
            for living, own in zip(before := game.living, moves, strict=False):
                given.update(zip(living.names, own, strict=False))
            paid, event = game.step(given)
            for living, own_rewards in zip(before, rewards, strict=False):
                own_rewards += [paid.get(agent, 0) for agent in living.names]
            if self._roster.info_measures:
                self._note(world, before)
            if event:
                terminated[world], truncated[world] = event.terminated, event.truncated
                late += [each._replace(world=world) for each in event.late]
                for team, living in event.parting.items():
                    parting.setdefault(team, [_NOBODY] * len(running))[world] = living
        packed = {team: self._pack(team, rows) for team, rows in parting.items()}
        return Step(
            [*map(rewards_of, rewards, acted, strict=True)], terminated, truncated, late, packed
        )

    def head_costs(self, team: int, wanted: np.ndarray) -> np.ndarray:
        games = [(game, game.living[team].names) for game in compress(self._games, wanted)]
        return costs_of(_told(games, COST_KEY, 0), [a for _, agents in games for a in agents])

    def states(self, wanted: np.ndarray) -> np.ndarray:
        return np.concatenate([self._states(env, 1) for env in compress(self._envs, wanted)])

    def infos(self, world: int) -> Mapping[Hashable, Any]:
        return self._games[world].last_infos

    def _pack(self, team: int, rows: Sequence[Living]) -> Agents:
        spaces, find = self._spaces[team], self._roster.position_fn
        games = [(game, row.names) for game, row in zip(self._games, rows, strict=True)]
        names, places = [*chain.from_iterable(row.names for row in rows)], []
        try:
            seen = [game.seen[agent] for game, agents in games for agent in agents]
        except KeyError as blind:
            raise ValueError(f"Living agent {blind} has no observation.") from None
        masks = _told(games, MASK_KEY) if spaces.masked else None
        radios = _told(games, RADIO_KEY, False) if spaces.radios else None
        if find:
            places = [find(game.env, a, game.seen[a]) for game, agents in games for a in agents]
        elif self.dimensions:
            places = _told(games, "position")
        ids = np.fromiter(chain.from_iterable(row.ids for row in rows), np.int32, len(names))
        views, sizes = spaces.pack(seen, masks, names, radios), np.array([len(r.ids) for r in rows])
        return Agents(views, self._roster.places(places, names), ids, sizes)

    def _note(self, world: int, teams: Sequence[Living]) -> None:
        for tally, living in zip(self._tallies, teams, strict=True):
            infos = [self._games[world].infos.get(agent, {}) for agent in living.names]
            for key in tally.keys:
                values = [info[key] for info in infos if key in info]
                tally.add(key, [world] * len(values), values)


def _told(games: Sequence[tuple[Game, list[Hashable]]], key: str, default: Any = None) -> list[Any]:
    return [game.infos.get(a, {}).get(key, default) for game, agents in games for a in agents]
