"""A user's own environment, topology, aggregator and encoder."""

import subprocess
import sys

import mpe2  # noqa: F401 (It registers its environments.)
import numpy as np
import pettingzoo
import pytest
import torch
from helpers import STEPS, acted, network, random_agents, replayed, same_weights
from magent2.environments import battle_v4
from own_aggregator import Largest
from own_encoder import two_layers
from own_topology import exponential
from ray import tune
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from toy import IMAGE, NESTED, VECTOR, Toy

from lsc_rllib import LSC, evaluate, load_team
from lsc_rllib.cli import main

PARTS = {"topology": exponential, "aggregator": Largest, "encoder": two_layers}


def test_own_parts_work_on_remote_workers_and_survive_a_checkpoint(build, tmp_path, capsys):
    algo = build(**PARTS, num_env_runners=1)
    assert algo.train()["messages"] == 8 * 3
    algo.save(tmp_path / "checkpoint")
    restored = LSC.from_checkpoint(tmp_path, config={"num_env_runners": 0})
    assert same_weights(*(each.get_policy().get_weights() for each in (algo, restored)))
    assert restored.train()[STEPS] == 400

    assert evaluate(load_team(tmp_path, **PARTS), 2) == evaluate(algo.get_team(), 2)
    assert main(["export", str(tmp_path), "--out", str(tmp_path / "out")]) == 0
    assert main(["evaluate", str(tmp_path / "out")]) == 2
    assert "needs its own topology, own_topology:exponential" in capsys.readouterr().err
    given = [f"{part}={code.__module__}:{code.__name__}" for part, code in PARTS.items()]
    assert main(["evaluate", str(tmp_path / "out"), "--set", *given]) == 0


def test_the_exponential_graph_by_hand():
    net, agents = network(topology=exponential), random_agents(np.random.default_rng(0), [1, 0, 9])
    senders, receivers, _ = acted(net, agents).graph.rounds[0].links
    assert (senders[receivers == 1 + 3] - 1).tolist() == [4, 5, 7, 2]
    assert 0 not in {*senders, *receivers}


@pytest.mark.parametrize("method", ["lsc", "fc", "tree"])
def test_an_own_aggregator_gets_every_link(method):
    class Add(Largest):
        def forward(self, messages, receivers, states):
            return torch.zeros(len(states), messages.shape[1]).index_add(0, receivers, messages)

    agents, heads = (
        random_agents(np.random.default_rng(0), [1, 0, 9, 4], extent=3),
        np.zeros(14, bool),
    )
    heads[[0, 1, 5, 10]] = True
    own, built_in = (
        replayed(network(method, aggregator=each), agents, heads) for each in (Add, "sum")
    )
    torch.testing.assert_close(own, built_in, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [(([0], [1, 2]), "as many of each"), (([0.5], [1]), "integers"), (([0], [3]), "from 0 to 2")],
)
def test_bad_links_are_refused(answer, cause):
    net = network(topology=lambda positions, ids: answer)
    with pytest.raises(ValueError, match=cause):
        acted(net, random_agents(np.random.default_rng(0), [3]))


@pytest.mark.parametrize(
    ("options", "config"),
    [
        ({"space": VECTOR, "dimensions": 2}, {}),
        ({"space": VECTOR, "dimensions": 0, "info_masks": True}, {"method": "tarmac"}),
        ({"space": IMAGE}, {"policies": {"cat": {"encoder": "conv"}, "dog": {}}}),
        ({"space": NESTED}, {"policies": {"cat": {"encoder": "conv"}, "dog": {}}}),
    ],
)
def test_any_environment_learns_its_best_allowed_action(build, options, config, tmp_path):
    tune.register_env("toy", lambda _: Toy(**options))
    algo = build(
        env="toy", teams="by_name", env_config={}, lr=3e-3, gamma=0, schedule_steps=1000, **config
    )
    for _ in range(5):
        result = algo.train()
    assert result["teams"]["dog"]["steps"] == 6
    best = 2 if options["space"] is NESTED or "info_masks" in options else 3
    assert evaluate(algo.save_to_path(tmp_path), 3)["return"] == best * (2 + 3 + 6)

    observations, infos = Toy(**options).reset(seed=0)
    del observations["dog_0"]
    positions, masks = (
        {agent: info[key] for agent, info in infos.items() if key in info} or None
        for key in ("position", "action_mask")
    )
    assert load_team(tmp_path).act(observations, positions, masks) == {"cat_0": best, "cat_2": best}
    if masks:
        with pytest.raises(ValueError, match="trained with action masks"):
            load_team(tmp_path).act(observations, positions)


def test_wrapped_or_bare_with_positions_from_a_function(build):
    def make(config):
        return ParallelPettingZooEnv(pettingzoo.make("parallel", "mpe/simple_spread-v4", **config))

    tune.register_env("spread", make)
    with pytest.raises(ValueError, match=r"Cannot make mpe/simple_spread-v9.*v4"):
        build(env="mpe/simple_spread-v9", env_config={})
    config = {"env": "spread", "env_config": {"N": 4}}
    assert build(**config, method="nbor").train()["messages"] > 0
    result = build(
        **config, position_fn=lambda env, agent, seen: seen[2:4], cluster_radius=9
    ).train()
    assert (result["steps"], result["messages"]) == (25, 2 * (4 - 1))


def test_a_stock_environment_that_a_user_registers_has_positions(build):
    tune.register_env("mine", lambda _: battle_v4.parallel_env(map_size=16, max_cycles=5))
    assert build(env="mine", env_config={}).train()["clusters"] >= 1


def test_the_command_takes_a_function_that_a_team_file_never_imports(tmp_path):
    def lsc(*arguments):
        command = [sys.executable, "-P", "-m", "lsc_rllib", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "mine.py").write_text("from toy import Toy\nprint('imported')\n")
    options = ["--set", "env_config.dimensions=2", "num_env_runners=1", "teams=by_name"]
    assert (
        lsc("train", "--env", "mine:Toy", "--steps", "400", "--out", "run", *options).returncode
        == 0
    )
    assert "teams/dog/return" in (tmp_path / "run" / "progress.csv").read_text()
    refused = lsc("evaluate", "run")
    assert (refused.stdout, refused.returncode) == ("", 2)
    assert "mine:Toy, and a team file imports no code" in refused.stderr
    assert "team dog" in lsc("evaluate", "run", "--set", "env=mine:Toy", "policy=dog").stdout
