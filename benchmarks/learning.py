"""Train with tune.run and default settings, one seed after another, and test each team.

Time runs from starting Ray to the end of training. Memory is the peak of the proportional set
sizes (Linux) of this process and all of Ray's, summed.
"""

import argparse
import time
from contextlib import suppress

import psutil
import ray
from ray import tune

import lsc_rllib
from lsc_rllib.settings import assign


def memory():
    me, total = psutil.Process(), 0
    for process in (me, *me.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


def train(config, steps, cpus):
    """The trial, its seconds and its peak memory."""
    readings = []

    def stop(trial, result):
        readings.append(memory())
        return result["num_env_steps_sampled_lifetime"] >= steps

    start = time.perf_counter()
    lsc_rllib.start_local_ray(num_cpus=cpus, log_to_driver=False)
    (trial,) = tune.run("LSC", config=config, stop=stop, verbose=0).trials
    seconds = time.perf_counter() - start
    ray.shutdown()
    return trial, seconds, max(readings)


def run(config, steps, cpus):
    trial, seconds, peak = train(config, steps, cpus)
    result = lsc_rllib.evaluate(trial.path, episodes=50)
    figures = {name: round(value, 3) for name, value in result.items() if isinstance(value, float)}
    return {"opponent": result["opponent"], **figures} | {
        "seconds": round(seconds),
        "GB": round(peak / 1e9, 2),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env")
    parser.add_argument("--methods", nargs="+", default=["lsc"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=160_000)
    parser.add_argument("--cpus", type=int, default=2)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    for method in args.methods:
        for seed in args.seeds:
            config = assign({"env": args.env, "method": method, "seed": seed}, args.set)
            print(config | run(config, args.steps, args.cpus), flush=True)


if __name__ == "__main__":
    main()
