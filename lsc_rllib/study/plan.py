"""From the settings that someone asks for to a run: new, or one that goes on."""

import re
import secrets
from collections.abc import Mapping
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import PositiveInt

from lsc_rllib.catalog.defaults import needs_survey
from lsc_rllib.envs.survey import Survey, survey
from lsc_rllib.options import Options
from lsc_rllib.plain import missing
from lsc_rllib.plugin.config import LSCConfig, stored_settings
from lsc_rllib.plugin.creators import find_creator
from lsc_rllib.plugin.envs import game_of, open_scenario
from lsc_rllib.settings import merge, read_settings
from lsc_rllib.study.training import SETTINGS_FILE

_STEPS_PER_REPORT = 400
_IDENTITY = ("env", "method", "preset", "seed")


class Plan(NamedTuple):
    config: LSCConfig
    steps: int
    folder: Path
    settings: dict[str, Any]  # All that it takes to repeat or resume the run.


class _Length(Options):
    steps: PositiveInt | None


def plan_run(asked: Mapping[str, Any], folder: Path | None, resume: bool) -> Plan:
    """`asked` holds config keys, and `steps`, the run's length. Nothing is written or started."""
    earlier = _earlier_settings(folder, asked) if resume else {}
    settings = merge(earlier, asked)
    steps = _Length.parse({"steps": settings.pop("steps", None)}, "setting").steps
    for lacking in missing(settings):
        raise ValueError(f"No file can hold the run's {lacking}. Give it again.")
    if settings.get("seed") is None:  # Drawn here and written down, so that any run can repeat.
        settings["seed"] = secrets.randbelow(2**31)
    config = LSCConfig().reporting(min_sample_timesteps_per_iteration=_STEPS_PER_REPORT)
    config.update_from_dict(settings).validate()

    name = re.sub(r"[^\w.-]", ".", f"{config.env}-{config.method}-{datetime.now():%Y%m%d-%H%M%S}")
    folder = folder or Path("runs", name)
    if not earlier and folder.exists() and (folder.is_file() or any(folder.glob("[!.]*"))):
        advice = ", or add --resume" if (folder / SETTINGS_FILE).exists() else ""
        raise ValueError(f"{folder} is not an empty folder. Choose another --out{advice}.")

    given, (task, found) = config.copy(copy_frozen=True)._asked, _look_over(config)
    config.settle(given, task, found, steps)
    steps = steps or config.schedule_steps
    config.settle(given, task, found, steps)
    if config.objective == "dqn" and steps <= (
        wait := config.num_steps_sampled_before_learning_starts
    ):
        raise ValueError(
            f"A run of {steps:,} steps would make no update. Make it longer, or lower "
            f"num_steps_sampled_before_learning_starts={wait}."
        )
    length = {} if steps == config.schedule_steps else {"steps": steps}
    return Plan(config, steps, folder, given | config.hyperparameters().settings() | length)


def _look_over(config: LSCConfig) -> tuple[str | None, Survey | None]:
    with suppress(Exception):  # The run itself will report it.
        scenario = open_scenario(game_of(config), find_creator(config.env), config.env_config)
        with closing(scenario):
            wanted = needs_survey(config.preset, scenario.task)
            return scenario.task, survey(scenario) if wanted else None
    return None, None


def _earlier_settings(folder: Path | None, asked: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the run in `folder`, or none if it has yet to start."""
    if folder is None:
        raise ValueError("--resume needs --out, the folder of the run.")
    if not (folder / SETTINGS_FILE).exists():
        if "env" not in asked:
            raise ValueError(f"There is no run to resume: {folder} has no {SETTINGS_FILE}.")
        return {}
    earlier = stored_settings(read_settings(folder / SETTINGS_FILE))
    for key in _IDENTITY:
        if key in asked and asked[key] != earlier.get(key) and not any(missing(earlier.get(key))):
            raise ValueError(f"The run in {folder} has {key}={earlier.get(key)}, not {asked[key]}.")
    return earlier
