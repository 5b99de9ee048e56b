"""A user's environment is played as it is, with the sides that they mean."""

import numpy as np
import pytest
from pettingzoo.utils import BaseParallelWrapper
from ray import tune
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from toy import NESTED, Guess, Toy

from lsc_rllib import LSC, evaluate, load_team, make_env
from lsc_rllib.envs.parallel import ScenarioEnv
from lsc_rllib.envs.sides import line_up


class WithConfig(Guess):
    def __init__(self, config=None):
        super().__init__(**config)


class WithOwnName(Guess):
    def __init__(self, options=None):
        super().__init__(**options or {})


class Forwarding(WithConfig):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)


@pytest.mark.parametrize(
    "env", [Guess, WithConfig, WithOwnName, Forwarding, lambda cfg: Guess(**cfg)]
)
def test_options_arrive_in_either_custom(build, env):
    assert build(env=env, env_config={"length": 4}).train()["steps"] == 4


def test_a_misspelt_option_is_not_taken_for_a_config(build):
    with pytest.raises(ValueError, match="lenght"):
        build(env=lambda length=3: Guess(length=length), env_config={"lenght": 4})


def doubled(env, actions):
    seen, rewards, *rest = env(actions)
    return seen, dict.fromkeys(rewards, 2.0), *rest


class Outer(ParallelPettingZooEnv):
    def step(self, actions):
        return doubled(super().step, actions)


class Face(ScenarioEnv):
    def step(self, actions):
        return doubled(super().step, actions)


def beacon():
    return make_env("beacon", team_size=3, max_steps=6)


def patched():
    env = beacon()
    env.step = lambda actions, step=env.step: doubled(step, actions)
    return env


@pytest.mark.parametrize("make", [lambda: Outer(Guess()), lambda: Face(beacon().scenario), patched])
def test_no_change_to_an_environment_is_stripped(build, make):
    tune.register_env("changed", lambda _: make())
    assert build(env="changed", env_config={}).train()["return"] == 2 * 3 * 6


@pytest.mark.parametrize("wrap", [lambda env: env, BaseParallelWrapper])
def test_a_built_in_keeps_its_defaults_and_sides_inside_a_function(build, wrap):
    def make():
        return wrap(make_env("battle_small_perception", map_size=16, opponent=None))

    algo = build(env=make, env_config={}, lr=0.01)
    assert (algo.config.muon, algo.config.offset_wavelength, algo.config.lr) == (True, 12, 0.01)
    assert [*algo.env_runner.env.teams] == ["red", "blue"]


class Pension(Guess):
    """Agent c leaves after one step, and at the end is paid 8 if it had guessed right."""

    def ends(self, agent):
        return self.time == (1 if agent == "c" else self.length), False

    def pay(self, actions):
        if self.time == 1:
            self.right = actions["c"] == self.bits["c"]
        return {"c": 8.0 * self.right} if self.time == self.length else {}


def test_a_reward_after_an_agents_end_is_counted_and_credited_to_its_last_action(build):
    algo = build(
        env=Pension, env_config={"length": 4}, gamma=0.5, rollout_fragment_length=1, n_step=3
    )
    result, replay = algo.train(), algo.objectives["default_policy"].replay
    assert set(result["env_runners"]["hist_stats"]["episode_reward"]) == {0, 8}
    batch = replay.transitions(replay.known()[:150])
    own = batch.now.agents.ids == 2
    right = batch.now.actions[own] == batch.now.agents.views[own, 0]
    assert batch.returns[own].tolist() == (right * 8 * 0.5**3).tolist()
    assert not batch.returns[~own].any()


class Shifts(Guess):
    """Agent b dies after two steps, when c's time is up."""

    def ends(self, agent):
        if agent == "a":
            return super().ends(agent)
        return (agent == "b" and self.time == 2), (agent == "c" and self.time == 2)


def test_an_agent_whose_time_is_up_bootstraps_while_others_play_on(build):
    algo = build(env=Shifts, env_config={}, n_step=3, gamma=0.5, num_envs_per_env_runner=1)
    assert algo.train()["num_agent_steps_sampled"] == 33 * 10 + 6
    replay = algo.objectives["default_policy"].replay
    first, third = (replay.transitions(replay.known()[[step]]) for step in (0, 2))
    assert first.after.agents.ids.tolist() == [0, 2]
    assert (first.successors.tolist(), first.discounts[0]) == ([0, -1, 1], 0.25)
    assert (third.now.agents.ids.tolist(), third.discounts.tolist()) == ([0], [0.125])


@pytest.mark.parametrize(
    ("names", "choice"),
    [
        (["scout_0", "runner_0"], "by_name"),
        (["boss", "hand_1"], "by_name"),
        (["red0", "blue0"], "list"),
    ],
)
def test_names_of_several_kinds_are_refused_with_both_choices(names, choice):
    with pytest.raises(ValueError, match=f"teams to 'one'.*{choice}"):
        line_up(names, None)
    assert [*line_up(names, "one")] == ["agent"]


@pytest.mark.parametrize(
    ("teams", "cause"),
    [
        ({"x": ["a", "b"]}, "gives agent 'c' no team"),
        ({"x": ["a", "b", "c"], "y": ["a"]}, "'a' twice"),
        ({"x": ["a", "b", "c", "d"]}, "no such agent"),
        ({"x": "abc"}, "a list of agents"),
        ("both", "'one', 'by_name'"),
    ],
)
def test_bad_teams_are_refused(build, teams, cause):
    with pytest.raises(ValueError, match=cause):
        build(env=Guess, env_config={}, teams=teams)


@pytest.mark.parametrize(
    ("teams", "messages"), [("one", 4), ({"x": ["b_0", "a_0"], "y": ["a_1"]}, 2)]
)
def test_teams_hold_in_training_in_the_file_and_in_a_checkpoint(build, teams, messages, tmp_path):
    algo = build(
        env=Guess, env_config={"names": ["a_0", "a_1", "b_0"]}, teams=teams, cluster_radius=9
    )
    algo.save(tmp_path)
    assert evaluate(tmp_path, 1, env=Guess)["messages"] == messages
    assert LSC.from_checkpoint(tmp_path).train()["messages"] == messages


class Duel(Guess):
    def pay(self, actions):
        if self.time < self.options.get("after", 0):
            return {}
        stake = 1.0 if len({*actions.values()}) == 1 else -1.0
        return {"player_0": stake, "player_1": -stake}


def test_a_team_whose_rewards_always_cancel_is_refused(build):
    game = {"env": Duel, "env_config": {"names": ["player_0", "player_1"]}}
    with pytest.raises(ValueError, match=r"always cancel.*Set teams"):
        build(**game)
    sparse = game["env_config"] | {"after": 300, "length": 310}
    with pytest.raises(ValueError, match="always cancel"):
        build(
            env=Duel, env_config=sparse, min_sample_timesteps_per_iteration=1300, replay_ratio=0.01
        ).train()
    sides = {"left": ["player_0"], "right": ["player_1"]}
    teams = build(**game, teams=sides).train()["teams"]
    assert teams["left"]["return"] == -teams["right"]["return"] != 0


def test_an_episode_with_no_end_has_figures_in_training_and_is_refused_in_a_test(
    build, monkeypatch, tmp_path
):
    monkeypatch.setattr("lsc_rllib.learning.rollout._ENDLESS", 30)
    game = {"env": Guess, "env_config": {"length": -1}}
    algo = build(**game)
    result = algo.train()
    assert np.isnan(result["return"])
    assert (result["reward_per_step"], result["rounds"]) == (pytest.approx(0.5, abs=0.1), 2)
    for test in (algo.evaluate, lambda: evaluate(algo.get_team(), env=Guess)):
        with pytest.raises(ValueError, match=r"not ended after 30 steps. Set max_episode_steps"):
            test()
    assert evaluate(algo.get_team(), 1, env=Guess, max_episode_steps=40)["steps"] == 40
    build(**game, max_episode_steps=9).get_team().save(tmp_path / "team")
    assert evaluate(load_team(tmp_path / "team"), 1, env=Guess)["steps"] == 9


def test_compute_actions_takes_and_gives_what_the_environment_does(build):
    algo = build(env=Toy, env_config={"space": NESTED}, teams="by_name")
    policy, team = algo.get_policy("cat"), algo.get_team("cat")
    NESTED.seed(0)
    seen = {f"cat_{i}": NESTED.sample() | {"action_mask": np.eye(3)[i % 3]} for i in range(4)}
    batch = {"positions": np.zeros((1, 4, 3)), "alive": np.ones((1, 4))}
    actions, *_ = policy.compute_actions(batch | {"observations": [[*seen.values()]]})
    assert actions.tolist() == [[1, 2, 3, 1]]
    assert [*team.act(seen, dict.fromkeys(seen, (0, 0, 0))).values()] == [1, 2, 3, 1]
    assert policy.compute_single_action(policy.observation_space.sample())[0].shape == (4,)
    with pytest.raises(ValueError, match="not flattened"):
        policy.compute_actions(batch | {"observations": np.zeros((1, 4, team.spaces.width))})
