import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import toy
from helpers import SMALL, wait_for

from lsc_rllib import compare, load_team
from lsc_rllib.cli import main
from lsc_rllib.learning.recipe import Recipe
from lsc_rllib.report.results import read_results
from lsc_rllib.report.sweeps import sweeps
from lsc_rllib.settings import nested, write_settings
from lsc_rllib.study.grid import jobs_of


def names(**settings):
    return [r.name for job in jobs_of({"env": "beacon", "seed": 0} | settings) for r in job.results]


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
    with subprocess.Popen(command) as process:
        wait_for(lambda: any(out.glob("runs/*")))
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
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
def test_from_python_on_an_environment_of_ones_own(tmp_path):
    settings = SMALL | {"env": "toy:Toy", "env_config": {}, "steps": 200, "episodes": 3}
    (result,) = compare(tmp_path, **settings).results
    assert (result.status, result.measures["steps"]) == ("done", 6)


def test_a_run_keeps_the_name_that_it_had_before_there_were_later_settings():
    (stored, *_) = read_results(Path(__file__).parents[1] / "fixtures" / "study1").values()
    earlier = Recipe.defaults() | nested(stored.settings) | {"seed": stored.seed}
    assert names(**earlier) == [stored.name]


def test_a_sweep_trains_each_team_once_and_draws_it_above_the_floor(build, tmp_path):
    grid = {"channel.bits": [2, 32], "test_channel.loss": [0, 1], "channel.delay": [0, 1]}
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
