"""Environments of every interface, with every kind of action."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import trained_for
from pettingzoo import AECEnv
from pettingzoo.utils import parallel_to_aec
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.wrappers.pettingzoo_env import PettingZooEnv
from toy import Guess

from lsc_rllib import LSC, evaluate, export_onnx, load_team, watch
from lsc_rllib.envs.controls import Controls

pytestmark = [pytest.mark.usefixtures("build"), pytest.mark.filterwarnings("ignore:.*no positions")]


def trained(env, steps=3000, **config):
    return trained_for(steps, env=env, **config)


class Native(MultiAgentEnv):
    """As older ones are: one space for all, names only in its observations, and only __all__."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, config=None):
        super().__init__()
        self.game, self.options = Guess(), config or {}

    def reset(self, *, seed=None, options=None):
        return self.game.reset(seed)

    def step(self, actions):
        seen, rewards, *_, infos = self.game.step(actions)
        over, cut = not self.game.agents, self.options.get("cut", False)
        seen = {"a": seen["a"]} if self.options.get("turns") else seen
        return seen, rewards, {"__all__": over and not cut}, {"__all__": over and cut}, infos


class Tuples(gymnasium.Env):
    observation_space = spaces.Tuple([spaces.Box(0, 1, (1,))] * 3)
    action_space = spaces.Tuple([spaces.Discrete(2)] * 3)

    def __init__(self, shared=False):
        self.game, self.shared = Guess(), shared

    def reset(self, seed=None, options=None):
        return tuple(self.game.reset(seed)[0].values()), {}

    def step(self, actions):
        seen, paid, *_ = self.game.step(dict(zip("abc", actions, strict=True)))
        rewards = sum(paid.values()) if self.shared else [*paid.values()]
        return tuple(seen.values()), rewards, not self.game.agents, False, {}


class Simulator:
    """Guess in five worlds at once, where world w lasts 4 + w steps."""

    num_envs, possible_agents = 5, ("a", "b", "c")

    def __init__(self):
        self.times, self.bits, self.steps = np.zeros(5, int), np.zeros((3, 5), int), 0

    def observation_space(self, agent):
        return spaces.Dict(bit=spaces.Discrete(2))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset_worlds(self, worlds, seed):
        self.rng, self.times[worlds] = np.random.default_rng(seed), 0
        return self.look()

    def look(self):
        seen = {agent: {"bit": bits} for agent, bits in zip("abc", self.bits, strict=True)}
        infos = {
            a: {"position": np.full((5, 2), i), "time": self.times} for i, a in enumerate("abc")
        }
        return seen, infos

    def step(self, actions):
        rewards = {a: actions[a] == bits for a, bits in zip("abc", self.bits, strict=True)}
        self.bits, self.times = self.rng.integers(2, size=(3, 5)), self.times + 1
        self.steps += 1
        seen, infos = self.look()
        return seen, rewards, self.times >= 4 + np.arange(5), np.zeros(5, bool), infos


gymnasium.register("Tuples-v0", Tuples)


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (Native, {}),
        ("Tuples-v0", {}),
        (Tuples, {"shared": True}),
        (lambda: parallel_to_aec(Guess()), {}),
        (lambda: PettingZooEnv(parallel_to_aec(Guess())), {}),
    ],
)
def test_each_interface_is_learned_and_filmed(env, options, tmp_path):
    team = trained(env, env_config=options).get_team()
    assert evaluate(team, 5, env=env)["return"] == pytest.approx(18)
    assert watch(team, tmp_path / "film.gif", env=env) == 6


@pytest.mark.parametrize("cut", [False, True])
def test_the_flag_for_all_tells_an_end_from_a_time_limit(build, cut):
    algo = build(env=Native, env_config={"cut": cut}, n_step=1, num_envs_per_env_runner=1)
    algo.train()
    replay = algo.objectives["default_policy"].replay
    assert replay.transitions(replay.known()[[5]]).successors.tolist() == (
        [0, 1, 2] if cut else [-1] * 3
    )


class Chess(AECEnv):
    metadata = {"name": "chess"}  # noqa: RUF012


@pytest.mark.parametrize(
    ("env", "options", "cause"),
    [
        (Chess, {}, "take turns.*is_parallelizable"),
        (Native, {"turns": True}, "Agent 'b' has not finished, and has no observation"),
        ("CartPole-v1", {}, "one for each agent.*Discrete"),
        ("Tupels-v0", {}, "Did you mean 'Tuples-v0'"),
        (lambda: object(), {}, "cannot step a object"),
    ],
)
def test_what_cannot_be_played_is_refused_before_training(build, env, options, cause):
    with pytest.raises(ValueError, match=cause):
        build(env=env, env_config=options)


def test_a_batched_simulator_is_stepped_once_for_all_its_worlds(build):
    algo = trained(Simulator, info_measures=["time"])
    assert algo.config.num_envs_per_env_runner == 5
    result = evaluate(algo.get_team(), 5, env=Simulator)
    assert (result["steps"], result["return"], result["last_time"]) == (6, 18, 6)

    algo = build(env=Simulator, env_config={}, rollout_fragment_length=5)
    (before,) = algo.env_runner.foreach_env(lambda env: env.steps)
    algo.train()
    assert algo.env_runner.foreach_env(lambda env: env.steps - before) == [200 / 4]
    with pytest.raises(ValueError, match="has 5 worlds"):
        build(env=Simulator, env_config={}, num_envs_per_env_runner=6)


class Aim(Guess):
    """An agent's best action is its space's `targets[bit]`. It loses its distance from that."""

    def __init__(self, **kinds):
        super().__init__(names=[*kinds])
        self.kinds = {agent: ACTIONS[kind] for agent, kind in kinds.items()}

    def action_space(self, agent):
        return self.kinds[agent][0]

    def pay(self, actions):
        assert all(self.action_space(agent).contains(actions[agent]) for agent in actions)
        return {
            a: -float(np.abs(np.subtract(actions[a], self.kinds[a][1][self.bits[a]])).mean())
            for a in actions
        }


ACTIONS = {
    "dials": (spaces.MultiDiscrete([2, 4], start=[0, -1]), [[0, 2], [1, -1]]),
    "switches": (spaces.MultiBinary(30), [[0, 1] * 15, [1, 1, 0] * 10]),
    "choice": (spaces.Discrete(3, start=2), [4, 2]),
    "grid": (spaces.Box(0, 2, (2, 1), np.int64), [[[0], [2]], [[1], [1]]]),
    "pedals": (spaces.Box(np.float32([0, -9]), np.float32([1, -5])), [[0.2, -6], [0.7, -8]]),
    "edge": (spaces.Box(0, 1, (1,)), [[0.08], [0.92]]),
    "free": (spaces.Box(-np.inf, np.inf, (1,)), [[1.5], [-0.5]]),
}


@pytest.mark.parametrize(
    ("kinds", "config"),
    [
        ({"a": "dials", "b": "dials"}, {}),
        ({"a": "switches"}, {"objective": "ppo", "steps": 12_000}),
        ({"a": "choice", "b": "grid"}, {"objective": "qlambda", "mixer": "vdn", "steps": 6000}),
        ({"a": "pedals", "b": "pedals"}, {"steps": 10_000}),
        ({"a": "pedals", "b": "free"}, {"steps": 10_000}),
    ],
)
def test_actions_that_are_arrays_are_learned_stored_and_played(kinds, config, tmp_path):
    algo = trained(Aim, env_config=kinds, gamma=0, **config)
    algo.save(tmp_path)
    team, env = load_team(tmp_path), Aim(**kinds)
    assert team.spaces.continuous == ("pedals" in kinds.values())
    assert evaluate(team, 5, env=Aim)["reward_per_step"] >= -0.1 * team.spaces.continuous
    seen, infos = env.reset(0)
    actions = team.act(seen, {agent: info["position"] for agent, info in infos.items()})
    assert min(env.pay(actions).values()) > -0.2
    result = LSC.from_checkpoint(
        tmp_path, config={"min_sample_timesteps_per_iteration": 600}
    ).train()
    assert result["info"]["learner"]["default_policy"]["learner_stats"]["weight_loss"] > 0


def test_a_mean_that_has_left_its_bounds_comes_back():
    config = {"seed": 0, "schedule_steps": 10_000, "num_cpus_for_main_process": 1}
    algo = LSC({"env": Aim, "env_config": {"a": "edge"}} | config)
    algo.get_policy().model.network.head[-2].bias.data += 6
    while algo.steps < 10_000:
        algo.train()
    algo.stop()
    assert evaluate(algo.get_team(), 5, env=Aim)["reward_per_step"] > -0.1


@pytest.mark.parametrize("kind", ["dials", "pedals"])
def test_onnx_gives_what_the_network_does(kind, tmp_path):
    import onnxruntime

    team = trained(Aim, 600, env_config={"a": kind}, method="idqn").get_team()
    export_onnx(team, tmp_path)
    observe, act = (
        onnxruntime.InferenceSession(tmp_path / f"{n}.onnx") for n in ("observe", "act")
    )
    (embedding,) = observe.run(None, {"observation": np.float32([1])})
    (values,) = act.run(None, {"embedding": embedding})
    chosen = values[0] if kind == "pedals" else values.argmax(1)
    expected = team.act({"a": np.float32([1])})["a"]
    assert team.spaces.own_actions(chosen[None])[0] == pytest.approx(expected, abs=1e-5)


def test_bounds_by_hand():
    low, high = np.float32([0, 2, -np.inf, -np.inf]), np.float32([10, np.inf, 3, np.inf])
    controls = Controls.of(spaces.Box(low, high))
    chosen = np.array([[0] * 4, [-5] * 4, [0.5] * 4])
    assert controls.decode(chosen).tolist() == [[5, 3, 2, 0], [0, 2, -3, -5], [7.5, 3.5, 2.5, 0.5]]


def test_a_mask_holds_for_each_part(build):
    class Masked(Aim):
        def look(self, agents):
            seen, _ = super().look(agents)
            return seen, {a: {"action_mask": (np.zeros(2), np.eye(4)[2])} for a in agents}

    algo = build(env=Masked, env_config={"a": "dials"})
    algo.train()
    replay = algo.objectives["default_policy"].replay
    assert {*map(tuple, replay.transitions(replay.known()).now.actions)} == {(0, 2), (1, 2)}
    assert all(map(torch.all, map(torch.isfinite, algo.get_policy().model.parameters())))


@pytest.mark.parametrize(
    ("kinds", "config", "cause"),
    [
        ({"a": "free"}, {"objective": "dqn"}, "Agent 'a' has Box actions.*Set objective='ppo'"),
        ({"a": "free", "b": "dials"}, {}, "Agent 'a' has Box actions and its teammate 'b'.*teams"),
    ],
)
def test_actions_that_do_not_fit_are_refused(kinds, config, cause):
    with pytest.raises(ValueError, match=cause):
        trained(Aim, env_config=kinds, **config)
