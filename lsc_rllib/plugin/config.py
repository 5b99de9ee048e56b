"""LSC's configuration."""

import os
from collections.abc import Iterable, Mapping
from inspect import signature
from pathlib import Path
from typing import Any, Self

import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.callbacks import make_multi_callbacks

from lsc_rllib.catalog.environments import ENVIRONMENTS, anchor_paths, make_scenario
from lsc_rllib.catalog.methods import METHODS, make_recipe
from lsc_rllib.envs.adapter import PositionFn, TeamFn
from lsc_rllib.learning.recipe import Recipe
from lsc_rllib.options import look_up
from lsc_rllib.plugin.bytecode import refuse_stale
from lsc_rllib.plugin.casting import policy_specs
from lsc_rllib.plugin.checks import check_section, check_settings, unknown_key
from lsc_rllib.plugin.envs import is_built_in
from lsc_rllib.plugin.model import LSCModel
from lsc_rllib.plugin.resources import learner_cpus
from lsc_rllib.plugin.worker import LockstepWorker

_OWN = ("method", "preset", "initial_team", "store_buffer_in_checkpoints", *Recipe.model_fields)
_DERIVED = (*Recipe.model_fields, "num_cpus_for_main_process")
_ADDED_BY_RAY = (
    "class",
    "__stdout_file__",
    "__stderr_file__",
    "__trial_info__",
    "__policy_id",
    "worker_index",
)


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
        self.initial_team: str | Path | None = None
        self.store_buffer_in_checkpoints = False
        self.position_fn: str | PositionFn | None = None
        self.team_fn: str | TeamFn | None = None

        self.enable_rl_module_and_learner = False
        self.enable_env_runner_and_connector_v2 = False
        self.env_runner_cls = LockstepWorker
        self.model["custom_model"] = LSCModel
        self.exploration_config = {"type": "StochasticSampling"}  # Required, and never used.
        self._disable_preprocessor_api = True
        self.create_env_on_local_worker = True
        self.normalize_actions = False
        self.num_envs_per_env_runner = 16
        self.rollout_fragment_length = 5
        self.min_sample_timesteps_per_iteration = 2000
        self.metrics_num_episodes_for_smoothing = 32
        self.log_sys_usage = False
        # Training waits out both, which RLlib has at a minute and half a minute.
        self.delay_between_env_runner_restarts_s = 1.0
        self.env_runner_health_probe_timeout_s = 0.5
        self.evaluation_config = {"explore": False}

    def __getattr__(self, key: str) -> Any:
        if key in Recipe.model_fields:
            return self.recipe().settings()[key]
        if key == "num_cpus_for_main_process":
            return learner_cpus(self.runner_resources()["CPU"])
        raise AttributeError(f"{type(self).__name__} has no setting {key!r}.")

    def recipe(self) -> Recipe:
        explicit = {key: value for key, value in vars(self).items() if key in Recipe.model_fields}
        return make_recipe(self.preset, self.env, explicit)

    def runner_resources(self) -> dict[str, float]:
        """What the remote workers take in all."""
        runners = self.num_env_runners + self.evaluation_num_env_runners
        each = {"CPU": self.num_cpus_per_env_runner, "GPU": self.num_gpus_per_env_runner}
        each |= self.custom_resources_per_env_runner
        return {name: runners * amount for name, amount in each.items()}

    def environment(self, *args: Any, **settings: Any) -> Self:
        """RLlib's, and `position_fn` and `team_fn`."""
        for key in settings.keys() & {"position_fn", "team_fn"}:
            setattr(self, key, settings.pop(key))
        return super().environment(*args, **settings)

    def multi_agent(self, **settings: Any) -> Self:
        """RLlib's, where a policy may also be a plain dict of its own settings."""
        if "policies" in settings:
            settings["policies"] = policy_specs(settings["policies"])
        return super().multi_agent(**settings)

    def training(self, **settings: Any) -> Self:
        """Set `method`, `preset`, any recipe setting, or any of RLlib's own training settings."""
        known = [*_OWN, *signature(super().training).parameters]
        for key in settings.keys() - known:
            raise unknown_key("training setting", key, known)
        super().training(**{key: value for key, value in settings.items() if key not in _OWN})
        for key in settings.keys() & _OWN:
            setattr(self, key, settings[key])
        return self

    def update_from_dict(self, config_dict: Mapping[str, Any]) -> Self:
        """RLlib's own takes any key, so a misspelt one would do nothing."""
        if "class" in config_dict:
            return super().update_from_dict(self._fit_saved(config_dict))
        self._check_keys(config_dict)
        sections = {"multiagent": signature(super().multi_agent).parameters, "model": self.model}
        for name in ("env_config", "exploration_config", "optimizer", *sections):
            check_section(name, config_dict.get(name, {}), sections.get(name))
        if not isinstance(config_dict.get("evaluation_config"), AlgorithmConfig | None):
            check_section("evaluation_config", config_dict["evaluation_config"])
        if "policies" in config_dict:
            config_dict = {**config_dict, "policies": policy_specs(config_dict["policies"])}
        return super().update_from_dict(config_dict)

    def validate(self) -> None:
        self._check_keys(vars(self))
        refuse_stale(self._own_code())
        look_up("method", self.method, METHODS)
        self.recipe().parts()
        check_settings(self, type(self)())
        if self.env is None:
            raise ValueError(f"No env is set. Choose from: {', '.join(ENVIRONMENTS)}.")
        if is_built_in(self.env):
            make_scenario(self.env, self._anchored_env_config())
        super().validate()
        if not self.in_evaluation:  # RLlib would look only once the training workers are up.
            self.get_evaluation_config_object().validate()

    def freeze(self) -> None:
        if not self._is_frozen:
            self.__dict__.update(self.recipe().settings())
            self.num_cpus_for_main_process: int = self.num_cpus_for_main_process
            if self.env in ENVIRONMENTS:
                self.env_config = self._anchored_env_config()
            if isinstance(self.callbacks_class, list | tuple):
                self.callbacks_class: Any = make_multi_callbacks(self.callbacks_class)
        super().freeze()

    def get_state(self) -> dict[str, Any]:
        # RLlib drops values of -1, which would turn an error into a default.
        default = vars(type(self)())
        dropped = {key: -1 for key, value in vars(self).items() if value == -1 != default.get(key)}
        return dropped | super().get_state()

    def _validate_callbacks_settings(self) -> None:
        """RLlib refuses functions on the old API stack, but our worker calls them."""

    def _check_keys(self, keys: Iterable[str]) -> None:
        known = {*vars(type(self)()), *_DERIVED, *_ADDED_BY_RAY, "multiagent"}
        for key in keys:
            if self._translate_special_keys(key, warn_deprecated=False) not in known:
                names = {"callbacks", "framework", *(name for name in known if name[0] != "_")}
                raise unknown_key("config key", key, names)

    def _own_code(self) -> dict[str, Any]:
        """The settings by the keys that users give. Each `model` is made anew from the others."""
        policies = policy_specs(self.policies).values()
        settings = vars(self) | {
            "policies": [(each.policy_class, each.config | {"model": None}) for each in policies],
            "model": self.model["custom_model"],
        }
        return {key.removesuffix("_class"): value for key, value in settings.items()}

    def _fit_saved(self, saved: Mapping[str, Any]) -> dict[str, Any]:
        """A checkpoint's settings, less the GPUs and the RLlib keys that this machine lacks."""
        fitted = {key: value for key, value in saved.items() if key in (*vars(self), *_DERIVED)}
        fitted["model"] = self.model | {"custom_model": saved["model"]["custom_model"]}
        if not torch.cuda.is_available():
            fitted |= {"num_gpus": 0, "num_gpus_per_env_runner": 0}
        return Recipe.defaults() | fitted

    def _anchored_env_config(self) -> dict[str, Any]:
        # A Tune trial runs in a folder of its own.
        return anchor_paths(self.env_config, Path(os.getenv("TUNE_ORIG_WORKING_DIR", Path.cwd())))
