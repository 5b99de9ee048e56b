import pickle
import warnings

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from lsc_rllib import make_env
from lsc_rllib.catalog.environments import ENVIRONMENTS
from lsc_rllib.envs.discs import disc

CASES = [
    *((name, {}) for name in ENVIRONMENTS),
    *(("battle_large_perception", {"opponent": name}) for name in ("random", "chaser", None)),
]


def trace(env, seed):
    rng, history = np.random.default_rng(0), []
    env.reset(seed=seed)
    while env.agents:
        actions = {agent: rng.integers(env.action_space(agent).n) for agent in env.agents}
        history.append(env.step(actions)[1:])
    return history


@pytest.mark.parametrize(("name", "config"), CASES)
def test_pettingzoos_api_and_seed_tests(name, config):
    with warnings.catch_warnings(action="error"):
        if name == "junction":  # Not every car comes, and one may come in the last step.
            warnings.filterwarnings("ignore", ".*(not all possible_agents|dead last turn)")
        parallel_api_test(make_env(name, **config), num_cycles=400)
        parallel_seed_test(lambda: make_env(name, **config))


@pytest.mark.parametrize(("name", "config"), CASES)
def test_a_seed_repeats_in_a_used_or_copied_env_and_seeds_0_and_1_differ(name, config):
    env = make_env(name, **config)
    first = trace(env, 0)
    assert first != trace(env, 1)
    assert first == trace(env, 0) == trace(pickle.loads(pickle.dumps(env)), 0)


def test_each_agent_of_both_teams_gets_its_own_action_on_the_first_step():
    env = make_env("battle_large_perception", opponent=None)
    for _ in range(2):
        _, before = env.reset()
        # Up or nowhere, so that no two agents want the same cell.
        goals = {agent: [0, -(i % 3 == 0)] for i, agent in enumerate(reversed(env.agents))}
        moves = {"red": disc(1).tolist(), "blue": disc(2).tolist()}
        *_, after = env.step({a: moves[a.split("_")[0]].index(goal) for a, goal in goals.items()})
        for agent, goal in goals.items():
            assert np.subtract(after[agent]["position"], before[agent]["position"]).tolist() == goal


def test_the_dead_are_terminated_once_and_survivors_of_a_time_limit_truncated():
    env = make_env("battle_large_perception", opponent="chaser", max_steps=15)
    env.reset(seed=0)
    dead = []
    while env.agents:
        observations, rewards, terminations, truncations, _ = env.step(dict.fromkeys(env.agents, 2))
        for agent, seen in observations.items():
            assert seen in env.observation_space(agent)
            assert terminations[agent] == (rewards[agent] == -2) == (not seen.any())
        dead += [agent for agent in terminations if terminations[agent]]
    assert 0 < len(dead) < 64
    assert sorted(dead + [a for a in truncations if not terminations[a]]) == sorted(
        env.possible_agents
    )
    assert any(terminations.values())
    assert all(truncations.values())  # Or RLlib's wrapper would step on.
    with pytest.raises(RuntimeError, match="reset"):
        env.step({})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"red_3": 100}, "Action 100 is not in 0 to 12"),
        ({"red_3": -1}, "Action -1"),
        ({"red_3": 2**32 + 1}, "Action 4294967297"),
        ({"red_3": 1.5}, "integer"),
        ({"red_3": None}, "integer"),
        ({"red_3": "up"}, "integer"),
        ({"red_3": [1, 2]}, "integer"),
        ({"red_3": ...}, "'red_3' has no action"),
        ({"red_64": 0}, "no agent 'red_64'"),
    ],
)
def test_a_bad_action_is_refused_and_changes_nothing(change, cause):
    env = make_env("battle_large_perception", opponent="random")
    _, before = env.reset(seed=0)
    stay = dict.fromkeys(env.agents, 2)
    with pytest.raises(ValueError, match=cause):
        env.step({a: x for a, x in (dict.fromkeys(stay, 0) | change).items() if x is not ...})
    assert env.step(stay)[-1] == before


@pytest.mark.parametrize(
    ("name", "config", "cause"),
    [
        ("battle_large", {}, "Unknown environment 'battle_large'. Did you mean"),
        ("beacon", {"mapsize": 9}, "Did you mean 'map_size'"),
        ("beacon", {"team_size": 0}, "team_size=0"),
        ("battle_stock", {"map_size": 5}, "map_size=5.*12"),
        ("battle_stock", {"map_size": 3000}, "map_size=3000.*1000"),
        ("battle_stock", {"map_size": 40.5}, "map_size=40.5"),
        ("battle_stock", {"map_size": 40, "team_size": 100}, "does not fit"),
        ("battle_stock", {"max_steps": 0}, "max_steps=0"),
        ("battle_stock", {"opponent": "chasr"}, "Did you mean 'chaser'"),
    ],
)
def test_a_bad_name_or_size_is_refused(name, config, cause):
    with pytest.raises(ValueError, match=cause):
        make_env(name, **config)
