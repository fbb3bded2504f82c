"""The network behind the quality score: the lower layers of a pretrained language model, adapters and a linear head."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from fairseq_stylevsg.editing.network import read_rows
from fairseq_stylevsg.errors import InputError
from fairseq_stylevsg.hardware import autocast, best_device, compute_dtype
from fairseq_stylevsg.hub import model_file
from fairseq_stylevsg.metrics.quality_text import Text
from fairseq_stylevsg.nn.backbone import Backbone, cast_pretrained
from fairseq_stylevsg.nn.layers import merge_adapters
from fairseq_stylevsg.nn.packing import pad_rows
from fairseq_stylevsg.nn.storage import read_model
from fairseq_stylevsg.vocabulary import Pieces

ARCHITECTURE = "story_quality"
BUNDLED_MODEL = Path(__file__).with_name("quality.safetensors")
MAX_TOKENS = 512
STORIES_PER_BATCH = 32


@dataclass(frozen=True)
class QualityConfig:
    base_model: str
    layers: int = 16
    rank: int = 8


class QualityNetwork(nn.Module):
    def __init__(self, config: QualityConfig) -> None:
        super().__init__()
        self.backbone = Backbone(config.base_model, styles=1, rank=config.rank, style_rank=1)
        del self.backbone.layers[config.layers :]
        self.vocabulary = Pieces(str(model_file(config.base_model, "tokenizer.json")))
        self.head = nn.Linear(2 * self.backbone.dim, 1)
        nn.init.zeros_(self.head.weight)
        self.device = best_device()
        cast_pretrained(self.to(self.device), compute_dtype(self.device))

    def forward(self, texts: Sequence[Text]) -> Tensor:
        """One logit for each story, from its tokens' mean state and its last one."""
        rows = self.vocabulary.encode([" ".join(f"{sentence}." for sentence in text) for text in texts])
        tokens = pad_rows([[self.backbone.start, *row[:MAX_TOKENS], self.vocabulary.eos] for row in rows])
        lengths = (tokens >= 0).sum(dim=1).to(self.device)
        with autocast(self.device):
            states, packing = read_rows(self.backbone, tokens.to(self.device))
        means = packing.unpack(states.float()).sum(dim=1) / lengths[:, None]
        return self.head(torch.cat([means, states[lengths.cumsum(dim=0) - 1].float()], dim=1))[:, 0]

    @torch.no_grad()
    def scores(self, texts: Sequence[Text]) -> np.ndarray:
        """From 0 to 100. A story without words gets 0."""
        distinct = sorted(set(texts) - {()}, key=lambda text: (len(" ".join(text)), text))
        found: dict[Text, float] = {(): 0.0}
        for start in range(0, len(distinct), STORIES_PER_BATCH):
            batch = distinct[start : start + STORIES_PER_BATCH]
            found |= zip(batch, (100 * self(batch).double().sigmoid()).tolist())
        return np.array([found[text] for text in texts])


def load_quality(path: Path | None) -> QualityNetwork:
    spec, state = read_model(path or BUNDLED_MODEL)
    if spec.architecture != ARCHITECTURE:
        raise InputError(f"{path}: a {spec.architecture} model, not one from `stylevsg train-quality`")
    network = QualityNetwork(QualityConfig(**spec.config))
    network.load_state_dict(state)
    merge_adapters(network, compute_dtype(network.device))
    return network
