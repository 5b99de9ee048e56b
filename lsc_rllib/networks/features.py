"""Views as a network takes them in."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from lsc_rllib.compiled import compiled
from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.networks.normalizers import Normalizer
from lsc_rllib.networks.sparse import index, link_sums, takes_loops
from lsc_rllib.networks.windows import Windows
from lsc_rllib.structure.links import Links

# About where skipping the zeros repays finding them.
_MOST_FILLED, _LEAST_WIDTH = 0.2, 100


class Features:
    """[N, width] views times their factors. Each form is made once, for all who need it."""

    def __init__(
        self,
        views: np.ndarray,
        spaces: Spaces,
        factors: np.ndarray,
        like: Tensor,
        normalizer: Normalizer | None,
    ) -> None:
        """They get the type and device of `like`."""
        self._views, self._spaces, self._factors, self._like = views, spaces, factors, like
        self.normalizer = normalizer

    @cached_property
    def dense(self) -> Tensor:
        features = index(self._views, self._like).to(self._like.dtype, copy=True)
        features.mul_(index(self._factors, features))
        return self.normalizer(features) if self.normalizer else features

    @cached_property
    def images(self) -> tuple[Tensor, Tensor]:
        return split_image(self.dense, self._spaces)

    def windows(self, layers: Sequence[nn.Conv2d]) -> Windows | None:
        """All the encoders that read these features have layers of the same shapes."""
        if "_windows" not in vars(self):
            images = self.images[0].permute(0, 2, 3, 1)
            ours = takes_loops(images) and images.dtype == torch.float32 and len(images)
            self._windows = Windows.of(images, layers) if ours else None
        return self._windows

    @cached_property
    def sparse(self) -> tuple[Links, Tensor] | None:
        """A link from each column that is not 0 to its agent, and its value; None if not faster."""
        views = self._views
        if not self._like.is_cpu or views.shape[1] < _LEAST_WIDTH:
            return None
        if (count := int(np.count_nonzero(views))) > _MOST_FILLED * views.size:
            return None
        factors = self._factors * (self.normalizer.scale.numpy() if self.normalizer else 1)
        columns, agents, values = _filled(views, factors, count)
        return Links(columns, agents, len(views)), torch.from_numpy(values)


class FirstLayer(nn.Linear):
    """Nine tenths of a grid world's view is empty, and this layer is most of the arithmetic."""

    def forward(self, features: Features) -> Tensor:  # type: ignore[override]
        if features.sparse is None:
            return super().forward(features.dense)
        bias: Tensor = self.bias
        if normalizer := features.normalizer:  # Its shift would fill in the zeros.
            bias = bias - self.weight @ (normalizer.shift * normalizer.scale)
        return link_sums(self.weight.T, *features.sparse).add_(bias)

    def settle(self) -> None:
        """Lay the weights out as `forward` reads them. Fused Adam could no longer train them."""
        self.weight.data = self.weight.data.T.contiguous().T


def split_image(features: Tensor, spaces: Spaces) -> tuple[Tensor, Tensor]:
    """[N, width] features as images [N, channels, rows, columns], and the rest [N, others]."""
    n, (rows, columns, channels) = len(features), image_shape(spaces)
    image, rest = features[:, : spaces.main_width], features[:, spaces.main_width :]
    if spaces.round_view:
        cells = index(spaces.cells, features)
        square = features.new_zeros(n, rows * columns, channels)
        image = square.index_copy_(1, cells, image.reshape(n, len(cells), channels))
    # Channels stay last in memory throughout, which is the faster layout.
    return image.reshape(n, rows, columns, channels).permute(0, 3, 1, 2), rest


def image_shape(spaces: Spaces) -> tuple[int, int, int]:
    if len(spaces.shape) not in (2, 3):
        raise ValueError(f"encoder='conv' needs images, not {spaces}. Set encoder='mlp'.")
    rows, columns, channels = (*spaces.shape, 1)[:3]
    return rows, columns, channels - spaces.tiled


@compiled
def _filled(
    views: np.ndarray, factors: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    flat, block = views.ravel(), 8 // views.itemsize
    words = flat[: len(flat) // block * block].view(np.uint64)
    starts, found = np.empty(len(words) + 1, np.int64), np.uint64(0)
    for word in range(len(words)):  # Here and below, a branch would be mispredicted.
        starts[found] = word * block
        found += np.uint64(words[word] != 0)
    starts[found] = len(words) * block

    columns, end = np.empty(count + 1, np.int64), np.uint64(0)
    for start in starts[: found + np.uint64(1)]:
        for place in range(start, min(start + block, len(flat))):
            columns[end] = place
            end += np.uint64(flat[np.uint64(place)] != 0)

    agents, values = np.empty(count, np.int64), np.empty(count, np.float32)
    agent, width = 0, views.shape[1]
    for k in range(count):
        while columns[k] >= (agent + 1) * width:
            agent += 1
        columns[k] -= agent * width
        agents[k], values[k] = agent, views[agent, columns[k]] * factors[columns[k]]
    return columns[:count], agents, values
