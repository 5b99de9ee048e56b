"""Teams by name or path."""

from pathlib import Path

from lsc_rllib.team import FILE_NAME, Team

SHIPPED = {
    "standard": "self-play idqn that a trained team can beat",
    "strong": "the self-play idqn that won a round robin",
}
_FOLDER = Path(__file__).parent.parent / "teams"


def load_team(source: str | Path) -> Team:
    """Open a run folder, a checkpoint, a team file or a shipped team. Starts no Ray."""
    if source in SHIPPED:
        return Team.load(_FOLDER / f"{source}.safetensors")
    path = Path(source).expanduser()
    if path.is_file():
        return Team.load(path)
    if not path.is_dir():
        raise FileNotFoundError(
            f"There is no team {str(source)!r}: it is not a file, a folder "
            f"or a shipped team ({', '.join(SHIPPED)})."
        )
    # A run or trial that was killed may have a checkpoint newer than its own team file.
    files = [*path.glob(FILE_NAME), *sorted(path.glob(f"checkpoint*/{FILE_NAME}"))[-1:]]
    if not files:
        raise FileNotFoundError(f"The folder {path} holds no {FILE_NAME} and no checkpoint.")
    return max(map(Team.load, files), key=lambda team: team.origin.steps)
