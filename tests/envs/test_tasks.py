"""The public tasks have their published rules."""

import mpe2  # noqa: F401 (It registers its environments.)
import numpy as np
import pettingzoo
import pytest

from lsc_rllib import make_env
from lsc_rllib.catalog.environments import make_scenario
from lsc_rllib.envs import junction
from lsc_rllib.envs.prey import MOVES
from lsc_rllib.envs.vector import VectorEnv


def begun(name, count, **options):
    envs = VectorEnv(make_scenario(name, options), count, np.random.default_rng(0))
    for world in range(count):
        envs.reset(world)
    return envs


@pytest.mark.parametrize(
    ("level", "routes", "cells"), [("easy", 2, 13), ("medium", 12, 52), ("hard", 56, 128)]
)
def test_routes_are_unbroken_and_end_at_the_edge(level, routes, cells):
    rules = junction.LEVELS[level]
    every = [route for gate in junction.routes(rules) for route in gate]
    assert (len({*map(tuple, every)}), len({cell for route in every for cell in route})) == (
        routes,
        cells,
    )
    for route in every:
        assert (np.abs(np.diff(route, axis=0)).sum(axis=1) == 1).all()
        assert {0, rules.side - 1} & {*route[-1]}


def test_traffic_keeps_to_the_right():
    ends = {
        route[0]: {each[-1] for each in gate}
        for gate in junction.routes(junction.LEVELS["medium"])
        for route in gate
    }
    assert ends.keys() == {(0, 6), (13, 7), (7, 0), (6, 13)}
    assert ends[0, 6] == {(13, 6), (6, 0), (7, 13)}


@pytest.mark.parametrize(("level", "success", "out"), [("easy", 0.28, 6.9), ("medium", 0.035, 17)])
def test_cars_that_never_wait(level, success, out):
    envs = begun("junction", 500, level=level)
    while envs.running.any():
        envs.step([np.zeros(envs.worlds.living(0).sum(), int)])
    scores = np.mean([[*envs.worlds.score(world, 0).values()] for world in range(500)], axis=0)
    assert scores.tolist() == [pytest.approx(success, abs=0.04), pytest.approx(out, abs=0.4)]


def test_cars_that_wait_at_the_gates_pay_for_time_and_company_until_the_road_is_full():
    env, ages = make_env("junction", level="easy"), {}
    env.reset(seed=0)
    while env.agents:
        ages = {car: ages.get(car, 0) + 1 for car in env.agents}
        seen, rewards, *_ = env.step(dict.fromkeys(env.agents, 1))
        assert rewards == pytest.approx(
            {c: -0.01 * ages.get(c, 0) - 10 * (seen[c][-1] > 1) for c in seen}
        )
    assert len(seen) == 5
    assert env.score() == {"success_rate": 0, "cars_out": 0}


def test_predators_see_the_cells_around_them_and_stay_on_the_prey():
    env = make_env("prey")
    seen, infos = env.reset(seed=3)
    prey, steps = env._envs.worlds.landmarks(0)["prey"][0], 0
    farthest = max(np.abs(info["position"] - prey).sum() for info in infos.values())
    while env.agents:
        places = {agent: np.array(info["position"]) for agent, info in infos.items()}
        for agent, view in seen.items():
            cells = [places[agent] + (x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)]
            for cell, row in zip(cells, view.reshape(9, 102), strict=True):
                inside = [cell @ (1, 10)] if 0 <= cell.min() <= cell.max() < 10 else []
                company = sum((place == cell).all() for place in places.values())
                assert (row[:100].nonzero()[0].tolist(), *row[100:]) == (
                    inside,
                    company,
                    (cell == prey).all(),
                )
        gaps = {agent: np.abs(place + MOVES - prey).sum(axis=1) for agent, place in places.items()}
        actions = {agent: gap.argmin() if gap[2] else 0 for agent, gap in gaps.items()}
        seen, rewards, ended, _, infos = env.step(actions)
        assert rewards == pytest.approx(
            {agent: -0.05 * (gap[2] > 1) for agent, gap in gaps.items()}
        )
        steps += 1
    assert (steps, all(ended.values())) == (farthest, True)


@pytest.mark.parametrize("size", [3, 7])
def test_spread_is_mpe2s(size):
    ours, theirs = (
        make_env("spread", team_size=size),
        pettingzoo.make("parallel", "mpe/simple_spread-v4", N=size),
    )
    ours.reset(seed=0)
    theirs.reset(seed=0)
    worlds, world, rng = ours._envs.worlds, theirs.unwrapped.world, np.random.default_rng(0)
    worlds.positions[0] = [agent.state.p_pos for agent in world.agents]
    worlds.goals[0] = [landmark.state.p_pos for landmark in world.landmarks]
    while theirs.agents:
        actions = {agent: rng.integers(5) for agent in theirs.agents}
        found, expected = ours.step(actions), theirs.step(actions)
        assert found[1:4] == (pytest.approx(expected[1]), *expected[2:4])
        for agent in actions:
            np.testing.assert_allclose(found[0][agent], expected[0][agent], atol=1e-5)
