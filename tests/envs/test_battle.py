import subprocess
import sys

import numpy as np
import pytest
from helpers import random_agents

from lsc_rllib import evaluate, make_env
from lsc_rllib.catalog.environments import make_scenario
from lsc_rllib.envs.battle import ATTACKS, LARGE_PERCEPTION, SMALL_PERCEPTION, STOCK, Battle
from lsc_rllib.envs.discs import disc
from lsc_rllib.envs.scripted import Chaser, Pool
from lsc_rllib.envs.vector import VectorEnv

RIGHT, LEFT, UP, STAY = (1, 0), (-1, 0), (0, -1), (0, 0)


def move(offset, fighter=STOCK):
    return disc(fighter.speed).tolist().index(list(offset))


def attack(offset, fighter=STOCK):
    return len(disc(fighter.speed)) + ATTACKS.tolist().index(list(offset))


def battle(fighter, reds, blues):
    world = Battle(fighter, 30, [np.array(reds), np.array(blues)])
    world.reset(np.random.default_rng(0))
    return world


def duel(fighter, red_action, blue_action, steps=30):
    """Each side's rewards, with red to the left of blue."""
    world, history = battle(fighter, [(5, 5)], [(6, 5)]), []
    for _ in range(steps):
        (red, blue), over, *_ = world.step([np.array([red_action]), np.array([blue_action])])
        history.append((red.item(), blue.item()))
        if over:
            break
    return *map(list, zip(*history, strict=True)), world.score(0)


@pytest.mark.parametrize(
    ("fighter", "idle", "miss", "hit", "kill", "death", "blows_to_die"),
    [
        (LARGE_PERCEPTION, 0, -0.01, 5, 5, -2, 3),
        (SMALL_PERCEPTION, -0.005, -0.105, 0.095, 4.895, -0.1, 6),
    ],
)
def test_duels_pay_the_exact_rewards(fighter, idle, miss, hit, kill, death, blows_to_die):
    red, blue, score = duel(fighter, attack(RIGHT, fighter), move(STAY))
    assert red == pytest.approx([hit] * 11 + [kill], abs=1e-6)  # 10 hp, healing 0.1 a step.
    assert blue == pytest.approx([-0.005] * 11 + [-0.1])
    assert score == {"kills": 1, "deaths": 0, "win_rate": 1}

    red, blue, score = duel(fighter, move(STAY, fighter), attack(LEFT))
    assert red == pytest.approx([idle] * (blows_to_die - 1) + [death])
    assert blue == pytest.approx([0.095] * (blows_to_die - 1) + [4.895])
    assert score == {"kills": 0, "deaths": 1, "win_rate": 0}

    assert duel(fighter, attack(UP, fighter), move(STAY), steps=1)[0] == pytest.approx([miss])


@pytest.mark.parametrize("fighter", [LARGE_PERCEPTION, SMALL_PERCEPTION])
def test_every_action_goes_where_its_offset_says(fighter):
    for action, offset in enumerate(disc(fighter.speed)):
        world = battle(fighter, [(5, 5)], [(20, 20)])
        world.step([np.array([action]), np.array([move(STAY)])])
        assert world.observe(0).positions.tolist() == [list(offset + 5)]
    for offset in ATTACKS:
        world = battle(fighter, [(5, 5)], [offset + 5])
        rewards, *_ = world.step([np.array([attack(offset, fighter)]), np.array([move(STAY)])])
        assert rewards[0] > 0


def test_each_agent_gets_its_own_action_after_a_death_in_mid_list():
    world = battle(LARGE_PERCEPTION, [(5, 5), (5, 10), (5, 15)], [(20, 20), (6, 10)])
    for _ in range(3):
        rewards, *_ = world.step([np.full(3, 2), np.array([move(STAY), attack(LEFT)])])
    assert rewards[0].tolist() == [0, -2, 0]
    # Strided on purpose: the engine would read the padding.
    red = np.array([move(LEFT, LARGE_PERCEPTION), 9, move(UP, LARGE_PERCEPTION), 9], np.int32)[::2]
    world.step([red, np.array([move(RIGHT), move(UP)])])
    assert world.observe(0).ids.tolist() == [0, 2]
    assert world.observe(0).positions.tolist() == [[4, 5], [5, 14]]
    assert world.observe(1).ids.tolist() == [0, 1]
    assert world.observe(1).positions.tolist() == [[21, 20], [6, 9]]


def test_neither_side_always_moves_first():
    world, rng, red_got_there = battle(STOCK, [(5, 5)], [(7, 5)]), np.random.default_rng(0), 0
    for _ in range(200):
        world.reset(rng)
        world.step([np.array([move(RIGHT)]), np.array([move(LEFT)])])
        red_got_there += world.observe(0).positions[0, 0] == 6
    assert 75 < red_got_there < 125


def test_the_engines_own_seed_differs_between_seeds_and_between_worlds():
    def first_to_fall(seed):
        """Which of two duellists dies depends on the engine's order of attacks alone."""
        world = Battle(STOCK, 30, [np.array([(x, y) for y in range(1, 29, 2)]) for x in (5, 6)])
        world.reset(seed)
        for _ in range(6):
            world.step([np.full(14, attack(RIGHT)), np.full(14, attack(LEFT))])
        return tuple(world.observe(0).ids)

    seeds = [
        *map(np.random.default_rng, (0, 1, 2**31 - 1, 2**40)),
        *np.random.default_rng(0).spawn(2),
    ]
    assert len(set(map(first_to_fall, seeds))) == 6


@pytest.mark.parametrize("name", ["battle_large_perception", "battle_small_perception"])
def test_views_lose_nothing_of_the_engines_observations(name):
    rng = np.random.default_rng(0)
    envs = VectorEnv(make_scenario(name, {"opponent": "chaser"}), 1, rng)
    envs.reset(0)
    (world,), levels = envs.worlds.games, set()
    while envs.running[0]:
        for team, spaces in enumerate(world.teams.values()):
            raw = world._grid.get_observation(world._handles[team])[0][world._alive[team]]
            assert np.abs(spaces.decode(world.observe(team).views) - raw).max() < 1e-5
            levels |= set(np.unique(raw.round(3)))
        envs.step([rng.integers(envs.teams["red"].actions, size=world.living(0))])
    assert len(levels) > 20


@pytest.mark.parametrize("map_size", [12, 20, 40, 45, 80])
def test_the_start_is_that_of_stock_battle(map_size):
    from magent2.environments import battle_v4

    stock = battle_v4.parallel_env(map_size=map_size)
    expected, _ = stock.reset()
    observations, _ = make_env("battle_stock", map_size=map_size, opponent=None).reset()
    assert list(observations) == list(expected)
    assert all(np.array_equal(observations[agent], expected[agent]) for agent in expected)


@pytest.mark.parametrize("team_size", [1, 2, 10, 64, 65, 1024])
def test_any_team_size_gets_a_map_that_fits(team_size):
    observations, _ = make_env("battle_stock", team_size=team_size, opponent=None).reset()
    assert len(observations) == 2 * team_size


def test_a_placement_that_the_engine_drops_is_an_error():
    with pytest.raises(ValueError, match="wall or on each other"):
        battle(STOCK, [(5, 5)], [(5, 5)])


def test_the_chaser_hits_the_weakest_in_reach_and_otherwise_closes_in():
    world = battle(STOCK, [(4, 5), (6, 5), (15, 11)], [(5, 5), (5, 4), (15, 15)])
    world.step([np.full(3, move(STAY)), np.array([attack(RIGHT), move(STAY), move(STAY)])])
    actions = Chaser(30)(world.observe(1), np.array([False]), np.random.default_rng(0))
    assert actions.tolist() == [attack(RIGHT), attack((1, 1)), move((0, -2))]


def test_strong_beats_the_other_opponents():
    for opponent in ("random", "chaser", "standard"):
        result = evaluate("strong", episodes=4, env_config={"opponent": opponent})
        assert result["kills"] > result["deaths"], opponent


def test_the_engine_is_silent_and_leaves_the_thread_count_alone(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    program = (
        "import os, lsc_rllib; env = lsc_rllib.make_env('battle_stock'); env.reset(); "
        "os.kept = env; print(os.getenv('OMP_NUM_THREADS'))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("None\n", "")


@pytest.mark.parametrize("env", ["battle_large_perception", "battle_v4", "battlefield_v5"])
def test_red_starts_on_the_side_that_is_asked_for(env):
    def sides(side):
        world, found = make_scenario(env, {"side": side}).make_worlds(1).games[0], set()
        for seed in range(8):
            world.reset(np.random.default_rng(seed))
            red, blue = (world.observe(team).positions[:, 0].mean() for team in (0, 1))
            found.add("left" if red < blue else "right")
        return found

    assert [*map(sides, ("left", "right", "either"))] == [{"left"}, {"right"}, {"left", "right"}]


def test_a_pool_draws_one_opponent_for_each_episode_and_keeps_it():
    def always(action):
        return lambda: lambda agents, fresh, rng: np.full(len(agents.ids), action)

    pool, rng = Pool([always(1), always(2)]), np.random.default_rng(0)
    agents = random_agents(rng, [3] * 20)
    first = pool(agents, np.ones(20, bool), rng).reshape(20, 3)
    second = pool(agents, np.arange(20) < 10, rng).reshape(20, 3)
    assert {*map(tuple, first)} == {(1, 1, 1), (2, 2, 2)}
    assert np.array_equal(first[10:], second[10:])
    assert not np.array_equal(first[:10], second[:10])
    with pytest.raises(ValueError, match="needs at least one"):
        make_env("battle_stock", opponent=[])
