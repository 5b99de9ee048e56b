"""Each objective, mixer and the memory: targets by hand, and that they learn."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, MultiDiscrete
from helpers import STEPS, frame, network, random_agents, same_weights, trained_for
from torch.testing import assert_close
from toy import Guess

from lsc_rllib import LSC, evaluate, load_team
from lsc_rllib.catalog.defaults import hyperparameters_for
from lsc_rllib.catalog.methods import METHODS
from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.learning.acting import act
from lsc_rllib.learning.qlambda import Minibatch, QLambda
from lsc_rllib.learning.state import TeamState
from lsc_rllib.learning.steps import Steps
from lsc_rllib.networks.memory import SIZE, Memory
from lsc_rllib.networks.mixers import QMix
from lsc_rllib.networks.team_network import Values

# Agent 1 dies in the second step, and the fourth has no outcome yet.
EPISODE = [frame(0, {0: 1, 1: 2}), frame(1, {0: 4, 1: 8}), frame(2, {0: 16}), frame(3, {0: 32})]


def targets(*fragments, **settings):
    """By (time, id), or by time. The best action is worth 100 × time, and action 1 half less."""

    def values(inputs):
        q = 100 * torch.tensor(inputs.agents.views[:, :1]) - torch.tensor([0, 0.5, 9])
        return Values(q, None, None)

    settings |= {
        "objective": "qlambda",
        "gamma": 0.5,
        "lambda_": 0.5,
        "train_batch_size": 1,
        "num_epochs": 1,
    }
    objective, found = QLambda(hyperparameters_for("fast", None, settings), {}, 1), {}
    for fragment in fragments:
        for frames in fragment:
            objective.take(frames, 1)
        for now, y, _ in objective.batches(
            SimpleNamespace(network=network(), values=values), np.random.default_rng(0)
        ):
            keys = (
                now.times.tolist()
                if "mixer" in settings
                else map(tuple, now.agents.views[:, :2].tolist())
            )
            found |= zip(keys, y.tolist(), strict=True)
    return found


def test_lambda_returns_by_hand():
    last = 16 + 0.5 * 300
    second = 4 + 0.25 * (200 + last)
    by_agent = {
        (2, 0): last,
        (1, 0): second,
        (1, 1): 8,
        (0, 0): 1 + 0.25 * (100 + second),
        (0, 1): 2 + 0.25 * (100 + 8),
    }
    assert targets(EPISODE) == by_agent
    assert targets(EPISODE[:2], EPISODE[2:]) == by_agent | {(0, 0): 51, (0, 1): 52}
    assert targets(EPISODE, mixer="vdn") == {
        2: last,
        1: second + 8,
        0: 3 + 0.25 * (200 + second + 8),
    }
    regrets = {(1, 0): 0.5, (1, 1): 1, (2, 0): 0.5}  # Agent 1's is 9, which is over the limit.
    assert targets(EPISODE, action_gap=0.5) == {
        k: y - 0.5 * regrets.get(k, 0) for k, y in by_agent.items()
    }


def test_team_spirit_adds_the_teammates_errors_more_and_more():
    settings = {"objective": "qlambda", "team_spirit": 0.5, "schedule_steps": 1000}
    errors = {"action_loss": lambda td: td.targets - td.chosen}
    objective = QLambda(hyperparameters_for("fast", None, settings), errors, 1)
    agents, rng = random_agents(np.random.default_rng(0), [3, 1]), np.random.default_rng(0)
    blank = np.zeros(4, int)
    now = Steps(agents, blank > 0, blank, blank, np.zeros((4, 0)), np.arange(2), np.arange(2))
    batch = Minibatch(now, torch.tensor([1.0, 2, 4, 8]), {})
    model = SimpleNamespace(
        network=network("idqn"), values=lambda _: Values(torch.zeros(4, 3), None, None)
    )
    for objective.steps, share in [(0, 0), (100, 0.25), (200, 0.5), (900, 0.5)]:
        found = objective.losses(model, model, batch, rng)["action_loss"]
        assert_close(found, batch.targets + share * torch.tensor([6.0, 5, 3, 0]))


@pytest.mark.parametrize("method", ["lsc", "idqn"])
def test_a_trail_tells_the_way_that_an_agent_came_wherever_that_was(method):
    net, rng = network(method, trail=True, offset_wavelength=3), np.random.default_rng(0)
    agents, outputs = random_agents(rng, [1]), []
    net.register_forward_hook(lambda _, __, values: outputs.append(values.actions))

    def at_the_end_of(path, start):
        state = TeamState()
        for place in np.add(path, start):
            _, state = act(net, agents._replace(positions=place[None]), state, rng)
        return outputs[-1]

    bend, other = [(0, 0), (0, 1), (1, 1), (2, 1)], [(1, -1), (1, 0), (1, 1), (2, 1)]
    assert_close(at_the_end_of(bend, (0, 0)), at_the_end_of(bend, (700, -31)))
    assert (at_the_end_of(bend, (0, 0)) - at_the_end_of(other, (0, 0))).abs().max() > 1e-3


def test_memory_follows_each_agent_through_a_shuffled_batch():
    torch.manual_seed(0)
    memory, inputs, stored = Memory(3), torch.randn(6, 3, requires_grad=True), torch.randn(6, SIZE)
    previous = np.array([4, -1, 0, -1, 1, 3])

    def by_hand(row):
        return memory.cell(
            inputs[row], stored[row] if previous[row] < 0 else by_hand(previous[row])
        )

    found, expected = (
        memory(inputs, stored.numpy(), previous),
        torch.stack([*map(by_hand, range(6))]),
    )
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(each[2].sum(), inputs) for each in (found, expected)))


def test_qmix_is_monotonic_and_keeps_teams_apart():
    torch.manual_seed(0)
    agents, values = (
        random_agents(np.random.default_rng(0), [3, 0, 5]),
        torch.randn(8, requires_grad=True),
    )
    mixed = QMix(4, 0)(values, torch.randn(8, 4), None, agents)
    (gradient,) = torch.autograd.grad(mixed[2], values)
    assert (mixed[1], gradient.sign().tolist()) == (0, [0] * 3 + [1] * 5)


class Recall(Guess):
    """The first bit is to be given in the last step. All are paid for the first agent's."""

    def observation_space(self, agent):
        return Box(-1, 1, (2,))

    def look(self, agents):
        _, infos = super().look(agents)
        self.first = self.first if self.time else self.bits["a"]
        cue = (2 * self.first - 1) * (not self.time)
        return {agent: np.float32([cue * (agent == "a"), self.time]) for agent in agents}, infos

    def pay(self, actions):
        return dict.fromkeys(
            actions, float(self.time == self.length and actions["b"] == self.first)
        )

    def state(self):
        return [self.first, self.time]


@pytest.mark.parametrize(
    ("objective", "mixer"), [("dqn", "qmix"), ("qlambda", "vdn"), ("ppo", "vdn"), ("ppo", None)]
)
def test_one_agent_tells_another_which_remembers(build, objective, mixer, tmp_path):
    game = {"env": Recall, "env_config": {"names": "ab", "length": 3}}
    algo = trained_for(3000, **game, objective=objective, mixer=mixer, memory=True)
    algo.save(tmp_path)
    assert evaluate(tmp_path, 20, env=Recall)["return"] == 2
    team, env = load_team(tmp_path), Recall("ab", 3)
    assert team.network.architecture.state_size == 2 * (
        (objective, mixer) in [("dqn", "qmix"), ("ppo", "vdn")]
    )
    for seed in range(4):
        (seen, infos), _ = env.reset(seed), team.reset()
        while env.agents:
            seen, rewards, *_ = env.step(team.act(seen, {a: infos[a]["position"] for a in seen}))
        assert rewards["b"] == 1


MIXES = [
    ("qlambda", "qmix"),
    ("ppo", "vdn"),
    ("dqn", "vdn"),
    ("qlambda", None),
    ("ppo", None),
    ("dqn", "qmix"),
]


@pytest.mark.parametrize(("index", "method"), [*enumerate(METHODS)])
def test_every_method_takes_them_with_a_channel_and_agents_that_come_and_go(
    build, index, method, tmp_path
):
    objective, mixer = MIXES[index % len(MIXES)]
    game = {"env": "junction", "env_config": {"level": "easy"}, "channel": {"loss": 0.1, "bits": 8}}
    settings = {"objective": objective, "mixer": mixer, "memory": True, "train_batch_size": 64}
    wait = {"num_steps_sampled_before_learning_starts": 40 if objective == "dqn" else 1000}
    algo = build(method=method, **game, **settings, **wait, num_env_runners=int(index == 0))
    before = algo.get_policy().get_weights()
    stats = algo.train()["info"]["learner"]["default_policy"]["learner_stats"]
    after = algo.get_policy().get_weights()
    assert np.isfinite(stats["action_loss"])
    assert [k for k in before if "bias" in k and np.array_equal(before[k], after[k])] == []
    restored = LSC.from_checkpoint(algo.save_to_path(tmp_path), config={"num_env_runners": 0})
    assert same_weights(after, restored.get_policy().get_weights())
    assert restored.train()[STEPS] == 2 * algo.steps
    assert evaluate(tmp_path, 2) == evaluate(algo.get_team(), 2)


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"num_epochs": 3, "objective": "dqn"}, "num_epochs"),
        ({"objective": "ppo", "tau": 0.5}, "tau"),
    ],
)
def test_a_key_that_the_objective_does_not_read_is_refused(settings, key):
    with pytest.raises(ValueError, match=f"does not read {key}"):
        hyperparameters_for("fast", None, settings)


class Alternate(Guess):
    """Nothing is seen, and each step costs 1 unless the agent changes its action."""

    def look(self, agents):
        return dict.fromkeys(agents, np.float32([0])), super().look(agents)[1]

    def pay(self, actions):
        before, self.before = self.before if self.time > 1 else {}, actions
        return {agent: -float(actions[agent] == before.get(agent)) for agent in actions}


@pytest.mark.parametrize(
    "settings", [{}, {"objective": "qlambda", "mixer": "qmix", "memory": True}]
)
def test_agents_that_pay_for_time_know_their_last_action(build, settings):
    algo = trained_for(2400, env=Alternate, **settings)
    assert evaluate(algo.get_team(), 2, env=Alternate)["return"] == 0

    policy = algo.get_policy()
    seen = {
        "observations": np.zeros((1, 3, 1)),
        "positions": np.eye(3, 2)[None],
        "alive": [[1] * 3],
    }
    first, state, _ = policy.compute_actions(seen, explore=False)
    assert state[1][0, :, -2:].tolist() == np.eye(2)[first[0]].tolist()
    assert state[1][0].shape == policy.get_initial_state()[1].shape
    assert (policy.compute_actions(seen, state, explore=False)[0] != first).all()


def test_an_action_of_several_parts_is_remembered_part_by_part():
    spaces = Spaces.of(Box(0, 1, (1,)), MultiDiscrete([2, 3]), False)
    assert spaces.one_hot(np.array([[1, 0], [0, 2]])).tolist() == [[0, 1, 1, 0, 0], [1, 0, 0, 0, 1]]
