"""A pretrained Llama-like language model, frozen, with shared adapters and style-specific parameters.

It is run by this code and not by transformers, because that packs tokens, shares one cache among a sentence's
candidates and mixes styles in a batch. A test holds its logits to those of transformers.
"""

import json
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from fairseq_stylevsg.errors import InputError
from fairseq_stylevsg.hub import model_file
from fairseq_stylevsg.nn.attention import KeyValues, additive_mask, attend, split_heads
from fairseq_stylevsg.nn.layers import AdaptedLinear, StyleAdapter, StyleRMSNorm
from fairseq_stylevsg.nn.packing import Packing

DEFAULT_BASE = "HuggingFaceTB/SmolLM2-135M"
FAMILIES = ("llama", "qwen2")


class Backbone(nn.Module):
    """Its state holds only what is trained. The pretrained weights are buffers, read from `name` each time."""

    embedding: Tensor
    output: Tensor

    def __init__(self, name: str, styles: int, rank: int, style_rank: int) -> None:
        super().__init__()
        config = json.loads(model_file(name, "config.json").read_text(encoding="utf-8"))
        rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
        plain = rope.get("rope_type", rope.get("type", "default")) == "default" and config.get("hidden_act") == "silu"
        if config.get("model_type") not in FAMILIES or not plain or config.get("use_sliding_window"):
            raise InputError(f"{name}: only {' and '.join(FAMILIES)} models with plain rotary positions are supported")
        weights = _read_weights(name)
        self.dim: int = config["hidden_size"]
        self.start: int = config.get("bos_token_id") or 0
        self.head_width: int = config.get("head_dim") or self.dim // config["num_attention_heads"]
        self.groups: int = config["num_attention_heads"] // config["num_key_value_heads"]
        self.rope_base: float = rope.get("rope_theta") or config.get("rope_theta", 10000)
        self.register_buffer("embedding", weights["model.embed_tokens.weight"], persistent=False)
        self.register_buffer("output", weights.get("lm_head.weight", self.embedding), persistent=False)
        self.layers = nn.ModuleList(
            Block(weights, f"model.layers.{n}", config, self.head_width, styles, rank, style_rank)
            for n in range(config["num_hidden_layers"])
        )
        self.norm = StyleRMSNorm(weights["model.norm.weight"], styles, config["rms_norm_eps"])

    def embed(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens, self.embedding)

    def forward(
        self,
        x: Tensor,
        positions: Tensor,
        packing: Packing,
        visible: Tensor | None = None,
        caches: Sequence[KeyValues] = (),
    ) -> Tensor:
        """x: N x C. Without `visible` (B x L x slots), each token sees those before it in its row."""
        rates = self.rope_base ** (-torch.arange(0, self.head_width, 2, device=x.device) / self.head_width)
        angles = positions[:, None, None] * rates  # N x 1 x width/2
        rotation = torch.cat([angles.cos()] * 2, dim=-1), torch.cat([-angles.sin(), angles.sin()], dim=-1)
        dtype = torch.get_autocast_dtype(x.device.type) if torch.is_autocast_enabled(x.device.type) else x.dtype
        cos, sin = (part.to(dtype) for part in rotation)
        mask = None if visible is None else additive_mask(visible, dtype, self.groups)
        for n, layer in enumerate(self.layers):
            x = layer(x, packing, cos, sin, mask, caches[n] if caches else None)
        return self.norm(x, packing)


class Block(nn.Module):
    """As in the paper, a style owns the norms' gains and a part of the query. It also gets a small feed-forward path,
    without which a style that is added later, with all else frozen, stays close to the others."""

    def __init__(
        self, weights: dict[str, Tensor], at: str, config: Any, head_width: int, styles: int, rank: int, style_rank: int
    ) -> None:
        super().__init__()

        def joined(*names: str) -> AdaptedLinear:
            biases = [weights[f"{at}.{name}.bias"] for name in names if f"{at}.{name}.bias" in weights]
            matrix = torch.cat([weights.pop(f"{at}.{name}.weight") for name in names])
            return AdaptedLinear(matrix, torch.cat(biases) if biases else None, rank)

        dim, eps = config["hidden_size"], config["rms_norm_eps"]
        self.head_width = head_width
        self.heads = [config["num_attention_heads"], config["num_key_value_heads"]]
        self.attention_norm = StyleRMSNorm(weights[f"{at}.input_layernorm.weight"], styles, eps)
        self.qkv = joined("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")
        self.style_query = StyleAdapter(styles, dim, self.heads[0] * head_width, style_rank)
        self.out = joined("self_attn.o_proj")
        self.mlp_norm = StyleRMSNorm(weights[f"{at}.post_attention_layernorm.weight"], styles, eps)
        self.gate_up, self.down = joined("mlp.gate_proj", "mlp.up_proj"), joined("mlp.down_proj")
        self.style_mlp = StyleAdapter(styles, dim, dim, style_rank)

    def forward(
        self, x: Tensor, packing: Packing, cos: Tensor, sin: Tensor, mask: Tensor | None, cache: KeyValues | None
    ) -> Tensor:
        h = self.attention_norm(x, packing).to(cos.dtype)
        queries, keys, values = self.qkv(h).split([n * self.head_width for n in (*self.heads, self.heads[1])], dim=-1)
        turning = torch.cat([queries + self.style_query(h, packing), keys], dim=-1).unflatten(-1, (-1, self.head_width))
        turned = torch.addcmul(turning * cos, turning.roll(self.head_width // 2, dims=-1), sin)
        queries, keys = packing.unpack(turned).transpose(1, 2).split(self.heads, dim=1)
        values = split_heads(packing.unpack(values), self.head_width)
        if cache and mask is not None:
            keys, values = cache.extend(keys, values, mask.shape[-1] - keys.shape[2])
        x = x + self.out(packing.pack(attend(queries, keys, values, mask)))

        h = self.mlp_norm(x, packing).to(cos.dtype)
        gate, up = self.gate_up(h).chunk(2, dim=-1)
        return x + (self.down(F.silu(gate) * up) + self.style_mlp(h, packing))


def _read_weights(name: str) -> dict[str, Tensor]:
    try:
        files = [model_file(name, "model.safetensors")]
    except FileNotFoundError:
        index = json.loads(model_file(name, "model.safetensors.index.json").read_text(encoding="utf-8"))
        files = [model_file(name, part) for part in sorted(set(index["weight_map"].values()))]
    return {key: tensor for file in files for key, tensor in load_file(file).items()}


def cast_pretrained(module: nn.Module, dtype: torch.dtype) -> None:
    """Frozen weights need no fp32 copy, so they are kept in the precision that they are multiplied in."""
    for part in module.modules():
        if isinstance(part, Backbone | AdaptedLinear):
            for name, buffer in part.named_buffers(recurse=False, remove_duplicate=False):
                setattr(part, name, buffer.to(dtype))
