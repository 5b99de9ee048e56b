"""Hyperparameters from a preset, the environment, the run's length and what the user set."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lsc_rllib.catalog.methods import PRESETS
from lsc_rllib.envs.survey import Survey
from lsc_rllib.learning.hyperparameters import Hyperparameters
from lsc_rllib.options import look_up

_STARTS = "num_steps_sampled_before_learning_starts"
_ON_POLICY = ("lambda_", "num_epochs", "minibatch_size")
# The keys that only some objectives read.
_READ_BY = {
    "dqn": ("tau", "n_step", "double_q", "replay_ratio", _STARTS, "temperature"),
    "qlambda": (*_ON_POLICY, "action_gap", "temperature", "optimism", "team_spirit"),
    "ppo": (*_ON_POLICY, "clip_param", "entropy_coeff"),
}
_SPECIAL = {key for keys in _READ_BY.values() for key in keys}
_LONG = 300_000  # Steps from which fresh rollouts teach more in a second than replay.
_SHORT, _MOST_FRESH = 2000, 256  # The least steps and most agents for `Preset.by_qlambda`.
_OF_REPLAY = ("train_batch_size", "replay_bytes")
_FOR_VECTORS = {
    "embedding_size": 64,
    "message_size": 64,
    "hiddens": (64,),
    "weight_embedding_size": 32,
}


def hyperparameters_for(
    preset: str,
    task: object,
    explicit: Mapping[str, Any],
    steps: int | None = None,
    survey: Survey | None = None,
) -> Hyperparameters:
    """An explicit setting beats the task's own defaults, or else those from a `survey` of it.

    `steps` is the run's length, if that is known.
    """
    _, base, by_task, by_qlambda = look_up("preset", preset, PRESETS)
    steps = explicit.get("schedule_steps") or steps or (_length(survey) if survey else None)
    length = {"schedule_steps": steps} if steps else {}
    chosen = {**by_task.get(str(task), {})}

    def so_far() -> Hyperparameters:
        return Hyperparameters.parse({**dict(base), **chosen, **length, **explicit}, "config key")

    derived = is_derived(preset, task)
    if survey and derived:
        chosen |= _from_survey(survey, so_far())
        chosen["trail"] = survey.searching and bool(so_far().offset_wavelength)
    tuned = by_qlambda.get(str(task), {})
    if derived or (tuned and survey):
        chosen["objective"] = _objective({*explicit} - {"temperature"}, steps, survey, bool(tuned))
    if (hyper := so_far()).objective != "dqn":
        chosen |= _for_fresh_rollouts(hyper, survey) | (tuned if hyper.objective != "ppo" else {})
    elif preset == "fast":
        chosen[_STARTS] = min(getattr(base, _STARTS), hyper.schedule_steps // 10)
        chosen |= _for_replay(hyper, survey, explicit, bool(steps)) if survey and derived else {}

    hyper, unread = so_far(), _SPECIAL.difference(_READ_BY[hyper.objective])
    for key in unread & explicit.keys():
        if getattr(hyper, key) != getattr(base, key):
            raise ValueError(f"objective={hyper.objective!r} does not read {key}. Leave it out.")
    if hyper.team_spirit and hyper.mixer:
        raise ValueError("A mixer already learns the team's reward. Leave out team_spirit.")
    return hyper.model_copy(update={key: getattr(base, key) for key in unread})


def is_derived(preset: str, task: object) -> bool:
    return preset == "fast" and task not in PRESETS[preset].by_env


def needs_survey(preset: str, task: object) -> bool:
    return is_derived(preset, task) or task in PRESETS[preset].by_qlambda


def _objective(asked: set[str], steps: int | None, survey: Survey | None, tuned: bool) -> str:
    if survey and survey.continuous:
        return "ppo"
    if (survey and survey.late) or asked & {*_READ_BY["dqn"], *_OF_REPLAY * tuned}:
        return "dqn"
    if not survey or survey.slow:
        fresh = False
    elif tuned:
        fresh = (steps or _SHORT) >= _SHORT and survey.most <= _MOST_FRESH
    else:
        fresh = (steps or 0) >= _LONG
    return "qlambda" if fresh or asked & {*_READ_BY["qlambda"]} else "dqn"


def _length(survey: Survey) -> int | None:
    return 20_000 if survey.slow else survey.length or (1_000_000 if survey.sparse else None)


def _from_survey(survey: Survey, asked: Hyperparameters) -> dict[str, Any]:
    """docs/configuration.md gives the reasons for these and the rest."""
    chosen: dict[str, Any] = {
        **dict.fromkeys(("lossless", "dueling", "normalize_rewards"), True),
        "normalize_observations": survey.floats and asked.encoder != "conv",
        "last_action": survey.searching,
        "mixer": "vdn" if survey.shared or (survey.sparse and survey.agents <= 8) else None,
        **({} if survey.images else _FOR_VECTORS),
    }
    if survey.batched:
        worlds = survey.batch or (128 if (survey.length or 0) > 1_500_000 else 64)
        chosen |= {"num_envs_per_env_runner": worlds, "rollout_fragment_length": 16}
    if survey.slow:  # They take turns, so more would only put off the end of the first episode.
        chosen["num_envs_per_env_runner"] = 2
    if survey.local:
        chosen["cluster_radius"] = _rounded(1.25 * survey.local)
    if survey.nearest and asked.message_size % 2 == 0:
        chosen["offset_wavelength"] = _rounded(2 * survey.nearest)
    return chosen


def _for_replay(
    hyper: Hyperparameters, survey: Survey, explicit: Mapping[str, Any], known_length: bool
) -> dict[str, Any]:
    batch = int(np.clip(512 / survey.agents, 8, 128))
    updates_per_step = min(1 if survey.slow else 1 / 8, 20_000 / hyper.schedule_steps)
    ratio = _rounded(explicit.get("train_batch_size", batch) * updates_per_step)
    chosen = {"lr": 1e-3, "train_batch_size": batch, "replay_ratio": min(ratio, 128)}
    chosen |= {_STARTS: min(200, hyper.schedule_steps // 10)} if survey.slow else {}
    return (
        chosen if known_length else chosen | {"epsilon_curve": ((0, 1), (0.025, 0.1), (0.3, 0.02))}
    )


def _for_fresh_rollouts(hyper: Hyperparameters, survey: Survey | None) -> dict[str, Any]:
    """A short run gets smaller batches and more epochs, so that it still makes enough updates."""
    batch = max(16 * hyper.num_envs_per_env_runner, min(hyper.schedule_steps // 1000, 1024))
    transitions = np.clip(hyper.schedule_steps / 1000, 1024, 4096)
    minibatch = int(np.clip(transitions / (survey.agents if survey else 64), 8, max(batch / 4, 8)))
    epochs = int(np.clip(2000 * minibatch / hyper.schedule_steps, 1, 4))
    chosen: dict[str, Any] = {"train_batch_size": batch, "minibatch_size": minibatch, "lr": 2e-3}
    chosen |= {"epsilon_curve": ((0, 0.5), (0.1, 0.05), (0.8, 0.01))}
    if hyper.objective == "ppo":
        return chosen | {"num_epochs": max(epochs, 2), "lambda_": 0.9, "muon": False}
    exploring = {"action_gap": 0.9, "temperature": 0.1} if hyper.normalize_rewards else {}
    if survey and survey.sparse and exploring:
        exploring |= {"optimism": 0.9, "temperature": 0.03, "lambda_": 0.5}
    if survey and survey.searching and exploring:
        exploring |= _for_a_search(hyper, survey)
    return chosen | {"num_epochs": epochs, "lambda_": 0.8, "muon": True} | exploring


def _for_a_search(hyper: Hyperparameters, survey: Survey) -> dict[str, Any]:
    if not hyper.trail:  # An agent cannot tell how far the search has got, so values say little.
        return {"action_gap": 0.995, "lambda_": 0.95}
    spirit = 0 if hyper.mixer else _rounded(min(1, 10 / survey.agents))
    return {"gamma": 0.99, "lambda_": 0.6, "lr": 1e-3, "team_spirit": spirit}


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
