import threading

import pytest
import torch
from helpers import same_weights
from ray.rllib.callbacks.callbacks import RLlibCallback


class Threads(RLlibCallback):
    def on_learn_on_batch(self, *, policy, **kwargs):
        policy.learned_in = threading.current_thread()


def test_learning_while_sampling_gives_the_very_weights_of_learning_afterwards(build, monkeypatch):
    monkeypatch.setattr("lsc_rllib.plugin.overlap.usable_cpus", lambda: 2)
    policies = []
    for cores in (1, 2):
        algo = build(num_cpus_for_main_process=cores, callbacks=Threads, epsilon_curve=[[0, 0.1]])
        algo.train()
        policies.append(algo.get_policy())
    assert [policy.learned_in is threading.main_thread() for policy in policies] == [True, False]
    assert same_weights(*(policy.get_weights() for policy in policies))


def test_an_error_while_learning_reaches_the_caller(build):
    algo = build(num_cpus_for_main_process=2, lr=1e30, grad_clip=None)
    with pytest.raises(FloatingPointError, match="diverged"):
        algo.train()


def test_a_team_leaves_the_number_of_threads_as_it_was(build):
    team = build().get_team()
    torch.set_num_threads(2)
    team.act({"a": [0] * team.spaces.width}, {"a": (0, 0)})
    assert torch.get_num_threads() == 2
