"""What each command does. It gives the exit status."""

import argparse
import shlex
import sys
from datetime import datetime
from math import inf
from typing import Any

from pydantic_core import to_json

from lsc_rllib.catalog.environments import ENVIRONMENTS, OPPONENTS
from lsc_rllib.catalog.methods import METHODS, PRESETS
from lsc_rllib.catalog.teams import SHIPPED, companions, find_team, load_team
from lsc_rllib.export import export_onnx
from lsc_rllib.files import write_new
from lsc_rllib.networks.architecture import PARTS
from lsc_rllib.options import Options, name_of
from lsc_rllib.plugin.algorithm import LSC
from lsc_rllib.plugin.creators import package_of
from lsc_rllib.plugin.envs import FUNCTIONS
from lsc_rllib.plugin.local_ray import ensure_ray
from lsc_rllib.settings import assign, merge, read_settings
from lsc_rllib.study.comparison import REPORT_FILE, compare
from lsc_rllib.study.evaluation import describe, evaluate
from lsc_rllib.study.plan import plan_run
from lsc_rllib.study.training import train
from lsc_rllib.study.watching import watch
from lsc_rllib.team import FILE_NAME, Team, file_name


def _asked(args: argparse.Namespace, *flags: str) -> dict[str, Any]:
    """From --config, then the flags, then --set."""
    asked = read_settings(args.config) if args.config else {}
    if args.steps:
        asked.pop("schedule_steps", None)  # A new run's schedule follows its length.
    for key in ("env", "method", "preset", "seed", "steps", *flags):
        if (value := getattr(args, key)) is not None:
            asked[key] = value
    return assign(asked, args.set)


def run_train(args: argparse.Namespace) -> int:
    if not args.checkpoint_seconds >= 0:
        raise ValueError(f"--checkpoint-seconds must be 0 or more, not {args.checkpoint_seconds}.")
    plan = plan_run(_asked(args), args.out, args.resume)

    ensure_ray(args.address or "local")
    if args.address and not plan.config.num_env_runners:
        print("lsc: to sample on the cluster, --set num_env_runners=N.", file=sys.stderr)
    algo = plan.config.build_algo()
    outcome, status = "Trained for", 0
    try:
        train(
            algo,
            plan.steps,
            plan.folder,
            resume=args.resume,
            checkpoint_seconds=args.checkpoint_seconds,
        )
    except KeyboardInterrupt:
        outcome, status = "Stopped after", 130
    finally:
        algo.stop()
    folder = shlex.quote(str(plan.folder))
    following = f"train --resume --out {folder}" if status else f"evaluate {folder}{_needs(algo)}"
    if not status and (verdict := algo.best.verdict) and verdict.best > verdict.last:
        print(
            f"{plan.folder / 'best'} is better than the last team: its greedy {verdict.measure} is "
            f"{verdict.best:.4g} against {verdict.last:.4g}. It is from step {verdict.steps:,}."
        )
    print(f"{outcome} {algo.steps:,} steps. The run is in {plan.folder}. Next: lsc {following}")
    return status


def _needs(algo: LSC) -> str:
    """The code that its team file names but will not import."""
    team = algo.get_team()
    code = {key: name_of(algo.config[key]) for key in FUNCTIONS if algo.config[key]}
    if (env := team.origin.env) not in ENVIRONMENTS and not package_of(env):
        code = {"env": env} | code
    words = [f"{key}={name}" for key, name in (code | team.network.architecture.custom).items()]
    return f" --set {shlex.join(words)}" if words else ""


def run_export(args: argparse.Namespace) -> int:
    if args.onnx:
        team, given = _team(args, ForExport)
        written = export_onnx(team.with_channel(**given.get("channel", {})), args.out)
    elif args.set:
        raise ValueError("--set goes with --onnx. Without it, the team's files are copied whole.")
    else:
        file = find_team(args.team)
        several = companions(file)
        files = {file_name(policy): path for policy, path in several.items() if len(several) > 1}
        files[FILE_NAME] = file
        written = write_new(args.out, {name: path.read_bytes() for name, path in files.items()})
    print(f"Wrote {', '.join(map(str, written))}.")
    return 0


class ForExport(Options):
    channel: dict[str, Any] | None = None
    policy: str | None = None
    topology: str | None = None
    aggregator: str | None = None
    encoder: str | None = None


class ForPlay(ForExport):
    env: str | None = None
    env_config: dict[str, Any] | None = None
    others: dict[str, str] | None = None
    position_fn: str | None = None
    team_fn: str | None = None
    knock_out: dict[str, Any] | None = None
    teams: str | dict[str, list[Any]] | None = None
    max_episode_steps: int | None = None
    info_measures: list[str] | None = None


def _team(args: argparse.Namespace, keys: type[Options]) -> tuple[Team, dict[str, Any]]:
    """The team, and what else is --set."""
    given = keys.parse(assign({}, args.set), "--set key").model_dump(exclude_none=True)
    for_loading = {key: given.pop(key) for key in given.keys() & {"policy", *PARTS}}
    team = load_team(args.team, **for_loading)
    if "env_config" in given:  # A dotted key changes one value of an option, and keeps the rest.
        merged = merge(team.origin.env_config, given["env_config"])
        given["env_config"] = {key: merged[key] for key in given["env_config"]}
    return team, given


def run_evaluate(args: argparse.Namespace) -> int:
    team, game = _team(args, ForPlay)
    result = evaluate(team, args.episodes, args.seed, **game)
    strict = {key: "Infinity" if value == inf else value for key, value in result.items()}
    print(to_json(strict, inf_nan_mode="null").decode() if args.json else describe(result))
    return 0


def run_watch(args: argparse.Namespace) -> int:
    out = args.out or f"episode-{datetime.now():%Y%m%d-%H%M%S}.gif"
    team, game = _team(args, ForPlay)
    steps = watch(team, out, args.seed, steps=args.steps, fps=args.fps, render=args.render, **game)
    print(f"Wrote {steps} steps to {out}.")
    return 0


def run_compare(args: argparse.Namespace) -> int:
    asked = _asked(args, "episodes", "measure")
    for key, _, values in (each.partition("=") for each in args.grid):
        if not values:
            raise ValueError(f"--grid takes KEY=VALUE,VALUE,..., not {key!r}.")
        assign(asked, [f"grid.{key}=[{values}]"])
    for key in asked.keys() & {"out", "merge", "address"}:
        raise ValueError(f"Give {key} as --{key}, not as a setting.")
    address = args.address or "local"
    try:
        study = compare(args.out, merge=args.merge, address=address, **asked)
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from here.")
        raise
    print(f"{study}\nThe report is {args.out / REPORT_FILE}.")
    return int(any(result.error for result in study.results))


def run_list(args: argparse.Namespace) -> int:
    sections = {
        "Environments (--env)": {name: row.summary for name, row in ENVIRONMENTS.items()},
        "Methods (--method)": {name: row.summary for name, row in METHODS.items()},
        "Presets (--preset)": {name: row.summary for name, row in PRESETS.items()},
        "Opponents (--set env_config.opponent=NAME, a path to a team, or a list)": OPPONENTS,
        "Teams (lsc watch NAME)": SHIPPED,
    }
    for title, rows in sections.items():
        print(title, *(f"  {name:<25}{summary}" for name, summary in rows.items()), "", sep="\n")
    return 0
