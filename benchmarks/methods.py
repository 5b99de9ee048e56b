"""Environment steps per second, sampled and trained on, of every method and of the adapter."""

import argparse
import time
from statistics import median

from pettingzoo.utils import BaseParallelWrapper

import lsc_rllib
from lsc_rllib.catalog.defaults import hyperparameters_for
from lsc_rllib.catalog.methods import METHODS

parser = argparse.ArgumentParser(description=__doc__)
choice = parser.add_mutually_exclusive_group()
choice.add_argument("--methods", nargs="+", default=[*METHODS])
choice.add_argument("--adapter-only", action="store_true", help="only `lsc` and the adapter's row")
parser.add_argument("--sizes", type=int, nargs="+", default=[64, 1024])
parser.add_argument("--rounds", type=int, default=5, help="of 80 steps and their updates")
parser.add_argument("--cpus", type=int, default=2)
args = parser.parse_args()
ENV = "battle_large_perception"
# Every row is given these, so none depends on LSC's recognising the battle inside a wrapper.
SETTINGS = hyperparameters_for(
    "fast", ENV, {"num_steps_sampled_before_learning_starts": 0}
).settings()


def as_a_stranger(**options):
    """The same game, which LSC can now reach only through PettingZoo's interface."""
    return BaseParallelWrapper(lsc_rllib.make_env(ENV, **options))


def steps_per_second(method, env, size):
    config = SETTINGS | {
        "env": env,
        "env_config": {"team_size": size, "opponent": "random"},
        "method": method,
        "seed": 0,
        "num_cpus_for_main_process": args.cpus,
    }
    algo, seconds = lsc_rllib.LSC(config), []
    for _ in range(2 + args.rounds):
        start = time.perf_counter()
        algo.training_step()
        seconds.append(time.perf_counter() - start)
    algo.stop()
    return algo.steps / len(seconds) / median(seconds[2:])


methods = ["lsc"] if args.adapter_only else ["lsc", *args.methods]
rows = {f"`{method}`": (method, ENV) for method in methods}
rows["`lsc` through the adapter"] = ("lsc", as_a_stranger)
print("| Method |", *(f"{size:,} agents | Time against `lsc` |" for size in args.sizes))
print("|---" * (1 + 2 * len(args.sizes)) + "|")
base = None
for name, row in rows.items():
    rates = [steps_per_second(*row, size) for size in args.sizes]
    base = base or rates
    print(f"| {name} |", *(f"{r:.1f} | {b / r:.2f} |" for r, b in zip(rates, base, strict=True)))
