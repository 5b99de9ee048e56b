import numpy as np
import pytest
import torch
from helpers import STEPS
from torch.testing import assert_close

from lsc_rllib.catalog.methods import METHODS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
BATTLE = {"env": "battle_large_perception", "env_config": {"map_size": 20, "opponent": "chaser"}}


@pytest.mark.parametrize(("method", "preset"), [*((m, "fast") for m in METHODS), ("lsc", "paper")])
def test_it_trains_on_cuda_with_the_losses_and_gradients_of_the_cpu(build, method, preset):
    gpu, cpu = (build(**BATTLE, method=method, preset=preset, num_gpus=n) for n in (1, 0))
    assert gpu.train()[STEPS] == 200
    assert gpu.get_policy().num_grad_updates
    assert all(parameter.is_cuda for parameter in gpu.get_policy().model.parameters())

    cpu.get_policy().set_state(gpu.get_policy().get_state())
    batch = gpu.learners["default_policy"].replay.sample(8, np.random.default_rng(0))
    found = []
    for policy in (gpu.get_policy(), cpu.get_policy()):
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            losses = policy.loss(policy.model, None, batch)
            weights = [*policy.model.parameters()]
            gradients = torch.autograd.grad(sum(losses.values()), weights, materialize_grads=True)
        found.append((losses, gradients))
    assert_close(*found, check_device=False, rtol=1e-2, atol=1e-3)
