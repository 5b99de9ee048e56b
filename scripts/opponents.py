"""Trains and picks the shipped opponents. docs/environments.md gives the commands and results.

self-play    train idqn against itself on stock rules, keeping snapshots
round-robin  rank teams by playing each against each, from both sides
calibrate    train idqn on large perception against each team, and report what winning costs
"""

import argparse
from itertools import permutations
from pathlib import Path

from ray import tune

import lsc_rllib
from lsc_rllib.catalog.methods import PRESETS


def train(steps, every=0, **config):
    """Trials of one core each; each trial's folder holds its team and snapshots."""
    lsc_rllib.start_local_ray()
    config = PRESETS["fast"].hyper.settings() | config  # With nothing derived or tuned.
    config |= {"method": "idqn", "schedule_steps": steps, "num_cpus_for_main_process": 1}
    if every:
        config["min_sample_timesteps_per_iteration"] = every
    return tune.run(
        "LSC",
        config=config,
        stop={"num_env_steps_sampled_lifetime": steps},
        checkpoint_config=tune.CheckpointConfig(checkpoint_frequency=1 if every else 0),
        verbose=0,
    ).trials


def self_play(args):
    args.out.mkdir(parents=True, exist_ok=True)
    for trial in train(
        args.steps,
        env="battle_stock",
        env_config={"opponent": None, "max_steps": 300},
        seed=tune.grid_search(args.seeds),
        every=args.every,
    ):
        for checkpoint in Path(trial.path).glob("checkpoint_*"):
            team = lsc_rllib.load_team(checkpoint)
            team.save(args.out / f"seed{team.origin.seed}-{team.origin.steps}.safetensors")


def round_robin(args):
    margins = {team: [] for team in args.teams}
    for red, blue in permutations(args.teams, 2):
        rules = {"opponent": blue, "max_steps": 400}
        result = lsc_rllib.evaluate(red, args.episodes, env="battle_stock", env_config=rules)
        margin = result["kills"] - result["deaths"]
        margins[red].append(margin)
        margins[blue].append(-margin)
    print("Kills less deaths: mean, and in the worst pairing")
    for team, own in sorted(margins.items(), key=lambda item: -sum(item[1])):
        print(f"{sum(own) / len(own):6.1f} {min(own):6.1f}  {team}")


def calibrate(args):
    for trial in train(
        args.steps,
        env="battle_large_perception",
        objective="dqn",
        env_config={"opponent": tune.grid_search(args.teams)},
        seed=tune.grid_search(args.seeds),
    ):
        result = lsc_rllib.evaluate(trial.path)
        figures = (f"{key} {result[key]:.2f}" for key in ("win_rate", "kills", "deaths", "steps"))
        print(result["opponent"], f"seed {trial.config['seed']}", *figures, sep="  ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    play, rank, cost = map(commands.add_parser, ("self-play", "round-robin", "calibrate"))
    for command, run in ((play, self_play), (rank, round_robin), (cost, calibrate)):
        command.set_defaults(run=run)
    for command in (play, cost):
        command.add_argument("--seeds", type=int, nargs="+", required=True)
        command.add_argument("--steps", type=int, default=160_000)
    for command in (rank, cost):
        command.add_argument("teams", nargs="+")
    play.add_argument("--every", type=int, default=10_000, help="steps between snapshots")
    play.add_argument("--out", type=Path, required=True)
    rank.add_argument("--episodes", type=int, default=8, help="for each pairing and side")
    arguments = parser.parse_args()
    arguments.run(arguments)
