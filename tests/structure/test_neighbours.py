import numpy as np
import pytest

from lsc_rllib.structure.neighbours import Neighbourhood


@pytest.mark.parametrize("dimensions", [1, 2, 3, 5])
@pytest.mark.parametrize(
    ("unit", "offset", "radius"),
    [(1, 0, 3), (1, -4, 5), (0.125, 1e12, 0.3), (1e290, 0, 1e-9), (1, 0, 1e9), (1e-9, 0, 2.5e-9)],
)
def test_equals_a_look_at_every_pair(dimensions, unit, offset, radius):
    rng = np.random.default_rng(0)
    positions = rng.integers(9, size=(200, dimensions)) * unit + offset
    rows, first, second = np.sort(rng.integers(3, size=200)), rng.permutation(150), np.arange(200)
    i, j = Neighbourhood(positions, rows, radius).pairs(first, second)

    with np.errstate(over="ignore"):
        distances = np.linalg.norm(positions[first, None] - positions[second], axis=2)
    expected = np.argwhere((distances < radius) & (rows[first, None] == rows[second]))
    assert sorted(np.column_stack([i, j]).tolist()) == expected.tolist()
    assert (np.diff(i) >= 0).all()
