"""A network's shapes without its numbers, which takes no memory."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.networks.architecture import Architecture
from lsc_rllib.networks.team_network import TeamNetwork

_MOST_PARAMETERS = 50_000_000  # Training keeps six numbers for each.


class _Undrawn(TorchFunctionMode):
    """Even to pretend to draw weights, torch takes half a second to import SymPy."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        draws = func in (nn.init.uniform_, nn.init.kaiming_uniform_)
        return kwargs["tensor"] if draws else func(*args, **kwargs or {})


def outline(arch: Architecture) -> TeamNetwork:
    with torch.device("meta"), _Undrawn():
        return TeamNetwork(arch)


def check_size(arch: Architecture, stored: int = 0) -> None:
    """Before any memory is taken. A user's own parts are not counted, nor is what is `stored`."""
    ours: dict[str, Any] = dict.fromkeys(arch.custom.keys() & {"aggregator"}, "sum")
    if "encoder" in arch.custom:
        ours |= {"encoder": "mlp", "spaces": Spaces(shape=(1,), actions=arch.spaces.actions)}
    network = outline(arch.model_copy(update=ours | {"custom": {}}))
    if (count := sum(map(Tensor.numel, network.parameters()))) > _MOST_PARAMETERS + stored:
        raise ValueError(
            f"The network would have {count:,} parameters, and at most {_MOST_PARAMETERS:,} are "
            f"allowed. Lower hiddens, embedding_size or message_size, or for large images set "
            f"encoder='conv'. It is for {arch.spaces}."
        )
