from importlib import import_module

import numpy as np
import pytest
from helpers import untrained_team
from pettingzoo.test import parallel_api_test

from lsc_rllib import magent_positions, make_env
from lsc_rllib.catalog.environments import make_scenario
from lsc_rllib.envs.battle import STOCK
from lsc_rllib.envs.scripted import Chaser
from lsc_rllib.envs.stock import STOCK_GAMES
from lsc_rllib.envs.vector import VectorEnv
from lsc_rllib.learning.acting import act_at_random
from lsc_rllib.learning.replay import Replay
from lsc_rllib.learning.rollout import Rollout

SMALL = {"battle_v4": {"map_size": 16}, "combined_arms_v6": {"map_size": 20}}


class Fixed:
    """In place of a world's random stream: stock's order of teams, and one seed."""

    def integers(self, low, high):
        return 7

    def shuffle(self, order):
        pass


def stock_env(name, **options):
    env = import_module(f"magent2.environments.{name}").parallel_env(**options)
    observations, _ = env.reset(seed=7)
    env.team_sizes = [env.env.get_num(handle) for handle in env.handles]  # Else misrouted.
    return env, observations


@pytest.mark.parametrize("name", STOCK_GAMES)
@pytest.mark.parametrize("minimap_mode", [False, True])
@pytest.mark.parametrize("extra_features", [False, True])
def test_observations_and_rewards_are_stocks(name, minimap_mode, extra_features):
    options = SMALL.get(name, {}) | {"minimap_mode": minimap_mode, "extra_features": extra_features}
    stock, observations = stock_env(name, **options)
    world, rng = make_scenario(name, options).make_worlds(1).games[0], np.random.default_rng(0)
    world.reset(Fixed())
    for _ in range(12 if name == "gather_v5" else 150):
        names, actions, positions = [], [], magent_positions(stock)
        for index, (team, spaces) in enumerate(world.teams.items()):
            agents = world.observe(index)
            names += (own := [world.names[team][id] for id in agents.ids])
            error = spaces.decode(agents.views) - np.array([observations[agent] for agent in own])
            assert abs(error).max() <= (1e-5 if spaces.scale else 0)
            assert agents.positions.tolist() == [list(positions[agent]) for agent in own]
            actions.append(rng.integers(spaces.actions, size=len(own)))
        assert names == stock.agents
        observations, rewards, *_ = stock.step(
            dict(zip(names, np.concatenate(actions), strict=True))
        )
        step = world.step(actions)
        assert np.concatenate(step.rewards).tolist() == [rewards[agent] for agent in names]
        assert step.terminated == (not stock.agents)
        if step.terminated:
            break


@pytest.mark.parametrize("name", STOCK_GAMES)
def test_minimaps_and_extra_features_survive_replay(name):
    options = {"minimap_mode": True, "extra_features": True, "max_cycles": 3}
    envs, seen = VectorEnv(make_scenario(name, options), 1, np.random.default_rng(0)), []
    (team, spaces), *_ = envs.teams.items()
    rollout = Rollout(envs, lambda t: lambda *a: act_at_random(envs.teams[t], *a), [*envs.teams])
    replay = Replay(10**8, 1, 1.0)
    rollout.restart()
    while envs.running.any():
        seen.append(envs.worlds.games[0]._env._compute_observations()[f"{team}_0"])
        for frames in [frames for policy, frames in rollout.step() if policy == team]:
            replay.add(frames)
    agents = replay.transitions(replay.known()).now.agents
    assert np.array_equal(spaces.decode(agents.views[agents.ids == 0]), seen)


@pytest.mark.parametrize("method", ["lsc", "lsc-fix"])
@pytest.mark.parametrize("options", [{}, {"minimap_mode": True, "extra_features": True}])
def test_a_team_acts_in_the_unwrapped_environment_as_on_the_fast_path(method, options):
    stock, observations = stock_env("battle_v4", map_size=16, **options)
    world = make_scenario("battle_v4", {"map_size": 16, **options}).make_worlds(1).games[0]
    world.reset(Fixed())
    team, rng = untrained_team("battle_v4", world.teams["red"], method), np.random.default_rng(0)
    player, chaser, start = team.opponent(), Chaser(16), world.living(0)
    for step in range(100):
        red = {agent: observations[agent] for agent in stock.agents if agent.startswith("red")}
        actions = team.act(red, magent_positions(stock))
        fast = player(world.observe(0), np.array([step == 0]), rng)
        assert [*actions.values()] == fast.tolist()
        blue = world.observe(1)
        images = world.teams["blue"].decode(blue.views)[
            ..., [0, 1, 2, 4, 5] if options else [*range(5)]
        ]
        blue = chaser(blue._replace(views=STOCK.spaces.encode(images)), None, rng)
        observations, *_ = stock.step(dict(zip(stock.agents, [*fast, *blue], strict=True)))
        if world.step([fast, blue]).terminated:
            break
    assert world.living(0) < start


@pytest.mark.parametrize("name", STOCK_GAMES)
def test_the_pettingzoo_face(name):
    env = make_env(name, max_cycles=4)
    assert env.possible_agents == stock_env(name)[0].possible_agents
    parallel_api_test(env, num_cycles=5)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("tiger_deer_v4", {"map_size": 500}, "map_size=500"),
        ("gather_v5", {"map_size": 50}, "Unknown env_config key 'map_size'"),
        ("battle_v4", {"dead_penaty": 0}, "Did you mean 'dead_penalty'"),
        ("battle_v4", {"opponent": "chaser", "minimap_mode": True}, "13×13×9"),
    ],
)
def test_bad_options_are_refused(name, options, cause):
    with pytest.raises(ValueError, match=cause):
        make_env(name, **options)


@pytest.mark.parametrize("name", [name for name, game in STOCK_GAMES.items() if game.map_sizes])
def test_the_smallest_map_works(name):
    env = make_env(name, map_size=STOCK_GAMES[name].map_sizes[0])
    assert len(env.reset(seed=0)[0]) == len(env.possible_agents)
