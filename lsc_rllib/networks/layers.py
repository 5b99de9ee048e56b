"""Encoders and Q heads."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import ceil, sqrt
from typing import Any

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


def encoder(
    kind: str | Callable[[Spaces, int], nn.Module], spaces: Spaces, size: int, layer_norm: bool
) -> nn.Sequential:
    """From [N, width] features to [N, size] embeddings."""
    if callable(kind):
        return nn.Sequential(kind(spaces, size), norm(size, layer_norm), nn.ReLU())
    front = [Convolutions(spaces)] if kind == "conv" else []
    inputs = front[0].width if front else spaces.width
    return nn.Sequential(*front, nn.Linear(inputs, size), norm(size, layer_norm), nn.ReLU())


def split_image(features: Tensor, spaces: Spaces) -> tuple[Tensor, Tensor]:
    """[N, width] features as images [N, channels, rows, columns], and the rest [N, others]."""
    n, (rows, columns, channels) = len(features), _image_shape(spaces)
    image, rest = features[:, : spaces.main_width], features[:, spaces.main_width :]
    if spaces.round_view:
        cells = torch.as_tensor(spaces.cells, device=features.device)
        square = features.new_zeros(n, rows * columns, channels)
        image = square.index_copy_(1, cells, image.reshape(n, len(cells), channels))
    # Channels stay last in memory throughout, which is the faster layout.
    return image.reshape(n, rows, columns, channels).permute(0, 3, 1, 2), rest


def _image_shape(spaces: Spaces) -> tuple[int, int, int]:
    if len(spaces.shape) not in (2, 3):
        raise ValueError(f"encoder='conv' needs images, not {spaces}. Set encoder='mlp'.")
    rows, columns, channels = (*spaces.shape, 1)[:3]
    return rows, columns, channels - spaces.tiled


class Convolutions(nn.Module):
    """The paper's two unpadded 3×3 convolutions. Large images get strides, tiny ones padding."""

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        self._spaces = spaces
        *sides, channels = _image_shape(spaces)
        strides = [ceil(sqrt(side / 16)) for side in sides]
        kernels, pads = [max(3, stride + 1) for stride in strides], [int(s < 5) for s in sides]
        shape: Any = kernels, strides, pads
        self.layers = nn.Sequential(
            nn.Conv2d(channels, _FILTERS, *shape),
            nn.ReLU(inplace=True),
            nn.Conv2d(_FILTERS, _FILTERS, *shape),
            nn.ReLU(inplace=True),
        )
        for _ in range(2):
            sides = [(n + 2 * p - k) // s + 1 for n, k, s, p in zip(sides, *shape, strict=True)]
        self.width = sides[0] * sides[1] * _FILTERS + spaces.width - spaces.main_width

    def forward(self, features: Tensor) -> Tensor:
        images, rest = split_image(features, self._spaces)
        seen = self.layers(images).permute(0, 2, 3, 1).flatten(1)
        return torch.cat([seen, rest], 1) if rest.shape[1] else seen
