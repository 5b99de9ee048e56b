"""Cooperative navigation (Lowe et al., 2017), with the rules of mpe2's `simple_spread`."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field, PositiveInt

from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Agents, Step, Worlds, numbered
from lsc_rllib.options import Options

_PUSHES = 5.0 * np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])
_TICK, _KEPT_SPEED, _DIAMETER, _STIFFNESS, _SOFTNESS = 0.1, 0.75, 0.3, 100, 1e-3


class SpreadOptions(Options):
    team_size: int = Field(3, ge=1, le=256)  # Each sees all the others.
    max_steps: PositiveInt = 25


class Spread(Worlds):
    """As many landmarks as agents are to be covered, with no collisions."""

    dimensions = 2

    def __init__(self, options: SpreadOptions, count: int) -> None:
        n = options.team_size
        self.teams = {"agent": Spaces(shape=(6 * n,), actions=len(_PUSHES))}
        self.names = {"agent": numbered("agent", n)}
        self.positions, self._speeds, self.goals = np.zeros((3, count, n, 2))
        self._others = ~np.eye(n, dtype=bool)

    def reset(self, world: int, rng: np.random.Generator) -> None:
        self.positions[world], self.goals[world] = rng.uniform(-1, 1, (2, len(self._others), 2))
        self._speeds[world] = 0

    def living(self, team: int) -> np.ndarray:
        return np.full(len(self.goals), len(self._others))

    def observe(self, team: int, wanted: np.ndarray) -> Agents:
        own, n = self.positions[wanted], len(self._others)
        to_goals = _offsets(own, self.goals[wanted]).reshape(len(own), n, 2 * n)
        to_others = _offsets(own, own)[:, self._others].reshape(len(own), n, 2 * n - 2)
        parts = self._speeds[wanted], own, to_goals, to_others, 0 * to_others  # They are mute.
        return Agents.everyone(np.concatenate(parts, 2, dtype=np.float32), own, wanted)

    def step(self, actions: Sequence[np.ndarray], running: np.ndarray) -> Step:
        own, speeds = self.positions[running], self._speeds[running]
        towards = _offsets(own, own)
        gaps = np.linalg.norm(towards, axis=3, keepdims=True)
        overlaps = _SOFTNESS * np.logaddexp(0, (_DIAMETER - gaps) / _SOFTNESS)
        contacts = _STIFFNESS * towards * overlaps / gaps.clip(1e-300)
        forces = _PUSHES[actions[0]].reshape(own.shape) - contacts.sum(axis=2)
        self.positions[running] = own = own + _TICK * speeds
        self._speeds[running] = _KEPT_SPEED * speeds + _TICK * forces

        uncovered = np.linalg.norm(_offsets(own, self.goals[running]), axis=3).min(axis=1).sum(1)
        touching = np.linalg.norm(_offsets(own, own), axis=3) < _DIAMETER
        collisions = (touching & self._others).sum(2)
        return Step([(-(uncovered[:, None] + collisions) / 2).ravel().astype(np.float32)])

    def idle(self, team: int) -> int:
        return 0

    def landmarks(self, world: int) -> dict[str, np.ndarray]:
        return {"landmark": self.goals[world].copy()}


def _offsets(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """[worlds, start, end, 2]"""
    return ends[:, None] - starts[:, :, None]
