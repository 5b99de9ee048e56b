"""A team as the ONNX pieces that each agent runs by itself; docs/deployment.md lists them.

The network is traced once for one agent, with its inboxes as inputs, and cut where it sends.
"""

import warnings
from importlib.util import find_spec
from logging import getLogger
from math import prod
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn

from lsc_rllib.envs.world import Agents
from lsc_rllib.files import write_new
from lsc_rllib.networks.channel import quantise
from lsc_rllib.networks.exchange import Exchange, Nodes
from lsc_rllib.networks.team_network import TeamNetwork
from lsc_rllib.networks.topologies import TOPOLOGIES
from lsc_rllib.structure.graph import Layout
from lsc_rllib.structure.links import Links
from lsc_rllib.team import Team


def export_onnx(team: Team, out: str | Path) -> list[Path]:
    """Write the pieces and team.json into the folder `out`, and give their paths."""
    if team.network.architecture.topology == "chain":
        raise ValueError("tree has no fixed number of rounds, so it cannot be cut into pieces.")
    if not find_spec("onnxscript"):
        raise ValueError("ONNX is an extra. In a clone, run: pip install '.[onnx]'")
    from onnx.utils import Extractor

    agent = _OneAgent(team.network)
    inputs = agent.inputs(team.origin.dimensions)
    own = ["embedding", "weight_values"] if team.network.generator else ["embedding"]
    sends = {f"send_{name}": [f"{name}_message"] for name in agent.rounds}
    pieces = {"observe": own, **sends, "act": ["action_values"]}
    any_length = [None, None, *[{0: torch.export.Dim.DYNAMIC}] * (len(inputs) - 2)]
    # Torch warns of its own internals, and that torchvision is not installed.
    noisy = getLogger("torch.onnx._internal.exporter._registration")
    with warnings.catch_warnings(action="ignore"), patch.object(noisy, "disabled", True):
        program: Any = torch.onnx.export(
            agent,
            tuple(inputs.values()),
            input_names=[*inputs],
            output_names=[name for names in pieces.values() for name in names],
            dynamic_shapes=(tuple(any_length),),
            dynamo=True,
            verbose=False,
        )

    whole, files = Extractor(program.model_proto), {}
    for piece, outputs in pieces.items():
        known = [name for name in (*inputs, "embedding") if name not in outputs]
        nodes = whole.extract_model(known, outputs).graph.node
        needed = [name for name in known if any(name in node.input for node in nodes)]
        model = whole.extract_model(needed, outputs)
        for node in model.graph.node:
            del node.metadata_props[:]  # Tracebacks, with the exporting machine's paths.
        files[f"{piece}.onnx"] = model.SerializeToString()
    return write_new(Path(out).expanduser(), files | {"team.json": team.header()})


class _OneAgent(nn.Module):
    """Takes every part in every round, and stands in for its own channel."""

    def __init__(self, network: TeamNetwork) -> None:
        super().__init__()
        self.network, self._spaces = network, network.architecture.spaces
        self.rounds = [
            f"hop{hop}" if name == "round" else f"{name}{hop or ''}"
            for hop, passing in enumerate(network.trunk.hops)
            for name, module in passing.named_children()
            if isinstance(module, Exchange)
        ]
        alone = Agents.one_row(np.zeros((1, 0)), np.zeros((1, 1)), np.zeros(1, np.int64))
        shape = network.architecture
        topology = "complete" if shape.topology == "custom" else shape.topology
        layout = Layout(alone, network.neighbourhood(alone), np.ones(1, bool), None)
        self._graph = TOPOLOGIES[topology].wire(layout).repeated(shape.hops)
        if self._spaces.leaves:
            self._size, self._kept = self._spaces.width, np.arange(self._spaces.width)
        else:  # Encoding an observation of indices shows which a view keeps.
            self._size, unscaled = prod(self._spaces.shape), {"scale": None}
            indices = np.arange(self._size).reshape(1, *self._spaces.shape)
            self._kept = self._spaces.model_copy(update=unscaled).encode(indices)[0].astype(int)
        self.training = False

    def inputs(self, dimensions: int) -> dict[str, Tensor]:
        size = self.network.architecture.message_size
        inputs = {
            "observation": torch.zeros(self._size),
            "position": torch.zeros(dimensions).double(),
        }
        for name in self.rounds:
            inputs[f"{name}_messages"] = torch.zeros(3, size)
            inputs[f"{name}_positions"] = torch.zeros(3, dimensions).double()
        return inputs

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        network, (observation, position, *inboxes) = self.network, inputs
        views: Any = observation[self._kept][None] * (self._spaces.scale or 1)
        features = network.features(views)
        features.sparse = None
        embedding, alone = network.trunk.encoder(features)[0], np.zeros(1, np.int64)
        weight_values = [network.generator(features)[0]] if network.generator else []

        radio: Any = _Radio(network, inboxes)
        own = Nodes(embedding[None], network.trunk.rotary(position[None], embedding), alone, radio)
        values = network.head(network.trunk.exchange(own, self._graph))
        action_values = network.masked(values, views)[0]
        return embedding, *weight_values, *radio.sent, action_values


class _Radio:
    """Keeps what the agent sends, and hands it its inboxes in turn."""

    def __init__(self, network: TeamNetwork, inboxes: list[Tensor]) -> None:
        self.sent: list[Tensor] = []
        self._network, self._inboxes = network, iter(inboxes)

    def carry(self, round: Exchange, messages: Tensor, *_: Any) -> tuple[Tensor, Links]:
        self.sent.append(quantise(messages, self._network.architecture.channel.bits)[0])
        inbox, positions = next(self._inboxes), next(self._inboxes)
        senders: Any = torch.arange(inbox.shape[0])
        arrived = self._network.trunk.rotary(positions, inbox).leave(inbox)
        return arrived, Links(senders, senders * 0, 1)
