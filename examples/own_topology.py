"""A topology of your own: the exponential graph, where agent i hears from i+1, i+2, i+4, ..."""

import numpy as np

import lsc_rllib


def exponential(positions, ids):
    """One team's links, as indices among its living agents."""
    n = len(ids)
    hops = 2 ** np.arange((n - 1).bit_length())
    receivers = np.arange(n).repeat(len(hops))
    return (receivers + np.tile(hops, n)) % n, receivers


if __name__ == "__main__":
    algo = lsc_rllib.LSC({"env": "beacon", "topology": exponential})
    lsc_rllib.train(algo, 10_000, "runs/exponential")
    team = lsc_rllib.load_team("runs/exponential", topology=exponential)
    print(lsc_rllib.evaluate(team)["return"] / 64, "per agent")
