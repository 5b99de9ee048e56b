"""Heads that only training uses: they value a whole team, or an agent's prospects."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import elu

from lsc_rllib.envs.world import Agents
from lsc_rllib.networks.layers import dense, q_head
from lsc_rllib.networks.normalizers import Normalizer
from lsc_rllib.networks.sparse import index, link_sums
from lsc_rllib.structure.links import Links

_SIZE, _MIXED = 64, 32


def team_sums(values: Tensor, agents: Agents) -> Tensor:
    """From [N, k] to [B, k]. Of the agents' values, that is VDN (Sunehag et al., 2018)."""
    return link_sums(values, Links(np.arange(len(values)), agents.rows, len(agents.sizes)))


class Overview(nn.Module):
    """[B, _SIZE] the mean over a team of what each agent knows, and of the world's state."""

    def __init__(self, hidden: int, state: int) -> None:
        super().__init__()
        self.normalizer = Normalizer(state) if state else None
        self.each, self.whole = dense(hidden + state, _SIZE), dense(_SIZE, _SIZE)

    def forward(self, hidden: Tensor, states: np.ndarray, agents: Agents) -> tuple[Tensor, Tensor]:
        """Also each agent's part of it [N, _SIZE]."""
        if self.normalizer:
            hidden = torch.cat([hidden, self.normalizer(index(states, hidden))], 1)
        each = self.each(hidden)
        return self.whole(team_sums(each, agents) / _sizes(agents, each).clamp(min=1)), each


class QMix(nn.Module):
    """A monotonic mix (Rashid et al., 2018). Each agent makes its weights, so any number fit."""

    def __init__(self, hidden: int, state: int) -> None:
        super().__init__()
        self.overview = Overview(hidden, state)
        self.first, self.rest = nn.Linear(2 * _SIZE, _MIXED), nn.Linear(_SIZE, 2 * _MIXED + 1)

    def forward(self, values: Tensor, hidden: Tensor, states: np.ndarray, agents: Agents) -> Tensor:
        whole, each = self.overview(hidden.detach(), states, agents)
        first = self.first(torch.cat([each, whole[index(agents.rows, whole)]], 1))
        second, bias, base = self.rest(whole).split(_MIXED, 1)
        sizes = _sizes(agents, whole)
        # Weights of about 1, so that it starts out near VDN.
        mixed = elu(
            team_sums(values[:, None] * (1 + first).abs(), agents) / sizes.clamp(min=1) + bias
        )
        return (sizes * ((mixed * (1 + second).abs()).mean(1, keepdim=True) + base))[:, 0]


class Critic(nn.Module):
    """[N] each agent's value, from what it knows."""

    def __init__(self, hidden: int, state: int) -> None:
        super().__init__()
        self.head = q_head(hidden, [_SIZE], 1)

    def forward(self, hidden: Tensor, states: np.ndarray, agents: Agents) -> Tensor:
        return self.head(hidden)[:, 0]


class TeamCritic(nn.Module):
    """[B] each team's value."""

    def __init__(self, hidden: int, state: int) -> None:
        super().__init__()
        self.overview, self.head = Overview(hidden, state), nn.Linear(_SIZE, 1)

    def forward(self, hidden: Tensor, states: np.ndarray, agents: Agents) -> Tensor:
        whole, _ = self.overview(hidden, states, agents)
        return (_sizes(agents, whole) * self.head(whole))[:, 0]


VALUE_HEADS = {"qmix": QMix, "critic": Critic, "team_critic": TeamCritic}


def _sizes(agents: Agents, like: Tensor) -> Tensor:
    return index(agents.sizes[:, None], like).to(like.dtype)
