"""CLIP, loaded through open_clip, with batching that spends nothing on padding."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import Tensor

from fairseq_stylevsg.encoders.photos import Photo, open_photo
from fairseq_stylevsg.errors import InputError
from fairseq_stylevsg.hardware import best_device, compute_dtype

logger = logging.getLogger(__name__)

# OpenAI's ViT-B/32. This name also selects QuickGELU, without which the weights give wrong features.
DEFAULT_ENCODER = "hf-hub:timm/vit_base_patch32_clip_224.openai"
TOKENS_PER_BATCH = 2048
PHOTOS_PER_BATCH = 32


class Clip:
    """Unit-length fp32 features of photos and sentences, returned on the CPU."""

    def __init__(self, name: str, device: torch.device, dtype: torch.dtype) -> None:
        import open_clip

        if not name.startswith(("hf-hub:", "local-dir:")):
            raise InputError(f"encoder {name!r}: give hf-hub:OWNER/MODEL or local-dir:FOLDER")
        try:
            model = open_clip.create_model(name, require_pretrained=True)
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"cannot load the encoder {name}; its first use needs the network ({error})") from error
        if not isinstance(model, open_clip.CLIP) or model.text_pool_type != "argmax":
            raise InputError(f"encoder {name}: only CLIP models with OpenAI's kind of text tower are supported")
        self.name, self.device, self.dtype = name, device, dtype
        self.model = model.to(device, dtype).eval().requires_grad_(False)
        self.tokenizer = open_clip.SimpleTokenizer()
        self.dim: int = model.text_projection.shape[1]
        settings = model.visual.preprocess_cfg
        self.side: int = model.visual.image_size[0]
        self.mean, self.std = (255 * torch.tensor(settings[k], device=device).view(3, 1, 1) for k in ("mean", "std"))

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
        x = model.transformer(x, attn_mask=model.attn_mask[:longest, :longest])
        return model.ln_final(x[torch.arange(len(rows)), [len(row) - 1 for row in rows]]) @ model.text_projection


@cache
def _load(name: str, device: torch.device, dtype: torch.dtype) -> Clip:
    with torch.random.fork_rng(devices=[]):  # building the model must not disturb a seeded run
        return Clip(name, device, dtype)


def load_clip(name: str = DEFAULT_ENCODER, device: torch.device | None = None, precision: str = "auto") -> Clip:
    """Each encoder is loaded once in a process."""
    device = device or best_device()
    if name.startswith("local-dir:"):
        name = f"local-dir:{Path(name.removeprefix('local-dir:')).resolve()}"
    return _load(name, device, compute_dtype(device, precision))
