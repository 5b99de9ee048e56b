import numpy as np
import pytest
import torch
from helpers import network, random_agents, replayed
from torch.testing import assert_close

from lsc_rllib.catalog.methods import METHODS
from lsc_rllib.envs.battle import LARGE_PERCEPTION
from lsc_rllib.networks.exchange import Custom
from lsc_rllib.networks.features import Features
from lsc_rllib.networks.sparse import link_dots, link_sums
from lsc_rllib.structure.links import MOST_PAIRED, AllPairs, Links

LINKS = Links(np.array([0, 2, 2, 1]), np.array([1, 1, 0, 1]), 3)


@pytest.fixture(params=["compiled", "as on a GPU"])
def _either_way(request, monkeypatch):
    if request.param != "compiled":
        monkeypatch.setattr(torch.Tensor, "is_cpu", False)


@pytest.mark.usefixtures("_either_way")
def test_by_hand():
    values = torch.tensor([[1.0, 2], [10, 20], [100, 200]])
    assert link_sums(values, LINKS).tolist() == [[100, 200], [111, 222], [0, 0]]
    shares = torch.tensor([2.0, 0, -1, 3])
    assert link_sums(values, LINKS, shares).tolist() == [[-100, -200], [32, 64], [0, 0]]
    queries = torch.tensor([[1.0, 0], [0, 1], [7, 7]])
    assert link_dots(values, queries, LINKS).tolist() == [2, 200, 100, 20]


@pytest.mark.usefixtures("_either_way")
def test_gradients_equal_finite_differences():
    torch.manual_seed(0)
    values, queries = torch.randn(2, 3, 5).double().requires_grad_()

    def attend(values, queries):
        return link_sums(values, LINKS, link_dots(values, queries, LINKS).exp())

    assert torch.autograd.gradcheck(attend, (values, queries))


def test_nan_goes_through_and_a_missing_row_is_an_error():
    assert link_sums(torch.full((3, 64), torch.nan), LINKS)[1].isnan().all()
    with pytest.raises(IndexError, match="not there"):
        link_sums(torch.ones(2, 4), LINKS)
    with pytest.raises(IndexError, match="not there"):
        link_dots(torch.ones(3, 4), torch.ones(1, 4), LINKS)


@pytest.mark.parametrize(("filled", "skips"), [(0, True), (0.1, True), (0.9, False)])
def test_the_first_layer_equals_a_plain_one_in_values_and_gradients(filled, skips):
    net, rng = network(spaces=LARGE_PERCEPTION.spaces).double(), np.random.default_rng(0)
    views = rng.integers(201, size=(9, 565), dtype=np.uint8) * (rng.random((9, 565)) < filled)
    layer, features = net.trunk.encoder[0], net.features(views)
    assert bool(features.sparse) == skips
    ours, plain = layer(features), torch.tensor(views / 200) @ layer.weight.T + layer.bias
    gradients = [torch.autograd.grad(y.square().sum(), layer.parameters()) for y in (ours, plain)]
    assert_close((ours, gradients[0]), (plain, gradients[1]), rtol=1e-5, atol=1e-6)
    layer.settle()
    assert torch.equal(layer(features), ours) or not skips


@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.parametrize("shape", [(1, 101), (7, 103), (8, 128)])
def test_each_value_that_is_not_zero_is_found(shape, dtype):
    rng = np.random.default_rng(0)
    views = (rng.normal(0, 50, shape) * (rng.random(shape) < 0.1)).clip(-(dtype == "f4"))
    views[0, 0] = views[-1, -1] = 3
    views, factors = views.astype(dtype), rng.random(shape[1], "f4")  # Floats keep any -0.
    links, values = Features(views, None, factors, torch.zeros(1), None).sparse
    assert np.array_equal([links.receivers, links.senders], views.nonzero())
    assert np.array_equal(values, (views * factors)[views.nonzero()])


@pytest.mark.parametrize("weighted", [False, True])
def test_many_links_give_the_same_sums_in_any_order(weighted):
    rng = np.random.default_rng(0)
    links = Links(rng.integers(50, size=6000), rng.choice([1, 2, 5], 6000), 7)
    values, shares = torch.tensor(rng.random((50, 3))), torch.tensor(rng.random(6000))
    order = links.receivers.argsort()
    assert_close(
        link_sums(values, links.only(order), shares[order] if weighted else None),
        link_sums(values, links, shares if weighted else None),
    )


@pytest.mark.parametrize("method", METHODS)
def test_no_tensor_stays_on_the_cpu_when_the_network_is_elsewhere(method):
    net, agents = network(method).to("meta"), random_agents(np.random.default_rng(0), [9, 5])
    replayed(net, agents, agents.ids % 2 == 0).sum().backward()
    assert net.trunk.encoder[0].weight.grad.is_meta


def test_a_custom_aggregator_is_not_handed_all_pairs_of_a_crowd():
    crowd = torch.zeros(MOST_PAIRED + 1, 1)
    with pytest.raises(ValueError, match=f"at most {MOST_PAIRED}"):
        Custom(torch.nn.Linear, 1, 1)(crowd, AllPairs(np.zeros(len(crowd), int), 1), crowd)
