"""Encoders and Q heads."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import ceil, sqrt
from typing import Any

import torch
from torch import Tensor, nn

from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.networks.features import Features, FirstLayer, image_shape

_FILTERS = 32


class _Norm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:  # As in `Stack`, one wrapper fewer.
        return torch.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


def norm(size: int, wanted: bool) -> nn.Module:
    return _Norm(size) if wanted else nn.Identity()


class Stack(nn.Sequential):
    """Our own layers in turn. Calling modules would take as long as a small team's arithmetic."""

    def forward(self, values: Any) -> Tensor:
        for layer in self:
            values = layer.forward(values)
        return values


class Dense(nn.Sequential):
    """A linear layer and a ReLU."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(nn.Linear(inputs, outputs))

    def forward(self, inputs: Tensor) -> Tensor:
        (layer,) = self  # As in `Stack`.
        return layer.forward(inputs).relu_()


def q_head(inputs: int, hiddens: Sequence[int], outputs: int) -> Stack:
    sizes = [inputs, *hiddens]
    return Stack(*(Dense(*pair) for pair in pairwise(sizes)), nn.Linear(sizes[-1], outputs))


class Encoder(Stack):
    """From features to [N, size] embeddings."""

    def __init__(
        self, kind: str | Callable[..., nn.Module], spaces: Spaces, size: int, layer_norm: bool
    ) -> None:
        if callable(kind):
            front = [kind(spaces, size)]
        elif kind == "conv":
            convolutions = Convolutions(spaces)
            front = [convolutions, nn.Linear(convolutions.width, size)]
        else:
            front = [FirstLayer(spaces.width, size)]
        super().__init__(*front, norm(size, layer_norm), nn.ReLU(inplace=not callable(kind)))
        self._custom = callable(kind)

    def forward(self, features: Features) -> Tensor:
        if self._custom:  # A user's module may have hooks.
            return nn.Sequential.forward(self, features.dense)
        return super().forward(features)


class Convolutions(nn.Module):
    """The paper's two unpadded 3×3 convolutions. Large images get strides, tiny ones padding."""

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        *sides, channels = image_shape(spaces)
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

    def forward(self, features: Features) -> Tensor:
        images, rest = features.images
        seen = self.layers(images).permute(0, 2, 3, 1).flatten(1)
        return torch.cat([seen, rest], 1) if rest.shape[1] else seen
