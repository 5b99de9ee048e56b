"""Learned structured communication (LSC) for RLlib. Importing this registers "LSC" with Tune."""

from lsc_rllib.catalog.environments import make_env
from lsc_rllib.catalog.teams import load_team
from lsc_rllib.envs.stock import magent_positions
from lsc_rllib.export import export_onnx
from lsc_rllib.networks.features import split_image
from lsc_rllib.plugin.algorithm import LSC
from lsc_rllib.plugin.config import LSCConfig
from lsc_rllib.plugin.local_ray import start_local_ray
from lsc_rllib.plugin.methods import register_method
from lsc_rllib.plugin.registration import register as _register
from lsc_rllib.structure.cbrp import elect_heads
from lsc_rllib.study.comparison import compare
from lsc_rllib.study.evaluation import evaluate
from lsc_rllib.study.training import train
from lsc_rllib.study.watching import watch
from lsc_rllib.team import Team

__all__ = [
    "LSC",
    "LSCConfig",
    "Team",
    "compare",
    "elect_heads",
    "evaluate",
    "export_onnx",
    "load_team",
    "magent_positions",
    "make_env",
    "register_method",
    "split_image",
    "start_local_ray",
    "train",
    "watch",
]

_register()
