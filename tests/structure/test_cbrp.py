import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st

from lsc_rllib import elect_heads
from lsc_rllib.structure.cbrp import elect
from lsc_rllib.structure.neighbours import Neighbourhood

# A small grid and three weights, so that ties and distances of exactly d are common.
cells = st.tuples(st.integers(0, 12), st.integers(0, 12))
teams = st.lists(st.tuples(cells, st.integers(0, 2), st.booleans()), max_size=25)
radii = st.sampled_from([0.5, 1, 2**0.5, 3, 5, 6, 100])


def columns(team):
    return [[agent[k] for agent in team] for k in range(3)]


@settings(max_examples=400)
@given(teams, radii)
def test_equals_the_literal_rule(team, radius):
    positions, weights, previous = columns(team)
    heads = elect_heads(positions, weights, radius, previous)
    assert heads.dtype == bool
    assert heads.tolist() == reference.elect(positions, weights, radius, previous)


@given(st.lists(teams, min_size=1, max_size=4), radii)
def test_a_batch_equals_its_rows_one_by_one(batch, radius):
    positions, weights, previous = columns([agent for team in batch for agent in team])
    rows = np.repeat(range(len(batch)), [len(team) for team in batch])
    near = Neighbourhood(np.reshape(positions, (-1, 2)), rows, radius)
    heads = elect(near, np.array(weights, np.int8), np.array(previous, bool)).heads
    expected = [reference.elect(p, w, radius, h) for p, w, h in map(columns, batch)]
    assert heads.tolist() == [head for row in expected for head in row]


@given(st.integers(0, 10_000))
def test_heads_stay_apart_and_cover_everyone_as_agents_move_and_die(seed):
    rng = np.random.default_rng(seed)
    positions, heads = rng.integers(20, size=(30, 2)), np.zeros(30, bool)
    while len(positions):
        weights = rng.integers(3, size=len(positions))
        expected = reference.elect(positions, weights, 5, heads)
        heads = elect_heads(positions, weights, 5, heads)
        assert heads.tolist() == expected
        heads_in_range = (np.linalg.norm(positions[:, None] - positions[heads], axis=2) < 5).sum(1)
        assert (heads_in_range[heads] == 1).all()
        assert heads_in_range.min() >= 1
        alive = rng.random(len(positions)) > 0.3
        positions, heads = (positions + rng.integers(-2, 3, positions.shape))[alive], heads[alive]


@pytest.mark.parametrize(
    ("positions", "weights", "previous", "expected"),
    [
        pytest.param([], [], None, [], id="nobody"),
        pytest.param([(1, 1)], [0], None, [1], id="one agent"),
        pytest.param([(0, 0), (3, 4)], [0, 2], None, [1, 1], id="exactly d is out of range"),
        pytest.param([(0, 0), (3, 3.99)], [0, 2], None, [0, 1], id="just under d"),
        pytest.param([(0, 0), (0, 0)], [1, 1], None, [1, 0], id="tie on one cell"),
        pytest.param(
            [(0, 0), (1, 0)], [0, 2], [1, 0], [1, 0], id="a head outlasts a better member"
        ),
        pytest.param([(0, 0, 0), (0, 0, 5)], [0, 2], None, [1, 1], id="three dimensions"),
        pytest.param(
            [(0, 0), (4, 0), (8, 0), (9, 0)],
            [2, 1, 0, 2],
            [1, 1, 1, 0],
            [1, 0, 0, 1],
            id="heads step down all at once",
        ),
    ],
)
def test_by_hand(positions, weights, previous, expected):
    assert elect_heads(positions, weights, 5, previous).tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([1, 2], [0, 0], 5), "positions must have shape"),
        (([(0, np.nan)], [0], 5), "finite"),
        (([(0, 0)], [0, 1], 5), "weights"),
        (([(0, 0)], [np.nan], 5), "weights"),
        (([(0, 0)], [0], 0), "radius"),
        (([(0, 0)], [0], 5, [3]), "previous_heads"),
    ],
)
def test_bad_input(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        elect_heads(*arguments)
