"""Oversize input is refused before it takes memory."""

import json
import resource
from pathlib import Path

import psutil
import pytest
import safetensors.torch
from gymnasium import spaces
from toy import Toy

from lsc_rllib import LSC, evaluate, load_team
from lsc_rllib.settings import assign, read_settings

TEAM = Path(__file__).parent / "fixtures" / "format3" / "team.safetensors"
BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(25)
)


@pytest.fixture(autouse=True)
def _one_more_gigabyte():
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, limits)


def toy(**options):
    return {"env": Toy, "env_config": options, "teams": "by_name"}


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"hiddens": [10**9]}, "hiddens.0=1000000000"),
        ({"hiddens": [60_000, 60_000]}, "parameters"),
        ({"hiddens": [8] * 10**5}, "at most 64"),
        ({"message_size": 50_000}, "parameters"),
        ({"embedding_size": 60_000, "env_config": {"team_size": 40_000}}, "A layer would hold"),
        ({"train_batch_size": 10**9}, "train_batch_size"),
        ({"num_envs_per_env_runner": 10**9}, "num_envs_per_env_runner"),
        ({"rollout_fragment_length": 10**9}, "rollout_fragment_length"),
        ({"n_step": 10**9}, "n_step"),
        (toy(space=spaces.Discrete(10**10)), "observations of up to"),
        (toy(space=spaces.Box(0, 1, (1000, 1000))), "encoder='conv'"),
        (toy(actions=spaces.Discrete(10**10)), "actions, not"),
    ],
)
def test_a_config(config, cause):
    with pytest.raises(ValueError, match=cause):
        LSC({"env": "beacon"} | config)


@pytest.mark.parametrize(
    "claim",
    [
        {"hiddens": [60_000, 60_000]},
        {"hiddens": [1] * 10**6},
        {"spaces": {"shape": [10**6, 10**6], "actions": 5}},
        {"spaces": {"shape": [5], "actions": 5, "tiled": 10**12}},
        {"spaces": {"shape": [5], "actions": 5, "leaves": [{"path": [], "shape": [10**12]}]}},
    ],
)
@pytest.mark.parametrize("parts", [{}, {"topology": "own_topology:exponential"}])
def test_sizes_that_a_team_file_claims(tmp_path, claim, parts):
    with safetensors.safe_open(TEAM, "pt") as file:
        header = json.loads(file.metadata()["lsc_rllib"])
    header["architecture"] |= claim
    weights = safetensors.torch.load_file(TEAM)
    safetensors.torch.save_file(weights, tmp_path / "team", {"lsc_rllib": json.dumps(header)})
    with pytest.raises(ValueError, match="Cannot read the team file"):
        load_team(tmp_path / "team", **parts)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BOMB, "aliases"),
        ("a: " + "[" * 10**5, "nested"),
        ("a: &a [*a]", "nested"),
        ("a." * 300 + "a: 1", "nested"),
        ("#" * 10**7, "longer than"),
    ],
    ids=range(5),
)
def test_yaml(tmp_path, text, cause):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(ValueError, match=cause):
        read_settings(tmp_path / "c.yaml")


def test_the_rest():
    with pytest.raises(ValueError, match="nested"):
        assign({}, ["a=" + "[" * 10**5])
    with pytest.raises(ValueError, match="at most 1,000,000"):
        evaluate(TEAM, 10**12)
