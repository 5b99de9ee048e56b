"""What a limit on links costs for teams that were trained with 64 agents.

Give it the folders of runs, or other teams. It reports the mean and range over them.
"""

import argparse

import numpy as np

import lsc_rllib

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("teams", nargs="+")
parser.add_argument("--map-size", type=int, default=160, help="160 keeps the density of 64 on 40")
parser.add_argument("--team-size", type=int, default=1024)
parser.add_argument("--episodes", type=int, default=16)
parser.add_argument("--limits", type=int, nargs="+", default=[0, 16], help="0 for none")
args = parser.parse_args()
game = {
    "episodes": args.episodes,
    "env_config": {"team_size": args.team_size, "map_size": args.map_size},
}

for limit in args.limits:
    channel = {"max_links": limit or None}
    results = [lsc_rllib.evaluate(team, **game, channel=channel) for team in args.teams]
    print(f"max_links={limit or None}")
    for name in ("return", "max_load", "messages", "win_rate", "kills", "deaths", "steps"):
        if values := [result[name] for result in results if name in result]:
            print(f"  {name}: {np.mean(values):,.6g} ({min(values):,.6g} to {max(values):,.6g})")
