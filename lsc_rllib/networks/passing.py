"""Message passing over each kind of topology: from embeddings v [N, E] to what is heard [N, M]."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from lsc_rllib.networks.channel import ChannelState
from lsc_rllib.networks.exchange import Exchange, Nodes
from lsc_rllib.networks.layers import dense
from lsc_rllib.networks.rotary import Rotary
from lsc_rllib.networks.sparse import index, link_sums
from lsc_rllib.structure.graph import Round

# From the sizes of a sender's and a receiver's state.
MakeExchange = Callable[[int, int], Exchange]


def relayed(
    key: Hashable, own: Tensor, heads: np.ndarray, rounds: Sequence[Round], channel: ChannelState
) -> Tensor:
    """[K, M] the sum over each head's tree, added up towards the root and passed back down.

    A head that gets nothing back goes by the sum below it.
    """
    sums, deepest = own.clone(), len(rounds) // 2
    for number, round in enumerate(rounds):
        senders, receivers = (index(heads.searchsorted(each), own) for each in round[:2])
        said, level = channel.encode_sum(sums.index_select(0, senders)), number - deepest
        arrived, links = channel.carry((key, "relay", level), said, Rotary(), round)
        heard = link_sums(arrived, links := links.listed())
        if level < 0:
            sums.index_add_(0, receivers, heard)
        else:
            reached = index(np.unique(links.receivers), own)
            sums.index_copy_(0, receivers[reached], heard[reached])
    return sums


class Hierarchy(nn.Module):
    """Up, across and down: the paper's Table 1.

    c_j = φ(ρ φ(v_i), v_j)           over the members i of head j
    g_j = φ(ρ φ(c_i, v_i), c_j)      over the other heads i
    heard_j = ρ φ(g_i, c_i, v_i)     over the heads i of agent j
    """

    def __init__(self, embedding: int, message: int, exchange: MakeExchange) -> None:
        super().__init__()
        self.up = exchange(embedding, embedding)
        self.cluster_view = dense(message + embedding, message)
        self.across = exchange(message + embedding, message)
        self.global_view = dense(2 * message, message)
        self.down = exchange(2 * message + embedding, embedding)

    def forward(self, agents: Nodes, rounds: Sequence[Round]) -> Tensor:
        up, *across, down = rounds
        heads = agents.at(up.receivers)
        v = heads.states
        c = self.cluster_view(torch.cat([self.up(agents, heads, up), v], 1))
        if len(across) == 1:
            others = self.across(heads.knowing(c, v), heads.knowing(c), *across)
        else:
            own = heads.rotary.leave(
                heads.channel.encode(self.across.message(torch.cat([c, v], 1)))
            )
            total = relayed(self, own, up.receivers, across, heads.channel)
            others = self.across.norm(heads.rotary.reach(total - own))
        g = self.global_view(torch.cat([others, c], 1))
        return self.down(heads.knowing(g, c, v), agents, down)


class Sums(nn.Module):
    """A hierarchy that loses nothing: heads add up and pass on, and each takes away its own part.

    So φ(Σ φ(v_i), v_j) is over all the others i, exactly as in `Flat` between all pairs.
    """

    def __init__(self, embedding: int, message: int, exchange: MakeExchange) -> None:
        super().__init__()
        self.round = exchange(embedding, embedding)
        self.update = dense(message + embedding, message)

    def forward(self, agents: Nodes, rounds: Sequence[Round]) -> Tensor:
        up, *across, down = rounds
        channel, add = agents.channel, self.round.aggregate
        own = channel.encode(self.round.message(agents.states))
        cluster = add(*channel.carry((self, 0), own, agents.rotary, up))
        if len(across) == 1:
            total = cluster + add(
                *channel.carry((self, 1), channel.encode_sum(cluster), Rotary(), *across)
            )
        else:
            total = relayed(self, cluster, up.receivers, across, channel)
        team, links = channel.carry((self, 2), channel.encode_sum(total), Rotary(), down)
        reached = add(team.new_ones(team.shape[0], 1), links) > 0
        heard = agents.rotary.reach(add(team, links)) - own * reached
        return self.update(torch.cat([self.round.norm(heard), agents.states], 1))


class Star(nn.Module):
    """A hierarchy with one head, and so with no round across."""

    def __init__(self, embedding: int, message: int, exchange: MakeExchange) -> None:
        super().__init__()
        self.up = exchange(embedding, embedding)
        self.cluster_view = dense(message + embedding, message)
        self.down = exchange(message + embedding, embedding)

    def forward(self, agents: Nodes, rounds: Sequence[Round]) -> Tensor:
        up, down = rounds
        hubs = agents.at(up.receivers)
        c = self.cluster_view(torch.cat([self.up(agents, hubs, up), hubs.states], 1))
        return self.down(hubs.knowing(c, hubs.states), agents, down)


class Flat(nn.Module):
    """φ(ρ φ(v_i), v_j) over the links into j."""

    def __init__(self, embedding: int, message: int, exchange: MakeExchange) -> None:
        super().__init__()
        self.round = exchange(embedding, embedding)
        self.update = dense(message + embedding, message)

    def forward(self, agents: Nodes, rounds: Sequence[Round]) -> Tensor:
        (round,) = rounds
        return self.update(torch.cat([self.round(agents, agents, round), agents.states], 1))


class Relay(nn.Module):
    """h = φ(v); then group by group, h_j = tanh(W [ρ φ(h_i), h_j]) over the group's others."""

    def __init__(self, embedding: int, message: int, exchange: MakeExchange) -> None:
        super().__init__()
        self.start = dense(embedding, message)
        self.round = exchange(message, message)
        # Bounded, or the sums would grow with each group along the chain.
        self.update = nn.Sequential(nn.Linear(2 * message, message), nn.Tanh())

    def forward(self, agents: Nodes, rounds: Sequence[Round]) -> Tensor:
        states = self.start(agents.states).clone()
        for round in rounds:
            h = agents.knowing(states).at(round.senders)
            updated = self.update(torch.cat([self.round(h, h, round), h.states], 1))
            states.index_copy_(0, index(round.senders, states), updated)
        return states
