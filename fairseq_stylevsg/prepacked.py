"""Linear layers for inference, with their weights laid out once as the CPU's bf16 kernels read them."""

import torch
from torch import Tensor, nn

from fairseq_stylevsg.hardware import cpu_has_bf16


class PrepackedLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed, self.bias = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), 64), bias

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self.packed, self.bias, "none", [], "")


def prepack(module: nn.Module) -> None:
    """Replaces, in place, each linear layer that gains by it. The module can then be neither moved nor trained."""
    for name, child in module.named_children():
        if type(child) is not nn.Linear:
            prepack(child)
        elif child.weight.dtype == torch.bfloat16 and child.weight.is_cpu and cpu_has_bf16():
            setattr(module, name, PrepackedLinear(child.weight, child.bias))
