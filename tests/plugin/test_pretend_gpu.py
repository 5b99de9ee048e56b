"""What can be checked of `num_gpus=1` with no GPU. test_cuda.py has the rest."""

import pytest
import torch
from helpers import SMALL, STEPS, same_weights
from pretend_gpu import pretend_gpu

from lsc_rllib import LSC, evaluate

FRESH = {key: value for key, value in SMALL.items() if "learning_starts" not in key}
FRESH |= {"objective": "qlambda", "train_batch_size": 100, "num_epochs": 1}
SEARCH = dict.fromkeys(("trail", "last_action", "lossless", "normalize_observations"), True)
CASES = {
    "dqn": SMALL | {"method": "lsc-att", "replay_ratio": 0.25, "channel": {"delay": 1, "bits": 8}},
    "a search": FRESH | SEARCH | {"offset_wavelength": 4, "team_spirit": 1, "action_gap": 0.9},
    "memory and qmix": FRESH | {"memory": True, "mixer": "qmix", "channel": {"range": 6}},
    "ppo": FRESH | {"objective": "ppo", "method": "tarmac", "mixer": "vdn"},
}


def test_the_stand_in_keeps_cudas_rules():
    with pretend_gpu():
        there = torch.ones(2).to("cuda") + 1
        assert (there.is_cuda, there.cpu().is_cuda) == (True, False)
        with pytest.raises(RuntimeError, match="two devices"):
            there + torch.ones(2)
        with pytest.raises(TypeError, match="NumPy"):
            there.numpy()


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("case", CASES)
def test_it_learns_as_on_the_cpu_with_no_copy_that_waits(case, tmp_path):
    expected = LSC(CASES[case]).train()["info"]["learner"]["default_policy"]["learner_stats"]
    with pretend_gpu() as copies:
        algo = LSC(CASES[case] | {"num_gpus": 1})
        stats = algo.train()["info"]["learner"]["default_policy"]["learner_stats"]
        assert stats["action_loss"] == pytest.approx(expected["action_loss"], rel=0.02)
        assert all(parameter.is_cuda for parameter in algo.get_policy().model.parameters())

        algo.save(tmp_path)
        restored = LSC.from_checkpoint(tmp_path)
        assert same_weights(*(each.get_policy().get_weights() for each in (algo, restored)))
        copies.clear()
        assert restored.train()[STEPS] == 400
        assert copies["unwaited"] > 0 == copies["waited"]
        team = algo.get_team()
    assert evaluate(team, 2) == evaluate(tmp_path, 2)
