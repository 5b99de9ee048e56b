"""Default settings on other people's tasks, beside a random policy.

`pursuit` and mobile-env are not among the test dependencies: install them first.
"""

import argparse
import tempfile
from contextlib import closing
from functools import partial
from statistics import median
from time import perf_counter

import numpy as np
import pettingzoo
from pettingzoo.utils import BaseParallelWrapper

import lsc_rllib
from lsc_rllib.learning.acting import act_at_random
from lsc_rllib.learning.rollout import Rollout
from lsc_rllib.study.match import Match
from lsc_rllib.study.plan import plan_run


class Muted(BaseParallelWrapper):
    """mpe2's speaker and listener, where the speaker always says the same word."""

    def __init__(self):
        import mpe2  # noqa: F401 (It registers its environments.)

        super().__init__(pettingzoo.make("parallel", "mpe/simple_speaker_listener-v4"))

    def step(self, actions):
        return super().step(actions | {"speaker_0": 0})


SPREAD = {"env": "mpe/simple_spread-v4"}
TASKS = {
    "mpe2": SPREAD,
    "mpe2-continuous": SPREAD | {"env_config": {"continuous_actions": True}},
    "lbforaging": {"env": "Foraging-8x8-2p-2f-coop-v3"},
    "rware": {"env": "rware-tiny-2ag-v2"},
    "vmas": {"env": "vmas/navigation"},
    "pursuit": {"env": "sisl/pursuit-v6"},
    "mobile-env": {"env": "mobile-small-ma-v0"},
    **{
        f"muted-{method}": {"env": Muted, "teams": "one", "method": method}
        for method in ("lsc", "fc", "idqn")
    },
}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tasks", nargs="+", metavar="TASK[:STEPS]", help=", ".join(TASKS))
parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
parser.add_argument("--episodes", type=int, default=200)
parser.add_argument("--cpus", type=int, default=2)
args = parser.parse_args()


def at_random(team, env):
    with closing(Match(team, args.episodes, 0, env)) as match:
        envs, player = match.envs, partial(act_at_random, team.spaces)
        envs.running[:] = False
        rollout, returns = Rollout(envs, lambda _: player, [*envs.teams], args.episodes), []
        while rollout.restart() or envs.running.any():
            rollout.step()
            returns += [rollout.measures(world, 0)["return"] for world in rollout.ended]
    return np.mean(returns)


for name, _, steps in (task.partition(":") for task in args.tasks):
    env, returns, minutes = TASKS[name]["env"], [], []
    for seed in args.seeds:
        start = perf_counter()
        asked = {"seed": seed, "num_cpus_for_main_process": args.cpus, "steps": steps or None}
        plan = plan_run(TASKS[name] | asked, None, resume=False)
        algo = plan.config.build_algo()
        with tempfile.TemporaryDirectory() as folder:
            lsc_rllib.train(algo, plan.steps, folder, report=lambda steps: None)
        algo.stop()
        minutes.append((perf_counter() - start) / 60)
        returns.append(lsc_rllib.evaluate(algo.get_team(), args.episodes, env=env)["return"])
    print(
        f"{name}: {plan.steps:,} steps of {plan.config.objective} in {median(minutes):.1f} min; "
        f"random {at_random(algo.get_team(), env):.3g}, median {median(returns):.3g}, of",
        *(f"{each:.3g}" for each in returns),
        flush=True,
    )
