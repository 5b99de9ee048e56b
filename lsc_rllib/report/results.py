"""What is kept of one run of a study: a small JSON file."""

import json
import re
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field, NonNegativeInt, model_validator

from lsc_rllib.files import drafting
from lsc_rllib.migrations import RESULT_FORMAT, upgrade_result
from lsc_rllib.options import Options

FOLDER = "results"
EPISODES = 50  # In a run's test, by default.
GAME_KEYS = ("env", "env_config", "teams", "team_fn", "position_fn", "max_episode_steps")
GAME = "(game)"  # In a result's `code`, where no module can have this name.


class Result(Options):
    """With neither `measures` nor an `error`, the run has not ended. None is undefined."""

    model_config = ConfigDict(allow_inf_nan=True, ser_json_inf_nan="strings")

    format: int = RESULT_FORMAT
    settings: dict[str, Any]  # By dotted key, all that shapes the result but the seed.
    # Digests: under GAME of this package and the environment, and by module of the user's other
    # parts. Empty if the code is unknown.
    code: dict[str, str] = Field(default={})
    seed: NonNegativeInt
    error: str | None = None
    opponent: str | None = None
    teams: tuple[str, ...] = ()  # Those that were trained, which `measures` covers together.
    rivals: bool = False  # Whether those played against each other.
    seconds: float | None = None
    measures: dict[str, float | None] = Field(default={})  # Means over the test episodes.
    curves: dict[str, list[float | None]] = Field(default={})  # In training.
    curve_steps: tuple[int, ...] = ()
    # (clusters, messages, how many steps had them), over the test steps with the whole team alive.
    traffic: tuple[tuple[int, int, int], ...] = ()
    team_size: int = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if missing := {"env", "method", "steps", "episodes"} - self.settings.keys():
            raise ValueError(f"its settings have no {missing.pop()}")
        if any(len(curve) != len(self.curve_steps) for curve in self.curves.values()):
            raise ValueError("a curve and its steps differ in length")
        return self

    @property
    def status(self) -> str:
        return "done" if self.measures else "failed" if self.error else "unfinished"

    @property
    def name(self) -> str:
        """The same on any machine, for the same settings, code and seed."""
        known_by = [self.settings, self.code] if self.code else self.settings
        digest = sha256(json.dumps(known_by, sort_keys=True).encode()).hexdigest()[:12]
        words = f"{self.settings['env']}"[:40] + f"-{self.settings['method']}"[:20]
        return f"{re.sub(r'[^a-zA-Z0-9_-]', '_', words)}-{digest}-seed{self.seed}"

    def file(self, study: Path) -> Path:
        return study / FOLDER / f"{self.name}.json"

    def save(self, study: Path) -> None:
        with drafting(self.file(study)) as draft:
            draft.write_text(self.model_dump_json() + "\n", "utf-8")


def read_results(study: Path, name: str = "[!.]*") -> dict[str, Result]:
    """By name. A copy of a file counts once."""
    results = sorted(map(_read, sorted(study.glob(f"{FOLDER}/{name}.json"))), key=_is_done)
    return {result.name: result for result in results}


def _is_done(result: Result) -> bool:
    return result.status == "done"


def _read(path: Path) -> Result:
    try:
        return Result(**upgrade_result(json.loads(path.read_bytes())))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"Cannot read the result {path}: {error}") from None
