"""What LSC adds to a simulator's own time, when it resets, observes and steps it at random."""

import argparse
from statistics import median
from time import perf_counter

import numpy as np
from pettingzoo.utils import BaseParallelWrapper

import lsc_rllib
from lsc_rllib.envs.vector import VectorEnv
from lsc_rllib.plugin.creators import find_creator
from lsc_rllib.plugin.envs import READING, open_scenario


def wrapped(**options):
    return BaseParallelWrapper(lsc_rllib.make_env("beacon", **options))


CASES = {
    "mpe2": ("mpe/simple_spread-v4", {}),
    "mpe2, continuous": ("mpe/simple_spread-v4", {"continuous_actions": True}),
    "lbforaging": ("Foraging-8x8-2p-2f-coop-v3", {}),
    "rware": ("rware-tiny-2ag-v2", {}),
    "pursuit": ("sisl/pursuit-v6", {}),
    "mobile-env": ("mobile-small-ma-v0", {}),
    "VMAS": ("vmas/navigation", {}),
    "beacon, 64": (wrapped, {"team_size": 64}),
    "beacon, 1,024": (wrapped, {"team_size": 1024}),
}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--cases", nargs="+", default=[*CASES], choices=CASES)
parser.add_argument("--seconds", type=float, default=1, help="for each of three rounds")
args = parser.parse_args()


def timed(call, spent):
    def timed_call(*arguments, **options):
        start = perf_counter()
        answer = call(*arguments, **options)
        spent[0] += perf_counter() - start
        return answer

    return timed_call


def measure(env, options):
    """For each round, seconds for an agent's step: in the simulator's own calls, and in all."""
    scenario = open_scenario(dict.fromkeys(READING) | {"env": env}, find_creator(env), options)
    envs, own = VectorEnv(scenario, scenario.batch or 16, np.random.default_rng(0)), [0]
    for copy in scenario.copies.envs:
        for name in {"step", "reset", "reset_at"} & {*dir(copy)}:
            setattr(copy, name, timed(getattr(copy, name), own))
    (spaces,) = envs.teams.values()
    for _ in range(3):
        own[0] = agents = choosing = 0
        start = perf_counter()
        while perf_counter() - start < args.seconds:
            for world in np.flatnonzero(~envs.running):
                envs.reset(world)
            views, then = envs.worlds.observe(0, envs.running).views, perf_counter()
            actions = spaces.at_random(views, envs.rng)
            choosing += perf_counter() - then
            envs.step([actions])
            agents += len(views)
        yield own[0] / agents, (perf_counter() - start - choosing) / agents
    scenario.close()


print("| Environment | Its own µs for an agent's step | LSC adds, µs | Share |\n|---|---|---|---|")
for name in args.cases:
    own, whole = 1e6 * np.array([*measure(*CASES[name])]).T
    added, share = median(whole - own), median(whole / own - 1)
    print(f"| {name} | {median(own):.3g} | {added:.2g} | {share:.0%} |", flush=True)
