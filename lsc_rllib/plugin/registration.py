"""All that importing the package changes in Ray. docs/development.md gives the reasons."""

import logging
from functools import partial

import ray
from ray.cloudpickle import cloudpickle
from ray.rllib.algorithms import algorithm
from ray.rllib.models import ModelCatalog
from ray.rllib.policy import policy
from ray.tune import Tuner, register_env, register_trainable
from ray.tune.experiment.trial import _TrialInfo

from lsc_rllib.catalog.environments import ENVIRONMENTS
from lsc_rllib.plugin.algorithm import LSC
from lsc_rllib.plugin.bytecode import guarded
from lsc_rllib.plugin.checkpoints import checked_info, restore_from_anywhere
from lsc_rllib.plugin.creators import create_env, is_registered
from lsc_rllib.plugin.methods import share_methods
from lsc_rllib.plugin.model import LSCModel
from lsc_rllib.plugin.stops import with_stop


def _register_names() -> None:
    register_trainable("LSC", LSC)
    ModelCatalog.register_custom_model("lsc", LSCModel)
    share_methods()
    for name in ENVIRONMENTS:
        # Every worker imports this package, and must not undo a user's choice of the same name.
        if not is_registered(name):
            register_env(name, partial(create_env, name))


def register() -> None:
    _register_names()
    algorithm.get_checkpoint_info = policy.get_checkpoint_info = checked_info
    Tuner.restore = restore_from_anywhere(Tuner.restore.__func__)
    cloudpickle._builtin_type = guarded(cloudpickle._builtin_type)
    _TrialInfo.__init__ = with_stop(_TrialInfo.__init__, LSC)
    ray._private.worker._post_init_hooks.append(_register_names)  # ray.shutdown() forgets them.
    # Each save warns that RLlib has no name for our policy, and there is no way to give it one.
    logging.getLogger("ray.rllib.policy.policy").addFilter(
        lambda record: "policy name for <class 'lsc_rllib." not in record.getMessage()
    )
