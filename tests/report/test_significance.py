import numpy as np
import pytest

from lsc_rllib.report.significance import holm, wins

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_holm_by_hand():
    assert holm(np.array([0.04, 0.012, 0.016, 0.024])).all()
    # 0.04 would pass its own step, but 0.03 has failed before it.
    assert holm(np.array([0.04, 0.03, 0.001])).tolist() == [False, False, True]


@pytest.mark.parametrize("counts", [[5] * 11, [5, 10, 20] * 3 + [5, 10]])
@pytest.mark.parametrize("shape", ["normal", "skewed", "two-peaked"])
def test_eleven_identical_methods_seldom_get_a_verdict(shape, counts):
    rng = np.random.default_rng(0)

    def draw(n):
        noise = rng.exponential(size=n) if shape == "skewed" else rng.normal(size=n)
        return noise + 10 * rng.integers(2, size=n) * (shape == "two-peaked")

    assert np.mean([wins([*map(draw, counts)]).any() for _ in range(300)]) <= 0.05


def test_a_clear_winner_of_eleven_is_found_with_five_seeds_beside_a_wild_method():
    samples = np.random.default_rng(0).normal(size=(11, 5))
    samples[0] += 8
    samples[10, 0] = -1e6
    assert np.argwhere(wins([*samples])).tolist() == [[0, other] for other in range(1, 10)]


def test_constants_and_infinities():
    def found(*values):
        return np.argwhere(wins([np.full(5, value) for value in values])).tolist()

    assert (
        found() == found(1) == found(0, 0) == found(0.3, 0.1 + 0.2) == found(np.inf, np.inf) == []
    )
    assert found(1, 0) == found(np.inf, 0) == found(np.inf, 1e9) == found(1, -np.inf) == [[0, 1]]
