import os
import pickle
import random
import signal
import subprocess
import sys
import time

import pytest
from helpers import wait_for

from lsc_rllib import LSC, load_team, train


def logged_steps(folder):
    header, *rows = (folder / "progress.csv").read_text().splitlines()
    assert header.startswith("num_env_steps_sampled_lifetime,")
    return [int(row.split(",")[0]) for row in rows]


def test_training_goes_on_in_a_new_folder_and_never_overwrites_a_run(build, tmp_path):
    algo = build()
    train(algo, 200, tmp_path / "first")
    with pytest.raises(FileExistsError):
        train(algo, 400, tmp_path / "first")
    train(algo, 600, tmp_path / "second")
    assert [load_team(tmp_path / name).origin.steps for name in ("first", "second")] == [200, 600]
    assert logged_steps(tmp_path / "second") == [400, 600]


def test_resuming_drops_the_rows_after_the_checkpoint(build, tmp_path):
    train(build(), 400, tmp_path)
    with (tmp_path / "progress.csv").open("a") as file:
        file.write("600,0\r\n8")
    train(build(), 800, tmp_path, resume=True)
    assert logged_steps(tmp_path) == [200, 400, 600, 800]
    train(build(), 200, tmp_path, resume=True)
    assert load_team(tmp_path).origin.steps == 800


def test_two_runs_cannot_share_a_folder(build, tmp_path):
    def intrude(**kwargs):
        train(build(), 200, tmp_path, resume=True)

    with pytest.raises(FileExistsError, match="Another process"):
        train(build(callbacks_on_train_result=intrude), 200, tmp_path)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_at_the_end_of_the_iteration(build, tmp_path, number):
    def interrupt(*, worker, **kwargs):
        if worker.global_vars["timestep"] == 300:
            signal.raise_signal(number)

    handler = signal.getsignal(number)
    with pytest.raises(KeyboardInterrupt):
        train(build(callbacks_on_sample_end=interrupt), 10**6, tmp_path)
    assert LSC.from_checkpoint(tmp_path).steps == load_team(tmp_path).origin.steps == 400
    assert signal.getsignal(number) == handler


def test_an_error_in_sampling_loses_no_round(build, tmp_path):
    def fail(*, worker, **kwargs):
        assert worker.global_vars["timestep"] != 500

    with pytest.raises(AssertionError):
        train(build(callbacks_on_sample_end=fail), 10**6, tmp_path)
    assert LSC.from_checkpoint(tmp_path).steps == load_team(tmp_path).origin.steps == 500


def test_resume_goes_on_from_the_last_whole_checkpoint_after_each_kill(tmp_path):
    """Every second kill lands inside a save. LSC_KILLS sets how many there are."""
    command = [sys.executable, "-m", "lsc_rllib", "train", "--resume", "--out", tmp_path]
    command += ["--env", "beacon", "--checkpoint-seconds", "0", "--set", "env_config.team_size=4"]
    command += ["store_buffer_in_checkpoints=true", "replay_bytes=2e6", "schedule_steps=5000"]
    state = tmp_path / "checkpoint" / "algorithm_state.pkl"
    draft = state.with_name(f".{state.name}.draft")
    rng, steps, kept = random.Random(0), 0, ""

    def version():
        return state.exists() and state.stat().st_mtime_ns

    for kill in range(int(os.getenv("LSC_KILLS", 3))):
        before = version()
        with subprocess.Popen([*command, "--steps", "100000000"], stderr=subprocess.DEVNULL) as lsc:
            try:
                wait_for(lambda: version() != before or lsc.poll() is not None)  # noqa: B023
                time.sleep(rng.uniform(0, 1))
                if kill % 2:
                    wait_for(draft.exists)
                    time.sleep(rng.uniform(0, 0.01))
            finally:
                lsc.kill()
        assert lsc.returncode == -signal.SIGKILL
        saved = pickle.loads(state.read_bytes())["counters"]["num_env_steps_sampled"]
        print(f"Kill {kill} left {saved} steps, {'in' if draft.exists() else 'outside'} a save.")
        assert load_team(tmp_path).origin.steps >= saved > steps
        lines = (tmp_path / "progress.csv").read_text().splitlines(keepends=True)
        assert "".join(lines).startswith(kept)  # A run that began again would have other times.
        steps, kept = saved, "".join(lines[: 1 + saved // 400])

    subprocess.run([*command, "--steps", str(steps + 400)], check=True)
    assert logged_steps(tmp_path) == list(range(400, steps + 401, 400))
    assert list(tmp_path.rglob("*.draft")) == []
