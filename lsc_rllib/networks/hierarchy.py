"""Messages up, across and down the hierarchy: the paper's Table 1."""

import torch
from torch import Tensor, nn

from lsc_rllib.networks.exchange import exchange
from lsc_rllib.networks.layers import dense, norm
from lsc_rllib.structure.clusters import Clusters
from lsc_rllib.structure.links import AllPairs, Links


class Round(nn.Module):
    """ρ(φ(x_i)): each sender makes one message, and each receiver sums what it gets."""

    def __init__(self, inputs: int, size: int, layer_norm: bool) -> None:
        super().__init__()
        self.message = dense(inputs, size)
        self.norm = norm(size, layer_norm)

    def forward(self, senders: Tensor, links: Links | AllPairs) -> Tensor:
        return self.norm(exchange(self.message(senders), links))


class Hierarchy(nn.Module):
    """From embeddings v [N, E], what each agent hears from its heads [N, M].

    c_j = φ(ρ φ(v_i), v_j)           over the members i of head j
    g_j = φ(ρ φ(c_i, v_i), c_j)      over the other heads i
    heard_j = ρ φ(g_i, c_i, v_i)     over the heads i of agent j
    """

    def __init__(self, embedding: int, message: int, layer_norm: bool) -> None:
        super().__init__()
        self.up = Round(embedding, message, layer_norm)
        self.cluster_view = dense(message + embedding, message)
        self.across = Round(message + embedding, message, layer_norm)
        self.global_view = dense(2 * message, message)
        self.down = Round(2 * message + embedding, message, layer_norm)

    def forward(self, embeddings: Tensor, clusters: Clusters) -> Tensor:
        v = embeddings.index_select(0, torch.as_tensor(clusters.heads, device=embeddings.device))
        c = self.cluster_view(torch.cat([self.up(embeddings, clusters.up), v], 1))
        g = self.global_view(torch.cat([self.across(torch.cat([c, v], 1), clusters.across), c], 1))
        return self.down(torch.cat([g, c, v], 1), clusters.down)
