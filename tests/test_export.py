import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import separate_agents
import torch
from gymnasium.spaces import Box, Dict, Discrete
from helpers import VECTORS, network, replayed, untrained_team

from lsc_rllib import Team, export_onnx, load_team
from lsc_rllib.cli import main
from lsc_rllib.envs.battle import SMALL_PERCEPTION
from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.world import Agents
from lsc_rllib.team import Origin

MESA = next(Path("/usr/lib").glob("*/dri/swrast_dri.so"), None)


def check_episode(team, folder):
    steps, outputs = 0, []
    team.network.register_forward_hook(lambda _, __, output: outputs.append(output))
    for living, given, actions, _ in separate_agents.play(folder):
        observations, positions = ({a: each[i] for a, each in given.items()} for i in (0, 1))
        assert team.act(observations, positions) == actions
        assert team.heads == {name for name, agent in living.items() if agent.is_head}
        values = np.stack([agent.action_values for agent in living.values()])
        np.testing.assert_allclose(values, outputs.pop().actions, atol=1e-4, rtol=0)
        steps += 1
    return steps, len(living)


def test_separate_agents_play_a_whole_battle_as_the_batched_team_does(tmp_path):
    assert main(["export", "lsc-large", "--onnx", "--out", str(tmp_path)]) == 0
    steps, living = check_episode(load_team("lsc-large"), tmp_path)
    assert steps > 30
    assert living < 64
    assert b"lsc_rllib/" not in b"".join(file.read_bytes() for file in tmp_path.iterdir())


def test_so_do_those_with_attention_and_convolutions(tmp_path):
    options = {"team_size": 20, "max_steps": 8}
    origin = Origin(env="battle_small_perception", env_config=options, method="", steps=0, seed=0)
    net = network("lsc-att", SMALL_PERCEPTION.spaces, encoder="conv", offset_wavelength=12)
    export_onnx(Team(net, origin), tmp_path)
    assert check_episode(Team(net, origin), tmp_path)[0] == 8


@pytest.mark.parametrize(
    ("method", "channel"),
    [
        ("lsc", {}),
        ("lsc", {"range": 14, "max_links": 6}),
        ("sums", {"range": 14}),
        ("sums", {"max_links": 6}),
    ],
)
def test_so_do_those_with_radios_and_relays(method, channel, tmp_path):
    options, offsets = {"gateways": 0.7, "max_steps": 3}, 12 if method == "sums" else None
    origin = Origin(env="beacon", env_config=options, method="", steps=0, seed=0)
    spaces = Spaces(shape=(6,), actions=5, radios=True)
    team = Team(network(method, spaces, channel=channel, offset_wavelength=offsets), origin)
    export_onnx(team, tmp_path)
    assert check_episode(team, tmp_path)[0] == 3
    assert (len(team.trace.rounds) > 3) == bool(channel)


def test_a_flat_method_with_masks_and_few_bits(tmp_path):
    parts = Dict(seen=Box(0, 1, (4,)), action_mask=Box(0, 1, (3,)))
    spaces = Spaces.of(parts, Discrete(3), False)
    team = untrained_team("", spaces, "dgn").with_channel(bits=2)
    files = export_onnx(team, tmp_path)
    assert [file.stem for file in files] == ["observe", "send_hop0", "send_hop1", "act", "team"]

    def run(piece, known):
        session = onnxruntime.InferenceSession(tmp_path / f"{piece}.onnx")
        return session.run(None, {each.name: known[each.name] for each in session.get_inputs()})[0]

    views = np.array([[0.1, 0.9, 0.4, 0, 1, 0, 1], [1, 0.2, 0, 0.7, 1, 1, 1]], np.float32)
    pair = [{"observation": view} for view in views]
    for known in pair:
        known["embedding"] = run("observe", known)
    for hop in ("hop0", "hop1"):
        sent = [run(f"send_{hop}", known) for known in pair]
        assert len(np.unique(sent)) <= 4
        for known, message in zip(pair, sent[::-1], strict=True):
            known[f"{hop}_messages"] = message[None]
    with torch.no_grad():
        expected = replayed(
            team.network, Agents.one_row(views, np.eye(2), np.arange(2)), np.zeros(2, bool)
        )
    assert expected[0, 1] == -np.inf
    np.testing.assert_allclose([run("act", known) for known in pair], expected, atol=1e-4)


def test_tree_is_refused_and_nothing_is_written(tmp_path):
    with pytest.raises(ValueError, match="no fixed number of rounds"):
        export_onnx(untrained_team("", VECTORS, "tree"), tmp_path / "out")
    assert not [*tmp_path.iterdir()]


def test_so_do_cars_that_pass_sums_on_and_remember(build, tmp_path):
    kept = dict.fromkeys(["memory", "trail", "last_action"], True)
    algo = build(env="junction", env_config={}, **kept, mixer="qmix", cluster_radius=3)
    algo.train()
    export_onnx(algo.get_team(), tmp_path)
    assert check_episode(algo.get_team(), tmp_path)[0] > 30


@pytest.mark.skipif(not MESA, reason="needs Mesa")
def test_the_exporters_triton_loads_after_mesa_has_for_rendering():
    load = f"import ctypes; ctypes.CDLL({str(MESA)!r}, ctypes.RTLD_GLOBAL)"
    code = f"{load}; import lsc_rllib; lsc_rllib.export._import_triton()"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
