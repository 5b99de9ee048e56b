"""Does `lsc` learn each of MAgent2's own environments, plain and with every extra channel?

Each policy's greedy return is taken against random play by the other teams, in episodes of 100
steps: untrained, half-way and at the end.
"""

import argparse

import lsc_rllib
from lsc_rllib.envs.stock import STOCK_GAMES

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--envs", nargs="+", default=[*STOCK_GAMES])
parser.add_argument("--steps", type=int, default=8000)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--cpus", type=int, default=2)
args = parser.parse_args()


def returns(algo):
    found = {}
    for policy in algo.config.policies:
        team = algo.get_team(policy)
        side = team.origin.plays[0]
        others = {name: "random" for name in algo.env_runner.env.teams if name != side}
        found[side] = lsc_rllib.evaluate(team, episodes=4, others=others)["return"]
    return found


for env in args.envs:
    for extras in (False, True):
        config = {
            "env": env,
            "env_config": {"max_cycles": 100, "minimap_mode": extras, "extra_features": extras},
            "schedule_steps": args.steps,
            "seed": args.seed,
            "num_cpus_for_main_process": args.cpus,
        }
        algo, marks = lsc_rllib.LSC(config), []
        for steps in (0, args.steps / 2, args.steps):
            while algo.steps < steps:
                seconds = algo.train()["time_total_s"]
            marks.append(returns(algo))
        for side in marks[0]:
            figures = ", ".join(f"{mark[side]:.1f}" for mark in marks)
            print(
                f"{env}{' with extras' * extras}, {side}: {figures} ({seconds:.0f} s)", flush=True
            )
        algo.stop()
