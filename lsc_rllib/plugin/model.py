"""The team network as an RLlib model."""

from typing import Any

import torch
from gymnasium import Space
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from torch import Tensor, nn

from lsc_rllib.learning.acting import act
from lsc_rllib.networks.architecture import Architecture, Parts
from lsc_rllib.networks.team_network import Inputs, TeamNetwork, Values


class LSCModel(TorchModelV2, nn.Module):
    """Runs the weight generator, CBRP and the rounds of messages over a batch of teams."""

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
        self, input_dict: dict[str, Any], state: list[Any], seq_lens: None
    ) -> tuple[Any, list[Any]]:
        """`Agents` and their `TeamState` give a `Decision`. A replayed step gives its `Values`."""
        if isinstance(observed := input_dict["obs"], Inputs):
            return self.network.values(observed), []
        decision, after = act(self.network, observed, state[0], **input_dict["explore"])
        return decision, [after]

    def __call__(self, *arguments: Any) -> Any:
        """RLlib's own keeps the output, and with it the graph of gradients, which stops a copy."""
        answer, self._last_output = super().__call__(*arguments), None
        return answer

    def values(self, inputs: Inputs) -> Values:
        return self({"obs": inputs})[0]

    def get_initial_state(self) -> list[Tensor]:
        size = self.network.architecture.remembered
        remembered = [torch.zeros(self._team_size, size)] if size else []
        return [torch.zeros(self._team_size, dtype=torch.bool), *remembered]
