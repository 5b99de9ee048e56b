import numpy as np
import pytest
import torch
from helpers import FORMS, acted, network, random_agents, replayed
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from lsc_rllib.envs.world import Agents
from lsc_rllib.networks.channel import ChannelState, discard, quantise

TALKING = [method for method in FORMS if method != "idqn"]


def crowd(sizes=(30, 0, 1, 12), extent=16):
    return random_agents(np.random.default_rng(0), sizes, extent)


def carried(net, agents, monkeypatch):
    """[2, E] the two different agents of every link that a message came over."""
    links_used, carry = [], ChannelState.carry

    def spy(self, key, messages, rotary, round):
        messages, links = carry(self, key, messages, rotary, round)
        links_used.append(round._replace(links=links).pairs().T)
        return messages, links

    with monkeypatch.context() as patch:
        patch.setattr(ChannelState, "carry", spy)
        output = acted(net, agents)
    ends = np.concatenate(links_used, axis=1)
    return output, ends[:, ends[0] != ends[1]]


@pytest.mark.parametrize("method", FORMS)
def test_a_perfect_channel_is_none_and_one_too_good_to_notice_is_close(method):
    def values(channel):
        return acted(network(method, channel=channel), crowd()).q

    assert torch.equal(values(None), values({"loss": 0, "bits": 32, "delay": 0}))
    if method != "lsc-rand":  # Whose draws follow the channel's.
        for channel in ({"loss": 1e-12}, {"bits": 31, "max_links": 999}):
            assert_close(values(None), values(channel), atol=1e-4, rtol=0)


@pytest.mark.parametrize("method", TALKING)
@pytest.mark.parametrize("limit", [None, 4])
def test_when_all_is_lost_nobody_depends_on_what_another_sees(method, limit):
    net = network(method, channel={"loss": 1, "max_links": limit}, offset_wavelength=12)
    agents = crowd()
    before = acted(net, agents)
    for own in (0, 7):
        views = agents.views * -3
        views[own] = agents.views[own]
        after = acted(net, agents._replace(views=views), heads=before.heads)
        assert torch.equal(after.q[own], before.q[own])


@pytest.mark.parametrize("method", TALKING)
def test_links_lose_the_share_that_is_set_and_it_is_counted(method, monkeypatch):
    net = network(method, channel={"loss": 0.3})
    output, (senders, _) = carried(net, crowd([40] * 30), monkeypatch)
    load, lost = output.load, output.channel.lost
    assert lost.sum() / load.sum() == pytest.approx(0.3, abs=0.03)
    assert np.array_equal(np.bincount(senders, minlength=len(load)), load - lost)


def test_a_second_pass_over_a_step_loses_the_same_and_another_step_does_not():
    net, agents, rng = network("fc", channel={"loss": 0.5}), crowd(), np.random.default_rng(0)
    first, second = (net.replayed(agents, np.zeros(43, bool), rng) for _ in range(2))
    values = net(first).actions
    assert torch.equal(values, net(first._replace(channel=first.channel.again())).actions)
    assert not torch.equal(values, net(second).actions)


def test_loss_doubles_heads_and_leaves_agents_without_one():
    agents = crowd([40] * 10)
    output = acted(network(channel={"loss": 0.3}), agents, heads=np.arange(400) % 4 == 0)
    heads_in_range = np.bincount(output.graph.rounds[2].links.receivers, minlength=400)
    assert (heads_in_range[output.heads] > 1).any()
    assert (heads_in_range == 0).any()


@pytest.mark.parametrize("bits", [1, 2, 4, 8, 31])
def test_numbers_take_no_more_values_than_their_bits_allow(bits):
    exact = torch.cat([torch.zeros(1), torch.logspace(-4, 12, 5000)]).requires_grad_()
    rounded = quantise(exact, bits)
    assert len(rounded.unique()) == 2**bits or bits == 31
    assert rounded[0] == 0
    assert rounded.isfinite().all()
    within = exact <= min(2**bits - 1, 2**20)
    error = rounded / (1 + rounded) - exact / (1 + exact)
    assert error[within].abs().max() <= 0.5 / 2**bits + 1e-6
    assert torch.equal(torch.autograd.grad(rounded.sum(), exact)[0], within.float())


@pytest.mark.parametrize("method", TALKING)
@pytest.mark.parametrize("most", [2, 5, 16])
def test_nobody_sends_or_gets_more_than_max_links(method, most, monkeypatch):
    net, agents = network(method, channel={"max_links": most, "loss": 1e-12}), crowd([1024, 9], 40)
    output, (senders, receivers) = carried(net, agents, monkeypatch)
    assert np.array_equal(np.bincount(senders, minlength=1033), output.load)
    assert 0 < max(np.bincount(senders).max(), np.bincount(receivers).max()) <= most
    assert np.array_equal(agents.rows[senders], agents.rows[receivers])


def test_a_topology_of_ones_own_is_limited_too():
    def to_first(positions, ids):
        return np.arange(len(ids)), np.zeros(len(ids), int)

    graph = acted(network(topology=to_first, channel={"max_links": 3}), crowd([9])).graph
    assert graph.rounds[0].links.senders.tolist() == [1, 2, 3]


@settings(max_examples=40)
@given(st.integers(0, 99), st.integers(2, 20), st.integers(1, 30))
def test_under_a_limit_everyone_has_a_head_in_range_whatever_the_batch(seed, most, extent):
    net = network("lsc-fix", channel={"max_links": most})
    agents = random_agents(np.random.default_rng(seed), [60, 30], extent)
    output = acted(net, agents)
    members, clusters, _ = output.graph.rounds[0].links
    offsets = agents.positions[members] - agents.positions[output.graph.heads[clusters]]
    assert set(members) == set(range(90))
    assert np.linalg.norm(offsets, axis=1).max() < 6
    assert output.load.max() <= most
    again = replayed(net, agents.take(agents.rows == 1), output.heads[60:])
    assert_close(again, output.q[60:], atol=1e-4, rtol=0)


@pytest.mark.parametrize("method", [method for method in TALKING if method != "lsc-rand"])
@torch.no_grad()
def test_where_nothing_changes_delayed_messages_catch_up(method):
    agents, in_flight = crowd([14, 0, 5]), ()
    prompt = acted(network(method, offset_wavelength=12), agents).q
    net = network(method, offset_wavelength=12, channel={"delay": 2})
    assert not torch.allclose(acted(net, agents).q, prompt, atol=1e-3)
    for _ in range(20):
        output = acted(net, agents, in_flight=in_flight)
        in_flight = output.channel.in_flight
    assert_close(output.q, prompt, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("method", "rounds"), [("fc", 1), ("star", 2), ("lsc-fix", 3)])
@torch.no_grad()
def test_news_takes_the_delay_on_each_link_and_stays_in_its_episode(method, rounds):
    net, heads = network(method, channel={"delay": 2}), np.array([1, 0, 1, 0] * 2, bool)
    views = np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32)
    team = Agents.one_row(views, np.array([(0, 0), (1, 0), (20, 0), (21, 0)]), np.arange(4))

    def steps_reached(restarted):
        in_flight, reached = (), []
        for step in range(9):
            other = team._replace(views=views + (step == 0) * np.eye(4, dtype=np.float32)[:, [1]])
            in_flight = discard(in_flight, np.array([step == 1 and restarted] * 2))
            output = acted(net, Agents.join([team, other]), heads=heads, in_flight=in_flight)
            in_flight = output.channel.in_flight
            reached += [step] * (not torch.allclose(*output.q[[3, 7]], atol=1e-6))
        return reached

    assert steps_reached(restarted=False) == [2 * rounds]
    assert steps_reached(restarted=True) == []


@pytest.mark.parametrize("method", TALKING)
def test_nobody_alive(method):
    net = network(method, channel={"loss": 0.5, "bits": 2, "delay": 1, "max_links": 4})
    in_flight = acted(net, crowd([5])).channel.in_flight
    assert acted(net, crowd([0]), in_flight=in_flight).q.shape == (0, 3)


def test_all_pairs_are_not_listed_past_the_limit():
    with pytest.raises(ValueError, match=r"at most 4096, not 5000. Set channel.max_links"):
        network("fc", channel={"loss": 0.1}).architecture.check_world(2, 5000)
    network("tarmac", channel={"loss": 0.1, "max_links": 8}).architecture.check_world(2, 5000)


def test_the_gradient_passes_every_level_and_stops_above_the_top():
    messages = torch.tensor([0, 0.4, 1, 3, 3.5], requires_grad=True)
    quantise(messages, 2).sum().backward()
    assert messages.grad.tolist() == [1, 1, 1, 1, 0]
