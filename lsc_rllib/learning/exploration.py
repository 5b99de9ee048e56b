"""Choosing from Q-values."""

import numpy as np
from torch import Tensor


def greedy(q: Tensor) -> np.ndarray:
    return q.numpy(force=True).argmax(axis=1)


def epsilon_greedy(q: Tensor, epsilon: float, rng: np.random.Generator) -> np.ndarray:
    """Each agent on its own picks at random with probability `epsilon`."""
    agents, choices = q.shape
    return np.where(rng.random(agents) < epsilon, rng.integers(choices, size=agents), greedy(q))
