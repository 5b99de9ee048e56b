"""The `lsc` command."""

import sys
from collections.abc import Sequence
from pathlib import Path

from lsc_rllib.cli.arguments import make_parser


def main(argv: Sequence[str] | None = None) -> int:
    args = make_parser().parse_args(argv)
    sys.path.append(str(Path.cwd()))  # For MODULE:NAME.
    try:
        return args.run(args)
    except (ValueError, OSError, FloatingPointError) as error:
        print(f"lsc: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
