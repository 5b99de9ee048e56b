"""The one network of a team: weights, election, messages and Q-values."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Agents
from lsc_rllib.networks.hierarchy import Hierarchy
from lsc_rllib.networks.layers import encoder, q_head
from lsc_rllib.options import Options
from lsc_rllib.structure.cbrp import elect
from lsc_rllib.structure.clusters import Clusters
from lsc_rllib.structure.neighbours import Neighbourhood

NUM_WEIGHTS = 3
Topology = Literal["none", "hierarchy"]
Chooser = Callable[[Tensor], np.ndarray]  # From Q-values [N, choices] to choices [N].


class NetworkOptions(Options):
    """The part of an architecture that users set; docs/configuration.md describes each."""

    cluster_radius: float = Field(gt=0, le=1e9)
    encoder: Literal["mlp", "conv"]
    layer_norm: bool
    embedding_size: PositiveInt
    message_size: PositiveInt
    hiddens: tuple[PositiveInt, ...]
    weight_embedding_size: PositiveInt
    weight_hiddens: tuple[PositiveInt, ...]


class Architecture(NetworkOptions):
    """All that it takes to rebuild a network."""

    topology: Topology
    spaces: Spaces

    def check_same_network(self, saved: Mapping[str, Any]) -> None:
        """Refuse the weights of another architecture. They fit any `cluster_radius`."""
        for key, value in self.parse(saved):
            if key != "cluster_radius" and value != getattr(self, key):
                raise ValueError(
                    f"The saved network has {key}={value}, but this one has {getattr(self, key)}."
                )


class Output(NamedTuple):
    """One pass over N agents. Without a hierarchy there are no weights to value and no heads."""

    action_q: Tensor  # [N, actions]
    weight_q: Tensor | None  # [N, 3]
    weights: np.ndarray  # [N] as chosen for this pass's election, else 0.
    heads: np.ndarray  # [N] bool
    clusters: Clusters | None


class QNetwork(nn.Module):
    """Action values from an agent's own embedding and what it hears."""

    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        size, talks = arch.embedding_size, arch.topology == "hierarchy"
        self.encoder = encoder(arch.encoder, arch.spaces, size, arch.layer_norm)
        self.hierarchy = Hierarchy(size, arch.message_size, arch.layer_norm) if talks else None
        self.head = q_head(size + talks * arch.message_size, arch.hiddens, arch.spaces.actions)

    def forward(self, features: Tensor, clusters: Clusters | None) -> Tensor:
        known = self.encoder(features)
        if self.hierarchy is not None:
            known = torch.cat([known, self.hierarchy(known, clusters)], 1)
        return self.head(known)


class TeamNetwork(nn.Module):
    """The Q network and the weight generator, which share no parameter."""

    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        self.architecture = arch
        self.q = QNetwork(arch)
        self.generator = None
        if arch.topology == "hierarchy":
            self.generator = nn.Sequential(
                encoder(arch.encoder, arch.spaces, arch.weight_embedding_size, arch.layer_norm),
                q_head(arch.weight_embedding_size, arch.weight_hiddens, NUM_WEIGHTS),
            )

    def forward(
        self,
        agents: Agents,
        heads: np.ndarray,
        choose: Chooser | None = None,
        clusters: Clusters | None = None,
    ) -> Output:
        """Value a batch of teams.

        Args:
            heads: [N] bool. With `choose`, the last step's heads: weights are chosen and an
                election is held. Without, as in replay, the heads to use.
            clusters: Those of an earlier pass with the same agents and heads, to save the search.
        """
        features = self._features(agents.views)
        weights, weight_q = np.zeros(len(heads), np.int8), None
        if self.generator is not None:
            weight_q = self.generator(features)
            if clusters is None:
                radius = self.architecture.cluster_radius
                near = Neighbourhood(agents.positions, agents.rows, radius)
                if choose:
                    weights = choose(weight_q).astype(np.int8)
                    heads = elect(near, weights, heads)
                clusters = Clusters.around(heads, near)
        return Output(self.q(features, clusters), weight_q, weights, heads, clusters)

    def _features(self, views: np.ndarray) -> Tensor:
        features = torch.as_tensor(views, device=next(self.parameters()).device).float()
        scale = self.architecture.spaces.scale
        return features.mul_(1 / scale) if scale else features
