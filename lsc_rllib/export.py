"""A team as the ONNX pieces that each agent runs by itself; docs/deployment.md lists them.

The network is traced once for one agent, with its inboxes as inputs, and cut where it sends.
"""

import os
import sys
import warnings
from importlib import import_module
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
from lsc_rllib.networks.channel import ChannelState
from lsc_rllib.networks.exchange import Nodes
from lsc_rllib.networks.memory import SIZE, extended
from lsc_rllib.networks.rotary import Rotary
from lsc_rllib.networks.team_network import TeamNetwork
from lsc_rllib.networks.topologies import TOPOLOGIES
from lsc_rllib.structure.graph import Layout
from lsc_rllib.structure.links import Links
from lsc_rllib.team import Team

_THREE = ("up", "across", "down")


def export_onnx(team: Team, out: str | Path) -> list[Path]:
    """Write the pieces and team.json into the folder `out`, and give their paths."""
    if team.network.architecture.topology == "chain":
        raise ValueError("tree has no fixed number of rounds, so it cannot be cut into pieces.")
    if not find_spec("onnxscript"):
        raise ValueError("ONNX is an extra. In a clone, run: pip install '.[onnx]'")
    from onnx.utils import Extractor

    _import_triton()
    agent = _OneAgent(team.network)
    inputs = agent.inputs(team.origin.dimensions)
    own = ["embedding", "weight_values"] if team.network.generator else ["embedding"]
    sends = {f"send_{name}": [f"{name}_message"] for name in agent.rounds}
    arch = team.network.architecture
    remembered = ["next_memory"] * arch.memory + ["next_trail"] * arch.trail
    pieces = {"observe": own, **sends, "act": ["action_values", *remembered]}
    any_length = [
        {0: torch.export.Dim.DYNAMIC} if each.ndim > 1 else None for each in inputs.values()
    ]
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


def _import_triton() -> None:
    """Torch's exporter would, and it would crash on Mesa's LLVM if anything has been rendered."""
    if sys.platform == "linux" and find_spec("triton"):
        sys.setdlopenflags((flags := sys.getdlopenflags()) | os.RTLD_DEEPBIND)
        try:
            import_module("triton")
        finally:
            sys.setdlopenflags(flags)


class _OneAgent(nn.Module):
    """Takes every part in every round, and stands in for its own channel."""

    def __init__(self, network: TeamNetwork) -> None:
        super().__init__()
        self.network, self._spaces = network, network.architecture.spaces
        arch = network.architecture
        names = {"hierarchy": _THREE, "sums": _THREE, "star": ("up", "down"), "none": ()}
        self.rounds = [
            f"{name}{hop if hop or name == 'hop' else ''}"
            for hop in range(arch.hops)
            for name in names.get(arch.topology, ["hop"])
        ]
        self._alone = alone = Agents.one_row(
            np.zeros((1, 0)), np.zeros((1, 1)), np.zeros(1, np.int64)
        )
        topology = "complete" if arch.topology == "custom" else arch.topology
        layout = Layout(alone, network.neighbourhood(alone), np.ones(1, bool), None)
        self._graph = TOPOLOGIES[topology].wire(layout).repeated(arch.hops)
        if self._spaces.leaves or self._spaces.roles:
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
            "memory": torch.zeros(SIZE),
            "trail": torch.zeros(size),
            "last_action": torch.zeros(self._spaces.actions),
        }
        for name in self.rounds:
            inputs[f"{name}_messages"] = torch.zeros(3, size)
            inputs[f"{name}_positions"] = torch.zeros(3, dimensions).double()
        return inputs

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        network, (observation, position, memory, trail, last_action, *inboxes) = (
            self.network,
            inputs,
        )
        views: Any = observation[self._kept][None] * (self._spaces.scale or 1)
        features = network.features(views)
        features.sparse = None
        here = network.rotary(position[None])
        seen = network.trunk.encoder(features)
        embedding = network.trunk.recall(seen, here, trail[None], last_action[None])[0]
        weight_values = [network.generator(features)[0]] if network.generator else []

        radio = _Radio(network, self._alone, inboxes)
        own = Nodes(embedding[None], here, radio)
        hidden, remembered = network.trunk.exchange(own, self._graph), []
        if network.trunk.memory:
            remembered = [network.trunk.memory.cell(hidden, memory[None])[0]]
            hidden = torch.cat([hidden, remembered[0][None]], 1)
        if network.trunk.trail:
            remembered.append(extended(trail[None], here)[0])
        action_values = network.action_values(hidden, views)[0]
        return embedding, *weight_values, *radio.sent, action_values, *remembered


class _Radio(ChannelState):
    """Keeps what the agent sends, and hands it its inboxes in turn."""

    def __init__(self, network: TeamNetwork, agents: Agents, inboxes: list[Tensor]) -> None:
        super().__init__(network.architecture.channel, agents, 0)
        self._network, self._inboxes = network, iter(inboxes)

    def carry(self, key: Any, messages: Tensor, rotary: Rotary, round: Any) -> tuple[Tensor, Links]:
        self.sent.append(messages[0])
        inbox, positions = next(self._inboxes), next(self._inboxes)
        if rotary.turns is not None:
            inbox = self._network.rotary(positions).leave(inbox)
        senders: Any = torch.arange(inbox.shape[0])
        return inbox, Links(senders, senders * 0, 1)
