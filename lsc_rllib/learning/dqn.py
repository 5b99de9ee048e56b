"""The paper's objective: n-step targets from replay and a target network."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lsc_rllib.learning.credit import with_cluster_credit
from lsc_rllib.learning.exploration import greedy
from lsc_rllib.learning.frames import Frames
from lsc_rllib.learning.hyperparameters import Hyperparameters
from lsc_rllib.learning.objective import Losses, Model, Objective, backed_up, pick
from lsc_rllib.learning.replay import Replay, Transitions

_STRETCH = 16  # Steps that a memory's gradient goes back, at most.


class DQN(Objective):
    """Trains on `replay_ratio` team steps for each one that it takes, whoever sampled it."""

    def __init__(
        self, hyper: Hyperparameters, losses: Losses, share: float, lookback: int = 0
    ) -> None:
        super().__init__(hyper, losses, share, lookback)
        self.replay = Replay(
            int(share * hyper.replay_bytes), hyper.n_step, hyper.gamma, hyper.clipped, lookback
        )
        self._collected, self._owed = 0, 0.0  # Environment steps; team steps still to train on.

    def take(self, frames: Frames, env_steps: int) -> None:
        self.replay.add(frames)
        self._collected += env_steps
        wait = self._own(self.hyper.num_steps_sampled_before_learning_starts)
        if env_steps and self._collected > wait:
            self._owed += self.hyper.replay_ratio * frames.team_steps

    def batches(self, online: Model, rng: np.random.Generator) -> Iterator[Transitions]:
        while self._owed >= (size := self._own(self.hyper.train_batch_size)) and self.replay:
            self._owed -= size
            together = self.hyper.memory or self._lookback
            yield self.replay.sample(size, rng, min(_STRETCH, size) if together else 1)

    def losses(
        self, online: Model, target: Model, batch: Transitions, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        scale, network = self._reward_scale(online.network), online.network
        paid = with_cluster_credit(network, batch)
        with torch.no_grad():
            after = batch.after.inputs(network, rng)
            by_target = by_online = target.values(after)
            if self.hyper.double_q:
                by_online = online.values(after._replace(channel=after.channel.again()))
            following = self._value(target, by_target, batch.after, greedy(by_online.actions))
            targets, for_weights = backed_up(batch, following, scale, bool(self.hyper.mixer)), None
            if by_target.weights is not None and by_online.weights is not None:
                following = pick(by_target.weights, greedy(by_online.weights))
                for_weights = backed_up(paid, following, scale, teams=False)
        values = online.values(batch.now.inputs(network, rng))
        return self._td_losses(online, values, paid.now, targets, for_weights)

    def get_state(self, with_experience: bool) -> dict[str, Any]:
        frames = self.replay.frames() if with_experience else []
        return {
            "replay": [each._asdict() for each in frames],
            "held": len(self.replay) + self.lost,
            "collected": self._collected,
            "owed": self._owed,
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        for columns in state["replay"]:
            self.replay.add(Frames(**columns))
        self.lost = 0 if state["replay"] else state["held"]
        self._collected, self._owed = state["collected"], state["owed"]
