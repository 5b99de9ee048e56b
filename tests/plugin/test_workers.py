import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import ray
from helpers import SMALL, STEPS, same_weights, trained_by, wait_for
from ray.rllib.callbacks.callbacks import RLlibCallback

from lsc_rllib import LSC, compare, load_team
from lsc_rllib.envs.beacon import MOVES


def on_remote(group, job):
    return group.foreach_env_runner(job, local_env_runner=False)


def test_training_on_two_nodes_outlives_a_worker_and_then_a_node(cluster):
    ray.init(address=cluster.address)
    with pytest.warns(UserWarning, match="needs 4 CPUs, and waits for them: the cluster has 2"):
        LSC.default_resource_request(SMALL | {"num_env_runners": 3})
    algo = LSC(SMALL | {"num_env_runners": 2, "n_step": 1})
    group, policy = algo.env_runner_group, algo.get_policy()

    def probe(worker):
        return {
            "node": ray.get_runtime_context().get_node_id(),
            "pid": os.getpid(),
            "weights": worker.get_policy().get_weights(),
            "epsilon": worker.get_policy().epsilon,
            "positions": worker.sampler._rollout.envs.worlds.observe(0, np.ones(4, bool)).positions,
        }

    algo.train()
    first, second = on_remote(group, probe)
    assert first["node"] != second["node"]
    assert not np.array_equal(first["positions"], second["positions"])
    for worker in (first, second):
        assert same_weights(worker["weights"], policy.get_weights())
        assert worker["epsilon"] == policy.epsilon < 1

    os.kill(first["pid"], signal.SIGKILL)
    assert algo.train()["num_healthy_workers"] == 1
    wait_for(lambda: algo.train()["num_healthy_workers"] == 2)
    algo.train()
    successor, _ = on_remote(group, probe)
    assert successor["pid"] != first["pid"]
    assert same_weights(successor["weights"], policy.get_weights())

    cluster.remove_node(*cluster.worker_nodes, allow_graceful=False)
    wait_for(lambda: algo.train()["num_healthy_workers"] == 1)
    steps, result = algo.steps, algo.train()
    assert result[STEPS] >= steps + 200
    assert result["num_env_steps_trained"] == trained_by(result[STEPS])

    # Had two episodes been joined, agents would have jumped.
    replay = algo.objectives["default_policy"].replay
    batch = replay.transitions(replay.known())
    expected = (batch.now.agents.positions + MOVES[batch.now.actions]).clip(0, 11)
    assert np.array_equal(batch.after.agents.positions[batch.successors], expected)
    starts = [
        frames.positions.reshape(-1, 8, 2)[frames.times == 0].reshape(-1, 16)
        for frames in replay.frames()
    ]
    assert len(np.unique(np.concatenate(starts), axis=0)) == sum(map(len, starts))
    algo.stop()


def test_the_command_trains_on_a_cluster(cluster, tmp_path):
    command = [sys.executable, "-m", "lsc_rllib", "train", "--env", "beacon", "--steps", "1600"]
    command += ["--address", cluster.address, "--out", tmp_path, "--set", "num_env_runners=2"]
    subprocess.run([*command, "env_config.team_size=4"], check=True)
    assert load_team(tmp_path).origin.steps == 1920  # Iterations of three rounds on two workers.
    ray.init(address=cluster.address)
    actors = ray._private.state.actors().values()
    assert len({actor["Address"]["NodeID"] for actor in actors}) == 2


def test_a_study_runs_on_a_cluster(cluster, tmp_path):
    settings = SMALL | {"seed": [0, 1], "steps": 200, "episodes": 1}
    study = compare(tmp_path, address=cluster.address, **settings)
    assert [result.status for result in study.results] == ["done", "done"]
    assert len(ray.nodes()) == 2


def test_remote_workers_keep_the_ratio_and_schedule_and_restore_apart(build, tmp_path):
    local, remote = build(schedule_steps=2000), build(schedule_steps=2000, num_env_runners=2)
    for _ in range(2):
        results = local.train(), remote.train()
        for workers, result in enumerate(results, 1):
            stats = result["info"]["learner"]["default_policy"]["learner_stats"]
            assert stats["epsilon"] == pytest.approx(1 - 0.98 * result[STEPS] / 600)
            assert result["num_env_steps_trained"] == trained_by(result[STEPS], 1, workers)

    remote.restore(local.save(tmp_path))
    first, second = on_remote(remote.env_runner_group, lambda worker: worker.sample())
    assert (first["actions"] != second["actions"]).mean() > 0.2
    assert (first["positions"] != second["positions"]).mean() > 0.5


def test_the_learner_samples_while_no_worker_is_left(build):
    algo = build(num_env_runners=1, max_num_env_runner_restarts=0)
    (pid,) = on_remote(algo.env_runner_group, lambda _: os.getpid())
    os.kill(pid, signal.SIGKILL)
    result = algo.train()
    assert (result[STEPS], result["num_healthy_workers"], result["steps"]) == (200, 0, 7)


def test_a_worker_that_cannot_start_is_an_error(build):
    class Broken(RLlibCallback):
        def on_sub_environment_created(self, *, worker, **kwargs):
            assert worker.worker_index == 0

    with pytest.raises(ChildProcessError, match="1 of 1 workers could not start"):
        build(num_env_runners=1, callbacks=Broken)


@pytest.mark.parametrize("parallel", [False, True])
def test_remote_evaluation_plays_out_exactly_the_episodes_that_it_starts(build, parallel):
    class Count(RLlibCallback):
        running = 0

        def on_episode_start(self, **kwargs):
            self.running += 1

        def on_episode_end(self, *, worker, **kwargs):
            self.running -= 1
            if getattr(worker, "doomed", False):
                os.kill(os.getpid(), signal.SIGKILL)

    algo = build(
        env="battle_large_perception",
        env_config={"map_size": 16, "opponent": "chaser"},
        callbacks=Count,
        evaluation_num_env_runners=2,
        evaluation_interval=1,
        evaluation_duration=11,
        evaluation_parallel_to_training=parallel,
    )
    group = algo.eval_env_runner_group
    for _ in range(2):
        lengths = algo.train()["evaluation"]["env_runners"]["hist_stats"]["episode_lengths"]
        assert len(lengths) == 11
        assert len(set(lengths)) > 1
        assert on_remote(group, lambda worker: worker.callbacks.running) == [0, 0]
    on_remote(group, lambda worker: setattr(worker, "doomed", worker.worker_index == 1))
    assert algo.evaluate()["env_runners"]["num_episodes"] == 11


def test_a_slow_workers_steps_come_late_and_hold_up_no_other(build):
    def dawdle(*, worker, **kwargs):
        time.sleep(0.6 * (worker.worker_index == 2))

    def sign(*, worker, episode, **kwargs):
        episode.hist_data["worker"] = [worker.worker_index]

    callbacks = {"callbacks_on_sample_end": dawdle, "callbacks_on_episode_end": sign}
    algo, seen = build(num_env_runners=2, sample_timeout_s=0.01, **callbacks), []
    with pytest.warns(UserWarning, match="slower than sample_timeout_s"):
        wait_for(
            lambda: seen.extend(algo.train()["env_runners"]["hist_stats"]["worker"]) or 2 in seen
        )
    assert 0 not in seen


def test_an_added_policy_has_its_settings_also_on_a_worker_that_was_restarted(build):
    algo = build(num_env_runners=1, lr_curve=[[0, 1]])
    mapping = {"policy_mapping_fn": lambda *_: "new", "policies_to_train": ["new"]}
    algo.add_policy("new", config={"method": "idqn", "lr": 0.25}, **mapping)
    (pid,) = on_remote(algo.env_runner_group, lambda _: os.getpid())
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: algo.train()["num_healthy_workers"] == 1)
    result = algo.train()
    assert (result["messages"], [*result["env_runners"]["policy_reward_mean"]]) == (0, ["new"])
    assert result["info"]["learner"]["new"]["learner_stats"]["cur_lr"] == 0.25
    assert algo.get_team().origin.method == "idqn"
