"""Running statistics, which are buffers and so travel with the parameters."""

import numpy as np
import torch
from torch import Tensor, nn

from lsc_rllib.networks.sparse import index


class Normalizer(nn.Module):
    """(x - mean) ÷ deviation, for each column."""

    count: Tensor
    moments: Tensor
    extremes: Tensor
    shift: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros(1, dtype=torch.int64))
        self.register_buffer("moments", torch.zeros(2, width))
        self.register_buffer("extremes", torch.zeros(2, width))
        self.register_buffer("shift", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.shift) * self.scale

    def update(self, rows: np.ndarray) -> None:
        values = index(rows.astype(np.float32), self.moments)
        low, high = values.aminmax(dim=0)
        if self.count:
            low, high = low.minimum(self.extremes[0]), high.maximum(self.extremes[1])
        self.count += len(values)
        share, (mean, variance) = len(values) / self.count, self.moments
        new_variance, new_mean = torch.var_mean(values, dim=0, correction=0)
        variance.lerp_(new_variance + (1 - share) * (new_mean - mean) ** 2, share)
        self.shift.copy_(mean.lerp_(new_mean, share))
        self.extremes.copy_(torch.stack([low, high]))
        # A rare value would otherwise come out huge, and a constant one infinite.
        spread = variance.sqrt().maximum((self.extremes[1] - self.extremes[0]) / 4)
        self.scale.copy_(1 / spread.where(spread > 1e-7 * mean.abs(), 1))

    def reward_scale(self, gamma: float) -> float:
        """For one column of rewards: what brings returns to a size of about 1."""
        (mean, variance), largest = self.moments[:, 0].tolist(), self.extremes.abs().max().item()
        size = max(largest / 2, ((variance + mean**2) / max(1 - gamma, 0.01)) ** 0.5)
        return 1 / size if size else 1
