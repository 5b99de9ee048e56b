"""Choosing from what a network gives. The parts of an action are chosen apart."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lsc_rllib.envs.spaces import any_allowed


def greedy(q: Tensor) -> np.ndarray:
    return q.numpy(force=True).argmax(axis=-1)


class EpsilonGreedy(NamedTuple):
    """Each agent on its own picks at random, among what is allowed, with probability `epsilon`."""

    epsilon: float
    rng: np.random.Generator

    def __call__(self, q: Tensor, temperature: float = 0) -> np.ndarray:
        """With a `temperature`, the others draw from the softmax of the values ÷ that."""
        if temperature:
            # Minus its logarithm is Gumbel noise, which NumPy draws several times as slowly.
            waits = torch.from_numpy(self.rng.standard_exponential(q.shape, np.float32))
            q = q.cpu().sub(waits.clamp_(min=1e-30).log_(), alpha=temperature)
        if not self.epsilon:
            return greedy(q)
        shape, allowed = q.shape[:-1], q.numpy(force=True) != -np.inf
        explores = self.rng.random(shape) < self.epsilon
        if allowed.all():
            random = self.rng.integers(q.shape[-1], size=shape)
        else:
            random = any_allowed(allowed, self.rng)
        return np.where(explores, random, greedy(q))


def from_normal(values: Tensor, rng: np.random.Generator | None) -> np.ndarray:
    """From [N, 2, k] means and log deviations, a draw; or with no `rng` the means."""
    means, log_deviations = values.numpy(force=True).transpose(1, 0, 2)
    return means + np.exp(log_deviations) * rng.standard_normal(means.shape, "f4") if rng else means
