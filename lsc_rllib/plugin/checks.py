"""RLlib's own settings: those that LSC reads, and a refusal for any other that is changed."""

from collections.abc import Collection, Mapping
from typing import Any

from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from lsc_rllib.learning.hyperparameters import Hyperparameters
from lsc_rllib.learning.rollout import MOST_EPISODES
from lsc_rllib.options import Options, unknown

_RLLIB = frozenset(vars(AlgorithmConfig()))
# RLlib's keys that have an effect, beside those of the hyperparameters and of the ranges below.
_READ = """
    env env_config env_runner_cls callbacks_class policies policy_mapping_fn policies_to_train
    callbacks_on_algorithm_init callbacks_on_env_runners_recreated callbacks_on_checkpoint_loaded
    callbacks_on_episode_created callbacks_on_episode_start callbacks_on_episode_step
    callbacks_on_episode_end callbacks_on_evaluate_start callbacks_on_evaluate_end
    callbacks_on_sample_end callbacks_on_train_result keep_per_episode_custom_metrics
    evaluation_config evaluation_parallel_to_training evaluation_unhealthy_workers_timeout_s
    evaluation_error_after_n_consecutive_skips custom_evaluation_function
    placement_strategy custom_resources_for_main_process custom_resources_per_env_runner _fake_gpus
    extra_python_environs_for_driver extra_python_environs_for_worker log_level log_sys_usage
    restart_failed_env_runners ignore_env_runner_failures max_num_env_runner_restarts
    delay_between_env_runner_restarts_s env_runner_health_probe_timeout_s
    env_runner_restore_timeout_s validate_env_runners_after_construction
""".split()  # noqa: SIM905
# What evaluation_config can change.
IN_EVALUATION = """
    explore seed env env_config position_fn team_fn teams max_episode_steps channel cluster_radius
    policy_mapping_fn callbacks_class num_envs_per_env_runner keep_per_episode_custom_metrics
    callbacks_on_episode_created callbacks_on_episode_start callbacks_on_episode_step
    callbacks_on_episode_end num_cpus_per_env_runner num_gpus_per_env_runner
    custom_resources_per_env_runner
""".split()  # noqa: SIM905
_SET_BY_RAY = (
    "algo_class",
    "in_evaluation",
    "simple_optimizer",
    "_is_atari",
    "_is_frozen",
    "_prior_exploration_config",
)
_OLD_STACK = "It runs on RLlib's old API stack."
_SIZES = "Its network is set by encoder, embedding_size, message_size and hiddens."
_BATCHES = "Use train_batch_size and replay_ratio."
_ADVICE = {
    "enable_rl_module_and_learner": _OLD_STACK,
    "enable_env_runner_and_connector_v2": _OLD_STACK,
    "num_gpus_per_learner": "Use num_gpus, and num_gpus_per_env_runner for the other learners.",
    "_rl_module_spec": _SIZES,
    "_model_config": _SIZES,
    "_train_batch_size_per_learner": _BATCHES,
    "render_env": "Use `lsc watch`.",
    "observation_fn": "Wrap the environment instead.",
}
_INSIDE = {
    "model": _SIZES,
    "exploration_config": "Use epsilon_curve.",
    "optimizer": "It uses Adam, with lr and lr_curve.",
}
# Keys of RLlib's DQN, and ours for the same job.
_COUNTERPARTS = {
    "epsilon": "epsilon_curve",
    "lr_schedule": "lr_curve",
    "replay_buffer_config": "replay_bytes",
    "target_network_update_freq": "tau",
    "training_intensity": "replay_ratio",
}


class _Ranges(Options):
    model_config = ConfigDict(strict=True)

    seed: int | None = Field(ge=0, lt=2**31)
    explore: bool
    store_buffer_in_checkpoints: bool
    num_gpus: float = Field(ge=0, le=1)
    num_cpus_for_main_process: NonNegativeFloat
    sample_timeout_s: PositiveFloat | None
    min_sample_timesteps_per_iteration: NonNegativeFloat | None
    min_train_timesteps_per_iteration: NonNegativeFloat | None
    min_time_s_per_iteration: NonNegativeFloat | None
    metrics_num_episodes_for_smoothing: PositiveInt
    evaluation_interval: NonNegativeInt | None
    evaluation_duration: int = Field(gt=0, le=MOST_EPISODES)
    max_episode_steps: PositiveInt | None
    info_measures: list[str] | tuple[str, ...] | None


class _Runners(Options):
    """Checked first, since the learner's CPUs follow from them."""

    model_config = ConfigDict(strict=True)

    num_env_runners: NonNegativeInt
    num_learners: int = Field(ge=0, le=1024)
    evaluation_num_env_runners: NonNegativeInt
    num_cpus_per_env_runner: NonNegativeFloat
    num_gpus_per_env_runner: NonNegativeFloat


def unknown_key(kind: str, key: str, known: Collection[str]) -> ValueError:
    if key in _COUNTERPARTS:
        return ValueError(f"Unknown {kind} {key!r}. LSC has {_COUNTERPARTS[key]!r} for that.")
    return unknown(kind, key, known)


def check_section(name: str, section: Any, known: Collection[str] | None = None) -> None:
    if not isinstance(section, Mapping):
        raise ValueError(f"{name} must hold keys and values, not {section!r}.")
    for key in section:
        if known is not None and key not in known:
            raise unknown(f"{name} key", key, known)


def is_read(key: str) -> bool:
    """For a key of RLlib's or of ours, as an attribute of the config."""
    theirs = key in _RLLIB and key not in Hyperparameters.model_fields
    return not theirs or key in (*_READ, *_Ranges.model_fields, *_Runners.model_fields)


def check_settings(config: AlgorithmConfig, default: AlgorithmConfig) -> None:
    for ranges in (_Runners, _Ranges):
        ranges.parse({key: config[key] for key in ranges.model_fields}, "config key")
    free = (*_SET_BY_RAY, *_INSIDE, *["batch_mode"] * config.in_evaluation)
    for key, value in vars(config).items():
        if not (is_read(key) or key in free or value == vars(default)[key]):
            name, advice = key.strip("_"), _ADVICE.get(key, "")
            needs = f"LSC does not read {name}, and needs {name}={vars(default)[key]!r}."
            raise ValueError(f"{needs} {advice}".strip())
    check_section("model", config.model, default.model)
    for name, advice in _INSIDE.items():
        check_section(name, config[name])
        for key, value in config[name].items():
            if not key.startswith(("custom_model", "_")) and value != default[name].get(key):
                raise ValueError(f"LSC does not read {name}.{key}. {advice}")
