"""What each command takes."""

import argparse
from pathlib import Path
from typing import Any

from lsc_rllib.cli import commands
from lsc_rllib.report.results import EPISODES

_TEAM_HELP = "run folder, checkpoint, team file or shipped name"
_MANY: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lsc", description="Train and evaluate teams of agents that learn to communicate."
    )
    choices = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Any, summary: str) -> argparse.ArgumentParser:
        sub = choices.add_parser(name, help=summary, description=summary)
        sub.set_defaults(run=run)
        return sub

    def add_run(sub: argparse.ArgumentParser, several: bool) -> None:
        seeds = "0 1 2 3 4" if several else "drawn at random and written down"
        for name, kind, summary in (
            ("env", str, "a name from `lsc list`, a registered id, or MODULE:FUNCTION"),
            ("method", str, "default: lsc"),
            ("seed", int, f"default: {seeds}"),
        ):
            if several:
                flags = f"--{name}", f"--{name}s"
                sub.add_argument(*flags, action="extend", nargs="+", type=kind, help=summary)
            else:
                sub.add_argument(f"--{name}", type=kind, help=summary)
        sub.add_argument("--preset", help="default: fast")
        sub.add_argument("--steps", type=int, help="default: the environment's own, or 160000")
        sub.add_argument("--config", type=Path, metavar="FILE.yaml", help="keys; flags beat it")
        add_set(sub, "any config key, such as lr=1e-3 or env_config.map_size=80")
        sub.add_argument("--address", metavar="HOST:PORT", help="a Ray cluster's head, or auto")

    def add_playing(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("team", metavar="TEAM", help=_TEAM_HELP)
        sub.add_argument("--seed", type=int, default=0, help="default: 0")
        add_set(sub, f"{', '.join(commands.ForPlay.model_fields)}; default: as trained")

    def add_set(sub: argparse.ArgumentParser, summary: str) -> None:
        sub.add_argument("--set", **_MANY, metavar="KEY=VALUE", help=summary)

    sub = command("train", commands.run_train, "Train a team, or go on training one.")
    add_run(sub, several=False)
    sub.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder in runs/")
    sub.add_argument("--resume", action="store_true", help="go on from the checkpoint in --out")
    sub.add_argument(
        "--checkpoint-seconds", type=float, default=60, metavar="S", help="default: 60"
    )

    sub = command(
        "evaluate", commands.run_evaluate, "Play greedy test episodes and report the means."
    )
    add_playing(sub)
    sub.add_argument("--episodes", type=int, default=EPISODES, help=f"default: {EPISODES}")
    sub.add_argument("--json", action="store_true", help="print one JSON object")

    sub = command(
        "watch", commands.run_watch, "Film an episode, with its heads, clusters and links."
    )
    add_playing(sub)
    sub.add_argument("--out", type=Path, metavar="FILE", help="a .gif or .mp4; default: a new .gif")
    sub.add_argument("--steps", type=int, default=400, help="the most to show; default: 400")
    sub.add_argument("--fps", type=float, default=5, help="steps a second; default: 5")
    sub.add_argument(
        "--no-render",
        dest="render",
        action="store_false",
        help="draw the heads and links, though the environment has a picture of its own",
    )

    sub = command(
        "compare", commands.run_compare, "Train and test methods over seeds, and write a report."
    )
    sub.add_argument("--out", type=Path, metavar="DIR", required=True, help="the study's folder")
    add_run(sub, several=True)
    sub.add_argument(
        "--grid", **_MANY, metavar="KEY=A,B", help="a config key to vary, such as lr=1e-3,1e-4"
    )
    sub.add_argument(
        "--episodes", type=int, help=f"test episodes for each run; default: {EPISODES}"
    )
    sub.add_argument("--measure", help="to rank by; default: return, or in battle margin")
    sub.add_argument("--merge", **_MANY, type=Path, metavar="DIR", help="studies to take in")

    sub = command(
        "export", commands.run_export, "Write a team file, which holds no pickle, to hand on."
    )
    sub.add_argument("team", metavar="TEAM", help=_TEAM_HELP)
    sub.add_argument("--out", type=Path, metavar="DIR", required=True, help="folder to write to")
    sub.add_argument("--onnx", action="store_true", help="write the pieces that one agent runs")
    add_set(sub, f"with --onnx: {', '.join(commands.ForExport.model_fields)}")

    command(
        "list", commands.run_list, "List the environments, methods, presets, opponents and teams."
    )
    return parser
