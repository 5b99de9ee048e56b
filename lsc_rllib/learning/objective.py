"""From experience to named losses."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from lsc_rllib.learning.frames import Frames
from lsc_rllib.learning.hyperparameters import Hyperparameters
from lsc_rllib.networks.team_network import Inputs, TeamNetwork, Values


class Model(Protocol):
    """What holds a network and runs it."""

    network: TeamNetwork

    def values(self, inputs: Inputs) -> Values: ...


class TD(NamedTuple):
    """What a temporal-difference loss is made from, for the N living agents of a batch."""

    values: Tensor  # [N, choices] Q(o, ·); -inf where a mask forbids the choice.
    choices: np.ndarray  # [N]
    targets: Tensor  # [N] y, which has no gradient.

    @property
    def chosen(self) -> Tensor:
        """[N] Q(o, choice)."""
        return pick(self.values, self.choices)


Losses = Mapping[str, Callable[[TD], Tensor]]  # `action_loss` and `weight_loss`.


class Objective(Protocol):
    """It keeps experience, and says how much learning that has paid for."""

    hyper: Hyperparameters
    lost: int = 0  # Steps that it held before a restore, until they are sampled again.

    def take(self, frames: Frames, env_steps: int) -> None:
        """With no `env_steps`, they stand in for lost ones and pay for nothing."""

    def batches(self, rng: np.random.Generator) -> Iterator[Any]:
        """Those that are due. Each has `agents`."""

    def losses(
        self, online: Model, target: Model, batch: Any, rng: np.random.Generator
    ) -> dict[str, Tensor]: ...

    def get_state(self, with_experience: bool) -> dict[str, Any]: ...
    def set_state(self, state: Mapping[str, Any]) -> None: ...


def pick(values: Tensor, choices: np.ndarray) -> Tensor:
    index = torch.as_tensor(choices, dtype=torch.int64, device=values.device)
    return values.gather(1, index[:, None])[:, 0]
