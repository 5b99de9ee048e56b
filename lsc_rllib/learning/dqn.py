"""The paper's objective: n-step targets from replay and a target network."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from lsc_rllib.learning.exploration import greedy
from lsc_rllib.learning.frames import Frames
from lsc_rllib.learning.hyperparameters import Hyperparameters
from lsc_rllib.learning.objective import TD, Losses, Model, Objective, pick
from lsc_rllib.learning.replay import Replay, Transitions


def td_targets(batch: Transitions, next_online: Tensor, next_target: Tensor) -> Tensor:
    """y = R + γ^n Q_target(o', argmax Q_online(o')), or R alone where the return has ended."""
    next_values = pad(pick(next_target, greedy(next_online)), (0, 1))  # Successor -1 gets 0.
    returns, discounts, successors = (
        torch.as_tensor(array, device=next_values.device)
        for array in (batch.returns, batch.discounts, batch.successors)
    )
    return returns + discounts * next_values[successors]


class DQN(Objective):
    """Trains on `replay_ratio` team steps for each one that it takes, whoever sampled it."""

    def __init__(self, hyper: Hyperparameters, losses: Losses, share: float) -> None:
        """`share` is its part of `replay_bytes`."""
        self.hyper, self._losses = hyper, losses
        self.replay = Replay(
            int(share * hyper.replay_bytes), hyper.n_step, hyper.gamma, hyper.clipped
        )
        self._collected, self._owed = 0, 0.0  # Environment steps; team steps still to train on.

    def take(self, frames: Frames, env_steps: int) -> None:
        self.replay.add(frames)
        self._collected += env_steps
        if env_steps and self._collected > self.hyper.num_steps_sampled_before_learning_starts:
            self._owed += self.hyper.replay_ratio * frames.team_steps

    def batches(self, rng: np.random.Generator) -> Iterator[Transitions]:
        while self._owed >= (size := self.hyper.train_batch_size) and self.replay:
            self._owed -= size
            yield self.replay.sample(size, rng)

    def losses(
        self, online: Model, target: Model, batch: Transitions, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        with torch.no_grad():
            after = online.network.replayed(batch.next_agents, batch.next_heads, rng)
            next_target = next_online = target.values(after)
            if self.hyper.double_q:
                next_online = online.values(after._replace(channel=after.channel.again()))
        now = online.values(online.network.replayed(batch.agents, batch.heads, rng))
        return {
            name: self._losses[name](TD(values, choices, td_targets(batch, by_online, by_target)))
            for name, choices, values, by_online, by_target in (
                (
                    "action_loss",
                    batch.actions,
                    now.actions,
                    next_online.actions,
                    next_target.actions,
                ),
                (
                    "weight_loss",
                    batch.weights,
                    now.weights,
                    next_online.weights,
                    next_target.weights,
                ),
            )
            if values is not None and by_online is not None and by_target is not None
        }

    def get_state(self, with_experience: bool) -> dict[str, Any]:
        frames = self.replay.frames() if with_experience else []
        return {
            "replay": [each._asdict() for each in frames],
            "held": len(self.replay) + self.lost,
            "collected": self._collected,
            "owed": self._owed,
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        """For one that is new."""
        for columns in state["replay"]:
            self.replay.add(Frames(**columns))
        self.lost = 0 if state["replay"] else state["held"]
        self._collected, self._owed = state["collected"], state["owed"]
