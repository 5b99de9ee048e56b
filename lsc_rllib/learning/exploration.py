"""Choosing from Q-values."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lsc_rllib.envs.spaces import any_allowed


def greedy(q: Tensor) -> np.ndarray:
    return q.numpy(force=True).argmax(axis=1)


class EpsilonGreedy(NamedTuple):
    """Each agent on its own picks at random, among what is allowed, with probability `epsilon`."""

    epsilon: float
    rng: np.random.Generator

    def __call__(self, q: Tensor, temperature: float = 0) -> np.ndarray:
        """With a `temperature`, the others draw from the softmax of the values ÷ that."""
        if temperature:
            q = q.cpu() + torch.from_numpy(self.rng.gumbel(0, temperature, q.shape))
        if not self.epsilon:
            return greedy(q)
        explores, allowed = self.rng.random(len(q)) < self.epsilon, q.numpy(force=True) != -np.inf
        if allowed.all():
            random = self.rng.integers(q.shape[1], size=len(q))
        else:
            random = any_allowed(allowed, self.rng)
        return np.where(explores, random, greedy(q))
