"""RLlib's own settings: those that LSC reads, and those that it would silently ignore."""

from collections.abc import Collection, Mapping
from typing import Any

from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from lsc_rllib.options import Options, unknown

_OLD_STACK = "It runs on RLlib's old API stack."
_SIZES = "Its network is set by encoder, embedding_size, message_size and hiddens."
_BATCHES = "Use train_batch_size and replay_ratio."

# Settings that must keep LSC's default, with what to do instead.
_FIXED = {
    "framework_str": "",
    "enable_rl_module_and_learner": _OLD_STACK,
    "enable_env_runner_and_connector_v2": _OLD_STACK,
    "num_learners": _OLD_STACK,
    "num_gpus_per_learner": "Use num_gpus.",
    "_rl_module_spec": _SIZES,
    "_model_config": _SIZES,
    "_train_batch_size_per_learner": _BATCHES,
    "minibatch_size": _BATCHES,
    "num_epochs": _BATCHES,
    "grad_clip_by": "",
    "checkpoint_trainable_policies_only": "",
    "create_local_env_runner": "",
    "evaluation_duration_unit": "",
    "count_steps_by": "",
    "input_": "",
    "output": "",
    "observation_filter": "",
}
_FIXED_INSIDE = {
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
    num_envs_per_env_runner: PositiveInt
    rollout_fragment_length: PositiveInt
    sample_timeout_s: PositiveFloat | None
    min_sample_timesteps_per_iteration: NonNegativeFloat | None
    min_train_timesteps_per_iteration: NonNegativeFloat | None
    min_time_s_per_iteration: NonNegativeFloat | None
    metrics_num_episodes_for_smoothing: PositiveInt
    evaluation_interval: NonNegativeInt | None
    evaluation_duration: PositiveInt


class _Runners(Options):
    """Checked first, since the learner's CPUs follow from them."""

    model_config = ConfigDict(strict=True)

    num_env_runners: NonNegativeInt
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


def check_settings(config: AlgorithmConfig, default: AlgorithmConfig) -> None:
    for ranges in (_Runners, _Ranges):
        ranges.parse({key: config[key] for key in ranges.model_fields}, "config key")
    for key, advice in _FIXED.items():
        if config[key] != default[key]:
            needs = f"{key.strip('_')}={default[key]!r}, not {config[key]!r}"
            raise ValueError(f"LSC needs {needs}. {advice}".strip())
    if config.batch_mode != default.batch_mode and not config.in_evaluation:
        raise ValueError(f"LSC needs batch_mode={default.batch_mode!r}.")
    check_section("model", config.model, default.model)
    for name, advice in _FIXED_INSIDE.items():
        check_section(name, config[name])
        for key, value in config[name].items():
            if not key.startswith(("custom_model", "_")) and value != default[name].get(key):
                raise ValueError(f"LSC does not read {name}.{key}. {advice}")
