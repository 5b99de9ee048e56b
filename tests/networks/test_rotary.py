import numpy as np
import pytest
import torch
from helpers import FORMS, network, random_agents, replayed
from torch import nn
from torch.testing import assert_close

from lsc_rllib.networks.rotary import Rotary, frequencies


class Largest(nn.Module):
    """Not linear, so it cannot be turned after the fact."""

    def __init__(self, size, state):
        super().__init__()

    def forward(self, messages, receivers, states):
        out = messages.new_zeros(len(states), messages.shape[1])
        return out.scatter_reduce(0, receivers[:, None].expand_as(messages), messages, "amax")


@pytest.mark.parametrize("dimensions", [1, 2, 3])
@pytest.mark.parametrize(
    ("method", "settings"),
    [*((method, {}) for method in FORMS if method != "idqn"), ("fc", {"aggregator": Largest})],
)
def test_messages_tell_offsets_and_never_where_the_origin_is(method, settings, dimensions):
    net, rng = network(method, offset_wavelength=12, **settings), np.random.default_rng(0)
    agents, positions = random_agents(rng, [12]), rng.uniform(0, 8, (12, dimensions))
    here, far_away, mirrored = (
        replayed(net, agents._replace(positions=places), np.arange(12) < 2)
        for places in (positions, positions + 5e6, -positions)
    )
    assert_close(here, far_away)
    assert not torch.allclose(here, mirrored, atol=1e-3)


def test_waves_run_from_the_wavelength_to_ten_times_it_in_every_direction():
    waves = frequencies(12, 32, 3)
    lengths = 1 / np.linalg.norm(waves, axis=0)
    assert lengths[[0, -1]] == pytest.approx([12, 120])
    assert np.linalg.norm(waves * lengths, -2) > 2.5  # 3.3 if perfectly even.


@pytest.mark.parametrize(
    ("size", "dimensions", "cause"), [(64, 0, "need the agents' positions"), (7, 2, "even")]
)
def test_what_offsets_need_is_asked_only_of_methods_that_send(size, dimensions, cause):
    settings = {"offset_wavelength": 12, "message_size": size}
    network("idqn", **settings).architecture.check_world(dimensions, 8)
    with pytest.raises(ValueError, match=cause):
        network("fc", **settings).architecture.check_world(dimensions, 8)


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_turns_are_those_of_the_exponential(dimensions):
    positions = np.random.default_rng(0).uniform(-1e4, 1e4, (500, dimensions))
    exact = torch.tensor(np.exp(2j * np.pi * positions @ frequencies(3, 7, dimensions)))
    for like in (torch.zeros(1), torch.zeros(1).double()):
        assert (Rotary.of(positions, 3, 14, like).turns - exact).abs().max() < 5e-7
