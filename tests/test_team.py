import hashlib
import json
import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import same_weights, untrained_team

from lsc_rllib import evaluate, load_team, make_env
from lsc_rllib.envs.battle import SMALL_PERCEPTION, STOCK
from lsc_rllib.envs.beacon import SPACES


def living(env, observations, infos):
    return (
        {agent: observations[agent] for agent in env.agents},
        {agent: infos[agent]["position"] for agent in env.agents},
    )


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("standard", "992a79764f742d8a69ae7a3112e83c161c65d5f85fb371c0657a2791027cd0ac"),
        ("strong", "865a44f28db91ba157a679cdf66b624bdbc2c466885fc96c292fc22e16fba11d"),
    ],
)
def test_the_opponents_are_frozen(name, digest):
    """Every published figure is measured against these."""
    file = files("lsc_rllib") / "teams" / f"{name}.safetensors"
    assert hashlib.sha256(file.read_bytes()).hexdigest() == digest
    assert load_team(name).origin.method == "idqn"


def test_a_saved_team_comes_back_whole_by_file_or_folder(tmp_path):
    team = untrained_team("beacon", SPACES, team_size=5)
    team.save(tmp_path / "team.safetensors")
    for source in (tmp_path, str(tmp_path / "team.safetensors")):
        loaded = load_team(source)
        assert (loaded.origin, loaded.network.architecture) == (
            team.origin,
            team.network.architecture,
        )
        assert same_weights(loaded.network.state_dict(), team.network.state_dict())


def test_a_tune_folder_gives_its_most_trained_team(tmp_path):
    team = untrained_team("beacon", SPACES)
    for folder, steps in [(".", 20), ("checkpoint_000000", 10), ("checkpoint_000001", 30)]:
        (tmp_path / folder).mkdir(exist_ok=True)
        team.origin = team.origin.model_copy(update={"steps": steps})
        team.save(tmp_path / folder / "team.safetensors")
    assert load_team(tmp_path).origin.steps == 30


def test_act_through_pettingzoo_equals_evaluation_on_arrays_in_any_dict_order():
    config = {"opponent": "chaser", "max_steps": 40}
    team = untrained_team("battle_small_perception", SMALL_PERCEPTION.spaces, **config)
    env = make_env("battle_small_perception", **config)
    expected = evaluate(team, episodes=1, seed=3)
    assert expected["deaths"] > 0
    for order in (list, reversed):
        team.reset()
        assert not team.heads
        observations, infos = env.reset(seed=3)
        total = 0
        while env.agents:
            seen, positions = living(env, observations, infos)
            actions = team.act(dict(order(seen.items())), positions)
            observations, rewards, _, _, infos = env.step(actions)
            total += sum(rewards.values())
        assert total == pytest.approx(expected["return"])


@pytest.mark.parametrize("team_size", [1, 300])
def test_a_team_plays_with_any_number_of_agents(team_size):
    env = make_env("beacon", team_size=team_size)
    team = untrained_team("beacon", SPACES)
    assert set(team.act(*living(env, *env.reset(seed=0)))) == set(env.agents)
    assert team.act({}, {}) == {}


@pytest.mark.parametrize(
    ("observations", "positions", "cause"),
    [
        ({"a": np.zeros(5)}, {}, "'a' has an observation but no position"),
        ({"a": np.zeros(4)}, {"a": (0, 0)}, r"shape \(5,\), not \(4,\)"),
        ({"a": np.zeros(5), "b": np.zeros(4)}, {"a": (0, 0), "b": (0, 0)}, r"shape \(5,\)"),
        ({"a": np.full(5, np.nan)}, {"a": (0, 0)}, "NaN"),
        ({"a": np.full(5, 2)}, {"a": (0, 0)}, "must lie in"),
        ({"a": np.zeros(5)}, {"a": (0, np.inf)}, "finite"),
    ],
)
def test_act_refuses_bad_input(observations, positions, cause):
    with pytest.raises(ValueError, match=cause):
        untrained_team("beacon", SPACES).act(observations, positions)


def test_a_team_file_is_an_opponent_if_its_spaces_fit(tmp_path):
    untrained_team("battle_stock", STOCK.spaces).save(tmp_path / "fits")
    untrained_team("beacon", SPACES).save(tmp_path / "misfit")
    result = evaluate("strong", 2, env_config={"opponent": tmp_path / "fits", "max_steps": 5})
    assert (result["opponent"], result["steps"]) == (str(tmp_path / "fits"), 5)
    with pytest.raises(ValueError, match="trained on beacon has 5 observations"):
        make_env("battle_stock", opponent=tmp_path / "misfit")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda whole: whole[: len(whole) // 2], "Cannot read"),
        (lambda whole: b"", "Cannot read"),
        (lambda whole: safetensors.torch.save({"x": torch.ones(1)}), "not a team file"),
        (lambda whole: whole.replace(b"trunk.", b"trank."), "Cannot read"),
        (
            lambda whole: safetensors.torch.save({}, {"lsc_rllib": json.dumps({"format": 99})}),
            "format 99; upgrade",
        ),
    ],
)
def test_a_spoilt_file_is_refused(tmp_path, spoil, cause):
    (tmp_path / "team").write_bytes(spoil(untrained_team("beacon", SPACES).to_bytes()))
    with pytest.raises(ValueError, match=cause):
        load_team(tmp_path / "team")


def test_a_missing_team_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="holds no team"):
        load_team(tmp_path)
    with pytest.raises(FileNotFoundError, match="standard, strong"):
        load_team("strongest")


def test_loading_and_evaluating_start_no_ray():
    program = "import ray, lsc_rllib; lsc_rllib.evaluate('strong', 1); print(ray.is_initialized())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


@pytest.mark.parametrize(
    ("name", "game", "measure", "least"),
    [
        ("lsc-large", {}, "win_rate", 1),
        ("lsc-small", {}, "kills", 24),
        ("lsc-battle", {"map_size": 40, "opponent": "strong", "max_cycles": 1000}, "kills", 62),
    ],
)
def test_the_shipped_teams_play_well(name, game, measure, least):
    assert evaluate(name, 4, env_config=game)[measure] >= least


@pytest.mark.parametrize(
    ("task", "measure", "low", "high"),
    [("junction", "success_rate", 0.9, 1), ("prey", "steps", 11, 14), ("spread", "return", -37, 0)],
)
def test_each_public_task_has_a_team_that_plays_it_well(task, measure, low, high):
    assert low <= evaluate(f"lsc-{task}", 100)[measure] <= high
