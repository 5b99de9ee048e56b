"""A vector environment: worlds stepped in lock-step, with the time limit and the opponent."""

from collections.abc import Sequence

import numpy as np

from lsc_rllib.envs.world import Scenario, Step


class VectorEnv:
    """`teams` are the open ones: those that the opponent does not play."""

    def __init__(self, scenario: Scenario, count: int, rng: np.random.Generator) -> None:
        self.scenario, self.rng, self.worlds = scenario, rng, scenario.make_worlds(count)
        self.teams = scenario.open_teams(self.worlds)
        self.times = np.zeros(count, np.int64)
        self.running = np.zeros(count, bool)
        self._opponent = scenario.make_opponent() if scenario.make_opponent else None

    def reset(self, world: int) -> None:
        self.worlds.reset(world, self.rng.spawn(1)[0])
        self.times[world] = 0
        self.running[world] = True

    def step(self, actions: Sequence[np.ndarray]) -> Step:
        """Step the running worlds with each open team's packed actions."""
        if self._opponent:
            theirs = self.worlds.observe(len(self.teams), self.running)
            actions = [*actions, self._opponent(theirs, self.times == 0, self.rng)]
        for team, spaces in enumerate(self.worlds.teams.values()):
            if actions[team].ndim == 1 or not spaces.parts:
                _check(actions[team], int(self.worlds.living(team) @ self.running), spaces.actions)
        step = self.worlds.step(actions, self.running)
        self.times += self.running
        going = self.running & ~np.asarray(step.terminated)
        truncated = going & (step.truncated | (self.times >= self.scenario.max_steps))
        terminated, self.running = self.running & ~going, going & ~truncated
        rewards = step.rewards[: len(self.teams)]
        return step._replace(rewards=rewards, terminated=terminated, truncated=truncated)


def _check(actions: np.ndarray, count: int, limit: int) -> None:
    """Engines check nothing, so nothing invalid may get past here."""
    if actions.shape != (count,) or actions.dtype.kind not in "iu":
        raise ValueError(
            f"Expected one integer action for each of {count} living agents, "
            f"not {actions.dtype} values of shape {actions.shape}."
        )
    if np.count_nonzero(bad := actions.astype(np.uint64) >= limit):  # Negative ones wrap.
        raise ValueError(f"Action {actions[bad][0]} is not in 0 to {limit - 1}.")
