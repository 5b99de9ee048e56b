"""A policy's replay, and the updates that its experience pays for."""

from collections.abc import Mapping
from math import nan
from typing import Any

import numpy as np

from lsc_rllib.learning.frames import Frames
from lsc_rllib.learning.measures import summarise
from lsc_rllib.learning.replay import Replay
from lsc_rllib.plugin.policy import LSCPolicy


class Learner:
    """Trains on `replay_ratio` team steps for each one that it takes, whoever sampled it."""

    def __init__(self, policy: LSCPolicy, share: float) -> None:
        """`share` is its part of `replay_bytes`."""
        self.policy, recipe = policy, policy.recipe
        capacity = int(share * recipe.replay_bytes)
        self.replay = Replay(capacity, recipe.n_step, recipe.gamma, recipe.clipped)
        self.lost = 0  # Steps that replay held before a restore, until it is refilled.
        self._collected = 0  # Environment steps.
        self._owed = 0.0  # Team steps still to train on.
        self._losses = {"action_loss": nan, "weight_loss": nan}

    @property
    def stats(self) -> dict[str, float]:
        lr = self.policy.recipe.lr_at(self.policy.global_timestep)
        return self._losses | {"epsilon": self.policy.epsilon, "cur_lr": lr}

    def take(self, frames: Frames, env_steps: int) -> None:
        recipe = self.policy.recipe
        self.replay.add(frames)
        self._collected += env_steps
        if self._collected > recipe.num_steps_sampled_before_learning_starts:
            self._owed += recipe.replay_ratio * frames.team_steps

    def learn(self, rng: np.random.Generator) -> tuple[int, int]:
        """Make the updates that are owed; give the team steps and agent steps trained on."""
        size, updates, agent_steps = self.policy.recipe.train_batch_size, [], 0
        while self._owed >= size and self.replay:
            transitions = self.replay.sample(size, rng)
            updates.append(self.policy.learn_on_batch(transitions))
            self._owed -= size
            agent_steps += len(transitions.actions)
        if updates:
            self._losses |= summarise(updates, [key for key in self._losses if key in updates[0]])
        return len(updates) * size, agent_steps

    def get_state(self, with_replay: bool) -> dict[str, Any]:
        return {
            "replay": [frames._asdict() for frames in self.replay.frames()] if with_replay else [],
            "held": len(self.replay) + self.lost,
            "collected": self._collected,
            "owed": self._owed,
            "losses": dict(self._losses),
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        """For a learner that is new."""
        for columns in state["replay"]:
            self.replay.add(Frames(**columns))
        self.lost = 0 if state["replay"] else state["held"]
        self._collected, self._owed = state["collected"], state["owed"]
        self._losses |= state["losses"]
