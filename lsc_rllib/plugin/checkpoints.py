"""Checkpoint folders: RLlib's layout, written whole, and checked before they are opened.

Each way of opening one reads a single file that is replaced in one move: the algorithm's state
(which repeats the policies'), a policy's state, or the team. So none can see half of a save.
"""

import json
import pickletools
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from platform import python_version
from typing import Any

from pyarrow.fs import FileSystem
from ray.rllib.algorithms import algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.utils.checkpoints import get_checkpoint_info
from ray.tune import Checkpoint, Tuner

from lsc_rllib.files import drafting
from lsc_rllib.migrations import FORMAT
from lsc_rllib.plugin.bytecode import is_stale, refuse_stale
from lsc_rllib.team import FILE_NAME

STATE_FILE = "algorithm_state.pkl"
_INFO_FILE = "rllib_checkpoint.json"

type Place = str | Path | Checkpoint


def locate(place: Place, filesystem: FileSystem | None = None) -> Checkpoint:
    """RLlib takes a relative path for a bad URI, and a Tune trial changes directory."""
    if not isinstance(place, str | Path):
        return place
    if filesystem or "://" in str(place):
        return Checkpoint(str(place), filesystem)
    return Checkpoint.from_directory(str(Path(place).expanduser().absolute()))


def write(folder: Path, fill: Callable[[Path], None]) -> None:
    """Replace the checkpoint in `folder` by what `fill` writes into an empty one."""
    with drafting(folder / STATE_FILE) as draft:
        fill(draft.parent)
        info = draft.with_name(_INFO_FILE)
        ours = {"lsc_format": FORMAT, "state_file": STATE_FILE, "python": python_version()}
        info.write_text(json.dumps(json.loads(info.read_bytes()) | ours))


def read(folder: Path, **options: Any) -> dict[str, Any]:
    """The state in a checkpoint, or in the latest one of a run or trial."""
    if not folder.exists():
        raise FileNotFoundError(f"There is no checkpoint at {folder}.")
    found = [*folder.glob(STATE_FILE)] or sorted(folder.glob(f"checkpoint*/{STATE_FILE}"))
    if not found:
        raise ValueError(f"{folder} is not a checkpoint: it is not a folder with {STATE_FILE}.")
    info = checked_info(found[-1].parent)
    if "lsc_format" not in info and not found[-1].with_name(FILE_NAME).exists():
        raise ValueError(f"{folder} is not a checkpoint of LSC.")
    return algorithm.Algorithm._checkpoint_info_to_algorithm_state(info, **options)


def with_own_code(state: dict[str, Any], config: AlgorithmConfig) -> dict[str, Any]:
    """`state`, with the functions of `config` in place of those that another Python saved."""
    worker = dict(state["worker"])
    for key, setting, unset in (
        ("policy_mapping_fn", "policy_mapping_fn", AlgorithmConfig.DEFAULT_POLICY_MAPPING_FN),
        ("is_policy_to_train", "policies_to_train", None),
    ):
        if config[setting] is unset:
            refuse_stale({setting: worker[key]})
        if is_stale(worker[key]):
            worker[key] = config[setting]
    if is_stale(state.get("eval_policy_mapping_fn")):
        mapping = config.get_evaluation_config_object().policy_mapping_fn
        state = state | {"eval_policy_mapping_fn": mapping}

    def renewed(policy: dict[str, Any]) -> dict[str, Any]:
        saved = policy["policy_spec"]["config"]
        role = saved["model"]["custom_model_config"]
        if is_stale(role):
            role = role | {"parts": role["parts"] | config.parts()}
        fresh = {key: config.to_dict()[key] for key, value in saved.items() if is_stale(value)}
        fresh["model"] = saved["model"] | {"custom_model_config": role}
        spec = policy["policy_spec"] | {"config": saved | fresh}
        return policy | {"policy_spec": spec, "connector_configs": {}}

    worker["policy_states"] = {id: renewed(each) for id, each in worker["policy_states"].items()}
    return state | {"worker": worker}


def restore_from_anywhere(restore: Callable[..., Tuner]) -> Any:
    """`Tuner.restore`, for any local path."""

    @wraps(restore)
    def located(cls: type, path: str | Path, *args: Any, **options: Any) -> Tuner:
        if "://" not in str(path) and not options.get("storage_filesystem"):
            path = locate(path).path
        return restore(cls, path, *args, **options)

    return classmethod(located)


def checked_info(place: Place, filesystem: FileSystem | None = None) -> dict[str, Any]:
    """RLlib's `get_checkpoint_info`, for any local path, with the causes of failure named."""
    if filesystem or not isinstance(place, str | Path) or "://" in str(place):
        return get_checkpoint_info(place, filesystem)
    folder = Path(locate(place).path)
    try:
        info = get_checkpoint_info(str(folder))
    except json.JSONDecodeError:
        raise ValueError(f"{folder / _INFO_FILE} is cut short or damaged.") from None
    if info.get("lsc_format", 0) > FORMAT:
        raise ValueError(f"{folder} has format {info['lsc_format']}; upgrade lsc-rllib to read it.")
    for file in (*folder.glob("*_state.pkl"), *folder.glob("policies/*/policy_state.pkl")):
        try:
            with file.open("rb") as stream:
                for _ in pickletools.genops(stream):  # Parses it, and runs nothing.
                    pass
        except ValueError:
            raise ValueError(f"{file} is cut short or damaged.") from None
    return info
