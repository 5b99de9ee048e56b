"""Every way in which RLlib saves and restores an algorithm, brought to one."""

from collections.abc import Mapping
from copy import copy, deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from pyarrow.fs import FileSystem, LocalFileSystem, copy_files
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.evaluation.metrics import RolloutMetrics

from lsc_rllib.migrations import upgrade_checkpoint
from lsc_rllib.plugin import checkpoints
from lsc_rllib.plugin.bytecode import is_stale
from lsc_rllib.plugin.checkpoints import Place, locate


def as_written(algorithm: Any) -> Any:
    """Under Tune the class is one that Ray made from it, which would be pickled as bytecode."""
    return getattr(algorithm, "__ray_actor_class__", algorithm)


class Restorable(Algorithm):
    """Its routes all end in `__getstate__` or `__setstate__`."""

    _iteration: int
    _time_total: float
    _episode_history: list[RolloutMetrics]
    objectives: dict[str, Any]

    def save(self, checkpoint_dir: str | Path | None = None) -> Any:
        if "://" in str(checkpoint_dir):
            raise ValueError(f"save takes a local folder; give {checkpoint_dir} to save_to_path.")
        return super().save(checkpoint_dir and locate(checkpoint_dir).path)

    def restore(self, checkpoint_path: Place) -> None:
        progress = self._iteration, self._time_total
        try:
            super().restore(locate(checkpoint_path))
        except ValueError, OSError:
            self._iteration, self._time_total = progress  # Tune clears them before it looks.
            raise

    def save_to_path(
        self, path: str | Path | None = None, *, filesystem: FileSystem | None = None
    ) -> str:
        target = locate(path, filesystem) if path else None
        if target is None or isinstance(target.filesystem, LocalFileSystem):
            return self.save(target and target.path).checkpoint.path
        with TemporaryDirectory() as folder:
            self.save_checkpoint(folder)
            target.filesystem.create_dir(target.path)
            copy_files(folder, target.path, destination_filesystem=target.filesystem)
        return str(path)

    def restore_from_path(self, path: Place, *, filesystem: FileSystem | None = None) -> None:
        self.restore(locate(path, filesystem))

    @classmethod
    def from_checkpoint(
        cls,
        path: Place,
        filesystem: FileSystem | None = None,
        *,
        config: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Self:
        """Build the algorithm of a checkpoint, run or trial, with the keys in `config` changed."""
        with locate(path, filesystem).as_directory() as folder:
            state = checkpoints.read(Path(folder), **options)
        if is_stale(trains := state["worker"]["is_policy_to_train"]):
            state["config"].policies_to_train = trains  # RLlib has cleared it.
        state["config"].update_from_dict(dict((config or {}).items()))
        saved = as_written(state["algorithm_class"])
        if is_stale(saved) and saved.__name__ != cls.__name__:
            raise ValueError(
                f"The checkpoint holds its class as the bytecode of another Python. "
                f"Define it again, and call {saved.__name__}.from_checkpoint."
            )
        state["algorithm_class"] = cls if is_stale(saved) else saved
        algo = cls.from_state(state)
        algo._announce_restore()
        return algo

    def save_checkpoint(self, checkpoint_dir: str | Path) -> None:
        checkpoints.write(Path(checkpoint_dir), self._fill_checkpoint)

    def load_checkpoint(self, checkpoint_dir: str | Path) -> None:
        self.__setstate__(checkpoints.read(Path(checkpoint_dir)))
        self._announce_restore()

    def get_state(self) -> Any:
        return deepcopy(self.__getstate__())

    def set_state(self, state: dict[str, Any]) -> None:
        self.__setstate__(state)

    def __getstate__(self) -> dict[str, Any]:
        state, with_replay = super().__getstate__(), self.config.store_buffer_in_checkpoints
        return state | {
            "algorithm_class": as_written(type(self)),
            "counters": copy(self._counters),
            "lsc": {
                "policies": state["worker"]["policy_states"],
                "learners": {
                    id: each.get_state(with_replay) | {"losses": self._losses[id]}
                    for id, each in self.objectives.items()
                },
                "episodes": [episode._asdict() for episode in self._episode_history],
                "time_total": self._time_total,
            },
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        ours = upgrade_checkpoint(state, self.env_runner.env.dimensions)["lsc"]
        wanted = state["worker"]["policy_states"]
        for id in self.env_runner.policy_map.keys() - wanted.keys():
            raise ValueError(f"The checkpoint has no policy {id!r}, only {[*wanted]}.")
        worker = state["worker"] | {"policy_states": {id: ours["policies"][id] for id in wanted}}
        state = state | {"worker": worker, "counters": copy(state["counters"])}
        super().__setstate__(checkpoints.with_own_code(state, self.config))
        self.objectives = {}
        for id in self._current_objectives().keys() & ours["learners"].keys():
            self.objectives[id].set_state(ours["learners"][id])
            self._losses[id] |= ours["learners"][id]["losses"]
        self._episode_history = [RolloutMetrics(**episode) for episode in ours["episodes"]]
        self._time_total = ours["time_total"]

    def _fill_checkpoint(self, folder: Path) -> None:
        super().save_checkpoint(str(folder))

    def _announce_restore(self) -> None:
        functions = self.config.callbacks_on_checkpoint_loaded
        make_callback("on_checkpoint_loaded", self.callbacks, functions, kwargs={"algorithm": self})
