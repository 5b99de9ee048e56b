"""Run as `python restoring.py ROUTE` beside "my run": restores it, and writes down what it got."""

import os
import pickle
import sys
from pathlib import Path

import numpy as np
import torch
from helpers import SMALL, STEPS, VECTORS, random_agents
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.policy.policy import Policy

import lsc_rllib
from lsc_rllib import LSC
from lsc_rllib.cli import main

CONFIG = SMALL | {
    "callbacks": "restoring.Witness",
    "schedule_steps": 5000,
    "evaluation_interval": 9,
    "evaluation_duration": 4,
}


def describe_policy(policy):
    state = policy.get_state()
    agents = random_agents(np.random.default_rng(0), [8, 5])
    agents = agents._replace(views=np.pad(agents.views, [(0, 0), (0, 5 - VECTORS.width)]))
    with torch.no_grad():
        inputs = policy.model.network.replayed(agents, np.arange(13) % 8 == 0, None)
        outputs = [model.values(inputs) for model in (policy.model, policy.target_model)]
    return {
        "q": [(output.actions.numpy(), output.weights.numpy()) for output in outputs],
        "epsilon": policy.epsilon,
        **{key: state[key] for key in ("target_weights", "num_grad_updates", "streams")},
        "adam": state["_optimizer_variables"][0]["state"],
    }


def describe(algo):
    return {
        "policy": describe_policy(algo.get_policy()),
        "counters": {key: count for key, count in algo._counters.items() if count},
        "iteration": algo.iteration,
        "streams": algo.env_runner.get_state()["streams"],
        "explores": [algo.env_runner.config.explore, algo.eval_env_runner.config.explore],
        "policy explores": algo.eval_env_runner.get_policy().config["explore"],
    }


class Witness(RLlibCallback):
    def on_checkpoint_loaded(self, *, algorithm, **kwargs):
        if "WITNESS" in os.environ:
            Path(os.environ["WITNESS"]).write_bytes(pickle.dumps(describe(algorithm)))

    def on_train_result(self, *, algorithm, **kwargs):
        if algorithm.iteration == 3 and "WITNESS" not in os.environ:
            raise RuntimeError("This trial fails, so that there is something to resume.")


def restore(route, path):
    lsc_rllib.start_local_ray()
    match route:
        case "restore" | "restore_from_path":
            getattr(LSC(CONFIG), route)(path)
        case "LSC.from_checkpoint":
            LSC.from_checkpoint(path)
        case "Algorithm.from_checkpoint":
            Witness().on_checkpoint_loaded(algorithm=Algorithm.from_checkpoint(path))
        case "Policy.from_checkpoint":
            policy = Policy.from_checkpoint(path)["default_policy"]
            Path(os.environ["WITNESS"]).write_bytes(
                pickle.dumps({"policy": describe_policy(policy)})
            )
        case "tune.run":
            tune.run("LSC", config=CONFIG, restore=path, stop={STEPS: 600}, verbose=0)
        case "Tuner.restore":
            tuner = tune.Tuner.restore(Path("my study"), "LSC", resume_errored=True)
            assert tuner.fit()[0].metrics[STEPS] == 800


if __name__ == "__main__":
    if sys.argv[1] == "lsc train --resume":
        sys.exit(main(["train", "--resume", "--out", "my run", "--steps", "600"]))
    restore(sys.argv[1], Path("my run", "checkpoint"))
