import numpy as np
import pytest
import reference
import torch
from helpers import network, random_agents
from torch.testing import assert_close

from lsc_rllib.envs.battle import LARGE_PERCEPTION, SMALL_PERCEPTION
from lsc_rllib.envs.world import Agents
from lsc_rllib.learning.exploration import greedy


def act(net, agents):
    return net(agents, np.zeros(len(agents.ids), bool), greedy)


@pytest.mark.parametrize("layer_norm", [True, False])
@pytest.mark.parametrize("sizes", [[1], [20], [12, 0, 1, 30]])
def test_the_batch_equals_a_loop_over_links_in_values_and_gradients(sizes, layer_norm):
    net = network(layer_norm=layer_norm)
    agents = random_agents(np.random.default_rng(0), sizes)
    output = act(net, agents)

    expected = []
    for row in np.flatnonzero(sizes):
        own = agents.rows == row
        features, positions = torch.tensor(agents.views[own]), agents.positions[own]
        weights = net.generator(features).argmax(1).tolist()
        heads = reference.elect(positions, weights, 6, [False] * sizes[row])
        assert output.heads[own].tolist() == heads
        expected.append(reference.action_values(net, features, positions, heads))
    expected = torch.cat(expected)

    assert_close(output.action_q, expected, atol=1e-5, rtol=1e-4)
    parameters = list(net.q.parameters())
    batched, looped = (
        torch.autograd.grad(q.square().mean(), parameters, materialize_grads=True)
        for q in (output.action_q, expected)
    )
    assert_close(batched, looped, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize(("method", "changed"), [("lsc", range(20)), ("idqn", [3])])
def test_an_observation_reaches_the_whole_team_under_lsc_and_never_another_row(method, changed):
    net = network(method)
    agents = random_agents(np.random.default_rng(1), [20, 20], extent=30)
    before = act(net, agents)
    views = agents.views.copy()
    views[3] += 5
    after = net(agents._replace(views=views), before.heads)
    differs = (after.action_q != before.action_q).any(dim=1)
    assert np.flatnonzero(differs).tolist() == list(changed)


def test_stored_heads_are_used_as_they_are():
    net = network()
    agents = Agents.one_row(np.eye(4, dtype=np.float32), np.zeros((4, 2)), np.arange(4))
    for head in range(4):
        heads = np.arange(4) == head
        expected = reference.action_values(net, torch.eye(4), agents.positions, heads)
        assert_close(net(agents, heads).action_q, expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("preset", ["fast", "paper"])
@pytest.mark.parametrize("method", ["lsc", "idqn"])
def test_nobody_alive(method, preset):
    spaces = SMALL_PERCEPTION.spaces
    assert act(network(method, spaces, preset), Agents.nobody(spaces)).action_q.shape == (0, 21)


def test_convolutions_see_the_view_as_an_image():
    spaces = LARGE_PERCEPTION.spaces
    convolutions = network("idqn", spaces, "paper").q.encoder[0]
    views = np.random.default_rng(0).integers(201, size=(3, spaces.width), dtype=np.uint8)
    images = torch.tensor(spaces.decode(views)).permute(0, 3, 1, 2)
    expected = convolutions.layers(images).permute(0, 2, 3, 1).flatten(1)
    assert_close(convolutions(torch.tensor(views) / 200), expected)


def test_the_paper_preset_has_the_layers_of_table_4():
    net = network("lsc", LARGE_PERCEPTION.spaces, "paper")

    def shapes(module):
        return [tuple(p.shape) for p in module.parameters() if p.ndim > 1]

    encoder = [(32, 5, 3, 3), (32, 32, 3, 3), (256, 9 * 9 * 32)]
    assert shapes(net.q.encoder) == encoder
    assert shapes(net.q.head) == [(128, 256 + 64), (64, 128), (13, 64)]
    assert shapes(net.generator) == [*encoder, (128, 256), (64, 128), (3, 64)]


def test_convolutions_refuse_vectors():
    with pytest.raises(ValueError, match="needs images"):
        network(encoder="conv")
