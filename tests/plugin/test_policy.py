import numpy as np
import pytest
import torch
from helpers import same_weights
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2

from lsc_rllib import elect_heads
from lsc_rllib.plugin.model import LSCModel


@pytest.fixture
def trained(build):
    algo = build()
    algo.train()
    return algo.get_policy(), algo.objectives["default_policy"].replay.sample(
        8, np.random.default_rng(0)
    )


def team_observations(rng, alive):
    return {
        "observations": rng.uniform(-1, 1, (*alive.shape, 5)),
        "positions": rng.integers(12, size=(*alive.shape, 2)),
        "alive": alive,
    }


def test_rollouts_and_both_losses_go_through_the_model(build, monkeypatch):
    algo, outputs, forward = build(), [], LSCModel.forward
    policy = algo.get_policy()
    assert isinstance(policy.model, TorchModelV2)

    def constant(model, *inputs):
        outputs.append(model)
        return forward(model, *inputs)

    for network in (policy.model.network, policy.target_model.network):
        network.head.register_forward_hook(lambda _, __, q: 0 * q + torch.arange(5))
        network.generator.register_forward_hook(lambda _, __, q: 0 * q + 2)
    monkeypatch.setattr(LSCModel, "forward", constant)
    policy.global_timestep = 10**9  # ε is at its floor.
    assert (algo.env_runner.sample()["actions"] == 4).mean() > 0.9
    assert outputs == [policy.model] * 5  # One pass a step for all four worlds.

    algo.train()
    batch = algo.objectives["default_policy"].replay.sample(8, np.random.default_rng(0))
    outputs.clear()
    losses = policy.loss(policy.model, None, batch)
    assert outputs == [policy.target_model, policy.model, policy.model]
    for name, q, best in (("action_loss", batch.now.actions, 4), ("weight_loss", 2, 2)):
        expected = np.mean((q - batch.returns - batch.discounts * best) ** 2)
        assert losses[name].item() == pytest.approx(expected, rel=1e-5)


def test_an_update_of_one_network_does_not_depend_on_the_others_loss(trained):
    """Even a huge gradient, which a shared clipping norm would pass on."""
    policy, batch = trained
    start, results = policy.get_state(), []
    for factor in (1, 1e6):
        policy.set_state(start)
        loss = type(policy).loss.__get__(policy)
        policy.loss = lambda *args, loss=loss, factor=factor: {
            name: value * (factor if name == "weight_loss" else 1)
            for name, value in loss(*args).items()
        }
        policy.learn_on_batch(batch)
        results.append({k: v for k, v in policy.get_weights().items() if "generator" not in k})
    assert same_weights(*results)


def test_targets_move_by_tau(trained):
    policy, batch = trained
    before = policy.get_state()
    policy.learn_on_batch(batch)
    after = policy.get_state()
    assert not same_weights(before["weights"], after["weights"])
    for name, old in before["target_weights"].items():
        expected = 0.99 * old + 0.01 * after["weights"][name]
        assert after["target_weights"][name] == pytest.approx(expected, abs=1e-6)


def test_divergence_is_an_error_that_spoils_no_weight(trained):
    policy, batch = trained
    before = policy.get_weights()
    with pytest.raises(FloatingPointError, match="diverged"):
        policy.learn_on_batch(batch._replace(returns=batch.returns + np.inf))
    assert same_weights(before, policy.get_weights())


def test_compute_actions_takes_teams_and_the_dead_influence_nothing(build):
    policy, rng = build().get_policy(), np.random.default_rng(0)
    alive = rng.random((20, 8)) < 0.7
    observations, previous = team_observations(rng, alive), rng.random((20, 8)) < 0.3
    actions, (heads,), extra = policy.compute_actions(observations, [previous], explore=False)
    for row, living in enumerate(alive):
        columns = observations["positions"], extra["weights"], previous
        positions, weights, before = (column[row, living] for column in columns)
        assert heads[row, living].tolist() == elect_heads(positions, weights, 6, before).tolist()
    assert not heads[~alive].any()

    observations["observations"][~alive] = np.nan
    observations["positions"][~alive] = 3
    again, (heads_again,), _ = policy.compute_actions(
        observations, [previous | ~alive], explore=False
    )
    assert np.array_equal(actions, again)
    assert np.array_equal(heads, heads_again)

    single = {key: value[0] for key, value in observations.items()}
    action, (state,), _ = policy.compute_single_action(single, [previous[0]], explore=False)
    assert np.array_equal(action, actions[0])
    assert np.array_equal(state, heads[0])
    assert policy.get_initial_state()[0].tolist() == [False] * 8


@pytest.mark.parametrize(("clip_rewards", "largest"), [(None, 1), (0.25, 0.25)])
def test_clipping_changes_what_is_learned_from_and_not_what_is_reported(
    build, clip_rewards, largest
):
    algo = build(clip_rewards=clip_rewards, n_step=1, num_steps_sampled_before_learning_starts=999)
    returns = algo.train()["env_runners"]["hist_stats"]["episode_reward"]
    batch = algo.objectives["default_policy"].replay.sample(50, np.random.default_rng(0))
    assert np.abs(batch.returns).max() == largest
    assert all(each == round(each) for each in returns)


def test_muon_moves_the_hidden_layers_of_the_q_network_alone_in_another_way(build):
    def updated(muon):
        algo = build(muon=muon, num_steps_sampled_before_learning_starts=999)
        algo.train()
        batch = algo.objectives["default_policy"].replay.sample(8, np.random.default_rng(0))
        algo.get_policy().learn_on_batch(batch)
        return algo.get_policy().get_weights()

    adam, muon = updated(False), updated(True)
    hidden = {
        k for k, w in adam.items() if "generator" not in k and w.ndim == 2 and min(w.shape) >= 32
    }
    assert {name for name in adam if not np.array_equal(adam[name], muon[name])} == hidden != set()
