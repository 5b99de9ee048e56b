"""Teams by name or path."""

from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from lsc_rllib.catalog.methods import METHODS
from lsc_rllib.networks.architecture import PARTS
from lsc_rllib.options import look_up, resolve, unknown
from lsc_rllib.team import FILE_NAME, Team, file_name, is_sound, read_header

FIGHTERS = {  # These have the stock fighter's spaces, so they can be opponents.
    "standard": "self-play idqn that a trained team can beat",
    "strong": "the self-play idqn that won a round robin",
    "lsc-battle": "lsc for stock battle_v4, trained against a pool",
}
SHIPPED = {
    "lsc-large": "lsc for battle_large_perception",
    "lsc-small": "lsc for battle_small_perception",
    **{f"lsc-{task}": f"lsc for {task}" for task in ("junction", "prey", "spread")},
    **FIGHTERS,
}
_FOLDER = Path(__file__).parent.parent / "teams"


def load_team(
    source: str | Path, policy: str | None = None, **parts: str | Callable[..., Any]
) -> Team:
    """Open a run folder, a checkpoint, a team file or a shipped team. Starts no Ray.

    Args:
        policy: Which of a run's several policies. By default the first that was trained.
        parts: The `topology`, `aggregator` or `encoder` of your own that it was trained with.
    """
    for part in parts.keys() - PARTS:
        raise unknown("part", part, PARTS)
    file = find_team(source)
    if policy is not None and policy != read_header(file).origin.policy:
        file = look_up("policy", policy, companions(file))
    registered = METHODS.get(read_header(file).origin.method.rpartition(":")[2])
    given = {part: resolve(part, code) for part, code in parts.items()}
    return Team.load(file, {**(registered.parts if registered else {}), **given})


def find_team(source: str | Path) -> Path:
    if source in SHIPPED:
        return _FOLDER / f"{source}.safetensors"
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if not path.is_dir():
        raise FileNotFoundError(
            f"There is no team {str(source)!r}: it is not a file, a folder "
            f"or a shipped team ({', '.join(SHIPPED)})."
        )
    # A run or trial that was killed may have a checkpoint newer than its own team file.
    checkpoints = sorted(path.glob(f"checkpoint*/{FILE_NAME}"), reverse=True)
    files = [*path.glob(FILE_NAME), *checkpoints]
    if not files:
        raise FileNotFoundError(f"The folder {path} holds no {FILE_NAME} and no checkpoint.")
    sound = [*islice(filter(is_sound, files), 2)] if len(files) > 1 else files
    return max(sound or files, key=lambda file: read_header(file).origin.steps)


def companions(file: Path) -> dict[str, Path]:
    """The files of all the policies that were saved together with this one."""
    origin = read_header(file).origin
    found = {origin.policy: file}
    for other in sorted(file.parent.glob(file_name("*"))):
        theirs = read_header(other).origin
        if (theirs.env, theirs.seed, theirs.steps) == (origin.env, origin.seed, origin.steps):
            found.setdefault(theirs.policy, other)
    return found


def team_files(teams: Mapping[str, Team]) -> dict[str, bytes]:
    """By name: each policy's if there are several, and last the first one's as the run's own."""
    data = {file_name(id): team.to_bytes() for id, team in teams.items()}
    return (data if len(data) > 1 else {}) | {FILE_NAME: next(iter(data.values()))}
