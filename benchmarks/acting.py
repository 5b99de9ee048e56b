"""What `team.act` and a step of our PettingZoo face cost, and how acting grows with the team."""

import argparse
import time
import tracemalloc
from statistics import median

import numpy as np
import torch
from magent2.environments import battle_v4

import lsc_rllib
from lsc_rllib.catalog.defaults import hyperparameters_for
from lsc_rllib.catalog.methods import METHODS
from lsc_rllib.envs.battle import STOCK
from lsc_rllib.networks.team_network import TeamNetwork
from lsc_rllib.team import Origin

LARGE = 10_000


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def step_seconds(env):
    """With all 128 agents acting at random."""
    rng, seconds = np.random.default_rng(0), []
    env.reset(seed=0)
    for _ in range(100):
        actions = rng.integers(21, size=len(env.agents)).tolist()
        seconds.append(timed(env.step, dict(zip(env.agents, actions, strict=True)))[0])
    return median(seconds)


def play(method, size, steps):
    """The seconds that an untrained team takes to act, and its last call, to repeat."""
    torch.manual_seed(0)
    hyper = hyperparameters_for("fast", "battle_large_perception", {})  # With offsets.
    architecture = hyper.architecture(METHODS[method].method, STOCK.spaces, {})
    origin = Origin(env="battle_stock", env_config={}, method=method, steps=0, seed=0)
    team, rng = lsc_rllib.Team(TeamNetwork(architecture), origin), np.random.default_rng(0)
    env, seconds = lsc_rllib.make_env("battle_stock", team_size=size, opponent="random"), []
    observations, infos = env.reset(seed=0)
    for _ in range(steps):
        seen = {agent: observations[agent] for agent in env.agents}
        positions = {agent: infos[agent]["position"] for agent in env.agents}
        seconds.append(timed(team.act, seen, positions)[0])
        moves = rng.integers(13, size=len(seen)).tolist()  # So that the clusters keep changing.
        observations, _, _, _, infos = env.step(dict(zip(seen, moves, strict=True)))
    return median(seconds), lambda: team.act(seen, positions)


def memory(call):
    """The peak of Python's and NumPy's memory, plus all that torch allocates."""
    with torch.profiler.profile(profile_memory=True) as profile:
        call()
    tensors = sum(max(event.self_cpu_memory_usage, 0) for event in profile.events())
    tracemalloc.start()
    call()
    _, arrays = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return tensors + arrays


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=[m for m in METHODS if m != "tarmac"])
    methods = parser.parse_args().methods

    envs = battle_v4.parallel_env(map_size=40), lsc_rllib.make_env("battle_stock", opponent=None)
    rounds = np.array([[*map(step_seconds, envs), play("lsc", 64, 100)[0]] for _ in range(15)])
    _, face, act = np.median(rounds / rounds[:, :1], axis=0)
    print(f"A step of stock battle_v4 takes {median(rounds[:, 0]) * 1e3:.2f} ms.")
    print(f"A step of ours takes {face:.2f} times that, and team.act {act:.2f} times.")

    print(f"| Method | ms for 64 | ms for {LARGE:,} | Time per agent | Memory per agent |")
    print("|---|---|---|---|---|")
    for method in methods:
        (small, small_call), (large, large_call) = play(method, 64, 100), play(method, LARGE, 7)
        ratios = np.array([large / small, memory(large_call) / memory(small_call)]) * 64 / LARGE
        cells = [f"{figure:.3g}" for figure in (small * 1e3, large * 1e3, *ratios)]
        print(f"| `{method}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
