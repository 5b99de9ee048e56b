"""LSC's configuration."""

import os
from collections.abc import Iterable, Mapping
from inspect import signature
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.callbacks import make_multi_callbacks

from lsc_rllib.catalog.defaults import hyperparameters_for
from lsc_rllib.catalog.environments import ENVIRONMENTS, anchor_paths, make_scenario
from lsc_rllib.envs.roster import PositionFn
from lsc_rllib.envs.sides import TeamFn, Teams, check_teams
from lsc_rllib.envs.survey import Survey
from lsc_rllib.learning.hyperparameters import Hyperparameters
from lsc_rllib.migrations import upgrade_settings
from lsc_rllib.networks.architecture import Parts
from lsc_rllib.options import resolve, without
from lsc_rllib.plugin.bytecode import refuse_stale
from lsc_rllib.plugin.checks import (
    IN_EVALUATION,
    check_section,
    check_settings,
    is_read,
    unknown_key,
)
from lsc_rllib.plugin.creators import is_built_in
from lsc_rllib.plugin.envs import READING
from lsc_rllib.plugin.methods import find_method
from lsc_rllib.plugin.model import LSCModel
from lsc_rllib.plugin.policy_mapping import policy_specs
from lsc_rllib.plugin.resources import learner_cpus
from lsc_rllib.plugin.worker import LockstepWorker

_OWN = (
    "method",
    "preset",
    "initial_team",
    "store_buffer_in_checkpoints",
    *Hyperparameters.model_fields,
)
_ALWAYS_WRITTEN = (
    *("env", "env_config", "teams", "method", "preset", "seed", "num_env_runners"),
    "min_sample_timesteps_per_iteration",
)
_DERIVED = (*Hyperparameters.model_fields, "num_cpus_for_main_process")
_ADDED_BY_RAY = (
    "class",
    "__stdout_file__",
    "__stderr_file__",
    "__trial_info__",
    "__policy_id",
    "worker_index",
)


class LSCConfig(AlgorithmConfig):
    """RLlib's config, plus `method`, `preset` and the settings of a `Hyperparameters`.

    A hyper setting that was never set is looked up when read, in the environment's defaults and
    then the preset, so the order of calls does not matter. `freeze` writes them all down, and
    `settle` does so again once more is known.
    """

    algorithm: ClassVar[type]  # `LSC`, which sets it.

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class or self.algorithm)
        for key in _DERIVED:
            self.__dict__.pop(key, None)
        self.method = "lsc"
        self.preset = "fast"
        self.initial_team: str | Path | None = None
        self.store_buffer_in_checkpoints = False
        self.position_fn: str | PositionFn | None = None
        self.team_fn: str | TeamFn | None = None
        self.teams: Teams = None
        self.max_episode_steps: int | None = None
        self.info_measures: list[str] | None = None
        self._asked: dict[str, Any] = {}  # From `freeze` until set-up: what the user gave.
        self._conditions: dict[str, Any] = {}  # In evaluation: what it changes of each network.
        self._first_worker = 0  # In evaluation: its environments are numbered after training's.
        self._differs = False  # In evaluation: whether it changes anything.

        self.enable_rl_module_and_learner = False
        self.enable_env_runner_and_connector_v2 = False
        self.env_runner_cls = LockstepWorker
        self.model["custom_model"] = LSCModel
        self.exploration_config = {"type": "StochasticSampling"}  # Required, and never used.
        self._disable_preprocessor_api = True
        self.create_env_on_local_worker = True
        self.normalize_actions = False
        self.min_sample_timesteps_per_iteration = 2000
        self.metrics_num_episodes_for_smoothing = 32
        self.log_sys_usage = False
        self.policy_map_capacity = 2**31  # One that RLlib stashed would come back as a copy.
        self.metrics_episode_collection_timeout_s = 0  # They come with the samples.
        # Training waits out both, which RLlib has at a minute and half a minute.
        self.delay_between_env_runner_restarts_s = 1.0
        self.env_runner_health_probe_timeout_s = 0.5
        self.evaluation_config = {"explore": False}

    def __getattr__(self, key: str) -> Any:
        if key in Hyperparameters.model_fields:
            return self.hyperparameters().settings()[key]
        if key == "num_cpus_for_main_process":
            return 1 if self.num_learners > 1 else learner_cpus(self.runner_resources()["CPU"])
        raise AttributeError(f"{type(self).__name__} has no setting {key!r}.")

    def hyperparameters(self) -> Hyperparameters:
        return hyperparameters_for(self.preset, self.env, _hyperparameters_in(vars(self)))

    def parts(self) -> Parts:
        """The user's own code in the network."""
        return {**find_method(self.method).parts, **self.hyperparameters().parts()}

    def settle(
        self,
        asked: Mapping[str, Any],
        task: str | None,
        survey: Survey | None = None,
        steps: int | None = None,
    ) -> None:
        """Write down the hyperparameters for this task and length, and what was `asked` for."""
        hyper = hyperparameters_for(self.preset, task, _hyperparameters_in(asked), steps, survey)
        self.__dict__.update(hyper.settings())

    def given(self) -> dict[str, Any]:
        """What `update_from_dict` needs, beside the preset, to make this config."""
        default, given = vars(type(self)()), {key: self[key] for key in _ALWAYS_WRITTEN}
        for key, value in vars(self).items():
            ours = key in _DERIVED or (key in default and key[0] != "_" and is_read(key))
            if ours and key != "policies" and (key in _DERIVED or value != default[key]):
                given[key.removesuffix("_class") if "callbacks" in key else key] = value
        specs = policy_specs(self.policies)
        if self.is_multi_agent or any(spec.config for spec in specs.values()):
            given["policies"] = {id: without(s.config, "model") for id, s in specs.items()}
        return given

    @property
    def remote_workers(self) -> int:
        """Each learner but the first is one."""
        return max(self.num_env_runners, self.num_learners - 1)

    def runner_resources(self) -> dict[str, float]:
        """What the remote workers take in all."""
        runners = self.remote_workers + self.evaluation_num_env_runners
        each = {"CPU": self.num_cpus_per_env_runner, "GPU": self.num_gpus_per_env_runner}
        each |= self.custom_resources_per_env_runner
        return {name: runners * amount for name, amount in each.items()}

    def environment(self, *args: Any, **settings: Any) -> Self:
        """RLlib's, and `position_fn`, `team_fn`, `teams`, `max_episode_steps`, `info_measures`."""
        for key in settings.keys() & READING:
            setattr(self, key, settings.pop(key))
        return super().environment(*args, **settings)

    def multi_agent(self, **settings: Any) -> Self:
        """RLlib's, where a policy may also be a plain dict of its own settings."""
        if "policies" in settings:
            settings["policies"] = policy_specs(settings["policies"])
        return super().multi_agent(**settings)

    def training(self, **settings: Any) -> Self:
        """Set `method`, `preset`, any hyperparameter, or any of RLlib's own training settings."""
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
        config_dict = {key: _imported(key, value) for key, value in config_dict.items()}
        if config_dict.get("evaluation_config") is not None:
            _check_overrides(config_dict["evaluation_config"])
        if "policies" in config_dict:
            config_dict = {**config_dict, "policies": policy_specs(config_dict["policies"])}
        return super().update_from_dict(config_dict)

    def validate(self) -> None:
        self._check_keys(vars(self))
        refuse_stale(self._own_code())
        self.parts()
        check_settings(self, type(self)())
        if check_teams(self.teams) and self.team_fn:
            raise ValueError("teams and team_fn both say who is on which side. Set only one.")
        beside = self.num_env_runners not in (0, self.num_learners - 1) and not self.in_evaluation
        if self.num_learners > 1 and beside:
            raise ValueError("Each of num_learners samples for itself. Leave num_env_runners out.")
        if self.env is None:
            raise ValueError(f"No env is set. Choose from: {', '.join(ENVIRONMENTS)}.")
        if is_built_in(self.env):
            make_scenario(self.env, self._anchored_env_config())
        super().validate()
        if evaluation := self.get_evaluation_config_object():
            evaluation.validate()  # RLlib would look only once the training workers are up.

    def get_evaluation_config_object(self) -> Self | None:
        """Greedy unless told otherwise, and with nothing changed that would have no effect."""
        if self.in_evaluation:
            return None
        overrides: Any = self.evaluation_config or {}
        _check_overrides(overrides)
        self._check_keys(overrides)
        for key, value in {**overrides, **overrides.get("multiagent", {})}.items():
            name = self._translate_special_keys(key, warn_deprecated=False)
            if name not in (*IN_EVALUATION, "multiagent") and value != self[name]:
                raise ValueError(f"evaluation_config cannot change {key}.")
        own = self.copy(copy_frozen=False)
        own.evaluation_config = {"explore": False, **overrides}
        own._conditions = {
            k: overrides[k] for k in overrides.keys() & {"channel", "cluster_radius"}
        }
        own._first_worker = self.num_env_runners + 1
        own._differs = own.evaluation_config != {"explore": False}
        return AlgorithmConfig.get_evaluation_config_object(own)

    def freeze(self) -> None:
        if not self._is_frozen:
            self.teams = check_teams(self.teams)
            if self.env in ENVIRONMENTS:
                self.env_config = self._anchored_env_config()
            self._asked = self.given()
            self.settle(self._asked, self.env)
            self.num_cpus_for_main_process: int = self.num_cpus_for_main_process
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
            "model": self.model.get("custom_model"),
        }
        return {key.removesuffix("_class"): v for key, v in without(settings, "_asked").items()}

    def _fit_saved(self, saved: Mapping[str, Any]) -> dict[str, Any]:
        """A checkpoint's settings, less the GPUs and the RLlib keys that this machine lacks."""
        fitted = stored_settings({k: saved[k] for k in saved.keys() & {*vars(self), *_DERIVED}})
        fitted["model"] = self.model | {"custom_model": saved["model"]["custom_model"]}
        if saved.get("num_learners", 0) > 1:
            fitted["num_env_runners"] = 0
        if not torch.cuda.is_available():
            fitted |= {"num_gpus": 0, "num_gpus_per_env_runner": 0}
        return fitted

    def _anchored_env_config(self) -> dict[str, Any]:
        # A Tune trial runs in a folder of its own.
        return anchor_paths(self.env_config, Path(os.getenv("TUNE_ORIG_WORKING_DIR", Path.cwd())))


def stored_settings(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a stored run, less any that have no effect and would be refused."""

    def name(key: str) -> str:
        return AlgorithmConfig._translate_special_keys(key, warn_deprecated=False)

    settings = {key: value for key, value in upgrade_settings(saved).items() if is_read(name(key))}
    if isinstance(overrides := settings.pop("evaluation_config", None), Mapping):
        kept = (key for key in overrides if name(key) in (*IN_EVALUATION, "multiagent"))
        settings["evaluation_config"] = {key: overrides[key] for key in kept}
    return settings


def _hyperparameters_in(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key in Hyperparameters.model_fields}


def _imported(key: str, value: Any) -> Any:
    """RLlib's own keys for code also take "module:name", which config.yaml holds."""
    if not key.startswith(
        ("callbacks", "policy_mapping", "policies_to", "custom_eval", "env_runner_cls")
    ):
        return value
    if isinstance(value, list):
        return [_imported(key, each) for each in value]
    return resolve(key, value) if isinstance(value, str) and ":" in value else value


def _check_overrides(overrides: Any) -> None:
    if isinstance(overrides, AlgorithmConfig):
        raise ValueError("evaluation_config takes the changes alone: use LSCConfig.overrides(...).")
    check_section("evaluation_config", overrides)
