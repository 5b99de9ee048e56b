"""LSC's configuration."""

import os
from collections.abc import Mapping
from inspect import signature
from pathlib import Path
from typing import Any, Self

import ray
from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from lsc_rllib.catalog.environments import ENVIRONMENTS, anchor_paths, make_scenario
from lsc_rllib.catalog.methods import METHODS, make_recipe
from lsc_rllib.learning.recipe import Recipe
from lsc_rllib.options import Options, look_up, unknown
from lsc_rllib.plugin.envs import is_registered
from lsc_rllib.plugin.model import LSCModel
from lsc_rllib.plugin.worker import LockstepWorker

_OWN = ("method", "preset", *Recipe.model_fields)
_DERIVED = (*Recipe.model_fields, "num_cpus_for_main_process")
_ADDED_BY_RAY = ("class", "__stdout_file__", "__stderr_file__", "__trial_info__", "worker_index")

# RLlib settings of which LSC supports one value.
_FIXED = {
    "framework_str": "torch",
    "enable_rl_module_and_learner": False,
    "enable_env_runner_and_connector_v2": False,
    "is_multi_agent": False,
    "evaluation_duration_unit": "episodes",
    "count_steps_by": "env_steps",
    "input_": "sampler",
    "output": None,
    "observation_filter": "NoFilter",
    "clip_rewards": None,
}


class _Sampling(Options):
    """The ranges of the RLlib settings that LSC reads itself."""

    model_config = ConfigDict(strict=True)

    seed: int | None = Field(ge=0, lt=2**31)
    num_env_runners: NonNegativeInt
    num_envs_per_env_runner: PositiveInt
    rollout_fragment_length: PositiveInt
    evaluation_duration: PositiveInt


class LSCConfig(AlgorithmConfig):
    """RLlib's config, plus `method`, `preset` and the settings of a `Recipe`.

    A recipe setting that was never set is looked up when read, in the environment's defaults and
    then the preset, so the order of calls does not matter. `freeze` writes them all down.
    """

    def __init__(self, algo_class: type | None = None) -> None:
        from lsc_rllib.plugin.algorithm import LSC  # It imports this module.

        super().__init__(algo_class=algo_class or LSC)
        for key in _DERIVED:
            self.__dict__.pop(key, None)
        self.method = "lsc"
        self.preset = "fast"

        self.enable_rl_module_and_learner = False
        self.enable_env_runner_and_connector_v2 = False
        self.env_runner_cls = LockstepWorker
        self.model["custom_model"] = LSCModel
        self.exploration_config = {"type": "StochasticSampling"}  # Required, and never used.
        self._disable_preprocessor_api = True
        self.normalize_actions = False
        self.num_envs_per_env_runner = 16
        self.rollout_fragment_length = 5
        self.min_sample_timesteps_per_iteration = 2000
        self.metrics_num_episodes_for_smoothing = 32
        self.log_sys_usage = False
        self.evaluation_config = {"explore": False}

    def __getattr__(self, key: str) -> Any:
        if key in Recipe.model_fields:
            return getattr(self.recipe(), key)
        if key == "num_cpus_for_main_process":
            return self._learner_cpus()
        raise AttributeError(f"{type(self).__name__} has no setting {key!r}.")

    def recipe(self) -> Recipe:
        explicit = {key: value for key, value in vars(self).items() if key in Recipe.model_fields}
        return make_recipe(self.preset, self.env, explicit)

    def training(self, **settings: Any) -> Self:
        """Set `method`, `preset`, any recipe setting, or any of RLlib's own training settings."""
        known = [*_OWN, *signature(super().training).parameters]
        for key in settings.keys() - known:
            raise unknown("training setting", key, known)
        super().training(**{key: value for key, value in settings.items() if key not in _OWN})
        for key in settings.keys() & _OWN:
            setattr(self, key, settings[key])
        return self

    def update_from_dict(self, config_dict: Mapping[str, Any]) -> Self:
        """RLlib's own takes any key, so a misspelt one would do nothing."""
        known = {*vars(self), *_DERIVED, *_ADDED_BY_RAY, "multiagent"}
        for key in config_dict:
            if self._translate_special_keys(key, warn_deprecated=False) not in known:
                raise unknown("config key", key, known)
        if not isinstance(env_config := config_dict.get("env_config", {}), Mapping):
            raise ValueError(f"env_config must hold keys and values, not {env_config!r}.")
        return super().update_from_dict(config_dict)

    def validate(self) -> None:
        look_up("method", self.method, METHODS)
        self.recipe()
        _Sampling.parse({key: self[key] for key in _Sampling.model_fields}, "config key")
        for key, value in _FIXED.items():
            if self[key] != value:
                raise ValueError(f"LSC needs {key}={value!r}, not {self[key]!r}.")
        if self.env is None:
            raise ValueError(f"No env is set. Choose from: {', '.join(ENVIRONMENTS)}.")
        if isinstance(self.env, str) and (self.env in ENVIRONMENTS or not is_registered(self.env)):
            make_scenario(self.env, self._anchored_env_config())
        super().validate()

    def freeze(self) -> None:
        if not self._is_frozen:
            self.__dict__.update(self.recipe())
            self.num_cpus_for_main_process: int = self.num_cpus_for_main_process
            self.env_config = self._anchored_env_config()
        super().freeze()

    def get_state(self) -> dict[str, Any]:
        self.recipe()  # RLlib drops values of -1, which would turn an error into a default.
        return super().get_state()

    def _anchored_env_config(self) -> dict[str, Any]:
        # A Tune trial runs in a folder of its own.
        return anchor_paths(self.env_config, Path(os.getenv("TUNE_ORIG_WORKING_DIR", Path.cwd())))

    def _learner_cpus(self) -> int:
        """Two where they are to be had: a trial that asks for more than exist waits for ever."""
        cpus = [os.cpu_count() or 1]
        if ray.is_initialized():
            cpus = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
        runners = self.num_env_runners + self.evaluation_num_env_runners
        spare = sum(cpus) - runners * self.num_cpus_per_env_runner
        return 2 if min(max(cpus), spare) >= 2 else 1
