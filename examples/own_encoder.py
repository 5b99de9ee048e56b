"""An encoder of your own: two layers in place of one."""

from torch import nn

import lsc_rllib


def two_layers(spaces, size):
    """From flattened observations [agents, spaces.width] to embeddings [agents, size]."""
    return nn.Sequential(nn.Linear(spaces.width, 64), nn.GELU(), nn.Linear(64, size))


if __name__ == "__main__":
    algo = lsc_rllib.LSC({"env": "beacon", "encoder": two_layers})
    lsc_rllib.train(algo, 10_000, "runs/two-layers")
    team = lsc_rllib.load_team("runs/two-layers", encoder=two_layers)
    print(lsc_rllib.evaluate(team)["return"] / 64, "per agent")
