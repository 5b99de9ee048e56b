"""Two learners on a core each against one on one core: speed, and what the same steps teach."""

import argparse
from statistics import median

from small_teams import ours

# Each one's settings and steps.
WORK = {
    "spread": ({"env": "spread"}, 300_000),
    "beacon-1024": (
        {
            "env": "beacon",
            "env_config": {"team_size": 1024, "map_size": 160},
            "min_sample_timesteps_per_iteration": 320,
        },
        3200,
    ),
}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--work", nargs="+", choices=WORK, default=WORK)
parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
args = parser.parse_args()

for name in args.work:
    config, steps = WORK[name]
    alone = config | {"num_cpus_for_main_process": 1}
    runs = [
        [
            ours(alone | {"num_learners": n}, steps, seed, 16 if "beacon" in name else 500)
            for n in (1, 2)
        ]
        for seed in args.seeds
    ]
    ratios = [two[0] / one[0] for one, two in runs]
    print(f"{name}: {median(ratios):.2f} times ({min(ratios):.2f} to {max(ratios):.2f})")
    for learners, own in enumerate(zip(*runs, strict=True), 1):
        rates, returns = zip(*own, strict=True)
        print(
            f"  {learners}: {median(rates):,.0f} steps/s, returns", *(f"{r:.5g}" for r in returns)
        )
