"""Methods and presets by name."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from lsc_rllib.learning.hyperparameters import Hyperparameters
from lsc_rllib.networks.architecture import Method, Parts


class Row(NamedTuple):
    summary: str
    method: Method
    parts: Parts  # A user's own.


def make_row(summary: str, **method: Any) -> Row:
    parts = {part: code for part, code in method.items() if callable(code)}
    return Row(summary, Method.parse(method | dict.fromkeys(parts, "custom"), "method key"), parts)


METHODS = {
    "lsc": make_row("through cluster heads, elected by learned weights", topology="hierarchy"),
    "lsc-att": make_row("lsc with attention", topology="hierarchy", aggregator="attention"),
    "lsc-fix": make_row("lsc with weights drawn once", topology="hierarchy", weights="fixed"),
    "lsc-rand": make_row(
        "lsc with weights drawn each step", topology="hierarchy", weights="random"
    ),
    "lsc-paper": make_row("lsc with the paper's learned layers at the heads", topology="layers"),
    "idqn": make_row("independent DQN: no messages", topology="none"),
    "star": make_row("through one hub", topology="star"),
    "fc": make_row("between all pairs", topology="complete"),
    "nbor": make_row("between neighbours", topology="neighbours"),
    "tree": make_row("in groups, one after another", topology="chain", weights="equal"),
    "dgn": make_row(
        "nbor with attention, twice", topology="neighbours", aggregator="attention", hops=2
    ),
    "tarmac": make_row("fc with attention", topology="complete", aggregator="attention"),
}


class Preset(NamedTuple):
    summary: str
    hyper: Hyperparameters
    by_env: Mapping[str, Mapping[str, Any]]  # An environment's own defaults beat the hyper.
    # The tasks that learn much sooner by Q(λ), with its settings on top of their own.
    by_qlambda: Mapping[str, dict[str, Any]] = {}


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
        Hyperparameters(
            cluster_radius=6,
            encoder="mlp",
            layer_norm=True,
            cluster_credit=True,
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
        {
            "battle_large_perception": {
                "schedule_steps": 60_000,
                "lr": 3e-3,
                "train_batch_size": 160,
                "minibatch_size": 16,
                "epsilon_curve": ((0, 1), (0.01, 0.1), (0.5, 0.05)),
            }
        },
    ),
    "paper": Preset(
        "the paper's Table 4 and Algorithm 1",
        Hyperparameters(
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
