"""The speed of `lsc_rllib.train` here, as a ratio to that in another checkout.

Each has a process of its own, and they take turns, so that a busy spell falls on both alike.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

WORKER = """
import json, sys, tempfile, time
import lsc_rllib
for line in sys.stdin:
    config = json.loads(line)
    algo = lsc_rllib.LSC(config)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        lsc_rllib.train(algo, config["schedule_steps"], folder, report=lambda steps: None)
        print("seconds", time.perf_counter() - start, flush=True)
    algo.stop()
"""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("other", type=Path, help="as made by `git worktree add`")
parser.add_argument("--env", default="beacon")
parser.add_argument("--methods", nargs="+", default=["lsc", "idqn", "tarmac"])
parser.add_argument("--steps", nargs="+", default=["64:8000", "1024:400"], metavar="AGENTS:STEPS")
parser.add_argument("--set", type=json.loads, default={}, metavar="JSON")
parser.add_argument("--rounds", type=int, default=5)
args = parser.parse_args()


def start(checkout):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    paths = os.environ | {"PYTHONPATH": str(checkout)}
    return subprocess.Popen([sys.executable, "-P", "-c", WORKER], env=paths, **pipes)


def seconds(process, config):
    print(json.dumps(config), file=process.stdin, flush=True)
    return float(next(line for line in process.stdout if line.startswith("seconds")).split()[1])


with start(Path(__file__).parents[1]) as ours, start(args.other) as theirs:
    for agents, steps in (map(int, each.split(":")) for each in args.steps):
        for method in args.methods:
            config = {"env": args.env, "env_config": {"team_size": agents}, "method": method}
            config |= {
                "seed": 0,
                "schedule_steps": steps,
                "min_sample_timesteps_per_iteration": 400,
            }
            config |= {"num_steps_sampled_before_learning_starts": 0} | args.set
            # The first round warms up.
            _, *ratios = (
                seconds(theirs, config) / seconds(ours, config) for _ in range(args.rounds + 1)
            )
            spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
            print(
                f"{method}, {agents} agents: {median(ratios):.3f} times as fast ({spread})",
                flush=True,
            )
