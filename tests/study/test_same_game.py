"""A test, and a resumed run, play the game that training did."""

import shlex
from datetime import date
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import same_weights
from toy import Guess

from lsc_rllib import evaluate, load_team, train
from lsc_rllib.cli import main
from lsc_rllib.settings import read_settings
from lsc_rllib.study.plan import plan_run

OPTIONS = {
    "prices": {1: 5, (2, "x"): {3}},
    "shape": (2, [3, None]),
    "far": float("inf"),
    "grid": np.eye(2, dtype=np.int8),
    "rate": np.float32(0.1),
    "odd": {"$tuple": [1]},
    "rest": [Path("map.txt"), b"\0", date(2020, 1, 2), range(3), {}, "010", "no"],
}


def apart(env, agent, observation):
    return 100 * "abc".index(agent), 0


def test_options_come_back_with_their_types(build, tmp_path):
    train(build(env="toy:Guess", env_config=OPTIONS), 200, tmp_path)
    assert repr(load_team(tmp_path).origin.env_config) == repr(OPTIONS)
    assert repr(plan_run({}, tmp_path, resume=True).config.env_config) == repr(OPTIONS)


def test_what_no_file_can_hold_is_asked_for_by_name(build, tmp_path):
    options = {"rules": {"pay": lambda: 0}}
    train(
        build(env="toy:Guess", env_config=options, position_fn=apart, cluster_radius=6),
        200,
        tmp_path,
    )
    with pytest.raises(ValueError, match=r"position_fn \(.*apart\) and env_config.rules.pay"):
        evaluate(tmp_path, env=Guess)
    assert evaluate(tmp_path, 1, env=Guess, env_config=options, position_fn=apart)["clusters"] == 3
    with pytest.raises(ValueError, match=r"env_config.rules.pay"):
        plan_run({}, tmp_path, resume=True)


def test_dropout_and_batch_norm_act_only_while_learning(build):
    modes = set()

    class Probe(torch.nn.BatchNorm1d):
        def forward(self, values):
            modes.add((self.training, torch.is_inference_mode_enabled()))
            return super().forward(values)

    def encoder(spaces, size):
        return torch.nn.Sequential(torch.nn.Linear(spaces.width, size), Probe(size))

    algo = build(encoder=encoder)
    algo.train()
    evaluate(algo.get_team(), 1)
    assert modes == {(True, False), (False, False), (False, True)}
    model, target = algo.get_policy().model, algo.get_policy().target_model
    assert same_weights(dict(model.named_buffers()), dict(target.named_buffers()))


def test_the_config_of_a_run_made_in_python_repeats_it(build, tmp_path):
    settings = {"rollout_fragment_length": 3, "seed": None, "policies": {"only": {"gamma": 0.25}}}
    train(build(**settings), 400, tmp_path / "first")
    plan = plan_run(read_settings(tmp_path / "first" / "config.yaml"), None, resume=False)
    train(plan.config.build_algo(), plan.steps, tmp_path / "again")
    assert same_weights(*(load_team(tmp_path / n).network.state_dict() for n in ("first", "again")))


@pytest.mark.usefixtures("build")
def test_the_closing_line_is_a_command_that_works(tmp_path, capsys):
    command = ["train", "--env", "toy:Guess", "--steps", "400", "--out", str(tmp_path / "my run")]
    assert main([*command, "--set", "encoder=own_encoder:two_layers"]) == 0
    assert main(shlex.split(capsys.readouterr().out.partition("Next: lsc ")[2])) == 0


@pytest.mark.parametrize(
    ("overrides", "measure", "value"),
    [
        ({"env_config": {"max_steps": 3}}, "steps", 3),
        ({"max_episode_steps": 2}, "steps", 2),
        ({"cluster_radius": 100}, "clusters", 1),
        ({"cluster_radius": 100, "channel": {"delay": 1}}, "bytes", 14 * 32),
    ],
)
def test_evaluation_overrides_hold_with_no_interval(build, overrides, measure, value):
    algo = build(policies={"only": {"channel": {"bits": 4}}}, evaluation_config=overrides)
    assert algo.evaluate()["env_runners"][measure] == value
    assert not algo.eval_env_runner.config.explore


def test_other_overrides_are_refused_and_none_stays_greedy(build):
    with pytest.raises(ValueError, match="evaluation_config cannot change method"):
        build(evaluation_config={"method": "idqn"})
    assert not build(evaluation_config=None, evaluation_interval=1).eval_env_runner.config.explore
