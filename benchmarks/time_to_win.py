"""Time from a cold `lsc train` on large perception to a team that wins 90% against `standard`.

Each team that the run saves is copied as it appears, and plays 50 greedy episodes once the run is
over. Times count from the start of the process, so they include importing and starting Ray.
"""

import argparse
import shutil
import sys
import time
from math import inf
from pathlib import Path
from statistics import median
from subprocess import DEVNULL
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil

import lsc_rllib


class Saved(NamedTuple):
    team: lsc_rllib.Team
    seconds: float
    cpu_seconds: float

    def __str__(self):
        steps = self.team.origin.steps
        return f"{self.seconds:,.0f} s ({self.cpu_seconds:,.0f} of CPU), {steps:,} steps"


def train(folder, arguments):
    command = [sys.executable, "-m", "lsc_rllib", "train", "--env", "battle_large_perception"]
    start, file, saved, seen = time.monotonic(), folder / "team.safetensors", [], None
    process = psutil.Popen(
        [*command, "--out", folder, *map(str, arguments)], stdout=DEVNULL, stderr=DEVNULL
    )
    while process.status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.2)
        if file.exists() and seen != (seen := file.stat().st_mtime_ns):
            times = time.monotonic() - start, sum(process.cpu_times()[:2])
            saved.append(Saved(lsc_rllib.load_team(file), *times))
    if process.wait():
        print(f"The run stopped early, with status {process.returncode}.")
    return saved


def wins(team):
    """A few episodes first, since a team that stalls takes long to test."""
    rates = (lsc_rllib.evaluate(team, episodes)["win_rate"] for episodes in (8, 50))
    return next(rates) >= 0.5 and next(rates) >= 0.9


def main(method="lsc", preset="fast", seeds=(0, 1, 2, 3, 4), every=4, cpus=2, keep=None):
    print(f"{method}, {preset} preset, {cpus} CPUs")
    print("| Seed | Wins 90% after | Run ends after | Win rate | Kills | Deaths | Steps |")
    print("|---|---|---|---|---|---|---|")
    needed = []
    for seed in seeds:
        arguments = ["--method", method, "--preset", preset, "--seed", seed]
        arguments += ["--checkpoint-seconds", every, "--set", f"num_cpus_for_main_process={cpus}"]
        with TemporaryDirectory() as folder:
            saved = train(Path(folder), arguments)
            if keep:
                shutil.copy(Path(folder, "progress.csv"), keep / f"{method}-{preset}-{seed}.csv")
        first = next((each for each in saved if wins(each.team)), None)
        needed.append(first.seconds if first else inf)
        cells = [str(first or "never"), str(saved[-1])]
        last = lsc_rllib.evaluate(saved[-1].team)
        cells += [f"{last[name]:.3g}" for name in ("win_rate", "kills", "deaths", "steps")]
        print(f"| {seed} | {' | '.join(cells)} |", flush=True)
    print(f"Median: {median(needed):,.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--method")
    parser.add_argument("--preset")
    parser.add_argument("--seeds", type=int, nargs="+")
    parser.add_argument("--every", type=float, help="seconds between saves")
    parser.add_argument("--cpus", type=int)
    parser.add_argument("--keep", type=Path, help="a folder for each run's progress.csv")
    main(**vars(parser.parse_args()))
