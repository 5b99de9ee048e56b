"""Several worlds stepped in lock-step, with the time limit and the opponent."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from lsc_rllib.envs.world import Agents, Late, Scenario


class Outcome(NamedTuple):
    rewards: list[np.ndarray]  # For each open team, [N] in the order of its actions.
    terminated: np.ndarray  # [W] the game is over.
    truncated: np.ndarray  # [W] the game is not over, but time is.
    late: list[tuple[int, Late]]  # With its world.
    parting: dict[tuple[int, int], Agents]  # By team and world; see `Step`.


class Arena:
    """W worlds of a scenario. `teams` are the open ones: those that the opponent does not play.

    A world's row is empty from the end of its episode until it is reset.
    """

    def __init__(self, scenario: Scenario, count: int, rng: np.random.Generator) -> None:
        self.scenario = scenario
        self.rng = rng
        self.worlds = [scenario.make_world() for _ in range(count)]
        self.times = np.zeros(count, np.int64)
        self.running = np.zeros(count, bool)
        self._opponent = scenario.make_opponent() if scenario.make_opponent else None
        self._spaces = list(self.worlds[0].teams.values())
        self._nobody = [Agents.nobody(each, self.worlds[0].dimensions) for each in self._spaces]
        self.teams = scenario.open_teams(self.worlds[0])

    def reset(self, world: int) -> None:
        self.worlds[world].reset(self.rng.spawn(1)[0])
        self.times[world] = 0
        self.running[world] = True

    def observe(
        self, team: int, wanted: np.ndarray, given: dict[int, Agents] | None = None
    ) -> Agents:
        """A team's agents, one row per world; rows that are not `wanted` or `given` are empty."""
        pairs = zip(self.worlds, wanted, strict=True)
        rows = [world.observe(team) if want else self._nobody[team] for world, want in pairs]
        for world, agents in (given or {}).items():
            rows[world] = agents
        return Agents.join(rows)

    def step(self, actions: Sequence[np.ndarray]) -> Outcome:
        """Step the running worlds with each open team's packed actions."""
        running = self.running.nonzero()[0].tolist()
        moves = [self._split(team, each, running) for team, each in enumerate(actions)]
        if self._opponent:
            last = len(self.teams)
            theirs = self._opponent(self.observe(last, self.running), self.times == 0, self.rng)
            moves.append(self._split(last, theirs, running))

        rewards, late, parting = [], [], dict[tuple[int, int], Agents]()
        terminated, truncated = np.zeros((2, len(self.worlds)), bool)
        for world, *move in zip(running, *moves, strict=True):
            step = self.worlds[world].step(move)
            terminated[world], truncated[world] = step.terminated, step.truncated
            rewards.append(step.rewards[: len(self.teams)])
            if step.late or step.parting:
                late += [(world, each) for each in step.late]
                parting |= {(team, world): agents for team, agents in step.parting}
        self.times += self.running
        truncated |= self.running & ~terminated & (self.times >= self.scenario.max_steps)
        self.running = self.running & ~terminated & ~truncated
        packed = [*map(np.concatenate, zip(*rewards, strict=True))]
        return Outcome(packed, terminated, truncated, late, parting)

    def _split(self, team: int, actions: np.ndarray, worlds: list[int]) -> list[np.ndarray]:
        """Each world's share. Engines check nothing, so nothing invalid may get past here."""
        ends = [*accumulate(self.worlds[world].living(team) for world in worlds)]
        if actions.shape != (ends[-1],) or actions.dtype.kind not in "iu":
            raise ValueError(
                f"Expected one integer action for each of {ends[-1]} living agents, "
                f"not {actions.dtype} values of shape {actions.shape}."
            )
        limit = self._spaces[team].actions
        if np.count_nonzero(bad := actions.astype(np.uint64) >= limit):  # Negative ones wrap.
            raise ValueError(f"Action {actions[bad][0]} is not in 0 to {limit - 1}.")
        return [actions[start:end] for start, end in zip([0, *ends], ends, strict=False)]
