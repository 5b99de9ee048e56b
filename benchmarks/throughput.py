"""Transitions trained per wall second through `train`: LSC against its peers.

All at 64 v 64 and replay ratio 2 on two cores, sampling included and start-up left out.
A transition is one living agent's step.
"""

import argparse
import time
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from statistics import median

from peer_rllib import BATCH, RATIO, stock_dqn
from ray.rllib.algorithms.dqn import DQN

import lsc_rllib


def lsc(opponent, **config):
    return {
        "env": "battle_large_perception",
        "env_config": {"opponent": opponent, "max_steps": 40},
        "replay_ratio": RATIO,
        "num_steps_sampled_before_learning_starts": 0,
        "num_cpus_for_main_process": 2,
    } | config


def counts(result):
    """Lifetime transitions (sampled, trained)."""
    if "learners" in result:
        return (
            result["env_runners"]["num_module_steps_sampled_lifetime"]["all"],
            result["learners"]["all"]["num_module_steps_trained_lifetime"],
        )
    return result["num_agent_steps_sampled"], result["num_agent_steps_trained"]


def measure(algorithm, config, seconds):
    """Transitions trained per second and per transition sampled, after the first iteration."""
    algo, marks = algorithm(config), []
    while not marks or marks[-1][0] - marks[0][0] < seconds:
        result = algo.train()
        marks.append((time.perf_counter(), *counts(result)))
    algo.stop()
    elapsed, sampled, trained = (
        last - first for first, last in zip(marks[0], marks[-1], strict=True)
    )
    return trained / elapsed, trained / sampled


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="for each measurement")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--stock", action="store_true", help="try other settings of stock DQN")
    args = parser.parse_args()

    lsc_rllib.start_local_ray(num_cpus=2, log_to_driver=False)
    paper = {"preset": "paper", "train_batch_size": BATCH // 64}
    paper["min_sample_timesteps_per_iteration"] = 160
    ours = {
        "`idqn`, `paper`": lsc("random", method="idqn", **paper),
        "`lsc`, `paper`": lsc("random", **paper),
        "`idqn`, `fast`": lsc("random", method="idqn"),
        "`lsc`, `fast`": lsc("random"),
        "`lsc`, `fast`, against `standard`": lsc("standard"),
    }
    systems = {"Stock RLlib DQN": partial(measure, DQN, stock_dqn())}
    if find_spec("benchmarl"):
        systems["BenchMARL IQL"] = import_module("peer_benchmarl").measure
    systems |= {name: partial(measure, lsc_rllib.LSC, config) for name, config in ours.items()}
    if args.stock:
        systems = {"Stock RLlib DQN": systems["Stock RLlib DQN"]}
        for each in ({"fragment": 4}, {"fragment": 32}, {"batch": 1024}, {"runners": 1}):
            systems[str(each)] = partial(measure, DQN, stock_dqn(**each))
    # Interleaved, so that a busy spell on the machine falls on all alike.
    rounds = [
        {name: run(args.seconds) for name, run in systems.items()} for _ in range(args.repeats)
    ]
    stock = median(each["Stock RLlib DQN"][0] for each in rounds)
    print("| System | Transitions/s (range) | Replay ratio | Times stock |\n|---|---|---|---|")
    for name in systems:
        rates, ratios = zip(*(each[name] for each in rounds), strict=True)
        print(
            f"| {name} | {median(rates):,.0f} ({min(rates):,.0f} to {max(rates):,.0f}) "
            f"| {median(ratios):.2f} | {median(rates) / stock:.1f} |"
        )


if __name__ == "__main__":
    main()
