"""Each earlier format, as data, becomes today's. Nothing else knows that there were any."""

import re
from collections.abc import Mapping
from math import inf
from typing import Any

import numpy as np

from lsc_rllib.plain import Missing, encode

FORMAT, RESULT_FORMAT = 5, 2  # Of teams and checkpoints; of a study's results.
# What held for a run that was saved before there was such a setting.
_BEFORE = {
    **dict.fromkeys(["offset_wavelength", "channel", "clip_rewards", "mixer", "lambda_"]),
    **dict.fromkeys(["muon", "lossless", "dueling", "memory", "cluster_credit"], False),
    **dict.fromkeys(["normalize_observations", "normalize_rewards", "trail", "last_action"], False),
    **{
        "temperature": 0,
        "objective": "dqn",
        "num_envs_per_env_runner": 16,
        "rollout_fragment_length": 5,
    },
}
_RENAMED = {
    r"q\.passing\.rounds\.(\d+)": r"trunk.hops.\1.round",
    r"q\.passing\.updates\.(\d+)": r"trunk.hops.\1.update",
    r"q\.(passing|hierarchy)": "trunk.hops.0",
    r"q\.encoder": "trunk.encoder",
    r"q\.head": "head",
}


def upgrade_header(header: dict[str, Any]) -> dict[str, Any]:
    _check(header["format"], FORMAT)
    if header["format"] < 4:  # Names made the sides, and an object was kept as its repr.
        options = {
            key: Missing(value) if re.fullmatch("<.* at 0x.*>|<class .*>", str(value)) else value
            for key, value in dict(header["origin"]["env_config"]).items()
        }
        header["origin"] |= {"teams": "by_name", "env_config": encode(options)}
        header["architecture"] = upgrade_channel(header["architecture"])
    return header


def upgrade_parameters[T](parameters: Mapping[str, T]) -> dict[str, T]:
    def renamed(name: str) -> str:
        for old, new in _RENAMED.items():
            name = re.sub(rf"(?:^|(?<=^network\.)){old}", new, name)
        return name

    return {renamed(name): value for name, value in parameters.items()}


def upgrade_settings(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a checkpoint or a config.yaml, with the meaning that they had."""
    teams = None if saved.get("team_fn") else "by_name"
    policies = saved.get("policies")
    if isinstance(policies, Mapping) and "range" not in (saved.get("channel") or {}):
        for spec in policies.values():  # RLlib saves a tuple, which ends with the settings.
            if own := spec[-1] if isinstance(spec, tuple) else spec:
                own.update(upgrade_channel(own))
    return {"preset": "fast", "teams": teams, **_BEFORE, **upgrade_channel(saved)}


def upgrade_policy(state: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """`names` are those of today's parameters, in the order that Adam numbers them in."""
    state = {"streams": {}} | state
    weights = {key: upgrade_parameters(state[key]) for key in ("weights", "target_weights")}
    numbers = dict(enumerate(names.index(name) for name in weights["weights"] if name in names))
    optimizers = [
        adam | {"state": {numbers[old]: moments for old, moments in adam["state"].items()}}
        for adam in state["_optimizer_variables"]
    ]
    return state | weights | {"_optimizer_variables": optimizers}


def upgrade_checkpoint(state: dict[str, Any], dimensions: int) -> dict[str, Any]:
    """Format 1 had no part of our own. Before 4, replay had no context, nor found positions."""
    if "lsc" in state:
        for frames in (f for each in state["lsc"]["learners"].values() for f in each["replay"]):
            frames.setdefault("context", np.zeros((len(frames["ids"]), 0), np.float32))
            if not frames["positions"].shape[1]:
                frames["positions"] = np.zeros((len(frames["ids"]), dimensions))
        return state
    policies, steps = state["worker"]["policy_states"], state["counters"]["num_env_steps_sampled"]
    learner = {"replay": [], "held": steps, "collected": steps, "owed": 0.0, "losses": {}}
    ours = {"policies": policies, "learners": dict.fromkeys(policies, learner)}
    return state | {"lsc": ours | {"episodes": [], "time_total": 0.0}}


def upgrade_result(entries: dict[str, Any]) -> dict[str, Any]:
    """Format 1 names no code, and leaves the ratio of a team that lost nobody undefined."""
    _check(entries["format"], RESULT_FORMAT)
    measures = entries.get("measures", {})
    if measures.get("kills") and measures.get("deaths") == 0:
        measures = measures | {"kill_death_ratio": inf}
    return entries | {"format": RESULT_FORMAT, "measures": measures}


def upgrade_channel(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A team that was trained under a link limit before there were relays learned to do without."""
    channel = settings.get("channel") or {}
    earlier = channel.get("max_links") and "range" not in channel
    return {**settings, **({"channel": channel | {"relays": False}} if earlier else {})}


def _check(format: int, newest: int) -> None:
    if format > newest:
        raise ValueError(f"it has format {format}; upgrade lsc-rllib to read it")
