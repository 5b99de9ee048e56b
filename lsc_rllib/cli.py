"""The `lsc` command."""

import argparse
import secrets
import shlex
import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml
from pydantic_core import to_json

from lsc_rllib.catalog.environments import ENVIRONMENTS, OPPONENTS
from lsc_rllib.catalog.methods import METHODS, PRESETS
from lsc_rllib.options import Options
from lsc_rllib.plugin.config import LSCConfig
from lsc_rllib.plugin.local_ray import start_local_ray
from lsc_rllib.settings import assign, read_settings
from lsc_rllib.study.evaluation import describe, evaluate
from lsc_rllib.study.training import train

_STEPS_PER_REPORT = 400


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        return args.run(args)
    except (ValueError, OSError, FloatingPointError) as error:
        print(f"lsc: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _train(args: argparse.Namespace) -> int:
    if args.steps is not None and args.steps < 1:
        raise ValueError(f"--steps must be at least 1, not {args.steps}.")
    settings = read_settings(args.config) if args.config else {}
    flags = {"env": args.env, "method": args.method, "preset": args.preset, "seed": args.seed}
    flags["schedule_steps"] = args.steps
    settings |= {key: value for key, value in flags.items() if value is not None}
    assign(settings, args.set)
    # Drawn here and written down, so that any run can be repeated.
    settings.setdefault("seed", secrets.randbelow(2**31))
    config = LSCConfig().reporting(min_sample_timesteps_per_iteration=_STEPS_PER_REPORT)
    config.update_from_dict(settings).validate()

    name = f"{config.env}-{config.method}-{datetime.now():%Y%m%d-%H%M%S}"
    folder = args.out or Path("runs", name)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise ValueError(f"{folder} is not an empty folder. Choose another --out.")

    start_local_ray()
    algo = config.build_algo()
    folder.mkdir(parents=True, exist_ok=True)
    resolved = settings | {"method": config.method} | config.recipe().model_dump(mode="json")
    with (folder / "config.yaml").open("x") as file:  # Fails if a run beside this one came first.
        yaml.safe_dump(resolved, file, default_flow_style=None, sort_keys=False)
    outcome, status = "Trained for", 0
    try:
        train(algo, args.steps or config.schedule_steps, folder)
    except KeyboardInterrupt:
        outcome, status = "Stopped after", 130
    print(
        f"{outcome} {algo.steps:,} steps. The run is in {folder}. "
        f"Next: lsc evaluate {shlex.quote(str(folder))}"
    )
    algo.stop()
    return status


class _Overrides(Options):
    env: str | None = None
    env_config: dict[str, Any] | None = None


def _evaluate(args: argparse.Namespace) -> int:
    overrides = _Overrides.parse(assign({}, args.set), "--set key")
    result = evaluate(args.team, args.episodes, args.seed, **dict(overrides))
    print(to_json(result, inf_nan_mode="null").decode() if args.json else describe(result))
    return 0


def _list(args: argparse.Namespace) -> int:
    sections = {
        "Environments (--env)": {name: row.summary for name, row in ENVIRONMENTS.items()},
        "Methods (--method)": {name: row.summary for name, row in METHODS.items()},
        "Presets (--preset)": {name: row.summary for name, row in PRESETS.items()},
        "Opponents (--set env_config.opponent=NAME, or a path to a team)": OPPONENTS,
    }
    for title, rows in sections.items():
        print(title, *(f"  {name:<25}{summary}" for name, summary in rows.items()), "", sep="\n")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lsc", description="Train and evaluate teams of agents that learn to communicate."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Any, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(run=run)
        return sub

    def add_set(sub: argparse.ArgumentParser, summary: str) -> None:
        sub.add_argument(
            "--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE", help=summary
        )

    sub = command("train", _train, "Train a team on this machine.")
    sub.add_argument("--env", help="environment; see `lsc list`")
    sub.add_argument("--method", help="default: lsc")
    sub.add_argument("--preset", help="default: fast")
    sub.add_argument("--steps", type=int, help="default: 160000, or 30000 on beacon")
    sub.add_argument("--seed", type=int, help="default: drawn at random and written down")
    sub.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder in runs/")
    sub.add_argument("--config", type=Path, metavar="FILE.yaml", help="config keys; flags beat it")
    add_set(sub, "any config key, such as lr=1e-3 or env_config.map_size=80")

    sub = command("evaluate", _evaluate, "Play greedy test episodes and report the means.")
    sub.add_argument(
        "team", metavar="TEAM", help="run folder, checkpoint, team file or shipped name"
    )
    sub.add_argument("--episodes", type=int, default=50, help="default: 50")
    sub.add_argument("--seed", type=int, default=0, help="default: 0")
    add_set(sub, "env=NAME or env_config.KEY=VALUE; default: as trained")
    sub.add_argument("--json", action="store_true", help="print one JSON object")

    command("list", _list, "List the environments, methods, presets and opponents.")
    return parser
