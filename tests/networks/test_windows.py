import numpy as np
import pytest
import torch
from helpers import network
from torch.testing import assert_close

from lsc_rllib.envs.battle import LARGE_PERCEPTION
from lsc_rllib.envs.spaces import Spaces


@pytest.mark.parametrize(
    ("spaces", "filled", "shares"),
    [
        (LARGE_PERCEPTION.spaces, 0, True),
        (LARGE_PERCEPTION.spaces, 0.02, True),
        (LARGE_PERCEPTION.spaces, 0.9, False),
        (Spaces(shape=(9, 40, 2), actions=3), 0.01, True),  # With a stride along one side.
        (Spaces(shape=(3, 9, 2), actions=3), 0.01, False),  # With padding.
    ],
)
def test_distinct_windows_give_the_values_and_gradients_of_plain_convolutions(
    spaces, filled, shares
):
    net, rng = network(spaces=spaces, encoder="conv"), np.random.default_rng(0)
    size = (20, spaces.width)
    views = (100 * rng.integers(1, 3, size) * (rng.random(size) < filled)).astype(spaces.dtype)
    module, features, found = net.trunk.encoder[0], net.features(views), []
    plain = module.layers(features.images[0]).permute(0, 2, 3, 1).flatten(1)
    for values in (module(features), plain):
        found.append((values, torch.autograd.grad(values.square().mean(), module.parameters())))
    assert bool(vars(features).get("_windows")) == shares
    assert_close(*found, rtol=1e-4, atol=1e-4)


def test_a_hook_on_a_convolution_still_fires():
    net, shapes = network(spaces=LARGE_PERCEPTION.spaces, encoder="conv"), []
    net.trunk.encoder[0].layers[2].register_forward_hook(lambda *call: shapes.append(call[2].shape))
    net.trunk.encoder(net.features(np.zeros((4, 565), np.uint8)))
    assert shapes == [(4, 32, 9, 9)]
