import csv
import ipaddress
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from helpers import same_weights

from lsc_rllib import LSC, load_team
from lsc_rllib.cli import main
from lsc_rllib.settings import assign, read_settings, write_settings

LSC_COMMAND = [sys.executable, "-m", "lsc_rllib"]
TINY = ["--env", "beacon", "--set", "env_config.team_size=4"]


@pytest.mark.usefixtures("build")
def test_train_evaluate_and_repeat_from_the_written_config(tmp_path, capsys):
    def train(*arguments):
        command = [*LSC_COMMAND, "train", "--steps", "2000", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)

    done, run = train(*TINY, "--out", "my run"), tmp_path / "my run"
    assert done.stdout.endswith("2,000 steps. The run is in my run. Next: lsc evaluate 'my run'\n")
    assert "2000/2000" in done.stderr
    assert [line for line in done.stderr.splitlines() if line and "/2000 [" not in line] == []
    rows = list(csv.DictReader((run / "progress.csv").read_text().splitlines()))
    assert [int(row["num_env_steps_sampled_lifetime"]) for row in rows] == [*range(400, 2001, 400)]
    assert float(rows[-1]["epsilon"]) == 0.02
    assert LSC.from_checkpoint(str(run / "checkpoint")).steps == 2000

    assert main(["evaluate", str(run), "--json", "--set", "env_config.max_steps=3"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["steps"], result["episodes"]) == (3, 50)
    assert result["ci95"]["return"][0] < result["return"] < result["ci95"]["return"][1]

    train("--config", "my run/config.yaml")
    (again,) = (tmp_path / "runs").iterdir()
    assert same_weights(*(load_team(folder).network.state_dict() for folder in (run, again)))


def test_ray_listens_on_loopback_only_and_ctrl_c_keeps_the_team(tmp_path, monkeypatch):
    # The command must see to these itself.
    monkeypatch.delenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")
    monkeypatch.delenv("RAY_USAGE_STATS_ENABLED")
    command = [*LSC_COMMAND, "train", *TINY, "--steps", "100000000", "--out", str(tmp_path)]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as lsc:
        try:
            log = tmp_path / "progress.csv"
            while not (log.exists() and log.stat().st_size):
                assert lsc.poll() is None
                time.sleep(0.1)
            family = [lsc, *lsc.children(recursive=True)]
            listeners = [
                ipaddress.ip_address(connection.laddr.ip.removeprefix("::ffff:"))
                for process in family
                for connection in process.net_connections()
                if connection.status == psutil.CONN_LISTEN
            ]
            commands = [" ".join(process.cmdline()) for process in family]
        finally:
            lsc.send_signal(signal.SIGINT)
        assert "Stopped after" in lsc.communicate()[0]
    assert lsc.returncode == 130
    assert load_team(tmp_path).origin.steps >= 400
    assert listeners
    assert [address for address in listeners if not address.is_loopback] == []
    assert [line for line in commands if "dashboard.py" in line] == []  # It reports usage.


def test_evaluate_prints_a_table_or_strict_json(capsys):
    arguments = ["evaluate", "strong", "--episodes", "1", "--set", "env_config.opponent=random"]
    assert main([*arguments, "env_config.max_steps=1"]) == 0
    assert "1 episodes of battle_stock against random" in capsys.readouterr().out
    assert main([*arguments, "env_config.max_steps=1", "--json"]) == 0
    result = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (result["deaths"], result["kill_death_ratio"]) == (0, None)


def test_list_names_everything(capsys):
    assert main(["list"]) == 0
    names = set(capsys.readouterr().out.split())
    assert {"beacon", "battle_small_perception", "idqn", "paper", "chaser", "strong"} <= names


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train", "No env is set"),
        ("train --env becon", "Did you mean 'beacon'"),
        ("train --env beacon --steps 0", "steps=0"),
        ("train --env beacon --checkpoint-seconds -1", "--checkpoint-seconds"),
        ("train --env beacon --resume", "needs --out"),
        ("train --resume --out nowhere", "no run to resume"),
        ("train --env beacon --resume --out .", "not an empty folder"),
        ("train --env beacon --address nowhere", "HOST:PORT"),
        ("export nobody --out there", "no team 'nobody'"),
        ("train --env beacon --set gama=1", "Did you mean 'gamma'"),
        ("train --env beacon --set gamma", "KEY=VALUE"),
        ("train --env battle_stock --set env_config.opponent=", "KEY=VALUE"),
        ("train --env beacon --set env_config=3", "env_config"),
        ("train --env beacon --set lr=1 lr.x=2", "no settings inside"),
        ("train --env beacon --config nowhere.yaml", "nowhere.yaml"),
        ("train --env beacon --out .", "not an empty folder"),
        ("evaluate nobody", "no team 'nobody'"),
        ("evaluate strong --set lr=1", "Choose from: channel, policy"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(
    arguments, cause, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "precious").touch()
    assert main(arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert [path.name for path in tmp_path.iterdir()] == ["precious"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_as_people_type_them(tmp_path, encoding):
    text = "lr: 1e-4\r\nreplay_bytes: 2e9\r\nenv_config:\r\n  opponent: None\r\n"
    (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    assert assign(
        read_settings(tmp_path / "c.yaml"), ["env_config.map_size=80", "hiddens=[8,4]"]
    ) == {
        "lr": 1e-4,
        "replay_bytes": 2e9,
        "env_config": {"opponent": None, "map_size": 80},
        "hiddens": [8, 4],
    }


def test_a_file_may_use_dotted_keys_but_gives_none_twice(tmp_path):
    file = tmp_path / "c.yaml"
    file.write_text("env_config.map_size: 80\nenv_config:\n  max_steps: 9\n")
    assert read_settings(file) == {"env_config": {"map_size": 80, "max_steps": 9}}
    file.write_text("lr: 1\ngamma: 1\nlr: 2\n")
    with pytest.raises(ValueError, match="line 3 gives 'lr' again"):
        read_settings(file)


def test_a_space_pasted_from_a_web_page_is_named(tmp_path):
    (tmp_path / "c.yaml").write_bytes("lr:\xa01\ngamma: 1\n".encode())
    with pytest.raises(ValueError, match="no-break space"):
        read_settings(tmp_path / "c.yaml")


def test_written_settings_read_back_the_same(tmp_path):
    settings = {"lr": 1e-4, "env_config": {"opponent": "1e5", "name": "None", "é": None}}
    write_settings(tmp_path / "c.yaml", settings)
    assert read_settings(tmp_path / "c.yaml") == settings


def test_export_writes_the_team_alone_and_overwrites_nothing(tmp_path, capsys):
    checkpoint, out = Path(__file__).parent / "fixtures" / "format1", tmp_path / "my team"
    assert main(["export", str(checkpoint), "--out", str(out)]) == 0
    assert main(["export", "strong", "--out", str(out)]) == 2
    assert "exists already" in capsys.readouterr().err
    assert [path.name for path in out.iterdir()] == ["team.safetensors"]
    assert same_weights(*(load_team(path).network.state_dict() for path in (checkpoint, out)))


def test_a_head_that_does_not_answer_is_named_at_once(capsys, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("RAY_ADDRESS", address)
        for given in (address, "auto"):
            assert main(["train", "--env", "beacon", "--address", given]) == 2
            assert f"Cannot reach a Ray head at {address}" in capsys.readouterr().err


def test_values_are_read_as_yaml_1_2_has_them():
    typed = ["start=12:30", "room=010", "land=no", "prices.1=5"]
    assert assign({}, typed) == {"start": "12:30", "room": 10, "land": "no", "prices": {1: 5}}


def test_a_closed_pipe_is_no_error(capsys, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        assert main(["list"]) == 0
    assert capsys.readouterr().err == ""
