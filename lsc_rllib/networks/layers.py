"""Encoders and Q heads."""

from collections.abc import Callable, Sequence
from itertools import pairwise, starmap
from math import ceil, sqrt
from typing import Any

import torch
from torch import Tensor, nn

from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.networks.features import Features, FirstLayer, image_shape

_FILTERS = 32


def norm(size: int, wanted: bool) -> nn.Module:
    return nn.LayerNorm(size) if wanted else nn.Identity()


def _is_watched(layer: nn.Module) -> bool:
    return bool(layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks)


class Stack(nn.Sequential):
    """Its ReLUs work in place, which is much faster for large teams, unless a hook would notice."""

    def forward(self, values: Any) -> Tensor:
        watched = False
        for layer in self:
            watched = watched or _is_watched(layer)
            values = values.relu_() if type(layer) is nn.ReLU and not watched else layer(values)
        return values


def dense(inputs: int, outputs: int) -> nn.Sequential:
    return Stack(nn.Linear(inputs, outputs), nn.ReLU())


def q_head(
    inputs: int, hiddens: Sequence[int], outputs: int, last: type[nn.Linear] = nn.Linear
) -> nn.Sequential:
    sizes = [inputs, *hiddens]
    return nn.Sequential(*starmap(dense, pairwise(sizes)), last(sizes[-1], outputs))


def dueling(outputs: Tensor, scale: float = 1) -> Tensor:
    """From a value and advantages (Wang et al., 2016) to action values."""
    return torch.add(outputs[:, :1], outputs[:, 1:] - outputs[:, 1:].mean(1, True), alpha=scale)


class FineDueling(nn.Linear):
    """For advantages so small that a plain layer's every step of learning would drown them."""

    def __init__(self, inputs: int, choices: int) -> None:
        super().__init__(inputs, 1 + choices)

    def forward(self, values: Tensor) -> Tensor:
        return dueling(super().forward(values), 0.03)


class Normal(nn.Module):
    """From [N, k] means to [N, 2, k], with log deviations that all agents share."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.full((size,), -0.5))

    def forward(self, means: Tensor) -> Tensor:
        return torch.stack([means, self.bias.expand_as(means)], 1)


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
        super().__init__(*front, norm(size, layer_norm), nn.ReLU())
        self._custom = callable(kind)

    def forward(self, features: Features) -> Tensor:
        if self._custom:  # A user's module may need its own output.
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
        self._padded = any(pads)
        self.layers = Stack(
            nn.Conv2d(channels, _FILTERS, *shape),
            nn.ReLU(),
            nn.Conv2d(_FILTERS, _FILTERS, *shape),
            nn.ReLU(),
        )
        for _ in range(2):
            sides = [(n + 2 * p - k) // s + 1 for n, k, s, p in zip(sides, *shape, strict=True)]
        self.width = sides[0] * sides[1] * _FILTERS + spaces.width - spaces.main_width

    def forward(self, features: Features) -> Tensor:
        images, rest = features.images
        layers: Any = [*self.layers][::2]
        plain = self._padded or any(map(_is_watched, [self.layers, *self.layers]))
        if not plain and (windows := features.windows(layers)):
            seen = windows.through(layers).view(len(images), -1)
        else:
            seen = self.layers(images).permute(0, 2, 3, 1).flatten(1)
        return torch.cat([seen, rest], 1) if rest.shape[1] else seen
