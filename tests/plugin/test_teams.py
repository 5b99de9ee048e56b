"""Several teams and policies."""

import numpy as np
import pytest
from helpers import STEPS, same_weights, trained_by
from ray.rllib.policy.policy import Policy, PolicySpec

from lsc_rllib import LSC, evaluate, load_team
from lsc_rllib.cli import main
from lsc_rllib.envs.stock import STOCK_GAMES

BATTLE = {"env": "battle_v4", "env_config": {"map_size": 16, "max_cycles": 10}}
BATTLE |= {"train_batch_size": 8, "replay_ratio": 1}


def by_prefix(agent, episode, **kwargs):
    return agent.split("_")[0]


def weights(algo, id):
    return algo.get_policy(id).get_weights()


@pytest.mark.parametrize("name", STOCK_GAMES)
def test_each_stock_environment_trains_by_name(build, name, tmp_path):
    algo = build(env=name, env_config={"max_cycles": 5}, min_sample_timesteps_per_iteration=80)
    learners = algo.train()["info"]["learner"]
    teams = algo.env_runner.env.teams
    assert [*learners] == (
        ["default_policy"] if STOCK_GAMES[name].duel or len(teams) == 1 else [*teams]
    )
    assert all(np.isfinite(each["learner_stats"]["action_loss"]) for each in learners.values())
    assert evaluate(algo.save_to_path(tmp_path), 1)["steps"] == 5


def test_convolutions_take_tiny_views_and_tiled_channels(build):
    options = {"map_size": 15, "extra_features": True}
    algo = build(env="tiger_deer_v4", env_config=options, preset="paper", replay_ratio=0.1)
    for learner in algo.train()["info"]["learner"].values():
        assert np.isfinite(learner["learner_stats"]["action_loss"])


def test_a_policy_each_with_settings_of_its_own(build, tmp_path):
    policies = {
        "red": PolicySpec(),
        "blue": PolicySpec(config={"method": "idqn", "replay_ratio": 2}),
    }
    algo = build(**BATTLE, policies=policies, policy_mapping_fn=by_prefix, num_env_runners=1)
    result = algo.train()
    assert result["num_env_steps_trained"] == trained_by(200) + trained_by(200, 2)
    assert result["teams"]["red"]["messages"] > 0 == result["teams"]["blue"]["messages"]
    returns = result["env_runners"]["policy_reward_mean"]
    assert returns["blue"] == pytest.approx(result["teams"]["blue"]["return"])
    assert returns["red"] == pytest.approx(result["return"])

    algo.save(tmp_path / "checkpoint")
    restored = LSC.from_checkpoint(tmp_path, config={"num_env_runners": 0})
    for id, policy in Policy.from_checkpoint(tmp_path / "checkpoint").items():
        assert same_weights(weights(algo, id), weights(restored, id))
        assert same_weights(weights(algo, id), policy.get_weights())
    assert restored.train()["num_env_steps_trained"] == trained_by(400) + trained_by(400, 2)

    assert main(["export", str(tmp_path), "--out", str(tmp_path / "out")]) == 0
    blue = load_team(tmp_path / "out", "blue")
    assert (blue.origin.method, evaluate(blue, 1)["team"]) == ("idqn", "blue")
    given = evaluate(algo.get_team("blue"), 2, others={"red": algo.get_team("red")})
    assert evaluate(blue, 2)["return"] == given["return"]
    with pytest.raises(ValueError, match="no policy 'default_policy'"):
        build(**BATTLE).restore(tmp_path)


def test_a_frozen_opponent_stays_as_it_is_and_its_file_is_needed_once(build, tmp_path):
    load_team("strong").save(tmp_path / "rival")
    policies = {"red": {"initial_team": tmp_path / "rival"}, "blue": {}}
    algo = build(**BATTLE, policies=policies, policies_to_train=["blue"], schedule_steps=10**6)
    result = algo.train()
    assert [*result["info"]["learner"]] == ["blue"]
    assert result["return"] == result["teams"]["blue"]["return"]
    assert result["teams"]["red"]["kills"] > 1  # Greedy, although ε is nearly 1.

    (tmp_path / "rival").unlink()
    restored = LSC.from_checkpoint(algo.save_to_path(tmp_path / "checkpoint"))
    assert [*restored.train()["info"]["learner"]] == ["blue"]
    assert restored.get_team().origin.policy == "blue"
    networks = restored.get_team("red").network, load_team("strong").network
    assert same_weights(*(network.state_dict() for network in networks))
    assert b"CodeType" not in (tmp_path / "checkpoint" / "algorithm_state.pkl").read_bytes()


def test_training_can_start_from_a_team_with_the_same_network(build):
    team = build(**BATTLE, method="idqn", initial_team="strong").get_team()
    assert same_weights(team.network.state_dict(), load_team("strong").network.state_dict())
    with pytest.raises(ValueError, match="saved network has topology=none"):
        build(**BATTLE, initial_team="strong")


def test_a_league_draws_an_opponent_for_each_episode_and_can_grow(build):
    def among(*rivals):
        return lambda agent, episode: (
            "main" if agent.startswith("red") else rivals[episode.id_ % len(rivals)]
        )

    policies = {"main": {}, "strong": {"initial_team": "strong"}}
    algo = build(
        **BATTLE,
        policies=policies,
        policy_mapping_fn=among("main", "strong"),
        policies_to_train=["main"],
    )
    result = algo.train()
    assert trained_by(200) < result["num_env_steps_trained"] < trained_by(200, 2)
    assert result["env_runners"]["policy_reward_mean"].keys() == {"main", "strong"}

    main = algo.get_policy("main")
    algo.add_policy(
        "past", type(main), policy_state=main.get_state(), policy_mapping_fn=among("past")
    )
    past = weights(algo, "past")
    assert "past" in algo.train()["env_runners"]["policy_reward_mean"]
    restored = LSC.from_checkpoint(algo.save_to_path())
    assert restored.train()[STEPS] == 600
    assert same_weights(past, weights(restored, "past"))


def test_messages_never_cross_teams_in_self_play(build):
    """With everyone in range, two teams make two clusters, and no link joins their heads."""
    result = build(**BATTLE, cluster_radius=99).train()
    size = len(build(**BATTLE).env_runner.env.names["red"])
    for team in result["teams"].values():
        assert (team["clusters"], team["messages"]) == (1, 2 * (size - 1))


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"policies": {"a", "b"}}, "red is mapped to 'red', which is not in"),
        (
            {"policies": {"0", "1"}, "policy_mapping_fn": lambda a, *_: str(int(a[-1]) % 2)},
            "splits team red",
        ),
        ({"policies": {"red": {"gama": 1}, "blue": {}}}, "Did you mean 'gamma'"),
        ({"policies": {"red": {"gamma": 2}, "blue": {}}}, "gamma=2"),
        ({"policies": {"red", "blue"}, "policies_to_train": ["rde"]}, "rde"),
        ({"env": "tiger_deer_v4", "policies": {"all"}}, "deer, tiger, which have different spaces"),
    ],
)
def test_a_bad_line_up_is_refused(build, config, cause):
    with pytest.raises(ValueError, match=cause):
        build(**BATTLE | config)


def test_a_side_without_a_player_is_named(build):
    tiger = build(env="tiger_deer_v4", env_config={"max_cycles": 2}).get_team("tiger")
    with pytest.raises(ValueError, match="Nobody plays team deer"):
        evaluate(tiger, 1)
    assert evaluate(tiger, 1, others={"deer": "random"})["opponent"] == "deer=random"


def test_more_than_a_hundred_policies_learn_on_from_a_finished_set_up(build):
    def grow(*, algorithm, **kwargs):
        for number in range(101):
            algorithm.add_policy(f"p{number}", policies_to_train=["default_policy"])
        algorithm.train()

    algo = build(callbacks_on_algorithm_init=grow, method="idqn", hiddens=[], embedding_size=2)
    before = weights(algo, "default_policy")
    assert algo.train()[STEPS] == 400
    assert not same_weights(before, weights(algo, "default_policy"))
