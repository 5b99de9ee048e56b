import re
from fnmatch import fnmatch
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import ray
from helpers import SMALL, STEPS, same_weights, trained_by
from ray import tune
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.tune.utils import flatten_dict

import lsc_rllib
from lsc_rllib import evaluate, load_team
from lsc_rllib.catalog.methods import METHODS

BATTLE = {"map_size": 20, "max_steps": 15}


def test_messages_carry_information_on_a_small_beacon(build):
    def per_agent(method, **options):
        algo = build(
            method=method,
            env_config={"team_size": 12, "map_size": 16, "max_steps": 10, **options},
            schedule_steps=8000,
            num_envs_per_env_runner=16,
            min_sample_timesteps_per_iteration=8000,
        )
        algo.train()
        return evaluate(algo.get_team(), episodes=200)["return"] / 12

    assert per_agent("idqn") < 5.5
    assert per_agent("lsc") > 7


def test_tune_run_trains_reports_and_leaves_a_team_also_after_a_shutdown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_team("standard").save("my rival")
    config = SMALL | {
        "env": "battle_large_perception",
        "env_config": BATTLE | {"opponent": "my rival"},
    }
    del config["num_cpus_for_main_process"]
    for cpus in (2, 1):  # With one, a trial that asked for two would wait for ever.
        ray.shutdown()
        lsc_rllib.start_local_ray(num_cpus=cpus)
        (trial,) = tune.run(
            "LSC",
            config=config,
            stop={STEPS: 400},
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=cpus == 1),
            verbose=0,
        ).trials
        assert trial.placement_group_factory.required_resources == {"CPU": cpus, "memory": 8e8}
        result = trial.last_result
        assert result[STEPS] == load_team(trial.path).origin.steps == 400
        assert result["episode_reward_mean"] == result["return"]
        assert result["return"] == pytest.approx(result["env_runners"]["episode_return_mean"])
        assert evaluate(trial.path, 2).keys() - result.keys() == {
            "env",
            "team",
            "opponent",
            "episodes",
            "ci95",
        }
    # Bytecode would tie a checkpoint to one version of Python.
    pickles = list(Path(trial.checkpoint.path).rglob("*.pkl"))
    assert len(pickles) == 2
    assert [file for file in pickles if b"CodeType" in file.read_bytes()] == []
    ray.shutdown()


@pytest.mark.parametrize("ratio", [0.5, 2])
def test_counters_and_schedules_follow_the_steps(build, ratio):
    result = build(replay_ratio=ratio, schedule_steps=1000, lr_curve=[(0, 1), (1, 0)]).train()
    assert (result[STEPS], result["num_agent_steps_sampled"]) == (200, 200 * 8)
    assert result["num_env_steps_trained"] == trained_by(200, ratio)
    assert result["num_agent_steps_trained"] == trained_by(200, ratio) * 8
    stats = result["info"]["learner"]["default_policy"]["learner_stats"]
    assert (stats["epsilon"], stats["cur_lr"]) == pytest.approx((1 - 0.98 * 2 / 3, 8e-4))


def test_a_seed_repeats_bit_for_bit_and_another_differs(build):
    def weights(seed):
        algo = build(seed=seed, env="battle_small_perception", env_config=BATTLE)
        algo.train()
        return algo.get_policy().get_weights()

    first = weights(0)
    assert same_weights(first, weights(0))
    assert not same_weights(first, weights(1))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_every_method_trains_every_parameter_and_its_team_file_plays_alike(
    build, preset, method, tmp_path
):
    algo = build(
        preset=preset,
        method=method,
        env="battle_small_perception",
        env_config={"max_steps": 10, "map_size": 30},
        min_sample_timesteps_per_iteration=80,
    )
    before = algo.get_policy().get_weights()
    algo.train()
    after = algo.get_policy().get_weights()
    assert [name for name in before if np.array_equal(before[name], after[name])] == (
        ["network.salt"] if method == "lsc-fix" else []
    )
    algo.save(tmp_path)
    np.testing.assert_equal(evaluate(tmp_path, 1), evaluate(algo.get_team(), 1))


def test_self_play_trains_on_both_teams(build):
    game = {"env": "battle_stock", "env_config": BATTLE | {"opponent": None}}
    result = build(**game, train_batch_size=8, replay_ratio=1).train()
    assert result["num_env_steps_trained"] == trained_by(200, 2)


def test_callbacks_see_every_episode(build):
    class Count(RLlibCallback):
        def on_episode_start(self, *, episode, **kwargs):
            episode.user_data["steps"] = 0

        def on_episode_step(self, *, episode, **kwargs):
            episode.user_data["steps"] += 1

        def on_episode_end(self, *, episode, **kwargs):
            episode.custom_metrics["counted"] = episode.user_data["steps"]

    result = build(callbacks=Count).train()["env_runners"]
    assert result["custom_metrics"]["counted_mean"] == result["episode_len_mean"] == 7
    assert result["num_episodes"] == 4 * (50 // 7)


def test_callbacks_may_be_functions_or_a_list_of_classes(build):
    class Mark(RLlibCallback):
        def on_train_result(self, *, result, **kwargs):
            result["marks"] = result.get("marks", 0) + 1

    def note(*, episode, **kwargs):
        episode.custom_metrics["noted"] = episode.length

    result = build(
        callbacks=[Mark, Mark],
        callbacks_on_episode_end=note,
        callbacks_on_train_result=lambda result, **kwargs: result.update(seen=True),
    ).train()
    assert (result["marks"], result["seen"]) == (2, True)
    assert result["env_runners"]["custom_metrics"]["noted_mean"] == 7


def test_every_figure_of_a_result_is_documented(build):
    algo = build(
        env="battle_stock", env_config=BATTLE, evaluation_interval=1, evaluation_duration=1
    )
    algo.train()
    result = algo.train()
    del result["config"]
    page = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text()
    patterns = re.findall(r"`([^`\n]+)`", page)
    names = {part for key in flatten_dict(result) for part in key.split("/")}
    ours = {f"{name}_{end}" for name in algo.measure_names for end in ("mean", "min", "max")}
    words = [word for pattern in patterns for word in pattern.split("/") if word != "*"]
    assert [name for name in names - ours if not any(fnmatch(name, word) for word in words)] == []


def test_evaluation_plays_the_episodes_asked_for_and_leaves_training_alone(build):
    plain, evaluated = build(), build(evaluation_duration=5)
    for _ in range(2):
        plain.train()
        evaluated.train()
        assert evaluated.evaluate()["env_runners"]["num_episodes"] == 5
    assert same_weights(plain.get_policy().get_weights(), evaluated.get_policy().get_weights())


def test_what_cannot_be_trained_is_refused(build):
    tune.register_env("cart", lambda _: gymnasium.make("CartPole-v1"))
    for config, cause in [
        ({"env": "cart"}, "one for each agent"),
        ({"replay_bytes": 100}, "cannot hold one batch"),
        ({"replay_bytes": 10**15}, "asks for 1,000,000.0 GB"),
        ({"num_env_runners": 3, "evaluation_num_env_runners": 2}, "needs 5 CPUs, but .* has 4"),
    ]:
        with pytest.raises(ValueError, match=cause):
            build(**config)


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize(
    ("env", "env_config", "model"),
    [
        ("beacon", {"team_size": 3}, {}),
        ("battle_large_perception", BATTLE, {"conv_filters": [[4, 3, 2]]}),
        ("battle_small_perception", BATTLE, {"conv_filters": [[4, 3, 2]]}),
    ],
)
def test_stock_dqn_trains_on_our_environments(env, env_config, model):
    algo = (
        DQNConfig()
        .environment(env, env_config=env_config)
        .multi_agent(policies={"all"}, policy_mapping_fn=lambda *args, **kwargs: "all")
        .rl_module(model_config=model)
        .training(
            replay_buffer_config={"type": "MultiAgentEpisodeReplayBuffer"},
            num_steps_sampled_before_learning_starts=10,
        )
        .reporting(min_sample_timesteps_per_iteration=45, min_time_s_per_iteration=0)
        .build_algo()
    )
    result = algo.train()
    algo.stop()
    assert result["env_runners"]["num_episodes"] >= 2
    assert result["learners"]["all"]["num_module_steps_trained"] > 0
