import csv
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import toy
from helpers import SMALL, wait_for

from lsc_rllib import compare, evaluate, load_team
from lsc_rllib.cli import main
from lsc_rllib.report.results import read_results
from lsc_rllib.report.sweeps import sweeps
from lsc_rllib.settings import write_settings
from lsc_rllib.study import comparison
from lsc_rllib.study.grid import jobs_of
from lsc_rllib.study.pooling import together


def names(**settings):
    return [r.name for job in jobs_of({"env": "beacon", "seed": 0} | settings) for r in job.results]


def in_this_process(trials, *_):
    for trial in trials:
        trial.work(trial.on_steps)
        trial.on_end()


def test_a_grid_is_every_combination_once():
    grid = {"lr": [0.1, 0.2, 0.1], "env_config": {"team_size": np.array([4, 8])}}
    jobs = jobs_of({"env": "beacon", "method": ["lsc", "idqn"], "grid": grid})
    assert len({job.training.name for job in jobs}) == len(jobs) == 2 * 2 * 2 * 5
    assert jobs[-1].asked["env_config"] == {"team_size": 8}
    assert [job.training.seed for job in jobs[7:9]] == [0, 1]


def test_a_run_is_known_by_what_shapes_it_and_not_by_how_that_was_typed(tmp_path):
    assert names() == names(gamma=0.5, steps=30_000, cluster_radius=6.0, method=["lsc"])
    assert names() == names(num_cpus_for_main_process=2)
    for other in ({"gamma": 0.6}, {"episodes": 9}, {"steps": 99}, {"num_envs_per_env_runner": 2}):
        assert names() != names(**other)

    def against(team, file):
        load_team(team).save(tmp_path / file)
        return names(env="battle_stock", env_config={"opponent": str(tmp_path / file)})

    assert against("standard", "a") == against("standard", "b") != against("strong", "a")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"method": ["lsc", "lcs"]}, "Did you mean 'lsc'"),
        ({"env": ["beacon", "becon"]}, "Did you mean 'beacon'"),
        ({"grid": {"gama": [1]}}, "Did you mean 'gamma'"),
        ({"grid": {"lr": [1, -1]}}, "lr=-1"),
        ({"grid": {"lr": 1}}, "lr needs a list"),
        ({"grid": {"lr": [1]}, "lr": 2}, "both in the grid"),
        ({"grid": {"env_config": {"pay": {1: [5]}}}}, "keys are text"),
        ({"seed": []}, "seed needs a list"),
        ({"seed": range(10**9)}, "at most 10,000"),
        ({"grid": {"test_channel.loss": [0, 2]}}, "test_channel.loss=2"),
        ({"knock_out": {"head": 1}}, "Did you mean 'heads'"),
        ({"episodes": 0}, "episodes=0"),
        ({"measure": "retrun"}, "Did you mean 'return'"),
        ({"env": lambda: toy.Toy()}, "no name to go by"),
        ({"merge": "nowhere"}, "nowhere holds no results"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, settings, cause):
    with pytest.raises(ValueError, match=cause):
        compare(tmp_path / "out", **{"env": "beacon"} | settings)
    assert not [*tmp_path.iterdir()]


def test_a_folder_of_other_things_is_left_alone(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(ValueError, match="neither empty nor a study"):
        compare(tmp_path, env="beacon")


def test_a_killed_study_finishes_with_no_run_repeated_or_lost_and_shows_failures(tmp_path, capsys):
    out, file = tmp_path / "out", tmp_path / "study.yaml"
    write_settings(file, SMALL | {"seed": [0, 1, 2, 3], "steps": 1000, "episodes": 2})
    arguments = ["compare", "--config", str(file), "--grid", "lr=1e-3,1e30", "--out", str(out)]
    command = [sys.executable, "-m", "lsc_rllib", *arguments]
    with subprocess.Popen(command, start_new_session=True) as process:
        wait_for(lambda: any(out.glob("runs/*/progress.csv")))
        os.killpg(process.pid, signal.SIGTERM)
    assert process.returncode == 130
    folders = [file.parent for file in out.glob("runs/*/progress.csv")]
    assert all(load_team(each).origin.steps for each in folders if not any(each.glob("error.txt")))
    assert "unfinished" in (out / "report.html").read_text("utf-8")
    with subprocess.Popen(command) as process:
        wait_for(lambda: any(result.measures for result in read_results(out).values()))
        process.kill()
    early = [result for result in read_results(out).values() if result.measures]
    assert len(early) < 4
    times = [result.file(out).stat().st_mtime_ns for result in early]

    again = subprocess.run(command, capture_output=True, text=True, check=False)
    assert again.returncode == 1
    results = read_results(out).values()
    assert sorted((r.settings["lr"], r.seed, r.status) for r in results) == [
        (lr, seed, status) for lr, status in ((1e-3, "done"), (1e30, "failed")) for seed in range(4)
    ]
    assert times == [result.file(out).stat().st_mtime_ns for result in early]
    assert all(r.curve_steps == (200, 400, 600, 800, 1000) for r in results if r.measures)
    assert load_team(out / "runs" / early[0].name).origin.seed == early[0].seed
    for text in (again.stdout, (out / "report.html").read_text("utf-8")):
        assert text.count("Training has diverged") == 4

    assert main([*arguments[:3], "--set", "lr=1e-3", "--out", str(out)]) == 1
    assert "runs to make" not in capsys.readouterr().err


@pytest.mark.usefixtures("build")
def test_every_trained_team_counts_and_no_frozen_one(tmp_path):
    settings = SMALL | {"env": "toy:Toy", "env_config": {}, "steps": 200, "episodes": 3}
    grid = {"policies_to_train": [None, ["dog"]]}
    study = compare(tmp_path, policies=["cat", "dog"], grid=grid, **settings)
    dog, both = sorted(study.results, key=lambda result: len(result.teams))
    assert (both.teams, both.rivals, both.opponent) == (("cat", "dog"), False, None)
    assert (dog.teams, dog.opponent, len(study.tasks)) == (("dog",), "cat=cat", 2)
    for result in study.results:
        folder = tmp_path / "runs" / result.name
        alone = [evaluate(load_team(folder, team), 3, env="toy:Toy") for team in result.teams]
        assert result.measures["return"] == pytest.approx(sum(each["return"] for each in alone))
        assert result.measures["steps"] == 6
    (row,) = csv.DictReader((tmp_path / "runs" / both.name / "progress.csv").read_text().split())
    summed = float(row["teams/cat/return"]) + float(row["teams/dog/return"])
    assert both.curves["return"] == [pytest.approx(summed)]


def test_teams_add_up_by_hand():
    first = {"deaths": 1, "max_load": 5, "reward_per_step": 1, "clusters": 1, "cluster_size": 6}
    second = {"deaths": 2, "max_load": 4, "reward_per_step": 5, "clusters": 2, "cluster_size": 3}
    assert [*together([first, second], [3, 1]).values()] == [3, 5, 2, 3, 4]


@pytest.mark.usefixtures("build")
def test_mended_code_runs_afresh_and_leaves_no_failure_behind(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(comparison, "_write_report", lambda *_: None)
    monkeypatch.setattr(comparison, "run_trials", in_this_process)
    source = "import toy\ndef make(): return toy.Toy(spoil=toy.SPOIL)  # {}\n"
    settings = SMALL | {
        "env": "mended:make",
        "env_config": {},
        "teams": "by_name",
        "steps": 200,
        "episodes": 1,
    }
    for version, spoil in enumerate(["reward", None, None]):
        (tmp_path / "mended.py").write_text(source.format(version))
        monkeypatch.setattr(toy, "SPOIL", spoil, raising=False)
        study = compare(tmp_path / "out", **settings)
    assert [result.status for result in study.results] == ["done", "done"]
    assert ["(current)" in task.title for task in study.tasks] == [True, False]
    assert len([*tmp_path.glob("out/runs/*")]) == 3


def test_a_sweep_trains_each_team_once_and_draws_it_above_the_floor(build, tmp_path):
    grid = {"channel.bits": [2, 32], "test_channel.loss": [0, 1], "test_channel.delay": [0, 1]}
    settings = SMALL | {"method": ["lsc", "idqn"], "steps": 200, "episodes": 2}
    (task,) = compare(tmp_path, grid=grid, **settings).tasks
    assert (len([*tmp_path.glob("runs/*")]), len(task.variants)) == (3, 9)
    found = {variant.label: variant.done[0].measures for variant in task.variants}
    narrow = found["lsc channel.bits=2 test_channel.loss=1"]
    assert narrow["bytes"] == pytest.approx(16 * narrow["messages"])
    assert narrow["messages_lost"] == narrow["messages"] > found["lsc"]["messages_lost"] == 0
    bits, delay, loss = sweeps(task)
    assert sorted(bits.lines["lsc"]) == [2, 32]
    assert sorted(delay.lines["lsc"]) == sorted(loss.lines["lsc channel.bits=2"]) == [0, 1]
    assert [floor.label for floor in loss.floors] == ["idqn"]
    assert "return against test_channel.delay" in (tmp_path / "report.html").read_text("utf-8")
