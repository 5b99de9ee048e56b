"""Targets by hand, from replay to loss, with γ = 0.5."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import frame, network

from lsc_rllib import LSC
from lsc_rllib.catalog.defaults import hyperparameters_for
from lsc_rllib.learning.dqn import DQN
from lsc_rllib.learning.frames import Frames
from lsc_rllib.learning.objective import backed_up, pick
from lsc_rllib.learning.replay import Replay
from lsc_rllib.networks.team_network import TeamNetwork, Values

# Agent 1, in mid-list, dies in the step at time 1.
START = [
    frame(0, {0: 1, 1: 2, 2: 4}),
    frame(1, {0: 8, 1: -16, 2: 32}),
    frame(2, {0: 64, 2: 128}),
]


def transitions(fragments, n_step, indices):
    replay = Replay(10**6, n_step, gamma=0.5)
    for fragment in fragments:
        replay.add(Frames.join(fragment))
    return replay.transitions(replay.known()[indices])


def value(agents):
    return torch.tensor(1000 * agents.views[:, 0] + 80 * agents.views[:, 1])


def online(agents):
    """Prefers choice 1."""
    q = torch.tensor([1.0, 3.0, 2.0]).expand(len(agents.ids), 3)
    return Values(q, -q.roll(1, 1), None)


def target(agents):
    """Choice 1 is worth 1000 × time + 80 × id. Its own favourite, choice 2, is a decoy."""
    q = value(agents)[:, None] + torch.tensor([-7.0, 0.0, 10.0])
    return Values(q, 2 * q, None)


def targets(fragments, n_step, indices):
    batch = transitions(fragments, n_step, indices)
    chosen = online(batch.after.agents).actions.argmax(1)
    return backed_up(batch, pick(target(batch.after.agents).actions, chosen), 1, False).tolist()


def td_losses(online, target, batch, double_q):
    def model(values):
        if isinstance(values, TeamNetwork):
            return SimpleNamespace(network=values, values=values.values)
        return SimpleNamespace(network=network(), values=lambda inputs: values(inputs.agents))

    losses = {name: partial(getattr(LSC, name), None) for name in ("action_loss", "weight_loss")}
    objective = DQN(hyperparameters_for("fast", None, {"double_q": double_q}), losses, 1)
    return objective.losses(model(online), model(target), batch, None)


def test_a_death_ends_that_agents_return_alone():
    episode = [[*START, frame(3, {0: 0, 2: 0})]]
    assert targets(episode, 1, [0]) == [1 + 500, 2 + 540, 4 + 580]
    assert targets(episode, 1, [1]) == [8 + 1000, -16, 32 + 1080]
    assert targets(episode, 3, [0]) == [1 + 4 + 16 + 375, 2 - 8, 4 + 16 + 32 + 395]


def test_a_wipe_out_ends_the_survivors_returns():
    episodes = [[*START[:2], frame(2, {0: 64, 2: 128}, terminated=True), frame(0, {0: 9}, 2)]]
    assert targets(episodes, 1, [2]) == [64, 128]
    assert targets(episodes, 3, [0]) == [1 + 4 + 16, 2 - 8, 4 + 16 + 32]
    assert targets(episodes, 3, [1]) == [8 + 32, -16, 32 + 64]


def test_a_time_limit_ends_nobodys_return():
    episodes = [[*START, frame(3, {0: 0, 2: 0}, acted=False), frame(0, {0: 9, 2: 9}, 2)]]
    assert targets(episodes, 1, [2]) == [64 + 1500, 128 + 1580]
    assert targets(episodes, 3, [2]) == [64 + 1500, 128 + 1580]
    assert targets(episodes, 3, [1]) == [8 + 32 + 750, -16, 32 + 64 + 790]


def test_at_a_fragments_edge_the_window_is_short_until_the_next_fragment_comes():
    assert targets([START[:2]], 3, [0]) == [1 + 500, 2 + 540, 4 + 580]
    assert targets([START], 3, [0]) == [1 + 4 + 500, 2 - 8, 4 + 16 + 540]
    fragments = [START[:2], [frame(0, {0: 9}, 2)], [START[2], frame(3, {0: 0, 2: 0})]]
    assert targets(fragments, 1, [1]) == [8 + 1000, -16, 32 + 1080]
    assert targets(fragments, 3, [0]) == [1 + 4 + 16 + 375, 2 - 8, 4 + 16 + 32 + 395]


def test_rows_of_a_batch_do_not_mix():
    episode = [[*START[:2], frame(2, {0: 64, 2: 128}, terminated=True)]]
    one_by_one = [y for index in (2, 0, 0, 1) for y in targets(episode, 2, [index])]
    assert targets(episode, 2, [2, 0, 0, 1]) == one_by_one


@pytest.mark.parametrize(("double_q", "decoy"), [(True, 0), (False, 10)])
def test_both_losses_are_means_over_living_agents(double_q, decoy):
    losses = td_losses(online, target, transitions([START], 1, [1]), double_q)
    # Actions taken are 1, 2, 0; weights 0, 1, 2. The generator prefers weight 1 too.
    actions = np.array([3, 2, 1]) - [8 + 1000 + decoy / 2, -16, 32 + 1080 + decoy / 2]
    weights = np.array([-2, -1, -3]) - [8 + 2000 + decoy, -16, 32 + 2160 + decoy]
    assert losses["action_loss"].item() == pytest.approx(np.mean(actions**2))
    assert losses["weight_loss"].item() == pytest.approx(np.mean(weights**2))


@pytest.mark.parametrize(
    ("loss", "own"), [("action_loss", ("trunk", "head")), ("weight_loss", "generator")]
)
def test_a_loss_moves_its_own_network_and_no_other(loss, own):
    net, target_net = network(cluster_radius=2), network(cluster_radius=2)
    batch = transitions([START], 1, [0, 1])
    td_losses(
        net,
        target_net,
        batch._replace(now=batch.now._replace(heads=batch.now.agents.ids != 1)),
        True,
    )[loss].backward()
    for name, parameter in net.named_parameters():
        moved = parameter.grad is not None and bool(parameter.grad.any())
        assert moved == name.startswith(own), name
    assert all(parameter.grad is None for parameter in target_net.parameters())
