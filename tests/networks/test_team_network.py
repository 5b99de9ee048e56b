import numpy as np
import pytest
import reference
import torch
from helpers import acted, network, random_agents, replayed
from torch.testing import assert_close

from lsc_rllib.catalog.methods import METHODS
from lsc_rllib.envs.battle import LARGE_PERCEPTION, SMALL_PERCEPTION
from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Agents


def in_a_line(xs):
    views = np.random.default_rng(0).normal(size=(len(xs), 4)).astype(np.float32)
    return Agents.one_row(views, np.array([(x, 0) for x in xs]), np.arange(len(xs)))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("sizes", "settings"),
    [
        ([1], {}),
        ([20], {"layer_norm": False}),
        ([12, 0, 1, 30], {}),
        ([9, 0, 1, 20], {"offset_wavelength": 12}),
    ],
)
def test_the_batch_equals_a_loop_over_links_in_values_gradients_and_load(method, sizes, settings):
    net = network(method, **settings).double()
    agents = random_agents(np.random.default_rng(0), sizes)
    output = acted(net, agents)

    expected, load = [], []
    for row in np.flatnonzero(sizes):
        own = agents.rows == row
        views, positions = agents.views[own], agents.positions[own]
        heads = output.heads[own].tolist()
        if output.election:
            weights = output.weights[own]
            if net.generator:
                weights = net.generator(net.features(views)).argmax(1)
            assert heads == reference.elect(positions, weights.tolist(), 6, [False] * sizes[row])
        q, sent = reference.action_values(method, net, views, positions, heads)
        expected.append(q)
        load += np.bincount([sender for sender, _ in sent], minlength=sizes[row]).tolist()
    expected = torch.cat(expected)

    assert_close(output.q, expected)
    assert output.load.tolist() == load
    parameters = [*net.trunk.parameters(), *net.head.parameters()]
    batched, looped = (
        torch.autograd.grad(q.square().mean(), parameters, materialize_grads=True)
        for q in (output.q, expected)
    )
    assert_close(batched, looped)


@pytest.mark.parametrize(
    ("methods", "reached"),
    [
        (["idqn"], [4]),
        (["nbor"], [3, 4, 5]),
        (["dgn"], [2, 3, 4, 5, 6]),
        (["tree"], [3, 4, 5, 6, 7]),  # Groups 01, 123, 345, 567 in that order, and 8 alone.
        (["lsc", "lsc-att", "lsc-fix", "lsc-rand", "star", "fc", "tarmac"], range(9)),
    ],
)
def test_whom_the_middle_of_a_line_reaches_and_never_another_team(methods, reached):
    agents = Agents.join([in_a_line([0, 4, 8, 12, 16, 20, 24, 28, 99])] * 2)
    views, heads = agents.views.copy(), np.arange(18) % 9 % 2 == 0
    views[4] += 5
    for net in map(network, methods):
        before, after = (
            replayed(net, each, heads) for each in (agents, agents._replace(views=views))
        )
        assert np.flatnonzero((after != before).any(dim=1)).tolist() == list(reached)


@pytest.mark.parametrize(
    ("method", "messages", "max_load", "rounds"),
    [
        # n agents, in k far-apart groups of b.
        ("fc", lambda n, k, b: n * (n - 1), lambda n, k, b: n - 1, lambda k: 1),
        ("tarmac", lambda n, k, b: n * (n - 1), lambda n, k, b: n - 1, lambda k: 1),
        ("star", lambda n, k, b: 2 * (n - 1), lambda n, k, b: n - 1, lambda k: 2),
        ("nbor", lambda n, k, b: k * b * (b - 1), lambda n, k, b: b - 1, lambda k: 1),
        ("dgn", lambda n, k, b: 2 * k * b * (b - 1), lambda n, k, b: 2 * (b - 1), lambda k: 2),
        ("tree", lambda n, k, b: k * b * (b - 1), lambda n, k, b: b - 1, lambda k: k),
        (
            "lsc",
            lambda n, k, b: 2 * k * (b - 1) + k * (k - 1),
            lambda n, k, b: b - 1 + k - 1,
            lambda k: 2 + (k > 1),
        ),
    ],
)
@pytest.mark.parametrize(("k", "b"), [(1, 16), (4, 4), (4, 16), (16, 4)])
def test_counts_grow_as_in_table_2(method, messages, max_load, rounds, k, b):
    output = acted(network(method), in_a_line(np.arange(k * b) // b * 100))
    load = output.load
    assert (load.sum(), load.max()) == (messages(k * b, k, b), max_load(k * b, k, b))
    assert output.graph.depth.tolist() == [rounds(k)]


def test_fixed_weights_go_with_the_agent_and_random_ones_with_the_step():
    agents, rng = in_a_line(range(300)), np.random.default_rng(0)
    fewer = Agents.one_row(agents.views[7:90], agents.positions[7:90], agents.ids[7:90])
    for method, same in (("lsc-fix", True), ("lsc-rand", False)):
        net = network(method)
        first, second = (acted(net, each, rng=rng).weights for each in (agents, fewer))
        assert np.array_equal(first[7:90], second) == same
        assert np.bincount(first) == pytest.approx([100] * 3, abs=25)


def test_an_agent_at_exactly_the_radius_is_no_neighbour():
    assert acted(network("nbor"), in_a_line([0, 6, 11.999])).load.tolist() == [0, 1, 1]


def test_attention_among_all_refuses_a_team_past_its_limit():
    with pytest.raises(ValueError, match="at most 4096, not 5000"):
        network("tarmac").architecture.check_world(2, 5000)


def test_stored_heads_are_used_as_they_are():
    net = network()
    agents = Agents.one_row(np.eye(4, dtype=np.float32), np.zeros((4, 2)), np.arange(4))
    for head in range(4):
        heads = np.arange(4) == head
        expected, _ = reference.action_values("lsc", net, torch.eye(4), agents.positions, heads)
        assert_close(replayed(net, agents, heads), expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("preset", ["fast", "paper"])
@pytest.mark.parametrize("method", METHODS)
def test_nobody_alive(method, preset):
    spaces = SMALL_PERCEPTION.spaces
    net = network(method, spaces, preset, offset_wavelength=12)
    assert acted(net, Agents.nobody(spaces)).q.shape == (0, 21)


def test_convolutions_see_the_view_as_an_image():
    spaces = LARGE_PERCEPTION.spaces
    net = network("idqn", spaces, "paper")
    convolutions = net.trunk.encoder[0]
    views = np.random.default_rng(0).integers(201, size=(3, spaces.width), dtype=np.uint8)
    images = torch.tensor(spaces.decode(views)).permute(0, 3, 1, 2)
    expected = convolutions.layers(images).permute(0, 2, 3, 1).flatten(1)
    assert_close(convolutions(net.features(views)), expected)


def test_the_paper_preset_has_the_layers_of_table_4():
    net = network("lsc", LARGE_PERCEPTION.spaces, "paper")

    def shapes(module):
        return [tuple(p.shape) for p in module.parameters() if p.ndim > 1]

    encoder = [(32, 5, 3, 3), (32, 32, 3, 3), (256, 9 * 9 * 32)]
    assert shapes(net.trunk.encoder) == encoder
    assert shapes(net.head) == [(128, 256 + 64), (64, 128), (13, 64)]
    assert shapes(net.generator) == [*encoder, (128, 256), (64, 128), (3, 64)]


def test_convolutions_refuse_vectors():
    with pytest.raises(ValueError, match="needs images"):
        network(encoder="conv")


@pytest.mark.parametrize("method", METHODS)
def test_hooks_fire_on_every_layer_and_see_its_own_output(method):
    net, fired = network(method), set()
    layers = {
        m for m in net.modules() if not [*m.children()] and not isinstance(m, torch.nn.ModuleList)
    }
    for layer in layers:
        layer.register_forward_hook(lambda layer, _, output: fired.add((layer, output)))
    acted(net, random_agents(np.random.default_rng(0), [20]))
    assert {layer for layer, _ in fired} == layers
    assert all(out.min() < 0 for layer, out in fired if isinstance(layer, torch.nn.Linear))


@pytest.mark.parametrize("settings", [{}, {"offset_wavelength": 12}])
def test_the_lossless_hierarchy_is_fc_in_values_and_gradients_with_far_fewer_messages(settings):
    sums, fc = (network(method, **settings).double() for method in ("sums", "fc"))
    agents = random_agents(np.random.default_rng(0), [60, 0, 1, 9])
    ours, theirs = acted(sums, agents), acted(fc, agents)
    assert_close(ours.q, theirs.q)
    pairs = (ours, sums), (theirs, fc)
    assert_close(
        *(torch.autograd.grad(a.q.square().mean(), [*n.trunk.parameters()]) for a, n in pairs)
    )
    n, k = agents.sizes, np.bincount(agents.rows[ours.heads])
    assert ours.load.sum() == (2 * (n - k) + k * (k - 1)).sum() < theirs.load.sum() / 10


def test_normalising_is_the_same_where_the_first_layer_skips_zeros():
    net = network("idqn", Spaces(shape=(200,), actions=2), normalize_observations=True)
    views = np.float32(np.random.default_rng(0).random((50, 200)) < 0.05) * 7
    net.observations.update(views)
    features, layer = net.features(views), net.trunk.encoder[0]
    assert features.sparse
    assert_close(layer(features), features.dense @ layer.weight.T + layer.bias)
