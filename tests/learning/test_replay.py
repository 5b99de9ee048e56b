import tracemalloc
from collections import Counter

import numpy as np
from helpers import frame
from hypothesis import given
from hypothesis import strategies as st

from lsc_rllib.learning.frames import Frames
from lsc_rllib.learning.replay import Replay


def test_only_steps_whose_outcome_is_known_are_sampled():
    replay = Replay(10**6, 1, 1.0)
    replay.add(Frames.join([frame(0, {0: 1}), frame(1, {0: 2}), frame(2, {0: 0}, acted=False)]))
    replay.add(frame(0, {0: 3}, episode=2))
    assert set(replay.sample(100, np.random.default_rng(0)).returns) == {1, 2}


def test_steps_on_either_side_of_a_lost_fragment_are_not_joined():
    replay = Replay(10**6, 3, 1.0)
    replay.add(Frames.join([frame(time, {0: 10**time}) for time in (0, 1, 3, 4)]))
    assert replay.transitions(replay.known()).returns.tolist() == [1, 1000]


def test_the_newest_steps_are_kept_within_the_byte_limit():
    limit, team = 2_000_000, dict.fromkeys(range(10), 0)
    tracemalloc.start()
    replay = Replay(limit, 1, 1.0)
    for episode in range(600):
        steps = [frame(time, team, episode, acted=time < 2, width=100) for time in range(3)]
        replay.add(Frames.join(steps))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 0.9 * limit < held < 1.15 * limit
    episodes = replay.transitions(replay.known()).now.agents.views[:, 2]
    assert set(episodes) == set(range(int(episodes.min()), 600))


def test_its_frames_rebuild_a_replay_that_has_forgotten_some():
    replay, copy = Replay(10_000, 3, 0.9), Replay(10_000, 3, 0.9)
    for time in range(0, 60, 3):
        for episode in (1, 2):
            replay.add(Frames.join([frame(time + i, {0: i, 4: time}, episode) for i in range(3)]))
    for frames in replay.frames():
        copy.add(frames)
    assert len(copy) == len(replay) < 100
    np.testing.assert_equal(*(each.transitions(each.known()) for each in (copy, replay)))


def test_the_episodes_of_a_dead_worker_are_let_go():
    replay = Replay(2000, 1, 1.0)
    replay.add(frame(0, {0: 1}, episode=9))
    for time in range(100):
        replay.add(frame(time, {0: 1}))
    assert replay._waiting[0].tolist() == [1]


def test_a_step_in_which_the_team_has_nobody_ends_returns_and_is_never_sampled():
    replay = Replay(10**6, 3, 1.0)
    for time, team in enumerate([{}, {0: 1}, {}, {0: 10}, {0: 100}]):
        replay.add(frame(time, team))
    batch = replay.transitions(replay.known())
    assert (batch.returns.tolist(), batch.successors.tolist()) == ([1, 10], [-1, 0])


@given(
    st.integers(600, 4000), st.lists(st.tuples(st.integers(1, 3), st.integers(1, 6)), min_size=9)
)
def test_the_rings_give_back_the_newest_steps_unchanged(capacity, arrivals):
    replay, times, added = Replay(capacity, 1, 1.0), Counter(), {}
    for episode, size in arrivals:
        added[times[episode], episode] = size
        replay.add(frame(times[episode], dict.fromkeys(range(size), size), episode))
        times[episode] += 1
    assert len(replay) == len(replay.known())
    for number in replay.known():
        batch = replay.transitions(np.array([number]))
        time, _, episode, _ = batch.now.agents.views[0]
        for agents, at in ((batch.now.agents, time), (batch.after.agents, time + 1)):
            expected = [[at, id, episode, 0] for id in range(added[at, episode])]
            assert agents.views.tolist() == expected
        assert set(batch.returns) == {added[time, episode]}
