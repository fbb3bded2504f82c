"""CLIP, loaded through open_clip, with batching that spends nothing on padding."""

import json
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from safetensors.torch import load_file
from torch import Tensor

from fairseq_stylevsg.encoders.photos import Photo, open_photo
from fairseq_stylevsg.errors import InputError
from fairseq_stylevsg.hardware import any_shape_attention, best_device, compute_dtype
from fairseq_stylevsg.hub import model_file
from fairseq_stylevsg.prepacked import prepack

logger = logging.getLogger(__name__)

# OpenAI's ViT-B/32. Its configuration there selects QuickGELU, without which the weights give wrong features.
DEFAULT_ENCODER = "hf-hub:timm/vit_base_patch32_clip_224.openai"
TOKENS_PER_BATCH = 2048
PHOTOS_PER_BATCH = 32
_TEXT = {"context_length", "vocab_size", "width", "heads", "layers"}


class Clip:
    """Unit-length fp32 features of photos and sentences, returned on the CPU."""

    def __init__(self, name: str, device: torch.device, dtype: torch.dtype) -> None:
        from open_clip import OPENAI_DATASET_MEAN, OPENAI_DATASET_STD, SimpleTokenizer

        self.name, self.device, self.dtype = name, device, dtype
        model, settings = _read_model(name)
        self.model = model.to(device, dtype).eval().requires_grad_(False)
        prepack(self.model)
        self.tokenizer = SimpleTokenizer()
        self.dim: int = model.text_projection.shape[1]
        self.side: int = model.visual.image_size[0]
        self.mean = 255 * torch.tensor(settings.get("mean", OPENAI_DATASET_MEAN), device=device).view(3, 1, 1)
        self.std = 255 * torch.tensor(settings.get("std", OPENAI_DATASET_STD), device=device).view(3, 1, 1)

    def crop(self, photo: Photo) -> np.ndarray:
        """The central square that CLIP sees: side x side x 3 bytes."""
        return np.asarray(ImageOps.fit(open_photo(photo, self.side), (self.side, self.side), Image.Resampling.BICUBIC))

    @torch.no_grad()
    def embed_crops(self, crops: Sequence[np.ndarray]) -> Tensor:
        features = [torch.empty(0, self.dim)]
        for start in range(0, len(crops), PHOTOS_PER_BATCH):
            pixels = torch.from_numpy(np.stack(crops[start : start + PHOTOS_PER_BATCH])).to(self.device)
            pixels = (pixels.permute(0, 3, 1, 2) - self.mean) / self.std
            features.append(self.model.encode_image(pixels.to(self.dtype)).float().cpu())
        return F.normalize(torch.cat(features), dim=-1)

    def embed_photos(self, photos: Sequence[Photo]) -> Tensor:
        features = [torch.empty(0, self.dim)]
        with ThreadPoolExecutor(torch.get_num_threads()) as readers:
            for start in range(0, len(photos), 256):
                features.append(self.embed_crops(list(readers.map(self.crop, photos[start : start + 256]))))
        return torch.cat(features)

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """Attention is causal, so the padding that open_clip adds up to 77 tokens changes nothing and is left out."""
        room = self.model.context_length - 2
        pieces = [self.tokenizer.encode(text) for text in texts]
        if cut := sum(len(piece) > room for piece in pieces):
            logger.warning("%d of %d texts were cut to CLIP's limit of %d tokens", cut, len(texts), room)
        rows = [[self.tokenizer.sot_token_id, *piece[:room], self.tokenizer.eot_token_id] for piece in pieces]
        order = sorted(range(len(rows)), key=lambda n: -len(rows[n]))
        features = torch.empty(len(rows), self.dim)
        while order:
            size = TOKENS_PER_BATCH // len(rows[order[0]])
            batch, order = order[:size], order[size:]
            features[batch] = self._embed_tokens([rows[n] for n in batch]).float().cpu()
        return F.normalize(features, dim=-1)

    def _embed_tokens(self, rows: list[list[int]]) -> Tensor:
        model, longest = self.model, len(rows[0])
        tokens = torch.tensor([row + [0] * (longest - len(row)) for row in rows], device=self.device)
        x = model.token_embedding(tokens) + model.positional_embedding[:longest]
        with any_shape_attention():
            x = model.transformer(x, attn_mask=model.attn_mask[:longest, :longest])
        return model.ln_final(x[torch.arange(len(rows)), [len(row) - 1 for row in rows]]) @ model.text_projection


def _read_model(name: str) -> tuple[Any, dict[str, Any]]:
    """open_clip's model and its preprocessing. Its own loader would spend seconds on random weights first."""
    import open_clip

    scheme, _, source = name.partition(":")
    if scheme not in ("hf-hub", "local-dir"):
        raise InputError(f"encoder {name!r}: give hf-hub:OWNER/MODEL or local-dir:FOLDER")
    config = json.loads(model_file(source, "open_clip_config.json").read_text(encoding="utf-8"))
    if {"custom_text", "multimodal_cfg"} & set(config["model_cfg"]) or not set(
        config["model_cfg"]["text_cfg"]
    ) <= _TEXT:
        raise InputError(f"encoder {name}: only CLIP models with OpenAI's kind of text tower are supported")
    with torch.device("meta"):
        model = open_clip.CLIP(**config["model_cfg"])
    model.load_state_dict(load_file(model_file(source, "open_clip_model.safetensors")), assign=True)
    model.attn_mask = torch.full((model.context_length,) * 2, -torch.inf).triu(1)
    for module in list(model.modules()):
        if type(getattr(module, "gelu", None)).__name__ == "QuickGELU":
            # x * sigmoid(1.702 x) is silu(1.702 x) / 1.702: one pass over the activations in place of three
            module.c_fc.weight.data, module.c_fc.bias.data = 1.702 * module.c_fc.weight, 1.702 * module.c_fc.bias
            module.c_proj.weight.data = module.c_proj.weight / 1.702
            module.gelu = torch.nn.SiLU(inplace=True)
    return model, config.get("preprocess_cfg", {})


_load = cache(Clip)


def load_clip(name: str = DEFAULT_ENCODER, device: torch.device | None = None, precision: str = "auto") -> Clip:
    """Each encoder is loaded once in a process."""
    device = device or best_device()
    if name.startswith("local-dir:"):
        name = f"local-dir:{Path(name.removeprefix('local-dir:')).resolve()}"
    return _load(name, device, compute_dtype(device, precision))
