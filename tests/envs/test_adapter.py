from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from toy import IMAGE, NESTED, Toy

from lsc_rllib.envs.adapter import adapt
from lsc_rllib.envs.roster import Reading
from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.envs.vector import VectorEnv
from lsc_rllib.learning.acting import act_at_random
from lsc_rllib.learning.replay import Replay
from lsc_rllib.learning.rollout import Rollout


def play(make, team_fn="by_name"):
    """Each team's frames of one episode, played at random."""
    envs = VectorEnv(
        adapt("toy", lambda _: make(), Reading(teams=team_fn)), 1, np.random.default_rng(0)
    )
    rollout = Rollout(envs, lambda team: partial(act_at_random, envs.teams[team]), [*envs.teams])
    rollout.restart()
    teams = {team: [] for team in envs.teams}
    while envs.running.any():
        for team, frames in rollout.step():
            teams[team].append(frames)
    return teams


def test_agents_die_join_late_come_back_and_never_appear():
    teams = play(Toy)
    assert [frames.ids.tolist() for frames in teams["cat"]] == [[0, 2]] * 2 + [[2]] + [[1, 2]] * 4
    assert [frames.ids.tolist() for frames in teams["dog"]] == [[0], [], [], [], [1], [1], [1]]
    assert teams["cat"][3].positions.tolist() == [[1, 1, 1], [2, 2, 2]]

    replay = Replay(10**6, 3, 1.0)
    for frames in teams["cat"]:
        replay.add(frames)
    paid = [dict(zip(frames.ids, frames.actions + 1, strict=True)) for frames in teams["cat"]]
    first, last = (replay.transitions(replay.known()[[index]]) for index in (0, -1))
    assert first.returns.tolist() == [paid[0][0] + paid[1][0], paid[0][2] + paid[1][2] + paid[2][2]]
    assert first.successors.tolist() == [-1, 1]
    assert last.successors.tolist() == [0, 1]  # The time limit ends no return.


def test_a_nested_observation_by_hand():
    nested = Spaces.of(NESTED, spaces.Discrete(3), masked=False)
    observation = {
        "cue": 6,
        "picture": np.full((6, 6), 51),
        "pair": ([1, 2], [1, 0]),
        "action_mask": [0, 1, 1],
    }
    (view,) = nested.pack([observation])
    assert (view.dtype, nested.shape) == (np.uint8, (6, 6))
    one_hots = [0, 1, 0, 0, 1, 0, 0, 1, 1, 0]
    assert view * nested.factors() == pytest.approx([0.2] * 36 + one_hots + [0, 1, 1])
    assert nested.pack([observation | {"action_mask": [0, 0, 0]}])[0, -3:].tolist() == [1, 1, 1]
    for spoilt, cause in [
        ({"cue": 4}, r"observation\['cue'\] is outside"),
        ({"picture": np.full((6, 6), 256)}, "only bytes"),
        ({"pair": ([1, 2],)}, r"observation\['pair'\]\[1\] must be numbers"),
        ({"action_mask": [1]}, "3 entries"),
    ]:
        with pytest.raises(ValueError, match=cause):
            nested.pack([observation | spoilt])


def test_images_are_kept_as_bytes():
    assert play(partial(Toy, IMAGE))["cat"][0].views.nbytes == 2 * 40 * 24 * 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"actions": spaces.Text(2)}, "Agent 'cat_0': LSC cannot choose from Text.*Wrap"),
        ({"space": spaces.Text(4)}, "cannot read Text"),
        ({"spoil": "observation"}, "observation holds NaN"),
        ({"spoil": "reward"}, "'cat_0' got the reward nan"),
        ({"spoil": "position"}, "'cat_0' has position None"),
    ],
)
def test_what_cannot_be_learned_from_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        play(partial(Toy, **options))


def test_a_world_has_its_own_environment():
    env = Toy()
    with pytest.raises(ValueError, match="a new environment each time"):
        adapt("toy", lambda _: env, Reading(teams="by_name")).make_worlds(2)
