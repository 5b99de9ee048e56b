"""Message passing over each kind of topology: from embeddings v [N, E] to what is heard [N, M]."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from lsc_rllib.networks.exchange import Round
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

    def forward(self, embeddings: Tensor, clusters: Clusters) -> Tensor:
        v = embeddings.index_select(0, index(clusters.heads, embeddings))
        c = self.cluster_view(torch.cat([self.up(embeddings, v, clusters.up), v], 1))
        others = self.across(torch.cat([c, v], 1), c, clusters.across)
        g = self.global_view(torch.cat([others, c], 1))
        return self.down(torch.cat([g, c, v], 1), embeddings, clusters.down)


class Star(nn.Module):
    """A hierarchy with one head, and so with no round across."""

    def __init__(self, embedding: int, message: int, make_round: MakeRound) -> None:
        super().__init__()
        self.up = make_round(embedding, embedding)
        self.cluster_view = Dense(message + embedding, message)
        self.down = make_round(message + embedding, embedding)

    def forward(self, embeddings: Tensor, clusters: Clusters) -> Tensor:
        v = embeddings.index_select(0, index(clusters.heads, embeddings))
        c = self.cluster_view(torch.cat([self.up(embeddings, v, clusters.up), v], 1))
        return self.down(torch.cat([c, v], 1), embeddings, clusters.down)


class Hops(nn.Module):
    """h = v; then in each hop, h_j = φ(ρ φ(h_i), h_j) over the links into j."""

    def __init__(self, embedding: int, message: int, make_round: MakeRound, hops: int) -> None:
        super().__init__()
        sizes = [embedding] + [message] * (hops - 1)
        self.rounds = nn.ModuleList(make_round(size, size) for size in sizes)
        self.updates = nn.ModuleList(Dense(message + size, message) for size in sizes)

    def forward(self, h: Tensor, graph: Graph) -> Tensor:
        for round, update in zip(self.rounds, self.updates, strict=True):
            h = update(torch.cat([round(h, h, graph.links), h], 1))
        return h


class Relay(nn.Module):
    """h = φ(v); then group by group, h_j = tanh(W [ρ φ(h_i), h_j]) over the group's others."""

    def __init__(self, embedding: int, message: int, make_round: MakeRound) -> None:
        super().__init__()
        self.start = Dense(embedding, message)
        self.round = make_round(message, message)
        # Bounded, or the sums would grow with each group along the chain.
        self.update = nn.Sequential(nn.Linear(2 * message, message), nn.Tanh())

    def forward(self, embeddings: Tensor, chain: Chain) -> Tensor:
        states = self.start(embeddings).clone()
        for agents, links in chain.waves:
            members = index(agents, states)
            h = states.index_select(0, members)
            states.index_copy_(0, members, self.update(torch.cat([self.round(h, h, links), h], 1)))
        return states
