"""Encoders and Q heads."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from lsc_rllib.envs.spaces import Spaces

_FILTERS = 32


def norm(size: int, wanted: bool) -> nn.Module:
    return nn.LayerNorm(size) if wanted else nn.Identity()


def dense(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(inplace=True))


def q_head(inputs: int, hiddens: Sequence[int], outputs: int) -> nn.Sequential:
    sizes = [inputs, *hiddens]
    return nn.Sequential(*(dense(*pair) for pair in pairwise(sizes)), nn.Linear(sizes[-1], outputs))


def encoder(kind: str, spaces: Spaces, size: int, layer_norm: bool) -> nn.Sequential:
    """From [N, width] features to [N, size] embeddings."""
    front = [Convolutions(spaces)] if kind == "conv" else []
    inputs = front[0].width if front else spaces.width
    return nn.Sequential(*front, nn.Linear(inputs, size), norm(size, layer_norm), nn.ReLU())


class Convolutions(nn.Module):
    """The paper's two unpadded 3×3 convolutions, over a view laid back out as an image."""

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        if len(spaces.shape) != 3 or min(spaces.shape[:2]) < 5:
            raise ValueError(f"encoder='conv' needs images of at least 5×5, not {spaces}.")
        self._spaces = spaces
        rows, columns, channels = spaces.shape
        self.width = (rows - 4) * (columns - 4) * _FILTERS
        self.layers = nn.Sequential(
            nn.Conv2d(channels, _FILTERS, 3),
            nn.ReLU(inplace=True),
            nn.Conv2d(_FILTERS, _FILTERS, 3),
            nn.ReLU(inplace=True),
        )

    def forward(self, features: Tensor) -> Tensor:
        n, (rows, columns, channels) = len(features), self._spaces.shape
        if self._spaces.round_view:
            cells = torch.as_tensor(self._spaces.cells, device=features.device)
            square = features.new_zeros(n, rows * columns, channels)
            features = square.index_copy_(1, cells, features.view(n, len(cells), channels))
        # Channels stay last in memory throughout, which is the faster layout.
        images = features.view(n, rows, columns, channels).permute(0, 3, 1, 2)
        return self.layers(images).permute(0, 2, 3, 1).flatten(1)
