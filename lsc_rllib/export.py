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

from lsc_rllib.files import write_new
from lsc_rllib.networks.channel import quantise
from lsc_rllib.networks.exchange import Nodes, Round
from lsc_rllib.networks.team_network import TeamNetwork
from lsc_rllib.structure.clusters import Clusters
from lsc_rllib.structure.graphs import Graph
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
    """Takes every part in every round, and stands in for its own `Air`."""

    def __init__(self, network: TeamNetwork) -> None:
        super().__init__()
        self.network, self._spaces = network, network.architecture.spaces
        rounds = (name for name, module in network.named_modules() if isinstance(module, Round))
        self.rounds = [name.removeprefix("q.passing.").replace("rounds.", "hop") for name in rounds]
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
        embedding, alone = network.q.encoder(features)[0], np.zeros(1, np.int64)
        weight_values = [network.generator(features)[0]] if network.generator else []

        radio: Any = _Radio(network, inboxes)
        clusters = Clusters.star(alone)
        wiring = clusters if network.architecture.has_heads else Graph(clusters.up, 1, 1)
        own = Nodes(embedding[None], network.q.places(position[None], embedding), alone, radio)
        action_values = network.masked(network.q.values(own, wiring), views)[0]
        return embedding, *weight_values, *radio.sent, action_values


class _Radio:
    """Keeps what the agent sends, and hands it its inboxes in turn."""

    def __init__(self, network: TeamNetwork, inboxes: list[Tensor]) -> None:
        self.sent: list[Tensor] = []
        self._network, self._inboxes = network, iter(inboxes)

    def carry(self, round: Round, messages: Tensor, *_: Any) -> tuple[Tensor, Links]:
        self.sent.append(quantise(messages, self._network.architecture.channel.bits)[0])
        inbox, positions = next(self._inboxes), next(self._inboxes)
        senders: Any = torch.arange(inbox.shape[0])
        arrived = self._network.q.places(positions, inbox).leave(inbox)
        return arrived, Links(senders, senders * 0, 1)
