import pytest
import torch
from helpers import network
from torch.testing import assert_close

from lsc_rllib.learning.optimizer import Adam, hidden_matrices, orthogonal, step


@pytest.mark.parametrize("shape", [(40, 90), (90, 40)])
def test_directions_are_kept_and_their_sizes_evened_out(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    evened = left.T @ orthogonal(left * torch.logspace(-3, -4.5, 40) @ right) @ right.T
    assert_close(evened, evened.diag().diag(), atol=1e-4, rtol=0)
    assert 0.65 < evened.diag().min() < evened.diag().max() < 1.25
    assert not orthogonal(torch.zeros(shape)).any()


def test_matrices_take_muons_step_and_the_rest_adams():
    torch.manual_seed(0)
    ours, plain = ([torch.ones(32, 64).requires_grad_() for _ in range(3)] for _ in range(2))
    adam, other = Adam(ours, lr=0.1, fused=True), torch.optim.Adam(plain, lr=0.1)
    expected, momentum = torch.ones(32, 64), 0
    for gradient in torch.randn(3, 32, 64):
        for parameter in (*ours[:2], *plain[:2]):  # The last gets none.
            parameter.grad = gradient.clone()
        step(adam, ours[1:])
        other.step()
        momentum = 0.9 * momentum + gradient
        expected -= 0.1 * 0.2 * 8 * orthogonal(gradient + 0.9 * momentum)
    assert_close(ours, [plain[0], expected, plain[2]])
    assert_close(adam.state_dict()["state"], other.state_dict()["state"])


def test_layers_with_few_inputs_or_outputs_are_left_to_adam():
    shapes = [tuple(matrix.shape) for matrix in hidden_matrices(network("idqn"))]
    assert shapes == [(128, 128), (64, 128)]
    assert not hidden_matrices(torch.nn.Linear(3618, 64))
