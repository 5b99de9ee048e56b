"""Relays, ranges and long-range radios; and late messages in learning."""

import numpy as np
import pytest
import torch
from helpers import FORMS, acted, network, random_agents

from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Agents
from lsc_rllib.learning.acting import act
from lsc_rllib.learning.state import TeamState
from lsc_rllib.learning.steps import Steps

RADIOS = Spaces(shape=(4,), actions=3, radios=True)


def in_a_row(count, gap=10):
    views = np.random.default_rng(0).normal(size=(count, 4)).astype(np.float32)
    return Agents.one_row(views, gap * np.arange(count)[:, None], np.arange(count))


def links(decision):
    return np.concatenate([np.zeros((0, 2), int), *(r.pairs() for r in decision.graph.rounds)])


@pytest.mark.parametrize("method", ["lsc", "sums"])
@pytest.mark.parametrize(
    ("channel", "rounds"),
    [
        ({"max_links": 6}, 2 + 2 * 4),
        ({"range": 11}, 2 + 2 * 19),
        ({"range": 25, "max_links": 4}, 22),
    ],
)
def test_a_tree_of_heads_loses_nothing_and_counts_every_hop(method, channel, rounds):
    agents, settings = in_a_row(20), {"offset_wavelength": 7}
    free, limited = network(method, **settings), network(method, channel=channel, **settings)
    expected, found = acted(free, agents), acted(limited, agents)
    assert torch.allclose(found.q, expected.q, atol=1e-5)
    assert (found.load.sum(), *found.graph.depth) == (2 * 19, rounds)
    for decision in (expected, found):
        decision.q.square().sum().backward()
    for ours, theirs in zip(limited.trunk.parameters(), free.trunk.parameters(), strict=True):
        assert torch.allclose(ours.grad, theirs.grad, atol=1e-4)


@pytest.mark.parametrize("method", FORMS)
@pytest.mark.parametrize(
    "channel", [{}, {"range": 9}, {"range": 9, "max_links": 4}, {"max_links": 5}]
)
def test_no_link_is_too_long_or_lacks_a_radio(method, channel):
    agents = random_agents(np.random.default_rng(0), [60, 0, 25], extent=30)
    net = network(method, RADIOS, channel=channel)
    senders, receivers = links(acted(net, agents)).T
    lengths = np.linalg.norm(agents.positions[senders] - agents.positions[receivers], axis=1)
    radios = agents.views[:, 3] > 0
    assert (lengths < channel.get("range", np.inf)).all()
    assert ((lengths < 6) | (radios[senders] & radios[receivers])).all()
    assert (agents.rows[senders] == agents.rows[receivers]).all()
    loads = [np.bincount(each).max(initial=0) for each in (senders, receivers)]
    assert max(loads) <= channel.get("max_links", np.inf)
    assert len(senders) or method == "idqn"


def test_all_that_can_reach_each_other_do_in_fc():
    agents = in_a_row(4, gap=5)
    agents.views[:, 3] = [1, 0, 0, 1]
    pairs = {*map(tuple, np.sort(links(acted(network("fc", RADIOS), agents))).tolist())}
    assert pairs == {(0, 1), (1, 2), (2, 3), (0, 3)}


def test_delay_acts_on_each_hop():
    """Three heads in a row: news from the far end takes two hops to the root."""
    net, values = network("sums", channel={"range": 11, "delay": 1}), []
    for change in (0, 1):
        agents, state, outputs = in_a_row(3), TeamState(), []
        agents.views[2] += change
        with net.register_forward_hook(lambda _, __, out, to=outputs: to.append(out.actions[0])):
            for _ in range(4):
                _, state = act(net, agents, state, np.random.default_rng(0))
        values.append(torch.stack(outputs))
    assert (values[0] != values[1]).any(1).tolist() == [False, False, True, True]


@pytest.mark.parametrize("method", [form for form in FORMS if form != "idqn"])
@pytest.mark.parametrize("channel", [{"delay": 1}, {"delay": 2, "max_links": 6}])
def test_learning_hears_the_late_messages_that_acting_did(method, channel):
    rng, net = np.random.default_rng(0), network(method, channel=channel, offset_wavelength=7)
    start, state, steps, values = random_agents(rng, [14]), TeamState(), None, []
    with net.register_forward_hook(lambda _, __, out: values.append(out.actions)):
        for time in range(12):
            agents = start._replace(views=rng.normal(size=(14, 4)).astype(np.float32))
            agents = agents.take(np.arange(14) >= (time > 5))
            did, state = act(net, agents, state, rng)
            columns = (
                did.heads,
                did.weights,
                did.actions,
                did.memory,
                np.array([7]),
                np.array([time]),
            )
            step = Steps(agents, *columns)
            steps = steps.joined(step) if steps else step
    rows = np.array([11, 3, 11, 7])
    replayed = net.values(steps._replace(history=steps).take(rows).inputs(net, rng)).actions
    assert torch.allclose(replayed, torch.cat([values[row] for row in rows]), atol=1e-4)
