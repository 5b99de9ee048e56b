"""Return against the busiest agent's bytes on beacon, under limits on links.

Give it a study of teams that were trained with 64 agents and no limit.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

import lsc_rllib
from lsc_rllib.report import style
from lsc_rllib.report.ranking import spell
from lsc_rllib.report.statistics import estimate

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("study", type=Path)
parser.add_argument("--out", type=Path, default=Path("frontier.png"))
args = parser.parse_args()
GAMES = {64: (40, 100), 1024: (160, 24)}  # The map, which keeps the density, and the episodes.
LIMITS = (4, 8, 16, 32, None)

methods = defaultdict(list)
for team in map(lsc_rllib.load_team, sorted(args.study.glob("runs/*"))):
    if not team.network.architecture.channel.alters_messages:
        methods[team.origin.method].append(team)


def point(teams, size, limit):
    side, episodes = GAMES[size]
    game = {"env_config": {"team_size": size, "map_size": side}, "channel": {"max_links": limit}}
    results = [lsc_rllib.evaluate(team, episodes, team.origin.seed, **game) for team in teams]
    load = np.mean([result["max_load"] for result in results])
    figure = estimate(np.array([result["return"] / size for result in results]))
    print(f"{teams[0].origin.method}, {size} agents, {limit}: load {load:.1f}, {spell(figure)}")
    return load * teams[0].network.architecture.message_bytes, *figure


with matplotlib.style.context(["default", style.SETTINGS]):
    figure = Figure((9, 3.6), layout="constrained")
    for axes, size in zip(figure.subplots(1, 2, sharey=True), GAMES, strict=True):
        for method, teams in sorted(methods.items(), key=lambda pair: pair[0] != "lsc"):
            if method == "idqn":
                axes.axhline(point(teams, size, None)[1], color="grey", ls="--", label=method)
                continue
            loads, returns, low, high = np.array([point(teams, size, n) for n in LIMITS]).T
            (line,) = axes.plot(loads, returns, "o-", label=method)
            axes.fill_between(loads, low, high, color=line.get_color(), alpha=0.15, lw=0)
        axes.set(
            xscale="log", title=f"{size:,} agents", xlabel="The busiest agent's bytes in a step"
        )
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.minorticks_off()
    figure.axes[0].set_ylabel("Return for each agent")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(args.out, dpi=90)
