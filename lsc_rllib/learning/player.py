"""Acting, with the cluster heads carried from step to step."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from lsc_rllib.envs.world import Agents
from lsc_rllib.learning.exploration import greedy
from lsc_rllib.learning.losses import Network
from lsc_rllib.networks.team_network import Chooser


class Decision(NamedTuple):
    """What each of N agents did in a step."""

    actions: np.ndarray
    weights: np.ndarray
    heads: np.ndarray
    load: np.ndarray  # Messages sent.


Decider = Callable[[Agents, np.ndarray], Decision]  # Given the previous heads, [N] bool.


@torch.inference_mode()
def decide(
    network: Network, agents: Agents, previous_heads: np.ndarray, choose: Chooser = greedy
) -> Decision:
    output = network(agents, previous_heads, choose)
    load = output.clusters.load() if output.clusters else np.zeros(len(agents.ids), int)
    return Decision(choose(output.action_q).astype(np.int32), output.weights, output.heads, load)


class Player:
    """Plays one team in each world of an arena. It is also an `Opponent`."""

    def __init__(self, decider: Decider) -> None:
        self._decider = decider
        self._heads = np.zeros(0, np.int64)  # As id × worlds + world.

    def peek(self, agents: Agents, fresh: np.ndarray) -> Decision:
        """Decide, and remember nothing. `fresh` [B] marks new episodes, which have no heads."""
        rows = agents.rows
        previous = np.isin(agents.ids * len(fresh) + rows, self._heads) & ~fresh[rows]
        return self._decider(agents, previous)

    def play(self, agents: Agents, fresh: np.ndarray) -> Decision:
        decision = self.peek(agents, fresh)
        self._heads = (agents.ids * len(fresh) + agents.rows)[decision.heads]
        return decision

    def __call__(self, agents: Agents, fresh: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.play(agents, fresh).actions
