import numpy as np
import pytest

from lsc_rllib import make_env
from lsc_rllib.envs.beacon import MOVES


@pytest.mark.parametrize("seed", range(5))
def test_who_sees_the_target_and_what_a_move_pays(seed):
    env, rng = make_env("beacon"), np.random.default_rng(seed)
    observations, infos = env.reset(seed=seed)
    seer = next(seen for seen in observations.values() if seen[2])
    target = ((seer[3:] + 1) * 39 / 2).round()
    assert min(np.hypot(*(info["position"] - target)) for info in infos.values()) <= 2

    for _ in range(20):
        before = {agent: np.array(infos[agent]["position"]) for agent in env.agents}
        actions = {agent: rng.integers(5) for agent in env.agents}
        observations, rewards, terminations, truncations, infos = env.step(actions)
        for agent, old in before.items():
            new = (old + MOVES[actions[agent]]).clip(0, 39)
            assert infos[agent]["position"] == tuple(new)
            assert rewards[agent] == abs(old - target).sum() - abs(new - target).sum()
            clue = seer[2:] if np.hypot(*(new - target)) <= 3 else [0, 0, 0]
            assert observations[agent] == pytest.approx([*(2 * new / 39 - 1), *clue])
    assert all(truncations.values())
    assert not any(terminations.values())
