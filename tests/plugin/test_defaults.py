"""Defaults that come from the environment."""

from itertools import count

import numpy as np
import pytest
from gymnasium import spaces
from helpers import trained_for
from toy import Guess, Toy

from lsc_rllib import LSC, evaluate, load_team
from lsc_rllib.envs import survey
from lsc_rllib.networks.normalizers import Normalizer
from lsc_rllib.study.plan import plan_run

pytestmark = pytest.mark.usefixtures("build")


def chosen(env, steps=None, **settings):
    return plan_run({"env": env, "steps": steps} | settings, None, resume=False).settings


def learned(env, folder, steps=2400, **settings):
    trained_for(steps, env=env, **settings).get_team().save(folder / "team")
    return evaluate(folder / "team", 20, env=env)["return"]


@pytest.mark.parametrize("unit", [1e-3, 1e4])
def test_distances_follow_the_environments_unit(unit):
    found = chosen(Guess, position_fn=lambda env, agent, seen: (unit * "abc".index(agent),))
    assert (found["cluster_radius"], found["offset_wavelength"]) == pytest.approx(
        (2.5 * unit, 2 * unit)
    )


def test_a_shared_reward_is_mixed_and_a_common_cost_of_time_is_not():
    assert [chosen(env)["mixer"] for env in ("spread", "prey", "junction", Guess)] == [
        "vdn",
        None,
        None,
        None,
    ]


def test_only_a_fixed_cost_of_time_makes_a_search():
    found = [chosen(env, 10**6) for env in ("prey", "junction", "spread", Guess)]
    keys = "last_action", "trail", "team_spirit", "lambda_"
    search, *others = ([each[key] for key in keys] for each in found)
    assert (search, others) == ([True, True, 1, 0.6], [[False, False, 0, 0.8]] * 3)


def test_a_search_does_without_what_the_settings_rule_out():
    blind = chosen("prey", offset_wavelength=None)
    assert (blind["trail"], blind["team_spirit"], blind["lambda_"]) == (False, 0, 0.95)
    assert chosen("prey", mixer="vdn")["team_spirit"] == 0
    with pytest.raises(ValueError, match="Leave out team_spirit"):
        chosen("prey", mixer="vdn", team_spirit=0.5)
    with pytest.raises(ValueError, match="A trail needs offset_wavelength"):
        LSC({"env": "beacon", "trail": True})


def test_rare_rewards_get_a_long_run_with_optimism_and_short_returns():
    found = chosen("Foraging-8x8-2p-2f-coop-v3")
    keys = "schedule_steps", "mixer", "optimism", "lambda_"
    assert [found[key] for key in keys] == [1_000_000, "vdn", 0.9, 0.5]


def test_the_objective_follows_the_length_and_the_keys_that_are_set():
    assert [chosen(Guess, steps)["objective"] for steps in (20_000, 10**6)] == ["dqn", "qlambda"]
    assert chosen(Guess, 10**6, replay_ratio=2)["objective"] == "dqn"
    assert chosen(Guess, 20_000, lambda_=0.3)["objective"] == "qlambda"
    algo = LSC({"env": Guess})
    algo.plan(10**6)
    assert algo.get_policy().hyper.objective == algo.settings["objective"] == "qlambda"


def test_large_perception_learns_by_qlambda_unless_replay_is_wanted():
    battle = "battle_large_perception"
    found = chosen(battle)
    assert (found["objective"], found["lr"], found["gamma"]) == ("qlambda", 3e-3, 0.9)
    assert [chosen(battle, steps)["schedule_steps"] for steps in (None, 9000)] == [60_000, 9000]
    for asked in (
        {"objective": "dqn"},
        {"train_batch_size": 16},
        {"steps": 1000},
        {"env_config": {"team_size": 400}},
    ):
        found = chosen(battle, **asked)
        assert (found["objective"], found["lr"], found["replay_ratio"]) == ("dqn", 1e-3, 0.5)


def test_the_paper_preset_and_tuned_tasks_derive_nothing():
    for found in (chosen("junction", preset="paper", encoder="mlp"), chosen("beacon")):
        assert not any(found[key] for key in ("lossless", "dueling", "normalize_rewards", "mixer"))
        assert (found["objective"], found["cluster_radius"]) == ("dqn", 6)


class Lopsided(Guess):
    """A huge feature that means nothing, and tiny rewards."""

    def observation_space(self, agent):
        return spaces.Box(-np.inf, np.inf, (2,))

    def look(self, agents):
        seen, infos = super().look(agents)
        return {a: np.float32([*seen[a], self.rng.uniform(1e5, 2e5)]) for a in seen}, infos

    def pay(self, actions):
        return {agent: 1e-5 * reward for agent, reward in super().pay(actions).items()}


def test_the_sizes_of_observations_and_rewards_do_not_matter(tmp_path):
    assert learned(Lopsided, tmp_path) == pytest.approx(18e-5)


def test_statistics_are_those_of_all_batches_and_a_rare_value_stays_small():
    values, normalizer = np.random.default_rng(0).uniform(5, 9, (1000, 3)), Normalizer(3)
    values[:, 1:], values[7, 2] = 3, 11
    for part in np.split(values, [1, 300]):
        normalizer.update(part)
    assert normalizer.shift.numpy() == pytest.approx(values.mean(0))
    assert normalizer.scale.numpy() == pytest.approx([1 / values[:, 0].std(), 1, 1 / 2])


class Signal(Guess):
    """The scout sees which of the runner's actions, 5 or 6, pays."""

    def __init__(self):
        super().__init__(["scout_0", "runner_0"])

    def observation_space(self, agent):
        return spaces.Discrete(2) if agent == "scout_0" else spaces.Box(0, 1, (3,))

    def action_space(self, agent):
        return spaces.Discrete(1) if agent == "scout_0" else spaces.Discrete(2, start=5)

    def look(self, agents):
        _, infos = super().look(agents)
        return {"scout_0": self.bits["scout_0"], "runner_0": np.zeros(3)}, infos

    def pay(self, actions):
        assert all(actions[agent] in self.action_space(agent) for agent in actions)
        return dict.fromkeys(actions, float(actions["runner_0"] - 5 == self.bits["scout_0"]))


def test_roles_with_different_spaces_talk_to_each_other(tmp_path):
    assert learned(Signal, tmp_path, teams="one") == 12
    team, places = load_team(tmp_path / "team"), {"scout_0": (0, 0), "runner_0": (1, 0)}
    assert team.act({"scout_0": 1, "runner_0": np.zeros(3)}, places) == {
        "scout_0": 0,
        "runner_0": 6,
    }
    with pytest.raises(ValueError, match="'cook_0' has none of the team's roles"):
        team.act({"cook_0": 1}, {"cook_0": (0, 0)})


def test_roles_may_come_and_go_and_have_masks(build):
    algo = build(env=Toy, env_config={"info_masks": True}, teams="one")
    assert algo.train()["messages"] > 0


def test_a_first_step_that_takes_long_changes_no_default(monkeypatch):
    expected, clock = chosen("spread", seed=0), count()
    monkeypatch.setattr(survey, "monotonic", lambda: 60 * bool(next(clock)))
    assert chosen("spread", seed=0) == expected
