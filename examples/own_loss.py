"""A loss of your own: Huber's for the actions, which one large error cannot dominate."""

from torch.nn.functional import huber_loss

import lsc_rllib


class HuberLSC(lsc_rllib.LSC):
    def action_loss(self, td):
        return huber_loss(td.chosen, td.targets)


if __name__ == "__main__":
    lsc_rllib.train(HuberLSC({"env": "beacon"}), 10_000, "runs/huber")
    print(lsc_rllib.evaluate("runs/huber")["return"] / 64, "per agent")
