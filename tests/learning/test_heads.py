"""Where it matters who is head."""

import numpy as np
import pytest
from helpers import trained_for
from pettingzoo.utils import BaseParallelWrapper
from toy import Guess

from lsc_rllib import evaluate, make_env

pytestmark = pytest.mark.usefixtures("build")


class Powered(Guess):
    """All stand together, and nothing is paid. Being head costs 1, but for an agent that sees 1."""

    def pay(self, actions):
        return {}

    def look(self, agents):
        self.bits = (
            self.bits
            if self.time
            else dict(zip(agents, self.rng.permutation([0, 0, 1]), strict=True))
        )
        seen = {agent: np.float32([bit]) for agent, bit in self.bits.items()}
        return seen, {a: {"position": (0, 0), "head_cost": 1 - self.bits[a]} for a in agents}


def trained(env, steps, **config):
    return trained_for(steps, env=env, **config)


@pytest.mark.parametrize(("method", "best"), [("lsc", True), ("lsc-rand", False)])
def test_a_head_pays_its_cost_and_the_cheap_one_learns_to_stand(method, best):
    result = evaluate(trained(Powered, 4000, method=method).get_team(), 30, env=Powered)
    assert result["return"] == 0 if best else -6 < result["return"] < -2


def test_radios_and_costs_pass_through_pettingzoos_interface(build):
    def wrapped():
        return BaseParallelWrapper(make_env("beacon", team_size=10, gateways=0.3, mains=0.5))

    team = build(env=wrapped, env_config={}, method="fc", cluster_radius=1e-3).get_team()
    assert (team.spaces.radios, team.spaces.head_costs) == (True, True)
    seen, infos = wrapped().reset(seed=0)
    assert sorted(info["head_cost"] for info in infos.values()) == [0] * 5 + [2] * 5
    positions, radios = ({a: infos[a][key] for a in seen} for key in ("position", "long_range"))
    team.act(seen, positions, long_range=radios)
    assert {*np.ravel(team.trace.links)} == {agent for agent in radios if radios[agent]}
    assert len(team.trace.links) == 6
    with pytest.raises(ValueError, match="long_range must be given"):
        team.act(seen, positions)


class Gossip(Guess):
    """Agent b is paid for the bit that a saw one step before."""

    def look(self, agents):
        self.before = getattr(self, "bits", {})
        return super().look(agents)

    def pay(self, actions):
        return {"b": float(self.time > 1 and actions["b"] == self.before["a"])}


@pytest.mark.parametrize("objective", ["dqn", "qlambda"])
def test_a_team_learns_to_use_late_messages(objective):
    game = {"env_config": {"names": "ab"}, "method": "fc", "gamma": 0, "objective": objective}
    team = trained(Gossip, 4000, channel={"delay": 1}, **game).get_team()
    assert evaluate(team, 20, env=Gossip)["return"] == 5
    assert evaluate(team, 20, env=Gossip, channel={"delay": 0})["return"] < 3.5
