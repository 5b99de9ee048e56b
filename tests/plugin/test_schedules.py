"""A run of any length ends well, and one that learned nothing says so."""

import pytest
from helpers import SMALL, STEPS
from ray import tune

from lsc_rllib import load_team, train
from lsc_rllib.plugin.stops import check_reachable, length
from lsc_rllib.study.plan import plan_run

WAIT = "num_steps_sampled_before_learning_starts"


def stats(result):
    return result["info"]["learner"]["default_policy"]["learner_stats"]


@pytest.mark.usefixtures("build")
def test_a_trials_schedule_fits_its_stop(tmp_path):
    options = {"config": SMALL, "storage_path": str(tmp_path), "verbose": 0}
    (trial,) = tune.run("LSC", stop={"training_iteration": 4}, **options).trials
    assert stats(trial.last_result)["epsilon"] == pytest.approx(0.02)
    assert stats(trial.last_result)["cur_lr"] == pytest.approx(0.05e-3)
    assert load_team(f"{trial.path}/best").origin.steps
    with pytest.raises(ValueError, match=f"episode's length.*{STEPS}"):
        tune.run("LSC", stop={"steps": 20_000}, **options)


def test_the_first_criterion_to_be_met_gives_the_length():
    so_far = {STEPS: 1000, "time_total_s": 2, "training_iteration": 4}
    assert length({"timesteps_total": 9000, "return": 3}, {}) == 9000
    assert length({STEPS: 9000, "time_total_s": 10}, so_far) == 5000
    assert length({"return": 3}, so_far) is None
    for key in ("env_runners/num_env_steps_sampled_lifetime", "time_total"):
        with pytest.raises(ValueError, match="Did you mean"):
            check_reachable({key: 1}, so_far)
    check_reachable({"evaluation/env_runners/steps": 1, "mine": 2}, so_far)


def test_train_fits_what_was_not_set_on_remote_workers_too(build, tmp_path):
    algo = build(num_env_runners=1, policies=["only"])
    train(algo, 600, tmp_path / "fitted")
    epsilons = algo.env_runner_group.foreach_env_runner(lambda w: w.get_policy("only").epsilon)
    assert epsilons == pytest.approx([0.02, 0.02])
    for own in (
        {"schedule_steps": 2000},
        {"policies": {"default_policy": {"schedule_steps": 2000}}},
    ):
        train(algo := build(**own), 300, tmp_path / str(len(str(own))))
        assert algo.get_policy().epsilon == pytest.approx(1 - 0.98 * 400 / 600)


def test_a_run_of_unknown_length_turns_greedy_early(build):
    algo = build(env="toy:Guess", env_config={})
    assert algo.get_policy().hyper.epsilon_at(4000) == pytest.approx(0.1)


def test_a_short_run_learns_or_is_refused(build, tmp_path):
    assert plan_run({"env": "beacon", "steps": 800}, None, False).settings[WAIT] == 80
    with pytest.raises(ValueError, match="would make no update"):
        plan_run({"env": "beacon", "steps": 800, "preset": "paper"}, None, False)
    with pytest.raises(ValueError, match="made no update"):
        train(build(rollout_fragment_length=100), 300, tmp_path)
