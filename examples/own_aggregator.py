"""An aggregator of your own: the largest of the messages, number by number."""

from torch import nn

import lsc_rllib


class Largest(nn.Module):
    def __init__(self, message_size, state_size):
        super().__init__()

    def forward(self, messages, receivers, states):
        """Link e carries messages[e] to the receiver whose own state is states[receivers[e]]."""
        heard = messages.new_zeros(len(states), messages.shape[1])
        return heard.scatter_reduce(0, receivers[:, None].expand_as(messages), messages, "amax")


if __name__ == "__main__":
    algo = lsc_rllib.LSC({"env": "beacon", "aggregator": Largest})
    lsc_rllib.train(algo, 10_000, "runs/largest")
    team = lsc_rllib.load_team("runs/largest", aggregator=Largest)
    print(lsc_rllib.evaluate(team)["return"] / 64, "per agent")
