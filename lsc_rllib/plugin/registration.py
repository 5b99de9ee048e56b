"""Makes "LSC", its model and the environments known to Tune and RLlib."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import ray
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.rllib.models import ModelCatalog
from ray.tune import register_env, register_trainable
from ray.tune.registry import ENV_CREATOR, _global_registry

from lsc_rllib.catalog.environments import ENVIRONMENTS, make_env
from lsc_rllib.plugin.algorithm import LSC
from lsc_rllib.plugin.model import LSCModel


def _create(name: str, env_config: Mapping[str, Any]) -> ParallelPettingZooEnv:
    return ParallelPettingZooEnv(make_env(name, **env_config))


def _register_names() -> None:
    register_trainable("LSC", LSC)
    ModelCatalog.register_custom_model("lsc", LSCModel)
    for name in ENVIRONMENTS:
        # Every worker imports this package, and must not undo a user's choice of the same name.
        if not _global_registry.contains(ENV_CREATOR, name):
            register_env(name, partial(_create, name))


def register() -> None:
    _register_names()
    ray._private.worker._post_init_hooks.append(_register_names)  # ray.shutdown() forgets them.
