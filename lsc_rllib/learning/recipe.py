"""Every setting that a preset fixes, declared once."""

from itertools import pairwise
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.networks.team_network import Architecture, NetworkOptions, Topology

Fraction = Annotated[float, Field(ge=0, le=1)]
_Points = tuple[tuple[float, float], ...]


def _in_order(points: _Points) -> _Points:
    if any(before[0] >= after[0] for before, after in pairwise(points)):
        raise ValueError("Points must be in order of time")
    return points


# Points (share of `schedule_steps`, value), joined by lines. The last value holds for ever.
Curve = Annotated[
    tuple[tuple[Fraction, Fraction], ...], Field(min_length=1), AfterValidator(_in_order)
]


class Recipe(NetworkOptions):
    """docs/configuration.md describes each setting."""

    lr: PositiveFloat
    gamma: Fraction
    tau: float = Field(gt=0, le=1)
    n_step: PositiveInt
    double_q: bool
    grad_clip: PositiveFloat | None
    train_batch_size: PositiveInt
    replay_ratio: PositiveFloat
    replay_bytes: PositiveInt
    num_steps_sampled_before_learning_starts: NonNegativeInt
    schedule_steps: PositiveInt
    epsilon_curve: Curve
    lr_curve: Curve

    def epsilon_at(self, steps: int) -> float:
        return self._read(self.epsilon_curve, steps)

    def lr_at(self, steps: int) -> float:
        return self.lr * self._read(self.lr_curve, steps)

    def architecture(self, topology: Topology, spaces: Spaces) -> Architecture:
        sizes = self.model_dump(include=set(NetworkOptions.model_fields))
        return Architecture(topology=topology, spaces=spaces, **sizes)

    def _read(self, curve: _Points, steps: int) -> float:
        shares, values = zip(*curve, strict=True)
        return float(np.interp(steps / self.schedule_steps, shares, values))
