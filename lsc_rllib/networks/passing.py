"""Message passing over each kind of topology: from embeddings v [N, E] to what is heard [N, M]."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from lsc_rllib.networks.exchange import Nodes, Round
from lsc_rllib.networks.layers import Dense
from lsc_rllib.networks.sparse import index
from lsc_rllib.structure.chain import Chain
from lsc_rllib.structure.clusters import Clusters
from lsc_rllib.structure.graphs import Graph

MakeRound = Callable[[int, int], Round]  # From the sizes of a sender's and a receiver's state.


class Hierarchy(nn.Module):
    """Up, across and down: the paper's Table 1.

    c_j = φ(ρ φ(v_i), v_j)           over the members i of head j
    g_j = φ(ρ φ(c_i, v_i), c_j)      over the other heads i
    heard_j = ρ φ(g_i, c_i, v_i)     over the heads i of agent j
    """

    def __init__(self, embedding: int, message: int, make_round: MakeRound) -> None:
        super().__init__()
        self.up = make_round(embedding, embedding)
        self.cluster_view = Dense(message + embedding, message)
        self.across = make_round(message + embedding, message)
        self.global_view = Dense(2 * message, message)
        self.down = make_round(2 * message + embedding, embedding)

    def forward(self, agents: Nodes, clusters: Clusters) -> Tensor:
        v, *_ = heads = agents.at(clusters.heads)
        c = self.cluster_view(torch.cat([self.up(agents, heads, clusters.up), v], 1))
        others = self.across(heads.knowing(c, v), heads.knowing(c), clusters.across)
        g = self.global_view(torch.cat([others, c], 1))
        return self.down(heads.knowing(g, c, v), agents, clusters.down)


class Star(nn.Module):
    """A hierarchy with one head, and so with no round across."""

    def __init__(self, embedding: int, message: int, make_round: MakeRound) -> None:
        super().__init__()
        self.up = make_round(embedding, embedding)
        self.cluster_view = Dense(message + embedding, message)
        self.down = make_round(message + embedding, embedding)

    def forward(self, agents: Nodes, clusters: Clusters) -> Tensor:
        v, *_ = hubs = agents.at(clusters.heads)
        c = self.cluster_view(torch.cat([self.up(agents, hubs, clusters.up), v], 1))
        return self.down(hubs.knowing(c, v), agents, clusters.down)


class Hops(nn.Module):
    """h = v; then in each hop, h_j = φ(ρ φ(h_i), h_j) over the links into j."""

    def __init__(self, embedding: int, message: int, make_round: MakeRound, hops: int) -> None:
        super().__init__()
        sizes = [embedding] + [message] * (hops - 1)
        self.rounds = nn.ModuleList(make_round(size, size) for size in sizes)
        self.updates = nn.ModuleList(Dense(message + size, message) for size in sizes)

    def forward(self, h: Nodes, graph: Graph) -> Tensor:
        for round, update in zip(self.rounds, self.updates, strict=True):
            h = h.knowing(update(torch.cat([round(h, h, graph.links), h.states], 1)))
        return h.states


class Relay(nn.Module):
    """h = φ(v); then group by group, h_j = tanh(W [ρ φ(h_i), h_j]) over the group's others."""

    def __init__(self, embedding: int, message: int, make_round: MakeRound) -> None:
        super().__init__()
        self.start = Dense(embedding, message)
        self.round = make_round(message, message)
        # Bounded, or the sums would grow with each group along the chain.
        self.update = nn.Sequential(nn.Linear(2 * message, message), nn.Tanh())

    def forward(self, agents: Nodes, chain: Chain) -> Tensor:
        states, *_ = agents = agents.knowing(self.start(agents.states).clone())
        for members, links in chain.waves:
            h = agents.at(members)
            updated = self.update(torch.cat([self.round(h, h, links), h.states], 1))
            states.index_copy_(0, index(members, states), updated)
        return states
