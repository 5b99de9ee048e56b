"""A method of your own, by name: each agent hears its three nearest teammates, twice.

PYTHONPATH=examples lsc compare --env beacon --method own_method:nearest idqn --out runs/nearest
"""

import numpy as np

import lsc_rllib


def three_nearest(positions, ids):
    distances = np.linalg.norm(positions[:, None] - positions, axis=2)
    nearest = distances.argsort(axis=1, kind="stable")[:, :4]  # A link to oneself is dropped.
    return nearest.ravel(), np.arange(len(ids)).repeat(nearest.shape[1])


lsc_rllib.register_method("nearest", three_nearest, hops=2, aggregator="attention")

if __name__ == "__main__":
    algo = lsc_rllib.LSC({"env": "beacon", "method": "nearest"})
    lsc_rllib.train(algo, 4000, "runs/nearest")
    print(lsc_rllib.evaluate("runs/nearest")["messages"], "messages a step")
