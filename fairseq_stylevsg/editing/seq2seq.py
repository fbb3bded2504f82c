"""The paper's editors: fairseq's own LSTM and transformer, which may also read photos.

A photo is a `<photo>` token in the source, whose embedding is replaced by the photo's features after a dense layer.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from fairseq.data import Dictionary, language_pair_dataset
from fairseq.models import FairseqEncoderDecoderModel, lstm, transformer
from torch import Tensor, nn

from fairseq_stylevsg.editing.edits import Edit, tokens_of
from fairseq_stylevsg.nn.network import Spec, setting

PHOTO = "<photo>"


@dataclass
class LSTMConfig:
    embed_dim: int = setting(256, "width of the word embeddings")
    hidden_dim: int = setting(512, "width of the decoder, and of the encoder's two directions together")
    layers: int = setting(1, "in the encoder and in the decoder")
    dropout: float = setting(0.3, "dropout rate")


@dataclass
class TransformerConfig:
    embed_dim: int = setting(256, "the model's width")
    ffn_dim: int = setting(1024, "width of the feed-forward layers")
    heads: int = setting(4, "attention heads")
    layers: int = setting(3, "in the encoder and in the decoder")
    dropout: float = setting(0.2, "dropout rate")


class ReadsPhotos(nn.Module):
    """Goes before one of fairseq's encoders among a class's bases."""

    dense: nn.Linear
    embed_tokens: nn.Embedding
    dictionary: Dictionary

    def forward(self, src_tokens: Tensor, src_lengths: Tensor, photos: Tensor | None = None, **options: Any) -> Any:
        with ExitStack() as hooks:
            if photos is not None:
                slots = (src_tokens == self.dictionary.index(PHOTO))[..., None]
                vectors = self.dense(photos.to(self.dense.weight.dtype))
                fill = self.embed_tokens.register_forward_hook(lambda _, __, x: x.masked_scatter(slots, vectors))
                hooks.enter_context(fill)
                if positions := getattr(self, "embed_positions", None):
                    hooks.enter_context(positions.register_forward_hook(lambda _, __, x: x.masked_fill(slots, 0)))
            return super().forward(src_tokens, src_lengths, **options)


class LSTMEncoder(ReadsPhotos, lstm.LSTMEncoder):
    pass


class TransformerEncoder(ReadsPhotos, transformer.TransformerEncoderBase):
    pass


class Seq2Seq(FairseqEncoderDecoderModel):
    photos_first: bool

    def __init__(self, spec: Spec) -> None:
        self.spec, self.dictionary = spec, Dictionary()
        for word in spec.words:
            self.dictionary.add_symbol(word)
        embedding = transformer.Embedding(len(self.dictionary), spec.config["embed_dim"], self.dictionary.pad())
        super().__init__(*self.parts(embedding))
        if spec.encoder:
            self.encoder.dense = nn.Linear(spec.feature_dim, embedding.embedding_dim)
            nn.init.normal_(self.encoder.dense.weight, std=embedding.embedding_dim**-0.5)  # features have length 1

    def parts(self, embedding: nn.Embedding) -> tuple[Any, Any]:
        """The encoder and the decoder, which share `embedding`."""
        raise NotImplementedError

    def forward(self, src_tokens: Tensor, src_lengths: Tensor, prev_output_tokens: Tensor, **photos: Tensor) -> Any:
        return self.decoder(prev_output_tokens, encoder_out=self.encoder(src_tokens, src_lengths, **photos))

    def collate(self, ids: Sequence[int], edits: Sequence[Edit], photos: Sequence[np.ndarray]) -> dict[str, Any]:
        """A batch as fairseq has it, longest source first. `photos`: photos x width for each story, or empty."""
        samples = []
        for n, edit in enumerate(edits):
            words, slots = tokens_of(edit.before), [PHOTO] * (len(photos[n]) if photos else 0)
            words = slots + words if self.photos_first else words + slots
            samples.append({"id": n, "source": self._encode(words), "target": self._encode(tokens_of(edit.after))})
        batch = language_pair_dataset.collate(samples, self.dictionary.pad(), self.dictionary.eos(), False)
        if photos:
            batch["net_input"]["photos"] = torch.from_numpy(np.concatenate([photos[n] for n in batch["id"].tolist()]))
        return batch | {"id": torch.tensor(ids)[batch["id"]]}

    def _encode(self, words: Sequence[str]) -> Tensor:
        return torch.tensor([*map(self.dictionary.index, words), self.dictionary.eos()])


class LSTMEditor(Seq2Seq):
    photos_first = True

    def parts(self, embedding: nn.Embedding) -> tuple[Any, Any]:
        config = LSTMConfig(**self.spec.config)
        shared = {
            "embed_dim": config.embed_dim,
            "num_layers": config.layers,
            "dropout_in": config.dropout,
            "dropout_out": config.dropout,
            "pretrained_embed": embedding,
        }
        encoder = LSTMEncoder(
            self.dictionary, hidden_size=config.hidden_dim // 2, bidirectional=True, left_pad=False, **shared
        )
        return encoder, lstm.LSTMDecoder(
            self.dictionary,
            hidden_size=config.hidden_dim,
            out_embed_dim=config.embed_dim,
            encoder_output_units=encoder.output_units,
            share_input_output_embed=True,
            **shared,
        )


class TransformerEditor(Seq2Seq):
    photos_first = False

    def parts(self, embedding: nn.Embedding) -> tuple[Any, Any]:
        config = TransformerConfig(**self.spec.config)
        cfg = transformer.TransformerConfig(dropout=config.dropout, share_decoder_input_output_embed=True)
        for side in (cfg.encoder, cfg.decoder):
            side.embed_dim, side.ffn_embed_dim, side.attention_heads = config.embed_dim, config.ffn_dim, config.heads
            side.layers, side.normalize_before = config.layers, True
        cfg.decoder.input_dim = cfg.decoder.output_dim = config.embed_dim
        encoder = TransformerEncoder(cfg, self.dictionary, embedding)
        return encoder, transformer.TransformerDecoderBase(cfg, self.dictionary, embedding)


NETWORKS: dict[str, type[Seq2Seq]] = {"post_edit_lstm": LSTMEditor, "post_edit_transformer": TransformerEditor}
