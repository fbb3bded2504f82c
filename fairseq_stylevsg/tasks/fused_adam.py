"""`--optimizer fused_adam`: fairseq's Adam and its flags, as torch's single kernel for all parameters."""

from collections.abc import Iterable
from typing import Any

import torch
from fairseq.optim import FairseqOptimizer, register_optimizer
from fairseq.optim.adam import FairseqAdam, FairseqAdamConfig


@register_optimizer("fused_adam", dataclass=FairseqAdamConfig)
class FusedAdam(FairseqOptimizer):
    optimizer_config = FairseqAdam.optimizer_config

    def __init__(self, cfg: Any, params: Iterable[torch.nn.Parameter]) -> None:
        super().__init__(cfg)
        config = self.optimizer_config
        self._optimizer = torch.optim.AdamW(params, **config | {"betas": tuple(config["betas"])}, fused=True)

    @torch.no_grad()
    def multiply_grads(self, factor: Any) -> None:
        if factor != 1:
            torch._foreach_mul_([p.grad for p in self.params if p.grad is not None], float(factor))

    def clip_grad_norm(self, max_norm: float, aggregate_norm_fn: Any = None) -> torch.Tensor:
        params = [p for p in self.params if p.grad is not None]
        norm = torch.nn.utils.get_total_norm([p.grad for p in params], foreach=True)
        if max_norm > 0:
            torch.nn.utils.clip_grads_with_norm_(params, max_norm, norm, foreach=True)
        return norm
