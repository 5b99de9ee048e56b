"""Experience as it travels from rollouts to replay."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

# A reward that came `gap` steps after its agent's last action, which was at `time`.
LATE = np.dtype(
    [(name, np.int64) for name in ("episode", "time", "id", "gap")] + [("reward", "f4")]
)


class Frames(NamedTuple):
    """B team steps of N living agents in all, packed as in `Agents`.

    A step's next observation is the frame of the same episode at the next time, which may
    come in a later batch. A time limit, also one agent's, adds a frame in which nobody acts.
    """

    views: np.ndarray  # [N, width]
    positions: np.ndarray  # [N, dimensions]
    ids: np.ndarray  # [N]
    weights: np.ndarray  # [N]
    heads: np.ndarray  # [N] bool
    actions: np.ndarray  # [N], or [N, parts].
    rewards: np.ndarray  # [N]
    context: np.ndarray  # [N, k] any memory before the step, and then the world's state if used.
    sizes: np.ndarray  # [B]
    episodes: np.ndarray  # [B] unique to one team's episode.
    times: np.ndarray  # [B]
    acted: np.ndarray  # [B] bool
    terminated: np.ndarray  # [B] bool: this step ended the game.
    late: np.ndarray = np.zeros(0, LATE)

    @property
    def team_steps(self) -> int:
        return int(np.count_nonzero(self.sizes[self.acted]))

    @property
    def agent_steps(self) -> int:
        return int(self.sizes[self.acted].sum())

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))
