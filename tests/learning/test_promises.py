"""Things that must be learned. Each test has a control, in which the thing is broken."""

import numpy as np
import pytest
from gymnasium.spaces import Box
from helpers import trained_for
from toy import Guess

from lsc_rllib import LSC, evaluate

pytestmark = pytest.mark.usefixtures("build")


def trained(steps, algorithm=LSC, **config):
    return trained_for(steps, algorithm, **config).get_team()


def test_the_battles_defaults_learn_to_fight():
    game = {
        "env": "battle_large_perception",
        "env_config": {"opponent": "random", "max_steps": 40, "map_size": 20},
    }
    assert evaluate(trained(80, **game), 8)["return"] < 25
    assert evaluate(trained(2400, **game), 8)["return"] > 75


class Postponed(Guess):
    """The first step's guess is paid in the sixth. Each agent sees the time and its guess."""

    def observation_space(self, agent):
        return Box(0, 1, (9,))

    def look(self, agents):
        seen, infos = super().look(agents)
        if not self.time:
            self.first, self.right = self.bits, dict.fromkeys(agents, 0)
        return {
            a: np.float32([*seen[a], self.right[a], *np.eye(7)[self.time]]) for a in agents
        }, infos

    def pay(self, actions):
        if self.time == 1:
            self.right = super().pay(actions)
        return self.right if self.time == 6 else {}


@pytest.mark.parametrize(("gamma", "credited"), [(0.9, True), (0, False)])
def test_a_reward_five_steps_later_is_credited(gamma, credited):
    team = trained(4000, env=Postponed, method="idqn", gamma=gamma, tau=0.1)
    assert (evaluate(team, 40, env=Postponed)["return"] == 3) == credited


class Mute(LSC):
    def weight_loss(self, td):
        return 0 * super().weight_loss(td)


def test_the_weight_generator_learns_the_value_of_what_it_sees():
    """An agent that sees 1 is paid 1 whatever it does, so each of its weights is worth that."""

    class Paid(Guess):
        def pay(self, actions):
            return {agent: float(self.bits[agent]) for agent in actions}

    def values(algorithm):
        network = trained(
            2400, algorithm, env=Paid, gamma=0, lr=3e-3, normalize_rewards=False
        ).network
        return network.generator(network.features(np.float32([[0], [1]]))).numpy(force=True)

    assert values(LSC) == pytest.approx(np.array([[0] * 3, [1] * 3]), abs=0.05)
    assert values(Mute) != pytest.approx(np.array([[0] * 3, [1] * 3]), abs=0.3)
