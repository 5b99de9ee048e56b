"""Several processes that learn one policy."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import ray
import torch
from helpers import SMALL, STEPS, same_weights, wait_for
from ray import tune
from ray.rllib.callbacks.callbacks import RLlibCallback

from lsc_rllib import LSC
from lsc_rllib.learning.mesh import Broken, Mesh, open_meeting


def test_gradients_are_averaged_over_those_that_have_a_batch():
    meeting = open_meeting("127.0.0.1")

    def learner(rank):
        mesh = Mesh(("127.0.0.1", meeting.port) if rank else meeting, rank, 3, "127.0.0.1", 20)
        parameter = torch.zeros(2, 2)
        parameter.grad = torch.full((2, 2), 1.0 + rank) if rank < 2 else None
        mesh.average([parameter], rank < 2)
        most = mesh.most(rank)
        if not rank:  # The others have left.
            with pytest.raises(Broken):
                mesh.most(0)
        return parameter.grad.unique().tolist(), most

    with ThreadPoolExecutor(3) as threads:
        assert [*threads.map(learner, range(3))] == [([1.5], 2)] * 3


def test_two_nodes_learn_as_one_outlive_a_death_and_restore_alone(cluster, tmp_path):
    def by_team(agent, episode, **_):
        return agent.split("_")[0]

    def moments(worker):
        """Adam's, which follow from the gradients alone."""
        states = [worker.get_policy(id).get_state()["_optimizer_variables"] for id in "abc"]
        return [
            np.asarray(each["exp_avg"]) for (adam,) in states for each in adam["state"].values()
        ]

    def in_step():
        ours, theirs = algo.env_runner_group.foreach_env_runner(moments)
        return len(ours) > 20 and all(map(np.array_equal, ours, theirs, strict=True))

    fresh = {"train_batch_size": 40, "num_steps_sampled_before_learning_starts": 1000}
    policies = {"a": {}, "b": fresh | {"objective": "qlambda"}, "c": fresh | {"objective": "ppo"}}
    game = {"env": "toy:Guess", "env_config": {"names": ["a_0", "a_1", "b_0", "b_1", "c_0", "c_1"]}}
    apart = {"num_learners": 2, "custom_resources_per_env_runner": {"second": 1}}
    ray.init(address=cluster.address)
    algo = LSC(SMALL | game | apart | {"policies": policies, "policy_mapping_fn": by_team})
    nodes = algo.env_runner_group.foreach_env_runner(
        lambda _: ray.get_runtime_context().get_node_id()
    )
    assert len({*nodes}) == 2
    result = algo.train()
    assert (result[STEPS], result["num_agent_steps_sampled"]) == (200, 1200)
    assert result["env_runners"]["num_episodes"] == 2 * 4 * 4
    assert in_step()

    (pid,) = algo.env_runner_group.foreach_env_runner(lambda _: os.getpid(), local_env_runner=False)
    os.kill(pid, 9)
    with pytest.warns(UserWarning, match="A learner has failed"):
        before = algo.train()["num_env_steps_trained"]
    wait_for(lambda: algo.train() and algo.env_runner.mesh)
    assert algo.train()["num_env_steps_trained"] > before
    assert in_step()

    algo.save(tmp_path)
    alone = LSC.from_checkpoint(tmp_path, config={"num_learners": 1})
    assert same_weights(alone.get_policy("c").get_weights(), algo.get_policy("c").get_weights())
    assert alone.train()[STEPS] == algo.steps + 200
    assert not alone.env_runner_group.num_remote_workers()


def test_under_tune_they_make_as_many_updates_as_one_learner(build, tmp_path):
    class Count(RLlibCallback):
        def on_train_result(self, *, algorithm, result, **kwargs):
            result["updates"] = algorithm.get_policy().num_grad_updates

    config = SMALL | {"num_learners": 2, "callbacks": Count}
    (trial,) = tune.run(
        "LSC", config=config, stop={STEPS: 200}, storage_path=tmp_path, verbose=0
    ).trials
    alone = build(callbacks=Count, num_envs_per_env_runner=8).train()
    for key in (STEPS, "num_env_steps_trained", "updates"):
        assert trial.last_result[key] == alone[key] > 0


def test_each_learner_asks_tune_for_a_core_and_its_replay(build):
    request = LSC.default_resource_request(SMALL | {"num_learners": 3, "replay_bytes": 10**8})
    assert request.bundles == [{"CPU": 1, "memory": 10**8}] * 3
    with pytest.raises(ValueError, match="Leave num_env_runners out"):
        build(num_learners=2, num_env_runners=2)
