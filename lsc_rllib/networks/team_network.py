"""The one network of a team: a trunk, a head on it, and the weight generator beside them."""

from functools import partial
from math import inf
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from lsc_rllib.envs.world import Agents
from lsc_rllib.networks import memory
from lsc_rllib.networks.architecture import Architecture, Parts
from lsc_rllib.networks.channel import ChannelState, InFlight
from lsc_rllib.networks.exchange import AGGREGATORS, Custom, Exchange, Nodes
from lsc_rllib.networks.features import Features
from lsc_rllib.networks.layers import Encoder, FineDueling, Normal, dueling, q_head
from lsc_rllib.networks.memory import Past
from lsc_rllib.networks.mixers import VALUE_HEADS
from lsc_rllib.networks.normalizers import Normalizer
from lsc_rllib.networks.rotary import Rotary
from lsc_rllib.networks.sparse import index
from lsc_rllib.networks.topologies import TOPOLOGIES
from lsc_rllib.structure.graph import Graph, Layout
from lsc_rllib.structure.links import places_in
from lsc_rllib.structure.neighbours import Neighbourhood

NUM_WEIGHTS = 3


class Inputs(NamedTuple):
    """One step of a batch of teams, wired and ready for a network."""

    agents: Agents
    features: Features
    graph: Graph
    channel: ChannelState
    rotary: Rotary
    past: Past | None = None
    wanted: int | None = None  # The first so many agents. The rest only send them late messages.


class Values(NamedTuple):
    # [N, actions], or [N, parts, choices]; -inf where forbidden. For a Box, as `Normal` gives.
    actions: Tensor
    weights: Tensor | None  # [N, 3], if election weights are learned.
    hidden: Tensor  # [N, width] the trunk's output, which ends with any memory.


class Trunk(nn.Module):
    """Encode, exchange and remember: an agent's embedding, what it has heard, and its memory."""

    def __init__(self, arch: Architecture, parts: Parts) -> None:
        super().__init__()
        own, size = arch.embedding_size, arch.message_size
        self.encoder = Encoder(
            parts.get("encoder", arch.encoder), arch.spaces, own, arch.layer_norm
        )
        self.trail = nn.Linear(size, own, False) if arch.trail else None
        self.last_action = nn.Linear(arch.spaces.actions, own, False) if arch.last_action else None
        aggregator = AGGREGATORS.get(arch.aggregator) or partial(Custom, parts["aggregator"])
        exchange = partial(Exchange, size=size, layer_norm=arch.layer_norm, aggregator=aggregator)
        passing, sizes = TOPOLOGIES[arch.topology].passing, [own] + [size] * (arch.hops - 1)
        self.hops = nn.ModuleList([passing(n, size, exchange) for n in sizes] if passing else [])
        self.width = own + size * bool(passing)
        self.memory = memory.Memory(self.width) if arch.memory else None
        self.width += memory.SIZE * arch.memory
        self._recalled = arch.recalled

    def forward(self, inputs: Inputs) -> Tensor:
        own, rotary, past = self.encoder(inputs.features), inputs.rotary, inputs.past
        if past:
            state, trail, last_action = self._recalled(past.stored)
            own = self.recall(own, rotary, trail, last_action)
        known = self.exchange(Nodes(own, rotary, inputs.channel), inputs.graph)
        if self.memory and past:
            return torch.cat([known, self.memory(known, state, past.previous)], 1)
        return known

    def recall(self, own: Tensor, rotary: Rotary, trail: Any, last_action: Any) -> Tensor:
        """The embedding, with any of these two that the team has."""
        if self.trail:
            own = own + self.trail(rotary.reach(index(trail, own).to(own.dtype).contiguous()))
        if self.last_action:
            own = own + self.last_action(index(last_action, own).to(own.dtype))
        return own

    def exchange(self, agents: Nodes, graph: Graph) -> Tensor:
        """Each hop passes on what the one before has heard."""
        heard, rounds = agents, graph.rounds
        for hop in self.hops:
            heard = heard.knowing(hop(heard, rounds[: len(rounds) // len(self.hops)]))
        return torch.cat([agents.states, heard.states], 1) if self.hops else agents.states


class TeamNetwork(nn.Module):
    """The weight generator shares no parameter with the rest."""

    salt: Tensor  # What fixed election weights are drawn from.

    def __init__(self, arch: Architecture, parts: Parts | None = None) -> None:
        super().__init__()
        for part, name in arch.custom.items():
            if part not in (parts or {}):
                raise ValueError(f"it needs its own {part}, {name}. Pass that in as `{part}`")
        self.architecture = arch
        self.parts = parts = {part: (parts or {})[part] for part in arch.custom}
        self.trunk = Trunk(arch, parts)
        self.head = q_head(self.trunk.width, arch.hiddens, arch.spaces.actions + arch.dueling)
        self._choices = None
        if arch.spaces.continuous:
            self.head.append(Normal(arch.spaces.actions))
        elif arch.spaces.parts:
            self._choices = arch.spaces.choices()
        self.value_head = (
            VALUE_HEADS[arch.value_head](self.trunk.width, arch.state_size)
            if arch.value_head
            else None
        )
        self.observations = Normalizer(arch.spaces.width) if arch.normalize_observations else None
        self.rewards = Normalizer(1) if arch.normalize_rewards else None
        self.generator = None
        if arch.elects and arch.weights == "learned":
            size, last = (
                arch.weight_embedding_size,
                FineDueling if arch.credits_clusters else nn.Linear,
            )
            self.generator = nn.Sequential(
                Encoder(parts.get("encoder", arch.encoder), arch.spaces, size, arch.layer_norm),
                q_head(size, arch.weight_hiddens, NUM_WEIGHTS, last),
            )
        if arch.weights == "fixed":
            self.register_buffer("salt", torch.randint(2**31, (1,)))
        self._factors = arch.spaces.factors()

    def forward(self, inputs: Inputs) -> Values:
        """Without the election weights, which a step needs before it can be wired."""
        hidden = self.trunk(inputs)
        return Values(self.action_values(hidden, inputs.agents.views), None, hidden)

    def values(self, inputs: Inputs) -> Values:
        weights = self.generator(inputs.features) if self.generator else None
        values = self(inputs)._replace(weights=weights)
        if (count := inputs.wanted) is None:
            return values
        return Values._make(None if each is None else each[:count] for each in values)

    def action_values(self, hidden: Tensor, views: np.ndarray) -> Tensor:
        values, spaces = self.head(hidden), self.architecture.spaces
        if self.architecture.dueling:
            values = dueling(values)
        if spaces.masked:
            forbidden = index(views[:, -spaces.actions :] == 0, values)
            if spaces.continuous:  # They are another role's.
                return values.masked_fill(forbidden[:, None], 0)
            values = values.masked_fill(forbidden, -inf)
        if self._choices is None:
            return values
        return pad(values, (0, 1), value=-inf)[:, index(self._choices, values)]

    def features(self, views: np.ndarray) -> Features:
        spaces = self.architecture.spaces
        return Features(views, spaces, self._factors, self._like, self.observations)

    def rotary(self, positions: np.ndarray | Tensor) -> Rotary:
        wavelength, size = self.architecture.offset_wavelength, self.architecture.message_size
        return Rotary.of(positions, wavelength, size, self._like) if wavelength else Rotary()

    @property
    def _like(self) -> Any:
        """A tensor of the network's type, on its device."""
        return self.head[-1].bias

    def neighbourhood(self, agents: Agents) -> Neighbourhood:
        """With no positions, n agents stand in a row, each in range of √n on either side."""
        rows = agents.rows
        if agents.positions.shape[1]:
            return Neighbourhood(agents.positions, rows, self.architecture.radius)
        reach = np.ceil(np.sqrt(agents.sizes))[rows] + 0.5
        return Neighbourhood((places_in(rows) / reach)[:, None], rows, 1)

    def wire(self, agents: Agents, near: Neighbourhood, heads: np.ndarray) -> Graph:
        """The hops share each agent's links."""
        arch, own = self.architecture, [*filter(None, [self.parts.get("topology")])]
        most = arch.channel.max_links and arch.channel.max_links // arch.hops
        limits = most, arch.channel.range, arch.spaces.long_range(agents.views)
        layout = Layout(
            agents, near, heads, *limits, relays=arch.channel.relays and arch.aggregator == "sum"
        )
        return TOPOLOGIES[arch.topology].wire(*own, layout).repeated(arch.hops)

    def channel(
        self,
        agents: Agents,
        rng: np.random.Generator,
        in_flight: InFlight = (),
        earlier: np.ndarray | None = None,
    ) -> ChannelState:
        channel = self.architecture.channel
        seed = int(rng.integers(2**63)) if channel.alters_messages else 0
        return ChannelState(channel, agents, seed, in_flight, earlier)

    def replayed(
        self,
        agents: Agents,
        heads: np.ndarray,
        rng: np.random.Generator,
        earlier: np.ndarray | None = None,
    ) -> Inputs:
        """With the heads that were elected then. `rng` draws anew which messages are lost."""
        graph = self.wire(agents, self.neighbourhood(agents), heads)
        features, channel = self.features(agents.views), self.channel(agents, rng, (), earlier)
        return Inputs(agents, features, graph, channel, self.rotary(agents.positions))
