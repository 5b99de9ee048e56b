"""Episodes played in lock-step, with one forward pass per team and policy for all worlds."""

from collections.abc import Callable, Sequence
from math import inf
from secrets import randbits
from typing import NamedTuple

import numpy as np

from lsc_rllib.envs.arena import Arena, Outcome
from lsc_rllib.envs.world import Agents
from lsc_rllib.learning.frames import LATE, Frames
from lsc_rllib.learning.measures import Measures, Tally
from lsc_rllib.learning.player import Decider, Decision, Player

MOST_EPISODES = 10**6
_ENDLESS = 10_000  # Steps, in a test of an environment that names no limit.


class Turn(NamedTuple):
    """What one policy did for one team."""

    team: int
    policy: str
    worlds: np.ndarray  # [W] bool
    agents: Agents
    decision: Decision


class Rollout:
    """Plays an arena's open teams. `cast[team, world]` names the policy of each.

    At most `episodes` are started and each is played out, so short ones are not favoured.
    Call `restart`, recast the new episodes if need be, then `step`, while any world is running.
    """

    def __init__(
        self,
        arena: Arena,
        decider: Callable[[str], Decider],
        cast: Sequence[str],
        episodes: float = inf,
    ) -> None:
        self.arena = arena
        self.cast = np.array([[policy] * len(arena.worlds) for policy in cast], object)
        self.tallies = [Tally(len(arena.worlds)) for _ in arena.teams]
        self.turns: list[list[Turn]] = []  # Each team's, in the latest step.
        self._decider, self._unstarted = decider, episodes
        self._players: dict[tuple[int, str], Player] = {}
        self._episodes = np.zeros(self.cast.shape, np.int64)

    def restart(self) -> list[int]:
        """Start episodes in the idle worlds, and name those worlds."""
        idle = np.flatnonzero(~self.arena.running).tolist()
        idle = idle[: int(min(len(idle), self._unstarted))]
        self._unstarted -= len(idle)
        for world in idle:
            self.arena.reset(world)
            for team, tally in enumerate(self.tallies):
                tally.clear(world)
                # Not from the seed: a restarted worker must not continue another's episodes.
                self._episodes[team, world] = randbits(63)
        return idle

    def step(self) -> list[tuple[str, Frames]]:
        """Each policy's new frames."""
        arena, times = self.arena, self.arena.times.copy()
        if self._unstarted < inf == arena.scenario.max_steps and times.max() >= _ENDLESS:
            raise ValueError(
                f"An episode of {arena.scenario.name} has not ended after {_ENDLESS:,} steps. "
                "Set max_episode_steps to the length at which to cut it."
            )
        teams = self.turns = [self._turns(team, times == 0) for team in range(len(self.cast))]
        shares = [_shares(turns) for turns in teams]
        outcome = arena.step([*map(_join_actions, teams, shares, strict=True)])

        frames = []
        for turns, own, paid in zip(teams, shares, outcome.rewards, strict=True):
            for turn, share in zip(turns, own, strict=True):
                self.tallies[turn.team].add(turn.worlds, turn.agents, turn.decision, paid[share])
                new = self._frames(turn, times, paid[share], outcome.terminated)
                if outcome.late:
                    new = new._replace(late=self._late(turn, times, outcome))
                frames.append((turn.policy, new))
                if last := self._last_look(turn, outcome):
                    frames.append(
                        (turn.policy, self._frames(last, arena.times, None, outcome.terminated))
                    )
        return frames

    def measures(self, world: int, team: int) -> Measures:
        """Of a world's latest episode, so far."""
        return self.tallies[team].read(world) | self.arena.worlds[world].score(team)

    def _turns(self, team: int, fresh: np.ndarray) -> list[Turn]:
        arena, turns = self.arena, []
        for policy in dict.fromkeys(self.cast[team, arena.running]):
            if (team, policy) not in self._players:
                self._players[team, policy] = Player(self._decider(policy))
            worlds = arena.running & (self.cast[team] == policy)
            agents = arena.observe(team, worlds)
            decision = self._players[team, policy].play(agents, fresh, arena.rng)
            turns.append(Turn(team, policy, worlds, agents, decision))
        return turns

    def _late(self, turn: Turn, times: np.ndarray, outcome: Outcome) -> np.ndarray:
        rows = []
        for world, (team, id, time, reward) in outcome.late:
            if team == turn.team and turn.worlds[world]:
                self.tallies[team].returns[world] += reward
                if id >= 0:
                    rows.append(
                        (self._episodes[team, world], time, id, times[world] - time, reward)
                    )
        return np.array(rows, LATE)

    def _last_look(self, turn: Turn, outcome: Outcome) -> Turn | None:
        """Returns go on past a time limit, so the last observation's heads are needed too."""
        cut = turn.worlds & outcome.truncated
        parting = {
            w: a for (t, w), a in outcome.parting.items() if t == turn.team and turn.worlds[w]
        }
        if not (parting or cut.any()):
            return None
        agents = self.arena.observe(turn.team, cut, parting)
        cut[[*parting]] = True
        decision = self._players[turn[:2]].peek(agents, np.zeros_like(cut), self.arena.rng)
        return Turn(turn.team, turn.policy, cut, agents, decision)

    def _frames(
        self, turn: Turn, times: np.ndarray, rewards: np.ndarray | None, terminated: np.ndarray
    ) -> Frames:
        team, _, worlds, agents, decision = turn
        return Frames(
            views=agents.views,
            positions=agents.positions,
            ids=agents.ids,
            weights=decision.weights,
            heads=decision.heads,
            actions=decision.actions,
            rewards=np.zeros(len(agents.ids), np.float32) if rewards is None else rewards,
            sizes=agents.sizes[worlds],
            episodes=self._episodes[team, worlds],
            times=times[worlds],
            acted=np.full(worlds.sum(), rewards is not None),
            terminated=terminated[worlds],
        )


def _shares(turns: Sequence[Turn]) -> list[np.ndarray]:
    """For each turn, [N] bool: its agents among all those of the team."""
    sizes = sum(turn.agents.sizes for turn in turns)
    return [turn.worlds.repeat(sizes) for turn in turns]


def _join_actions(turns: Sequence[Turn], shares: Sequence[np.ndarray]) -> np.ndarray:
    actions = np.empty(len(shares[0]), np.int32)
    for turn, share in zip(turns, shares, strict=True):
        actions[share] = turn.decision.actions
    return actions
