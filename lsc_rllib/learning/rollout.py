"""Episodes played in lock-step, with one forward pass per team and policy for all worlds."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import inf
from secrets import randbits
from typing import NamedTuple

import numpy as np

from lsc_rllib.envs.vector import VectorEnv
from lsc_rllib.envs.world import Agents, Late, Step
from lsc_rllib.learning.acting import Actor, Decision
from lsc_rllib.learning.frames import LATE, Frames
from lsc_rllib.learning.measures import Measures, Tally
from lsc_rllib.learning.state import TeamState

MOST_EPISODES = 10**6
_ENDLESS = 10_000  # Steps, in a test of an environment that names no limit.


class Turn(NamedTuple):
    """What one policy did for one team."""

    team: int
    policy: str
    worlds: np.ndarray  # [W] bool
    agents: Agents
    decision: Decision
    context: np.ndarray  # As in `Frames`.


class Rollout:
    """Plays the open teams of a vector environment. `policies[team, world]` names who plays each.

    At most `episodes` are started and each is played out, so short ones are not favoured.
    Call `restart`, give the new episodes other policies if need be, and then `step`.
    """

    def __init__(
        self,
        envs: VectorEnv,
        actor: Callable[[str], Actor],
        policies: Sequence[str],
        episodes: float = inf,
    ) -> None:
        self.envs, count = envs, len(envs.running)
        self.policies = np.array([[policy] * count for policy in policies], object)
        self.tallies = [Tally(count) for _ in envs.teams]
        self.turns: list[list[Turn]] = []  # Each team's, in the latest step.
        self.ended: list[int] = []  # The worlds whose episode it ended.
        self._actor, self._unstarted = actor, episodes
        self._states: dict[tuple[int, str], TeamState] = defaultdict(TeamState)
        self._episodes = np.zeros(self.policies.shape, np.int64)

    def restart(self) -> list[int]:
        """Start episodes in the idle worlds, and name those worlds."""
        idle = np.flatnonzero(~self.envs.running).tolist()
        idle = idle[: int(min(len(idle), self._unstarted))]
        self._unstarted -= len(idle)
        for world in idle:
            self.envs.reset(world)
        for team, tally in enumerate(self.tallies) if idle else ():
            tally.clear(idle)
            # Not from the seed: a restarted worker must not continue another's episodes.
            self._episodes[team, idle] = [randbits(63) for _ in idle]
        return idle

    def step(self) -> list[tuple[str, Frames]]:
        """Each policy's new frames."""
        envs, times, running = self.envs, self.envs.times.copy(), self.envs.running
        if self._unstarted < inf == envs.scenario.max_steps and times.max() >= _ENDLESS:
            raise ValueError(
                f"An episode of {envs.scenario.name} has not ended after {_ENDLESS:,} steps. "
                "Set max_episode_steps to the length at which to cut it."
            )
        teams = self.turns = [self._turns(team, times == 0) for team in range(len(self.policies))]
        shares = [_shares(turns) for turns in teams]
        costs = [[*map(self._costs, turns)] for turns in teams]
        step = envs.step([*map(_join_actions, teams, shares, strict=True)])
        self.ended = np.flatnonzero(running & ~envs.running).tolist()

        frames = []
        for turns, own, spent, paid in zip(teams, shares, costs, step.rewards, strict=True):
            for turn, share, cost in zip(turns, own, spent, strict=True):
                rewards = paid[share] - cost
                self.tallies[turn.team].add(turn.worlds, turn.agents, turn.decision, rewards)
                new = self._frames(turn, times, rewards, step.terminated)
                frames.append((turn.policy, self._with_late(new, turn, step.late, times)))
                for last in self._last_looks(turn, step):
                    frames.append(
                        (turn.policy, self._frames(last, envs.times, None, step.terminated))
                    )
        return frames

    def measures(self, world: int, team: int) -> Measures:
        """Of a world's latest episode, so far."""
        return self.tallies[team].read(world) | self.envs.worlds.score(world, team)

    def _turns(self, team: int, fresh: np.ndarray) -> list[Turn]:
        envs, turns = self.envs, []
        for policy in dict.fromkeys(self.policies[team, envs.running]):
            worlds = envs.running & (self.policies[team] == policy)
            agents = envs.worlds.observe(team, worlds)
            state = self._states[team, policy].reset(fresh)
            decision, self._states[team, policy] = self._actor(policy)(agents, state, envs.rng)
            turns.append(self._turn(team, policy, worlds, agents, decision))
        return turns

    def _costs(self, turn: Turn) -> np.ndarray | float:
        """Of leading a cluster."""
        if not [*self.envs.teams.values()][turn.team].head_costs:
            return 0
        leads = np.bincount(turn.decision.graph.heads, minlength=len(turn.agents.ids)) > 0
        return self.envs.worlds.head_costs(turn.team, turn.worlds) * leads

    def _with_late(
        self, frames: Frames, turn: Turn, late: Sequence[Late], times: np.ndarray
    ) -> Frames:
        rows = []
        for team, id, time, reward, world in late:
            if team == turn.team and turn.worlds[world]:
                self.tallies[team].returns[world] += reward
                if time >= 0:
                    episode = self._episodes[team, world]
                    rows.append((episode, time, id, times[world] - time, reward))
        return frames._replace(late=np.array(rows, LATE)) if rows else frames

    def _last_looks(self, turn: Turn, step: Step) -> Iterator[Turn]:
        """Returns go on past a time limit, so the last observation's heads are needed too."""
        looks, cut = [], turn.worlds & step.truncated
        if parting := step.parting.get(turn.team):
            parting = parting.take(turn.worlds[parting.rows])
            looks = [(parting.sizes > 0, parting)] if parting.sizes.any() else []
            cut &= parting.sizes == 0
        if cut.any():
            looks.append((cut, self.envs.worlds.observe(turn.team, cut)))
        for worlds, agents in looks:
            state = self._states[turn.team, turn.policy]
            decision, _ = self._actor(turn.policy)(agents, state, self.envs.rng)
            yield self._turn(turn.team, turn.policy, worlds, agents, decision)

    def _turn(
        self, team: int, policy: str, worlds: np.ndarray, agents: Agents, decision: Decision
    ) -> Turn:
        context, arch = decision.memory, decision.architecture
        if arch and arch.state_size and self._unstarted == inf:  # A test has no use for it.
            states = self.envs.worlds.states(worlds).repeat(agents.sizes[worlds], axis=0)
            context = np.hstack([context, states])
        return Turn(team, policy, worlds, agents, decision, context)

    def _frames(
        self, turn: Turn, times: np.ndarray, rewards: np.ndarray | None, terminated: np.ndarray
    ) -> Frames:
        team, _, worlds, agents, decision, context = turn
        return Frames(
            views=agents.views,
            positions=agents.positions,
            ids=agents.ids,
            weights=decision.weights,
            heads=decision.heads,
            actions=decision.actions,
            rewards=np.zeros(len(agents.ids), np.float32) if rewards is None else rewards,
            context=context,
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
    first = turns[0].decision.actions
    actions = np.empty((len(shares[0]), *first.shape[1:]), first.dtype)
    for turn, share in zip(turns, shares, strict=True):
        actions[share] = turn.decision.actions
    return actions
