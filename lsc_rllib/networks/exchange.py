"""One round of communication: the only way in which one agent's values reach another."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lsc_rllib.networks.channel import ChannelState
from lsc_rllib.networks.layers import dense, norm
from lsc_rllib.networks.rotary import Rotary
from lsc_rllib.networks.sparse import index, link_dots, link_sums
from lsc_rllib.structure.graph import Round
from lsc_rllib.structure.links import AllPairs, Links

# From the sizes of a message and of a receiver's state to a module that is called as `Sum` is.
Aggregator = Callable[[int, int], nn.Module]
_KEY_SIZE = 16


class Nodes(NamedTuple):
    """One end of a round's links."""

    states: Tensor  # [n, H]
    rotary: Rotary
    channel: ChannelState

    def at(self, nodes: np.ndarray) -> Nodes:
        chosen = index(nodes, self.states)
        states = self.states.index_select(0, chosen)
        return Nodes(states, self.rotary.at(chosen), self.channel)

    def knowing(self, *states: Tensor) -> Nodes:
        """The same nodes, with these states side by side."""
        return self._replace(states=torch.cat(states, 1) if len(states) > 1 else states[0])


class Exchange(nn.Module):
    """ρ(φ(x_i)): each sender makes one message, and each receiver aggregates what it gets."""

    def __init__(
        self, sender: int, receiver: int, size: int, layer_norm: bool, aggregator: Aggregator
    ) -> None:
        super().__init__()
        self.message = dense(sender, size)
        self.aggregate = aggregator(size, receiver)
        self.norm = norm(size, layer_norm)

    def forward(self, senders: Nodes, receivers: Nodes, round: Round) -> Tensor:
        channel = senders.channel
        arrived = channel.carry(
            self, channel.encode(self.message(senders.states)), senders.rotary, round
        )
        return self.norm(self.aggregate(*arrived, receivers))


class Sum(nn.Module):
    """From messages [S, M] as they left, what each receiver gets [R, M] in its own frame."""

    def __init__(self, size: int, receiver: int) -> None:
        super().__init__()

    def forward(
        self, messages: Tensor, links: Links | AllPairs, nodes: Nodes | None = None
    ) -> Tensor:
        """With no `nodes`, it stays in the frame that all share."""
        if isinstance(links, AllPairs):
            pooling = Links(np.arange(len(messages)), links.groups, links.num_groups)
            totals = link_sums(messages, pooling).index_select(0, index(links.groups, messages))
            heard = totals - messages
        else:
            heard = link_sums(messages, links)
        return nodes.rotary.reach(heard) if nodes else heard


class Attention(nn.Module):
    """Σ_i softmax_i(query(state_j) · key(message_i) / √16) message_i, or 0 with no link."""

    def __init__(self, size: int, receiver: int) -> None:
        super().__init__()
        self.query = nn.Linear(receiver, _KEY_SIZE)
        self.key = nn.Linear(size, _KEY_SIZE, bias=False)  # The softmax would cancel a bias.

    def forward(self, messages: Tensor, links: Links | AllPairs, nodes: Nodes) -> Tensor:
        queries, rotary = self.query(nodes.states) * _KEY_SIZE**-0.5, nodes.rotary
        if rotary.turns is None:
            keys = self.key(messages)
        else:  # q · K reach(m) = leave(Kᵀ q) · m, which needs no key for each link.
            queries, keys = rotary.leave(queries @ self.key.weight), messages
        if isinstance(links, AllPairs):
            return rotary.reach(_attend_to_all(queries, keys, messages, links))
        return rotary.reach(_attend(queries, keys, messages, links))


class Custom(nn.Module):
    """A user's aggregator, which gets a row for each link and no special cases."""

    def __init__(self, aggregator: Aggregator, size: int, receiver: int) -> None:
        super().__init__()
        self.module = aggregator(size, receiver)

    def forward(self, messages: Tensor, links: Links | AllPairs, nodes: Nodes) -> Tensor:
        senders, receivers, count = links.listed()
        sent, to = messages.index_select(0, index(senders, messages)), index(receivers, messages)
        heard = self.module(nodes.rotary.at(to).reach(sent), to, nodes.states)
        if heard.shape != (expected := (count, messages.shape[1])):
            raise ValueError(f"An aggregator must return shape {expected}, not {[*heard.shape]}.")
        return heard


AGGREGATORS: dict[str, Aggregator] = {"sum": Sum, "attention": Attention}


def _attend(queries: Tensor, keys: Tensor, messages: Tensor, links: Links) -> Tensor:
    scores, receivers = link_dots(keys, queries, links), index(links.receivers, messages)
    best = scores.new_full((links.num_receivers,), -inf)
    best.scatter_reduce_(0, receivers, scores.detach(), "amax")
    shares = (scores - best.index_select(0, receivers)).exp()
    total = torch.zeros_like(best).scatter_add_(0, receivers, shares)
    # Not by `clamp`, which passes no gradient at its bound: one link's total is exactly 1.
    return link_sums(messages, links, shares) / (total + (total == 0))[:, None]


def _attend_to_all(queries: Tensor, keys: Tensor, messages: Tensor, links: AllPairs) -> Tensor:
    """By matrix products, with each group padded to the largest."""
    places, sizes = links.places, np.bincount(links.groups, minlength=links.num_groups)
    side = links.largest()
    slots = Links(np.arange(len(places)), links.groups * side + places, len(sizes) * side)
    queries, keys, padded = (
        link_sums(values, slots).view(len(sizes), side, values.shape[1])
        for values in (queries, keys, messages)
    )
    absent = index((np.arange(side) >= sizes[:, None])[:, None], messages)
    unheard = absent | torch.eye(side, dtype=torch.bool, device=messages.device)
    shares = (queries @ keys.mT).masked_fill_(unheard, -1e30).softmax(2)
    heard = (shares @ padded).flatten(0, 1).index_select(0, index(slots.receivers, messages))
    return heard * index(sizes[links.groups, None] > 1, messages)
