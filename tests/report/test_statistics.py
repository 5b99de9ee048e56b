import numpy as np
import pytest

from lsc_rllib.report.statistics import chance_to_beat, estimate, iqm


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([7], 7),
        ([1, 3], 2),
        ([0, 1, 5], (0.25 * 0 + 1 + 0.25 * 5) / 1.5),
        ([1000, 2, 4, -50], 3),
        ([9, -99, 2, 1, 99], (0.75 * 1 + 2 + 0.75 * 9) / 2.5),
        ([8, 1, 7, 2, 6, 3, 50, 4], 5),
    ],
)
def test_interquartile_means_by_hand(values, expected):
    assert iqm(values) == pytest.approx(expected)


def test_an_interval_takes_five_seeds_in_any_order_and_none_undefined():
    assert np.isnan(estimate([1, 2, 3, 4])[1:]).all()
    assert estimate([3] * 5) == pytest.approx((3, 3, 3))
    value, low, high = estimate([5, 1, 4, 2, 3])
    assert (value, low, high) == estimate([1, 2, 3, 4, 5])
    assert 1 <= low < 1.5 < value == pytest.approx(3)
    assert 4.5 < high <= 5
    assert np.isnan(estimate([1, 2, 3, 4, np.nan])).all()


def test_the_chance_to_beat_by_hand():
    assert chance_to_beat([1, 3], [2, 3, 0]) == pytest.approx((1 + 2.5) / 6)
    assert (chance_to_beat([2], [1]), chance_to_beat([1], [2])) == (1, 0)


def test_an_infinite_value_is_just_the_highest():
    assert iqm([1, 2, 3, 4, np.inf]) == pytest.approx(3)
    assert estimate([np.inf] * 5) == (np.inf,) * 3
    assert estimate([1, 2, 3, np.inf, np.inf])[::2] == (np.inf, np.inf)
    assert chance_to_beat([np.inf], [np.inf, 1]) == 0.75


@pytest.mark.parametrize("seeds", [5, 10])
@pytest.mark.parametrize("kind", ["normal", "exponential"])
def test_intervals_cover_as_often_as_the_docs_say(kind, seeds):
    draw = getattr(np.random.default_rng(0), kind)
    truth = iqm(draw(size=10**6))
    intervals = np.array([estimate(draw(size=seeds))[1:] for _ in range(500)])
    assert 0.9 < np.mean((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])) < 0.99
