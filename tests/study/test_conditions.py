"""Channels and knock-outs, as users reach them."""

import json

import numpy as np
import pytest
from helpers import same_weights, untrained_team

from lsc_rllib import LSC, evaluate, load_team, make_env
from lsc_rllib.catalog.environments import ENVIRONMENTS, make_scenario
from lsc_rllib.cli import main
from lsc_rllib.envs.beacon import SPACES
from lsc_rllib.study.match import Match


def beacon(method="lsc"):
    return untrained_team("beacon", SPACES, method, max_steps=6)


def test_the_command_line_measures_what_was_set(tmp_path, capsys):
    beacon().save(tmp_path / "team")
    channel = ["channel.loss=0.3", "channel.bits=4", "channel.max_links=6", "channel.delay=1"]
    assert main(["evaluate", str(tmp_path / "team"), "--json", "--set", *channel]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["messages_lost"] / result["messages"] == pytest.approx(0.3, abs=0.01)
    assert result["bytes"] == pytest.approx(32 * result["messages"])
    assert result["max_load"] == 6
    assert result["heads_died"] == 0


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"channel": {"loss": 1.5}}, "loss=1.5"),
        ({"channel": {"loss": float("nan")}}, "loss=nan"),
        ({"channel": {"bits": 0}}, "bits=0"),
        ({"channel": {"delay": -1}}, "delay=-1"),
        ({"channel": {"max_links": 1}}, "max_links=1"),
        ({"channel": {"los": 0.1}}, "Did you mean 'loss'"),
        ({"knock_out": {"agents": 3}}, "agents=3"),
        ({"knock_out": {"agents": 1, "action": 5}}, "action=5 is not an action"),
    ],
)
def test_values_out_of_range_are_named(build, given, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate(beacon(), **given)
    if "channel" in given:
        with pytest.raises(ValueError, match=cause):
            build(**given)


def test_training_uses_its_channel_repeats_and_hands_it_on(build, tmp_path):
    def trained(**config):
        algo = build(**config)
        return algo, algo.train(), algo.get_team().network.state_dict()

    assert same_weights(trained()[2], trained(channel={"loss": 0, "bits": 32})[2])
    channel, testing = {"loss": 0.5, "bits": 4}, {"channel": {"delay": 1, "bits": 1}}
    algo, result, weights = trained(
        channel=channel, evaluation_interval=1, evaluation_config=testing
    )
    assert same_weights(weights, trained(channel=channel)[2])
    assert result["messages_lost"] / result["messages"] == pytest.approx(0.5, abs=0.03)
    tested = result["evaluation"]["env_runners"]
    assert tested["messages_lost"] / tested["messages"] == pytest.approx(0.5, abs=0.05)
    assert tested["bytes"] / tested["messages"] == pytest.approx(8)

    algo.save(tmp_path)
    restored = LSC.from_checkpoint(tmp_path)
    assert restored.train()["messages_lost"] > 0
    restored.stop()
    team = load_team(tmp_path)
    assert evaluate(team, 2, channel={"loss": 0})["messages_lost"] == 0
    assert evaluate(team, 2)["messages_lost"] > 0


def test_a_team_keeps_delayed_messages_until_it_is_reset():
    team, env = load_team("lsc-battle").with_channel(delay=1), make_env("battle_stock")
    observations, infos = env.reset(seed=0)
    positions = {agent: info["position"] for agent, info in infos.items()}
    first, *_, fourth = [team.act(observations, positions) for _ in range(4)]
    team.reset()
    assert team.act(observations, positions) == first != fourth
    assert fourth == load_team("lsc-battle").act(observations, positions)


def test_knocked_out_heads_leave_the_team_and_stand_still_until_the_next_episode():
    match = Match(beacon(), 17, 0, knock_out={"heads": 1, "step": 2})
    turns = [match.step() for _ in range(2)]
    agents, heads = turns[1].agents, turns[1].decision.heads
    out = agents.ids[heads & (agents.rows == 0)]
    whole = match.envs.worlds._worlds
    before = whole.observe(0, np.arange(16) == 0).positions[out]
    turns += [match.step() for _ in range(3)]
    assert np.array_equal(turns[2].agents.ids, agents.ids[~heads])
    assert np.array_equal(whole.observe(0, np.arange(16) == 0).positions[out], before)
    assert turns[2].decision.heads.any()
    assert [match.step().agents.sizes[0] for _ in range(2)] == [64 - len(out), 64]
    assert match.played[0]["heads_died"] == pytest.approx(len(out) / 6)


@pytest.mark.parametrize(("share", "left"), [(0.25, 48), (1, 0)])
def test_a_share_of_agents_is_knocked_out(share, left):
    match = Match(beacon(), 1, 0, knock_out={"agents": share, "step": 3})
    assert [len(match.step().agents.ids) for _ in range(6)] == [64] * 3 + [left] * 3
    assert match.over


def test_a_method_without_heads_has_none_to_knock_out():
    with pytest.raises(ValueError, match="nbor has no heads"):
        evaluate(beacon("nbor"), knock_out={"heads": 1})


def test_an_outside_environment_names_its_idle_action(build):
    team = build(env="toy:Toy", env_config={}, teams="by_name").get_team()
    game = {"env": "toy:Toy", "others": {"dog": "random"}}
    with pytest.raises(ValueError, match=r"Set knock_out\.action"):
        evaluate(team, 1, **game, knock_out={"agents": 0.5})
    result = evaluate(team, 1, **game, knock_out={"agents": 1, "step": 1, "action": 3})
    assert result["steps"] == 6
    assert result["return"] < evaluate(team, 1, **game)["return"]


@pytest.mark.parametrize("env", ENVIRONMENTS)
def test_the_idle_action_moves_nobody(env):
    worlds, one = make_scenario(env, {}).make_worlds(1), np.ones(1, bool)
    worlds.reset(0, np.random.default_rng(0))
    teams = range(len(worlds.teams))
    before = [worlds.observe(team, one).positions for team in teams]
    step = worlds.step([np.full(worlds.living(team), worlds.idle(team)) for team in teams], one)
    assert all(np.array_equal(worlds.observe(t, one).positions, before[t]) for t in teams)
    if env not in ("junction", "prey", "spread"):
        assert min(rewards.min() for rewards in step.rewards) > -0.05  # An attack would cost more.
