import numpy as np
import pytest
from helpers import untrained_team

from lsc_rllib import evaluate
from lsc_rllib.envs.beacon import SPACES
from lsc_rllib.study import evaluation, match


def test_every_episode_that_starts_is_counted_however_long_it_runs(monkeypatch):
    config = {"map_size": 20, "opponent": "chaser"}
    together = evaluate("strong", 5, env_config=config | {"opponent": None})
    monkeypatch.setattr(match, "_WORLDS", 2)
    assert (
        evaluate("strong", 5, env_config=config | {"opponent": None})["steps"] == together["steps"]
    )
    assert together["ci95"]["steps"][0] < together["steps"]


def test_a_seed_repeats_and_another_differs():
    team = untrained_team("beacon", SPACES)
    assert evaluate(team, 3, seed=0) == evaluate(team, 3, seed=0) != evaluate(team, 3, seed=1)


def test_intervals_by_hand():
    assert evaluation._interval("kills", [1, 2, 3]) == pytest.approx([-0.484, 4.484], abs=1e-3)
    assert evaluation._interval("win_rate", [1] * 50) == pytest.approx([0.9286, 1], abs=1e-4)
    assert np.isnan(evaluation._interval("kills", [1])).all()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"episodes": 0}, "episodes"), ({"seed": -1}, "seed"), ({"env": "beacon"}, "13×13×5")],
)
def test_bad_input(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate("strong", **arguments)
