"""How much longer training takes on two cores beside two busy processes."""

import subprocess
import sys
from contextlib import contextmanager
from statistics import median
from time import perf_counter

import torch  # noqa: F401  (First, so that no setting of ours can come before it.)

import lsc_rllib

CONFIG = {
    "env": "battle_large_perception",
    "env_config": {"opponent": "random"},
    "num_steps_sampled_before_learning_starts": 0,
    "num_cpus_for_main_process": 2,
}


@contextmanager
def busy():
    others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
    try:
        yield
    finally:
        for each in others:
            each.kill()
            each.wait()


def seconds(algo):
    start = perf_counter()
    algo.train()
    return perf_counter() - start


for preset, steps in (("paper", 80), ("fast", 1600)):
    algo = lsc_rllib.LSC(CONFIG | {"preset": preset, "min_sample_timesteps_per_iteration": steps})
    ratios = []
    for _ in range(2):  # The first compiles, and makes fewer updates.
        algo.train()
    for _ in range(3):
        alone = seconds(algo)
        with busy():
            ratios.append(seconds(algo) / alone)
    algo.stop()
    print(f"`{preset}`: {median(ratios):.2f} times ({min(ratios):.2f} to {max(ratios):.2f})")
