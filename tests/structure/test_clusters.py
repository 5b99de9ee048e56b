import numpy as np

from lsc_rllib.envs.world import Agents
from lsc_rllib.structure.clusters import hierarchy
from lsc_rllib.structure.graph import Layout
from lsc_rllib.structure.neighbours import Neighbourhood


def load(xs, heads, rows=None):
    positions, rows = np.array([(x, 0) for x in xs]), np.array(rows or [0] * len(xs))
    agents = Agents(positions, positions, np.arange(len(xs)), np.bincount(rows))
    layout = Layout(agents, Neighbourhood(positions, rows, 6), np.array(heads, bool), None)
    return hierarchy(layout).load(len(xs)).tolist()


def test_one_cluster_of_n_costs_twice_n_less_one():
    assert load([0, 1, 2, 3], [0, 1, 0, 0]) == [1, 3, 1, 1]


def test_a_member_talks_to_every_head_in_range_and_heads_to_each_other():
    assert load([0, 4, 8, 9, 50], [1, 0, 1, 0, 1]) == [1 + 2, 2, 2 + 2, 1, 0 + 2]


def test_batch_rows_exchange_nothing():
    assert load([0, 1, 0], [1, 0, 1], rows=[0, 0, 1]) == [1, 1, 0]
