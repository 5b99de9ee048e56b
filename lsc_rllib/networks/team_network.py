"""The one network of a team: weights, election, messages and Q-values."""

from functools import partial
from math import inf
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Agents
from lsc_rllib.networks.architecture import Architecture, Parts
from lsc_rllib.networks.channel import Air, Mail
from lsc_rllib.networks.exchange import AGGREGATORS, Custom, Nodes, Round
from lsc_rllib.networks.features import Features
from lsc_rllib.networks.layers import Encoder, Stack, q_head
from lsc_rllib.networks.offsets import Places
from lsc_rllib.networks.passing import Hierarchy, Hops, Relay, Star
from lsc_rllib.networks.sparse import index
from lsc_rllib.structure.cbrp import Election, elect
from lsc_rllib.structure.chain import Chain
from lsc_rllib.structure.clusters import Clusters
from lsc_rllib.structure.graphs import Graph
from lsc_rllib.structure.neighbours import Neighbourhood

NUM_WEIGHTS = 3
_MOST_PARAMETERS = 50_000_000  # Training keeps six numbers for each.
Wiring = Clusters | Chain | Graph  # Who talks to whom in one step.


class Chooser(Protocol):
    @property
    def rng(self) -> np.random.Generator: ...

    def __call__(self, q: Tensor) -> np.ndarray:
        """From Q-values [N, choices] to choices [N]."""


class Output(NamedTuple):
    """One pass over N agents."""

    action_q: Tensor  # [N, actions]; -inf where a mask forbids the action.
    weight_q: Tensor | None  # [N, 3], if weights are learned.
    weights: np.ndarray  # [N] as chosen for this pass's election, else 0.
    heads: np.ndarray  # [N] bool
    wiring: Wiring | None
    election: Election | None  # If one was held.
    features: Features
    air: Air | None  # If the channel alters messages.


class QNetwork(nn.Module):
    """Action values from an agent's own embedding and what it hears."""

    def __init__(self, arch: Architecture, parts: Parts) -> None:
        super().__init__()
        self.encoder = Encoder(
            parts.get("encoder", arch.encoder), arch.spaces, arch.embedding_size, arch.layer_norm
        )
        self.passing = _passing(arch, parts)
        inputs = arch.embedding_size + (arch.message_size if self.passing else 0)
        self.head = q_head(inputs, arch.hiddens, arch.spaces.actions)
        self._wavelength, self._size = arch.offset_wavelength, arch.message_size

    def forward(
        self, features: Features, positions: np.ndarray, wiring: Wiring | None, air: Air | None
    ) -> Tensor:
        known = self.encoder(features)
        agents = Nodes(known, self.places(positions, known), np.arange(len(known)), air)
        return self.values(agents, wiring)

    def places(self, positions: np.ndarray | Tensor, like: Tensor) -> Places:
        wavelength = self._wavelength
        return Places.of(positions, wavelength, self._size, like) if wavelength else Places()

    def values(self, agents: Nodes, wiring: Wiring | None) -> Tensor:
        if self.passing is None:
            return self.head(agents.states)
        return self.head(torch.cat([agents.states, self.passing(agents, wiring)], 1))

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        for key in [key for key in state if key.startswith(f"{prefix}hierarchy.")]:  # Format 1.
            state[key.replace(".hierarchy.", ".passing.", 1)] = state.pop(key)
        super()._load_from_state_dict(state, prefix, *args)


class TeamNetwork(nn.Module):
    """The Q network and the weight generator, which share no parameter."""

    salt: Tensor  # What fixed weights are drawn from.

    def __init__(self, arch: Architecture, parts: Parts | None = None) -> None:
        super().__init__()
        for part, name in arch.custom.items():
            if part not in (parts or {}):
                raise ValueError(f"it needs its own {part}, {name}. Pass that in as `{part}`")
        self.architecture = arch
        self.parts = parts = {part: (parts or {})[part] for part in arch.custom}
        self.q = QNetwork(arch, parts)
        self.generator = None
        if arch.elects and arch.weights == "learned":
            size = arch.weight_embedding_size
            self.generator = Stack(
                Encoder(parts.get("encoder", arch.encoder), arch.spaces, size, arch.layer_norm),
                q_head(size, arch.weight_hiddens, NUM_WEIGHTS),
            )
        if arch.weights == "fixed":
            self.register_buffer("salt", torch.randint(2**31, (1,)))
        self._factors = arch.spaces.factors()

    def forward(
        self,
        agents: Agents,
        heads: np.ndarray,
        choose: Chooser | None = None,
        like: Output | None = None,
        rng: np.random.Generator | None = None,
        mail: Mail = (),
    ) -> Output:
        """Value a batch of teams.

        Args:
            heads: [N] bool. With `choose`, the last step's heads: weights are chosen and an
                election is held. Without, as in replay, the heads to use.
            like: An earlier pass with the same agents and heads, which has done the groundwork.
                This one loses the same messages.
            rng: Draws the messages that are lost, if the channel loses any.
            mail: What the last step's `air` left on its way.
        """
        arch, wiring = self.architecture, like.wiring if like else None
        features = like.features if like else self.features(agents.views)
        weight_q = self.generator(features) if self.generator else None
        weights, election = np.zeros(len(heads), np.int8), None
        air, channel = None, arch.channel
        if channel.alters_messages:
            seed = like.air.seed if like and like.air else int(rng.integers(2**63)) if rng else 0
            air = Air(channel, agents, seed, mail)
        if wiring is None and arch.topology != "none":
            near = Neighbourhood(agents.positions, agents.rows, arch.cluster_radius)
            if choose and arch.elects:
                weights = self._weights(agents.ids, weight_q, choose).astype(np.int8)
                election = elect(near, weights, heads, air.drops if air and channel.loss else None)
                heads = election.heads
            wiring = self._wire(agents, heads, near)
        action_q = self.masked(self.q(features, agents.positions, wiring, air), agents.views)
        return Output(action_q, weight_q, weights, heads, wiring, election, features, air)

    def masked(self, action_q: Tensor, views: np.ndarray) -> Tensor:
        if not (spaces := self.architecture.spaces).masked:
            return action_q
        return action_q.masked_fill(index(views[:, -spaces.actions :] == 0, action_q), -inf)

    def _weights(self, ids: np.ndarray, weight_q: Tensor | None, choose: Chooser) -> np.ndarray:
        if weight_q is not None:
            return choose(weight_q)
        if self.architecture.weights == "random":
            return choose.rng.integers(NUM_WEIGHTS, size=len(ids))
        if self.architecture.weights == "fixed":  # The same stream gives each id the same draw.
            draws = np.random.default_rng(int(self.salt)).random(ids.max(initial=0) + 1)
            return draws[ids] * NUM_WEIGHTS // 1
        return np.zeros(len(ids))

    def _wire(self, agents: Agents, heads: np.ndarray, near: Neighbourhood) -> Wiring:
        hops, most = self.architecture.hops, self.architecture.channel.max_links
        match self.architecture.topology:
            case "hierarchy":
                return Clusters.around(heads, near, most)
            case "chain":
                return Chain.of(Clusters.around(heads, near), most)
            case "star":
                return Clusters.star(near.rows, most)
            case "complete":
                return Graph.complete(agents, hops, most)
            case "neighbours":
                return Graph.of_neighbours(near, hops, most)
        return Graph.custom(agents, self.parts["topology"], hops, most)

    def features(self, views: np.ndarray) -> Features:
        last: Any = self.q.head[-1]
        return Features(views, self.architecture.spaces, self._factors, last.bias)


def check_size(arch: Architecture, stored: int = 0) -> None:
    """Before any memory is taken. A user's own parts are not counted, nor is what is `stored`."""
    ours: dict[str, Any] = dict.fromkeys(arch.custom.keys() & {"aggregator"}, "sum")
    if "encoder" in arch.custom:
        ours |= {"encoder": "mlp", "spaces": Spaces(shape=(1,), actions=arch.spaces.actions)}
    with torch.device("meta"):
        network = TeamNetwork(arch.model_copy(update=ours | {"custom": {}}))
    if (count := sum(map(Tensor.numel, network.parameters()))) > _MOST_PARAMETERS + stored:
        raise ValueError(
            f"The network would have {count:,} parameters, and at most {_MOST_PARAMETERS:,} are "
            f"allowed. Lower hiddens, embedding_size or message_size, or for large images set "
            f"encoder='conv'. It is for {arch.spaces}."
        )


def _passing(arch: Architecture, parts: Parts) -> nn.Module | None:
    aggregator = AGGREGATORS.get(arch.aggregator) or partial(Custom, parts["aggregator"])
    size = arch.message_size
    make_round = partial(Round, size=size, layer_norm=arch.layer_norm, aggregator=aggregator)
    match arch.topology:
        case "none":
            return None
        case "hierarchy":
            return Hierarchy(arch.embedding_size, size, make_round)
        case "star":
            return Star(arch.embedding_size, size, make_round)
        case "chain":
            return Relay(arch.embedding_size, size, make_round)
    return Hops(arch.embedding_size, size, make_round, arch.hops)
