"""A checkpoint of Python 3.11, whose run was given these functions and classes in its script."""

from pathlib import Path

import pytest
from helpers import STEPS, same_weights
from ray import cloudpickle
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.policy.policy import Policy
from torch import nn

from lsc_rllib import LSC, evaluate, load_team

SAVED = Path(__file__).parents[1] / "fixtures" / "python311"
pytestmark = pytest.mark.usefixtures("build")


def position(env, agent, observation):
    return 2 * int(agent[-1]), 0


class Layer(nn.Linear):
    def __init__(self, spaces, size):
        super().__init__(spaces.width, size)


class Count(RLlibCallback):
    def on_train_result(self, *, result, **kwargs):
        result["counted"] = True


CODE = {
    "callbacks": [Count],
    "encoder": Layer,
    "policies_to_train": lambda id, batch=None: id != "old",
    "policy_mapping_fn": lambda agent, episode: agent[:3] + "s",
    "position_fn": position,
}


def test_it_names_all_that_is_missing():
    with pytest.raises(ValueError, match=f"holds {', '.join(CODE)} as the bytecode"):
        LSC.from_checkpoint(SAVED)
    with pytest.raises(ValueError, match="holds position_fn as the bytecode"):
        LSC.from_checkpoint(SAVED, config={key: CODE[key] for key in [*CODE][:-1]})
    for route in (Algorithm, Policy):
        with pytest.raises(ValueError, match="bytecode of another Python"):
            route.from_checkpoint(SAVED)


def test_given_them_it_goes_on_and_its_next_checkpoint_needs_nothing(tmp_path):
    algo, team = LSC.from_checkpoint(SAVED, config=CODE), load_team(SAVED, encoder=Layer)
    assert same_weights(team.network.state_dict(), algo.get_team().network.state_dict())
    assert algo.get_policy("cats").num_grad_updates == 17
    game = {"env": "toy:Toy", "position_fn": position, "others": {"dog": "random"}}
    assert evaluate(team, 2, **game)["return"] == 20.5
    result = algo.train()
    assert (result[STEPS], result["counted"]) == (400, True)
    assert sorted(result["info"]["learner"]) == ["cats", "dogs"]
    assert algo.evaluate()["env_runners"]["steps"] == 6
    algo.save(tmp_path)
    assert LSC.from_checkpoint(tmp_path).train()[STEPS] == 600
    assert sorted(Policy.from_checkpoint(tmp_path)) == ["cats", "dogs", "old"]


def test_this_pythons_code_is_left_alone():
    def outer(cell):
        return lambda: cell, (cell for _ in "x")

    def generator():
        yield outer(3)[0]()

    assert [*cloudpickle.loads(cloudpickle.dumps(generator))()] == [3]
