import os
import signal
import subprocess
import sys
import time

import pytest
import torch
from helpers import SMALL, STEPS, wait_for
from ray import tune
from toy import Guess

from lsc_rllib import LSC, evaluate, load_team, train
from lsc_rllib.cli import main

GUESS = {"env": "toy:Guess", "env_config": {}, "method": "idqn", "lr": 3e-3, "gamma": 0}


def spoil(factor, iteration):
    def callback(*, algorithm, **kwargs):
        if algorithm.iteration == iteration:
            with torch.no_grad():
                algorithm.get_policy().model.network.head[-1].weight.mul_(factor)

    return callback


def files(folder):
    return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in folder.rglob("*") if p.is_file()}


def test_the_best_team_outlives_a_run_that_gets_worse(build, tmp_path):
    algo = build(**GUESS, callbacks_on_train_result=spoil(-1, 10))
    train(algo, 2000, tmp_path)
    assert [evaluate(tmp_path / name, env=Guess)["return"] for name in ("best", "")] == [18, 0]
    assert algo.best.verdict[:3] == ("return", 18, 0)


@pytest.mark.usefixtures("build")
def test_resuming_changes_nothing_when_finished_and_keeps_the_best_when_it_goes_badly(
    tmp_path, capsys
):
    command = ["train", "--resume", "--out", str(tmp_path)]
    assert main([*command, "--env", "toy:Guess", "--steps", "4000", "--seed", "0"]) == 0
    before = files(tmp_path)
    assert main([*command, "--set", "env_config.length=2"]) == 0
    assert files(tmp_path) | {tmp_path / ".lock": 0} == before | {tmp_path / ".lock": 0}
    capsys.readouterr()
    assert main([*command, "--steps", "5200", "--set", "lr=100"]) == 0
    assert "best is better than the last team" in capsys.readouterr().out
    assert evaluate(tmp_path / "best", env=Guess)["return"] == 18


def test_a_run_that_diverges_keeps_its_last_sound_save(build, tmp_path):
    algo = build(callbacks_on_train_result=spoil(torch.nan, 2))
    with pytest.raises(FloatingPointError):
        train(algo, 2000, tmp_path, checkpoint_seconds=0)
    assert LSC.from_checkpoint(tmp_path).is_sound()
    assert load_team(tmp_path).origin.steps == 200


@pytest.mark.usefixtures("build")
def test_a_failed_trial_opens_at_its_last_good_checkpoint(tmp_path):
    def ruin(*, algorithm, **kwargs):
        if algorithm.iteration == 3:
            spoil(1e6, 3)(algorithm=algorithm)
            raise RuntimeError

    (trial,) = tune.run(
        "LSC",
        config=SMALL | {"callbacks_on_train_result": ruin},
        checkpoint_config=tune.CheckpointConfig(checkpoint_frequency=1),
        storage_path=str(tmp_path),
        raise_on_failed_trial=False,
        verbose=0,
    ).trials
    assert load_team(trial.path).origin.steps == trial.last_result[STEPS] == 400


def test_a_signal_ends_a_simulator_that_hangs(build, tmp_path):
    def hang(*, worker, **kwargs):
        if worker.global_vars["timestep"] == 300:
            signal.raise_signal(signal.SIGTERM)
            time.sleep(600)

    with pytest.raises(KeyboardInterrupt):
        train(build(callbacks_on_sample_end=hang), 10**6, tmp_path)
    assert load_team(tmp_path).origin.steps == 300


def test_a_signal_to_the_whole_group_saves_and_leaves_no_empty_folder(tmp_path):
    command = [
        sys.executable,
        "-m",
        "lsc_rllib",
        "train",
        "--env",
        "toy:Guess",
        "--steps",
        "9999999",
    ]
    command += ["--out", tmp_path / "run", "--set", "num_env_runners=1"]
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    home, log = os.environ | {"HOME": str(tmp_path)}, tmp_path / "run" / "progress.csv"
    with subprocess.Popen(command, env=home, process_group=0) as lsc:
        try:
            wait_for(lambda: log.exists() and log.stat().st_size)
        finally:
            os.killpg(lsc.pid, signal.SIGTERM)
    assert lsc.returncode == 130
    assert load_team(tmp_path / "run").origin.steps >= 400
    assert not (tmp_path / "ray_results").exists()


def broken():
    return Guess(length=int("six"))


@pytest.mark.usefixtures("build")
def test_an_error_in_a_users_environment_shows_its_traceback(capsys, monkeypatch):
    monkeypatch.setattr("toy.broken", broken, raising=False)
    assert main(["train", "--env", "toy:broken"]) == 2
    assert 'int("six")' in capsys.readouterr().err
