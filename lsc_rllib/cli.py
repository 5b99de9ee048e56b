"""The `lsc` command."""

import argparse
import shlex
import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from lsc_rllib.catalog.environments import ENVIRONMENTS, OPPONENTS
from lsc_rllib.catalog.methods import METHODS, PRESETS
from lsc_rllib.catalog.teams import SHIPPED, companions, find_team, load_team
from lsc_rllib.files import write_together
from lsc_rllib.networks.architecture import PARTS
from lsc_rllib.options import Options
from lsc_rllib.plugin.local_ray import ensure_ray
from lsc_rllib.settings import assign, read_settings
from lsc_rllib.study.comparison import REPORT_FILE, compare
from lsc_rllib.study.evaluation import describe, evaluate
from lsc_rllib.study.plan import plan_run
from lsc_rllib.study.training import train
from lsc_rllib.study.watching import watch
from lsc_rllib.team import FILE_NAME, file_name

_TEAM_HELP = "run folder, checkpoint, team file or shipped name"
_MANY: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    sys.path.append(str(Path.cwd()))  # For MODULE:NAME.
    try:
        return args.run(args)
    except (ValueError, OSError, FloatingPointError) as error:
        print(f"lsc: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _asked(args: argparse.Namespace, *flags: str) -> dict[str, Any]:
    """From --config, then the flags, then --set."""
    asked = read_settings(args.config) if args.config else {}
    if args.steps:
        asked.pop("schedule_steps", None)  # A new run's schedule follows its length.
    for key in ("env", "method", "preset", "seed", "steps", *flags):
        if (value := getattr(args, key)) is not None:
            asked[key] = value
    return assign(asked, args.set)


def _train(args: argparse.Namespace) -> int:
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
            settings=plan.settings,
        )
    except KeyboardInterrupt:
        outcome, status = "Stopped after", 130
    finally:
        algo.stop()
    folder = shlex.quote(str(plan.folder))
    following = f"train --resume --out {folder}" if status else f"evaluate {folder}"
    print(f"{outcome} {algo.steps:,} steps. The run is in {plan.folder}. Next: lsc {following}")
    return status


def _export(args: argparse.Namespace) -> int:
    file = find_team(args.team)
    several = companions(file)
    files = {file_name(policy): path for policy, path in several.items() if len(several) > 1}
    files[FILE_NAME] = file
    for name in files:
        if (args.out / name).exists():
            raise FileExistsError(f"{args.out / name} exists already. Choose another --out.")
    args.out.mkdir(parents=True, exist_ok=True)
    write_together(args.out, {name: path.read_bytes() for name, path in files.items()})
    print(f"Wrote {', '.join(str(args.out / name) for name in files)}.")
    return 0


class _Overrides(Options):
    env: str | None = None
    env_config: dict[str, Any] | None = None
    others: dict[str, str] | None = None
    position_fn: str | None = None
    team_fn: str | None = None
    policy: str | None = None
    topology: str | None = None
    aggregator: str | None = None
    encoder: str | None = None


def _playing(args: argparse.Namespace) -> dict[str, Any]:
    """The team and what it plays."""
    given = _Overrides.parse(assign({}, args.set), "--set key").model_dump(exclude_none=True)
    for_loading = {key: given.pop(key) for key in given.keys() & {"policy", *PARTS}}
    return {"team": load_team(args.team, **for_loading), "seed": args.seed, **given}


def _evaluate(args: argparse.Namespace) -> int:
    result = evaluate(episodes=args.episodes, **_playing(args))
    print(to_json(result, inf_nan_mode="null").decode() if args.json else describe(result))
    return 0


def _watch(args: argparse.Namespace) -> int:
    out = args.out or f"episode-{datetime.now():%Y%m%d-%H%M%S}.gif"
    steps = watch(out=out, steps=args.steps, fps=args.fps, **_playing(args))
    print(f"Wrote {steps} steps to {out}.")
    return 0


def _compare(args: argparse.Namespace) -> int:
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


def _list(args: argparse.Namespace) -> int:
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


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lsc", description="Train and evaluate teams of agents that learn to communicate."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Any, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(run=run)
        return sub

    def add_run(sub: argparse.ArgumentParser, several: bool) -> None:
        seeds = "0 1 2 3 4" if several else "drawn at random and written down"
        for name, kind, summary in (
            ("env", str, "a name from `lsc list`, or MODULE:FUNCTION"),
            ("method", str, "default: lsc"),
            ("seed", int, f"default: {seeds}"),
        ):
            if several:
                flags = f"--{name}", f"--{name}s"
                sub.add_argument(*flags, action="extend", nargs="+", type=kind, help=summary)
            else:
                sub.add_argument(f"--{name}", type=kind, help=summary)
        sub.add_argument("--preset", help="default: fast")
        sub.add_argument("--steps", type=int, help="default: 160000, or 30000 on beacon")
        sub.add_argument("--config", type=Path, metavar="FILE.yaml", help="keys; flags beat it")
        add_set(sub, "any config key, such as lr=1e-3 or env_config.map_size=80")
        sub.add_argument("--address", metavar="HOST:PORT", help="a Ray cluster's head, or auto")

    def add_playing(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("team", metavar="TEAM", help=_TEAM_HELP)
        sub.add_argument("--seed", type=int, default=0, help="default: 0")
        add_set(sub, f"{', '.join(_Overrides.model_fields)}; default: as trained")

    def add_set(sub: argparse.ArgumentParser, summary: str) -> None:
        sub.add_argument("--set", **_MANY, metavar="KEY=VALUE", help=summary)

    sub = command("train", _train, "Train a team, or go on training one.")
    add_run(sub, several=False)
    sub.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder in runs/")
    sub.add_argument("--resume", action="store_true", help="go on from the checkpoint in --out")
    sub.add_argument(
        "--checkpoint-seconds", type=float, default=60, metavar="S", help="default: 60"
    )

    sub = command("evaluate", _evaluate, "Play greedy test episodes and report the means.")
    add_playing(sub)
    sub.add_argument("--episodes", type=int, default=50, help="default: 50")
    sub.add_argument("--json", action="store_true", help="print one JSON object")

    sub = command("watch", _watch, "Film an episode, with its heads, clusters and links.")
    add_playing(sub)
    sub.add_argument("--out", type=Path, metavar="FILE", help="a .gif or .mp4; default: a new .gif")
    sub.add_argument("--steps", type=int, default=400, help="the most to show; default: 400")
    sub.add_argument("--fps", type=float, default=5, help="steps a second; default: 5")

    sub = command("compare", _compare, "Train and test methods over seeds, and write a report.")
    sub.add_argument("--out", type=Path, metavar="DIR", required=True, help="the study's folder")
    add_run(sub, several=True)
    sub.add_argument(
        "--grid", **_MANY, metavar="KEY=A,B", help="a config key to vary, such as lr=1e-3,1e-4"
    )
    sub.add_argument("--episodes", type=int, help="test episodes for each run; default: 50")
    sub.add_argument("--measure", help="to rank by; default: return, or in battle margin")
    sub.add_argument("--merge", **_MANY, type=Path, metavar="DIR", help="studies to take in")

    sub = command("export", _export, "Write a team file, which holds no pickle, to hand on.")
    sub.add_argument("team", metavar="TEAM", help=_TEAM_HELP)
    sub.add_argument("--out", type=Path, metavar="DIR", required=True, help="folder to write to")

    command("list", _list, "List the environments, methods, presets, opponents and teams.")
    return parser
