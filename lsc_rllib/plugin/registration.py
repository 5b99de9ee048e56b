"""Makes "LSC", its model and the environments known to Tune and RLlib."""

import logging
from functools import partial

import ray
from ray.rllib.models import ModelCatalog
from ray.tune import register_env, register_trainable

from lsc_rllib.catalog.environments import ENVIRONMENTS
from lsc_rllib.plugin.algorithm import LSC
from lsc_rllib.plugin.bytecode import guard_unpickling
from lsc_rllib.plugin.checkpoints import guard_rllib
from lsc_rllib.plugin.envs import create_env, is_registered
from lsc_rllib.plugin.model import LSCModel
from lsc_rllib.plugin.stops import pass_stops_on


def _register_names() -> None:
    register_trainable("LSC", LSC)
    ModelCatalog.register_custom_model("lsc", LSCModel)
    for name in ENVIRONMENTS:
        # Every worker imports this package, and must not undo a user's choice of the same name.
        if not is_registered(name):
            register_env(name, partial(create_env, name))


def register() -> None:
    _register_names()
    guard_rllib()
    guard_unpickling()
    pass_stops_on(LSC)
    ray._private.worker._post_init_hooks.append(_register_names)  # ray.shutdown() forgets them.
    # Each save warns that RLlib has no name for our policy, and there is no way to give it one.
    logging.getLogger("ray.rllib.policy.policy").addFilter(
        lambda record: "policy name for <class 'lsc_rllib." not in record.getMessage()
    )
