"""The `lsc` command."""

import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from lsc_rllib.cli.arguments import make_parser

_OURS = {"lsc_rllib", "ray", "torch", "numpy", "pydantic", "ruamel", "filelock", "safetensors"}


def main(argv: Sequence[str] | None = None) -> int:
    args = make_parser().parse_args(argv)
    sys.path.append(str(Path.cwd()))  # For MODULE:NAME.
    try:
        status = args.run(args)
        sys.stdout.flush()
    except (ValueError, OSError, FloatingPointError) as error:
        if _passed_through_own_code(error):
            traceback.print_exception(error)
        elif isinstance(error, BrokenPipeError):  # As in `lsc list | head`.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        print(f"lsc: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return status


def _passed_through_own_code(error: BaseException | None) -> bool:
    """Then the user needs the traceback."""
    if error is None:
        return False
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    packages = {frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames}
    theirs = packages - _OURS - sys.stdlib_module_names
    return bool(theirs) or _passed_through_own_code(error.__cause__)
