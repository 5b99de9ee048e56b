"""Learned election weights, between random ones and a rule that knows who should be head.

The rule takes the place of the weight generator in training and in the test.
"""

import argparse
import tempfile

import numpy as np
import torch

import lsc_rllib
from lsc_rllib.report.statistics import estimate

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("option", choices=["gateways", "mains"], help="of beacon, which is set to 0.3")
parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
parser.add_argument("--steps", type=int, default=30_000)
args = parser.parse_args()


def rule(generator, inputs, values):
    """Weight 2 for exactly those whose observation ends with 1."""
    return values + 1e3 * torch.eye(3)[2 * inputs[0].dense[:, -1].long()]


def result(method, seed, knows=False):
    config = {"env": "beacon", "env_config": {args.option: 0.3}, "method": method, "seed": seed}
    algo = lsc_rllib.LSC(config | {"num_cpus_for_main_process": 1})
    if knows:  # On one core the policy acts with its own model, and a team copies the hook.
        algo.get_policy().model.network.generator.register_forward_hook(rule)
    with tempfile.TemporaryDirectory() as folder:
        lsc_rllib.train(algo, args.steps, folder, report=lambda steps: None)
    algo.stop()
    return lsc_rllib.evaluate(algo.get_team(), 400, seed)["return"]


figures = {
    "random": np.array([result("lsc-rand", seed) for seed in args.seeds]),
    "learned": np.array([result("lsc", seed) for seed in args.seeds]),
    "rule": np.array([result("lsc", seed, knows=True) for seed in args.seeds]),
}
gap = figures["rule"] - figures["random"]
figures["share of the gap"] = (figures["learned"] - figures["random"]) / gap
for name, values in figures.items():
    print(f"{name}: {{:.4g}} ({{:.4g}} to {{:.4g}})".format(*estimate(values)), values.round(2))
