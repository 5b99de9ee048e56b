import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import SMALL, STEPS, same_weights
from own_aggregator import Largest
from own_encoder import two_layers
from ray import tune
from torch.testing import assert_close
from toy import NESTED

from lsc_rllib import LSC, evaluate, load_team
from lsc_rllib.catalog.methods import METHODS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
BATTLE = {"env": "battle_large_perception", "env_config": {"map_size": 20, "opponent": "chaser"}}
CASES = {method: {"method": method} for method in METHODS} | {
    "paper": {"preset": "paper"},
    "channel": {"method": "lsc-att", "channel": {"loss": 0.2, "bits": 12, "max_links": 4}},
    "own parts": {"aggregator": Largest, "encoder": two_layers},
    "masks": {
        "env": "toy:Toy",
        "env_config": {"space": NESTED},
        "policies": {"cat": {}, "dog": {}},
    },
    "a learning thread": {"num_cpus_for_main_process": 2},
    "a remote worker": {"num_env_runners": 1},
}


@pytest.mark.parametrize("case", CASES)
def test_it_trains_on_cuda_with_the_losses_and_gradients_of_the_cpu(build, case):
    algos = [build(**BATTLE | CASES[case], num_gpus=n) for n in (1, 0)]
    assert algos[0].train()[STEPS] == 200
    id, objective = next(iter(algos[0].objectives.items()))
    gpu, cpu = (algo.get_policy(id) for algo in algos)
    assert gpu.num_grad_updates
    assert all(parameter.is_cuda for parameter in gpu.model.parameters())

    cpu.objective = objective
    cpu.set_state(gpu.get_state())
    batch, found = objective.replay.sample(8, np.random.default_rng(0)), []
    for policy in (gpu, cpu):
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            losses = policy.loss(policy.model, None, batch)
            weights = [*policy.model.parameters()]
            gradients = torch.autograd.grad(sum(losses.values()), weights, materialize_grads=True)
        found.append((losses, gradients))
    assert_close(*found, check_device=False, rtol=1e-2, atol=1e-3)


def test_its_checkpoint_goes_on_with_a_gpu_or_without(build, tmp_path):
    algo = build(**BATTLE, num_gpus=1)
    algo.train()
    algo.save(tmp_path)
    assert evaluate(tmp_path, 2) == evaluate(algo.get_team(), 2)
    restored = LSC.from_checkpoint(tmp_path)
    assert same_weights(*(each.get_policy().get_weights() for each in (algo, restored)))
    assert (restored.train()[STEPS], restored.get_policy().device.type) == (400, "cuda")

    code = "import sys, lsc_rllib; print(lsc_rllib.LSC.from_checkpoint(sys.argv[1]).train()[%r])"
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": "", "RAY_ADDRESS": "local"}
    printed = subprocess.check_output([sys.executable, "-c", code % STEPS, tmp_path], env=hidden)
    assert printed.split()[-1] == b"400"


@pytest.mark.usefixtures("build")
def test_tune_trials_share_a_gpu(tmp_path):
    config = SMALL | {"num_gpus": 0.5, "seed": tune.grid_search([0, 1])}
    run = tune.run("LSC", config=config, stop={STEPS: 200}, storage_path=tmp_path, verbose=0)
    assert [load_team(trial.path).origin.steps for trial in run.trials] == [200, 200]
