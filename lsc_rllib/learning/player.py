"""Acting, with the cluster heads and delayed messages carried from step to step."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Agents
from lsc_rllib.learning.exploration import EpsilonGreedy
from lsc_rllib.learning.losses import Network
from lsc_rllib.networks.channel import Mail, discard
from lsc_rllib.networks.team_network import Wiring
from lsc_rllib.structure.cbrp import Election
from lsc_rllib.structure.graphs import Graph


class Decision(NamedTuple):
    """What each of N agents did in a step."""

    actions: np.ndarray
    weights: np.ndarray
    heads: np.ndarray
    wiring: Wiring | None = None
    election: Election | None = None
    message_bytes: int = 0
    lost: np.ndarray | None = None  # Of each one's messages.
    mail: Mail = ()

    @property
    def leaders(self) -> np.ndarray:
        """Indices of all who lead a cluster, elected or not."""
        return np.zeros(0, int) if isinstance(self.wiring, Graph | None) else self.wiring.heads


# Given the last step's heads, [N] bool, a stream to draw weights and losses from, and its mail.
Decider = Callable[[Agents, np.ndarray, np.random.Generator, Mail], Decision]


@torch.inference_mode()
def decide(
    network: Network,
    message_bytes: int,
    agents: Agents,
    previous_heads: np.ndarray,
    rng: np.random.Generator,
    mail: Mail = (),
    epsilon: float = 0,
) -> Decision:
    choose = EpsilonGreedy(epsilon, rng)
    output = network(agents, previous_heads, choose, rng=rng, mail=mail)
    action_q, _, weights, heads, wiring, election, _, air = output
    actions = choose(action_q).astype(np.int32)
    decision = Decision(actions, weights, heads, wiring, election, message_bytes)
    return decision._replace(lost=air.lost, mail=air.mail) if air else decision


def decide_at_random(
    spaces: Spaces, agents: Agents, previous_heads: np.ndarray, rng: np.random.Generator, mail: Mail
) -> Decision:
    actions = spaces.at_random(agents.views, rng)
    return Decision(actions, np.zeros_like(actions), np.zeros_like(previous_heads))


class Player:
    """Plays one team in each world of an arena. It is also an `Opponent`."""

    def __init__(self, decider: Decider) -> None:
        self._decider = decider
        self._heads = np.zeros(0, np.int64)  # As id × worlds + world.
        self._mail: Mail = ()

    def peek(self, agents: Agents, fresh: np.ndarray, rng: np.random.Generator) -> Decision:
        """Decide, and remember nothing. `fresh` [B] marks new episodes, which have no heads."""
        rows = agents.rows
        previous = np.isin(agents.ids * len(fresh) + rows, self._heads) & ~fresh[rows]
        return self._decider(agents, previous, rng, discard(self._mail, fresh))

    def play(self, agents: Agents, fresh: np.ndarray, rng: np.random.Generator) -> Decision:
        decision = self.peek(agents, fresh, rng)
        self._heads = (agents.ids * len(fresh) + agents.rows)[decision.heads]
        self._mail = decision.mail
        return decision

    def __call__(self, agents: Agents, fresh: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.play(agents, fresh, rng).actions
