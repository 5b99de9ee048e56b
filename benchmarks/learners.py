"""Two learners on a core each against one: steps in a second, and what is learned from them."""

import argparse
import json
from statistics import median
from time import perf_counter

import lsc_rllib

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--set", type=json.loads, default={"env": "spread"}, metavar="JSON")
parser.add_argument("--steps", type=int, default=400_000)
parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
args = parser.parse_args()


def run(learners, seed):
    config = {"num_learners": learners, "num_cpus_for_main_process": 1, "seed": seed}
    algo = lsc_rllib.LSC(config | {"schedule_steps": args.steps} | args.set)
    algo.train()
    start, before = perf_counter(), algo.steps
    while algo.steps < args.steps:
        algo.train()
    rate = (algo.steps - before) / (perf_counter() - start)
    algo.stop()
    return rate, lsc_rllib.evaluate(algo.get_team(), 200, seed)["return"]


one, two = zip(*([run(1, seed), run(2, seed)] for seed in args.seeds), strict=True)
for name, runs in (("One", one), ("Two", two)):
    print(f"{name}:", ", ".join(f"{rate:,.0f} steps/s, return {r:.4g}" for rate, r in runs))
print(f"Ratio: {median(b[0] / a[0] for a, b in zip(one, two, strict=True)):.2f}")
