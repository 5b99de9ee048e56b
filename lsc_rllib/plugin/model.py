"""The team network as an RLlib model."""

from typing import Any

import numpy as np
import torch
from gymnasium import Space
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from torch import Tensor, nn

from lsc_rllib.envs.world import Agents
from lsc_rllib.networks.architecture import Architecture, Parts
from lsc_rllib.networks.team_network import Chooser, Output, TeamNetwork


class LSCModel(TorchModelV2, nn.Module):
    """Runs the weight generator, CBRP and the three message steps over a batch of teams.

    Its observation is a packed `Agents`, its state is their heads, and its output an `Output`.
    """

    def __init__(
        self,
        obs_space: Any,
        action_space: Space,
        num_outputs: int,
        model_config: dict[str, Any],
        name: str,
        architecture: dict[str, Any],
        parts: Parts | None = None,
        **role: Any,
    ) -> None:
        nn.Module.__init__(self)
        TorchModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
        self._team_size = obs_space["alive"].n
        self.network = TeamNetwork(Architecture.parse(architecture), parts)

    def forward(
        self, input_dict: dict[str, Any], state: list[np.ndarray], seq_lens: None
    ) -> tuple[Output, list[np.ndarray]]:
        output = self.network(
            input_dict["obs"], state[0], input_dict["choose"], **input_dict["how"]
        )
        return output, [output.heads]

    def get_initial_state(self) -> list[Tensor]:
        return [torch.zeros(self._team_size, dtype=torch.bool)]

    def run(
        self, agents: Agents, heads: np.ndarray, choose: Chooser | None = None, **how: Any
    ) -> Output:
        """`TeamNetwork`'s call, by way of RLlib's."""
        output, _ = self({"obs": agents, "choose": choose, "how": how}, [heads])
        self._last_output = None  # RLlib's copy would keep the graph alive and stop a deepcopy.
        return output
