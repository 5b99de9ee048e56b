"""Adam, with Muon's step (Jordan et al., 2024) for the hidden layers if that is wanted."""

from collections.abc import Iterable
from inspect import unwrap
from typing import Any

import torch
from torch import Tensor, nn

_LEAST_SIDE = 32  # A narrower layer reads few inputs or gives the outputs, and suits Adam.
_MOST_OBLONG = 32  # Past that it is a table of one-hot inputs, which Adam learns as well.
_POLYNOMIAL, _ROUNDS = (3.4445, -4.775, 2.0315), 4
_ADAM_SIZE = 0.2  # The root mean square of Adam's step ÷ lr, roughly, so that one `lr` fits both.


class Adam(torch.optim.Adam):
    """Torch's fused one. Its wrappers take 2 s to import a compiler, and 0.2 ms in every step."""

    add_param_group = unwrap(torch.optim.Adam.add_param_group)
    state_dict = unwrap(torch.optim.Adam.state_dict)
    load_state_dict = unwrap(torch.optim.Adam.load_state_dict)

    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            tensors: Any = [[] for _ in range(6)]  # The last has each parameter's count of steps.
            self._init_group(group, *tensors)
            if not tensors[0]:
                continue
            options = {
                key: group[key] for key in ("lr", "eps", "weight_decay", "amsgrad", "maximize")
            }
            torch._foreach_add_(tensors[-1], 1)
            torch._fused_adam_(
                *tensors, beta1=group["betas"][0], beta2=group["betas"][1], **options
            )


def hidden_matrices(network: nn.Module) -> list[Tensor]:
    layers = [module for module in network.modules() if isinstance(module, nn.Linear)]
    sides = {layer.weight: sorted(layer.weight.shape) for layer in layers}
    return [each for each, (m, n) in sides.items() if m >= max(_LEAST_SIDE, n / _MOST_OBLONG)]


def clip(parameters: Iterable[Tensor], limit: float) -> None:
    """`clip_grad_norm_`, less its sorting of tensors by device and type in every call."""
    gradients = [each.grad for each in parameters if each.grad is not None]
    norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
    if norm > limit:
        torch._foreach_mul_(gradients, limit / norm)


@torch.no_grad()
def step(adam: torch.optim.Optimizer, matrices: Iterable[Tensor]) -> None:
    """Adam's step, but `matrices` move along their momentum made orthogonal.

    `torch.optim.Muon` works in bfloat16, which few CPUs have, and keeps a state of its own. With
    Adam's, any checkpoint goes on under either rule.
    """
    starts = [(each, each.grad, each.clone()) for each in matrices if each.grad is not None]
    adam.step()
    lr, (beta, _) = adam.param_groups[0]["lr"], adam.defaults["betas"]
    for matrix, gradient, start in starts:
        direction = orthogonal(gradient.lerp(adam.state[matrix]["exp_avg"], beta))
        torch.sub(start, direction, alpha=lr * _ADAM_SIZE * max(matrix.shape) ** 0.5, out=matrix)


def orthogonal(matrix: Tensor) -> Tensor:
    """Newton-Schulz rounds keep its singular vectors, and take all but tiny values to about 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonal(matrix.T).T
    (a, b, c), x = _POLYNOMIAL, matrix / (matrix.norm() + 1e-12)
    for _ in range(_ROUNDS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
