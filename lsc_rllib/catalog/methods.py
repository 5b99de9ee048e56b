"""Methods and presets by name."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from lsc_rllib.learning.recipe import Recipe
from lsc_rllib.networks.architecture import Method
from lsc_rllib.options import look_up


class Row(NamedTuple):
    summary: str
    method: Method


def _row(summary: str, **method: Any) -> Row:
    return Row(summary, Method(**method))


METHODS = {
    "lsc": _row("through cluster heads, elected by learned weights", topology="hierarchy"),
    "lsc-att": _row("lsc with attention", topology="hierarchy", aggregator="attention"),
    "lsc-fix": _row("lsc with weights drawn once", topology="hierarchy", weights="fixed"),
    "lsc-rand": _row("lsc with weights drawn each step", topology="hierarchy", weights="random"),
    "idqn": _row("independent DQN: no messages", topology="none"),
    "star": _row("through one hub", topology="star"),
    "fc": _row("between all pairs", topology="complete"),
    "nbor": _row("between neighbours", topology="neighbours"),
    "tree": _row("in groups, one after another", topology="chain", weights="equal"),
    "dgn": _row(
        "nbor with attention, twice", topology="neighbours", aggregator="attention", hops=2
    ),
    "tarmac": _row("fc with attention", topology="complete", aggregator="attention"),
}


class Preset(NamedTuple):
    summary: str
    recipe: Recipe
    by_env: Mapping[str, Mapping[str, Any]]  # An environment's own defaults beat the recipe.


_BEACON = {"gamma": 0.5, "lr": 1e-3, "schedule_steps": 30_000, "encoder": "mlp"}
_BATTLE = {
    "offset_wavelength": 12,
    "gamma": 0.9,
    "lr": 1e-3,
    "muon": True,
    "clip_rewards": 0.5,  # A kill pays 25 hits, to whoever happens to strike last.
    "tau": 0.02,
    "double_q": False,
    "train_batch_size": 16,
    "epsilon_curve": ((0, 1), (0.05, 0.15), (0.4, 0.03)),
    "lr_curve": ((0.25, 1), (1, 0.03)),
}

PRESETS = {
    "fast": Preset(
        "learns best per second",
        Recipe(
            cluster_radius=6,
            encoder="mlp",
            layer_norm=True,
            embedding_size=128,
            message_size=64,
            hiddens=(128, 64),
            weight_embedding_size=64,
            weight_hiddens=(),
            lr=5e-4,
            gamma=0.95,
            tau=0.01,
            n_step=3,
            double_q=True,
            grad_clip=10,
            train_batch_size=8,
            replay_ratio=1,
            replay_bytes=800_000_000,
            num_steps_sampled_before_learning_starts=1000,
            schedule_steps=160_000,
            epsilon_curve=((0, 1), (0.3, 0.02)),
            lr_curve=((0.5, 1), (1, 0.05)),
        ),
        {
            "beacon": _BEACON,
            "battle_large_perception": _BATTLE
            | {
                "clip_rewards": 1,
                "replay_ratio": 0.5,
                # With less exploration than this in replay, a team that wins soon unlearns it.
                "epsilon_curve": ((0, 1), (0.05, 0.25), (0.5, 0.1)),
                "lr_curve": ((0.125, 1), (0.5, 0.25), (1, 0.02)),
            },
            "battle_small_perception": _BATTLE,
        },
    ),
    "paper": Preset(
        "the paper's Table 4 and Algorithm 1",
        Recipe(
            cluster_radius=6,
            encoder="conv",
            layer_norm=False,
            embedding_size=256,
            message_size=64,
            hiddens=(128, 64),
            weight_embedding_size=256,
            weight_hiddens=(128, 64),
            lr=1e-4,
            gamma=0.98,
            tau=0.01,
            n_step=1,
            double_q=True,
            grad_clip=None,
            train_batch_size=1,
            replay_ratio=2,
            replay_bytes=800_000_000,
            num_steps_sampled_before_learning_starts=1000,
            schedule_steps=160_000,
            epsilon_curve=((0, 1), (0.35, 0.3), (0.7, 0.01)),
            lr_curve=((0, 1),),
        ),
        {"beacon": _BEACON, "battle_small_perception": {"gamma": 0.95}},
    ),
}


# For a run that may stop at any time, on a task with no curve of its own.
_OPEN_ENDED = {"epsilon_curve": ((0, 1), (0.025, 0.1), (0.3, 0.02))}
_STARTS = "num_steps_sampled_before_learning_starts"


def make_recipe(
    preset: str, task: object, explicit: Mapping[str, Any], steps: int | None = None
) -> Recipe:
    """An explicit setting beats the task's default, which beats the preset.

    `steps` is the run's length, if that is known.
    """
    _, recipe, by_task = look_up("preset", preset, PRESETS)
    own, length = by_task.get(str(task), {}), {"schedule_steps": steps} if steps else {}
    recipe = Recipe.parse({**dict(recipe), **own, **length, **explicit}, "config key")
    if preset == "paper":
        return recipe
    fitted: dict[str, Any] = {_STARTS: min(getattr(recipe, _STARTS), recipe.schedule_steps // 10)}
    if not (steps or own or "schedule_steps" in explicit):
        fitted |= _OPEN_ENDED
    return recipe.model_copy(update={k: v for k, v in fitted.items() if k not in explicit})
