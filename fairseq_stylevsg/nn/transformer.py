"""StyleVSG's own network: a photo encoder, the memory unit and a decoder with style-specific parts."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairseq_stylevsg.errors import InputError
from fairseq_stylevsg.nn.attention import KeyValues, additive_mask, attend, split_heads
from fairseq_stylevsg.nn.inputs import Example, Prompt, places
from fairseq_stylevsg.nn.layers import StyleLinear, StyleNorm, dropout
from fairseq_stylevsg.nn.lexicon import Lexicon
from fairseq_stylevsg.nn.memory import Memory
from fairseq_stylevsg.nn.network import Batch, Decoder, Layout, NetworkConfig, Spec, StoryNetwork, setting
from fairseq_stylevsg.nn.packing import Packing
from fairseq_stylevsg.records import SENTENCES
from fairseq_stylevsg.vocabulary import Words


@dataclass
class TransformerConfig(NetworkConfig):
    embed_dim: int = setting(512, "width of the encoder, the memory and the decoder")
    ffn_dim: int = setting(2048, "width of the feed-forward layers")
    heads: int = setting(8, "attention heads")
    encoder_layers: int = setting(6, "layers over the photos")
    decoder_layers: int = setting(6, "layers over the words")
    dropout: float = setting(0.2, "dropout rate")
    no_order_embedding: bool = setting(False, "ablation: do not tell the encoder the photos' order")


class SentenceLayout(Layout):
    """A story's sentences side by side in one row. A mask keeps them apart, so only the memory links them."""

    def __init__(self, vocabulary: Words) -> None:
        self.vocabulary = vocabulary

    def arrange(self, example: Example) -> tuple[list[int], list[int], list[int]]:
        targets = [token for sentence in example.sentences for token in sentence]
        numbers = [n for n, sentence in enumerate(example.sentences) for _ in sentence]
        return [self.vocabulary.eos, *targets[:-1]], targets, numbers


class StoryTransformer(StoryNetwork):
    config: TransformerConfig
    concept_tokens: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.config = config = TransformerConfig(**spec.config)
        dim, styles = config.embed_dim, len(spec.styles)
        if dim % (2 * config.heads):
            raise InputError(f"--embed-dim {dim} must be an even multiple of --heads {config.heads}")
        self.layout = SentenceLayout(vocabulary := Words(spec.words))
        self.lexicon = Lexicon(len(spec.styles), vocabulary, spec.concepts)
        self.project = nn.Linear(spec.feature_dim, dim)
        self.order = None if config.no_order_embedding else nn.Embedding(SENTENCES, dim)
        self.encoder = nn.ModuleList(EncoderLayer(config) for _ in range(config.encoder_layers))
        self.encoder_norm = nn.LayerNorm(dim)
        visual = not config.no_visual_memory
        self.memory = None if config.no_memory else Memory(dim, spec.feature_dim, config.heads, visual)
        self.embedding = nn.Embedding(len(spec.words), dim)
        self.layers = nn.ModuleList(DecoderLayer(config, styles) for _ in range(config.decoder_layers))
        self.norm = StyleNorm(styles, dim)
        self.kinds = nn.Embedding(2, dim)  # marks H'_n and the concept words among the decoder's sources
        tokens = [vocabulary.numbers.get(word, vocabulary.unk) for word in spec.concepts]
        self.register_buffer("concept_tokens", torch.tensor(tokens), persistent=False)
        nn.init.normal_(self.embedding.weight, std=dim**-0.5)

    @property
    def output_weight(self) -> Tensor:
        return self.embedding.weight

    def embed(self, tokens: Tensor) -> Tensor:
        return self.embedding(tokens) * self.config.embed_dim**0.5

    def encode(self, batch: Batch) -> Tensor:
        x = self.project(batch["photos"] * self.spec.feature_dim**0.5).to(self.output_weight.dtype)
        if self.order:
            x = x + self.order.weight[places(x.shape[1])]
        x = dropout(x, self.config.dropout, self.training)
        everything = x.new_zeros(len(x), 1, x.shape[1], x.shape[1])
        for layer in self.encoder:
            x = layer(x, everything)
        return self.encoder_norm(x)

    def own_sources(self, remembered: Tensor, concepts: Tensor) -> Tensor:
        """What only sentence n attends to: H'_n and its photo's words. ... x C, ... x K -> ... x (1 + K) x C

        It sees every photo's H too. With H'_n alone the softmax would be constant, and the style's query never learn.
        """
        sources = remembered[..., None, :] + self.kinds.weight[0]
        if self.config.no_concept_words:
            return sources
        return torch.cat([sources, self.embed(self.concept_tokens[concepts]) + self.kinds.weight[1]], dim=-2)

    def sources(self, states: Tensor) -> list[Tensor]:
        """Each layer's cross-attention keys and values."""
        return [layer.get_submodule("sources")(states) for layer in self.layers]

    def run(
        self,
        x: Tensor,
        positions: Tensor,
        packing: Packing,
        visible: Tensor,
        sources: Sequence[Tensor],
        visible_sources: Tensor,
        caches: Sequence[KeyValues | None],
    ) -> Tensor:
        x = dropout(x + sinusoids(positions, x.shape[1]).to(x.dtype), self.config.dropout, self.training)
        masks = [additive_mask(mask, sources[0].dtype) for mask in (visible, visible_sources)]
        for layer, layer_sources, cache in zip(self.layers, sources, caches):
            x = layer(x, packing, layer_sources, *masks, cache)
        return self.norm(x, packing)

    def forward(self, batch: Batch) -> Tensor:
        photos, numbers = self.encode(batch), batch["sentence_numbers"]
        own = self.own_sources(self.remembered(photos, batch["features"]), batch["concepts"])  # B x n x (1 + K) x C
        owners = torch.arange(own.shape[1], device=own.device).repeat_interleave(own.shape[2])
        visible_sources = F.pad(numbers[..., None] == owners, (photos.shape[1], 0), value=True)
        states = torch.cat([photos, own.flatten(1, 2)], dim=1)
        sources = self.sources(states)
        visible = (numbers[:, :, None] == numbers[:, None]).tril()
        packing = Packing(numbers >= 0, batch["styles"])
        x, positions = self.embed(packing.pack(batch["tokens"])), packing.pack(visible.sum(dim=2) - 1)
        return self.run(x, positions, packing, visible, sources, visible_sources, [None] * len(sources))

    def decoder(self, prompts: Sequence[Prompt]) -> Decoder:
        return TransformerDecoder(self, prompts)


class TransformerDecoder(Decoder):
    def __init__(self, network: StoryTransformer, prompts: Sequence[Prompt]) -> None:
        super().__init__(network, prompts, len(network.layers))
        self.network = network
        self.photo_sources = network.sources(self.photos)

    def _opening(self, photo: Tensor) -> tuple[Tensor, Tensor]:
        own = self.network.own_sources(photo, self.batch["concepts"][:, self.number])
        self.sources = [torch.cat(pair, dim=1) for pair in zip(self.photo_sources, self.network.sources(own))]
        self.prefix = self.prefix[:, :0]
        start = torch.full((len(photo), 1), self.network.layout.vocabulary.eos, device=self.device)
        return self._embed(start), torch.ones_like(start, dtype=torch.bool)

    def _embed(self, tokens: Tensor) -> Tensor:
        return self.network.embed(tokens)

    def _run(self, x: Tensor, positions: Tensor, packing: Packing, visible: Tensor) -> Tensor:
        all_sources = visible.new_ones(*visible.shape[:2], self.sources[0].shape[1])
        return self.network.run(x, positions, packing, visible, self.sources, all_sources, self.caches)


class Layer(nn.Module):
    """Self-attention and a feed-forward layer, each with its norm before it."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        dim = config.embed_dim
        self.rate, self.head_width = config.dropout, dim // config.heads
        self.qkv, self.out = nn.Linear(dim, 3 * dim), nn.Linear(dim, dim)
        self.feed_forward = nn.Sequential(nn.Linear(dim, config.ffn_dim), nn.ReLU(True), nn.Linear(config.ffn_dim, dim))

    def add(self, x: Tensor, change: Tensor) -> Tensor:
        return x + dropout(change, self.rate, self.training)


class EncoderLayer(Layer):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__(config)
        self.norms = nn.ModuleList(nn.LayerNorm(config.embed_dim) for _ in range(2))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        queries, keys, values = split_heads(self.qkv(self.norms[0](x)), self.head_width).chunk(3, dim=1)
        x = self.add(x, self.out(attend(queries, keys, values, mask)))
        return self.add(x, self.feed_forward(self.norms[1](x)))


class DecoderLayer(Layer):
    def __init__(self, config: TransformerConfig, styles: int) -> None:
        super().__init__(config)
        dim = config.embed_dim
        self.norms = nn.ModuleList(StyleNorm(styles, dim) for _ in range(3))
        self.style_query = StyleLinear(styles, dim)
        self.sources, self.sources_out = nn.Linear(dim, 2 * dim), nn.Linear(dim, dim)

    def forward(
        self, x: Tensor, packing: Packing, sources: Tensor, mask: Tensor, source_mask: Tensor, cache: KeyValues | None
    ) -> Tensor:
        qkv = packing.unpack(self.qkv(self.norms[0](x, packing)))
        queries, keys, values = (split_heads(part, self.head_width) for part in qkv.chunk(3, dim=-1))
        if cache:
            keys, values = cache.extend(keys, values, mask.shape[-1] - keys.shape[2])
        x = self.add(x, self.out(packing.pack(attend(queries, keys, values, mask))))

        queries = split_heads(packing.unpack(self.style_query(self.norms[1](x, packing), packing)), self.head_width)
        keys, values = (split_heads(part, self.head_width) for part in sources.chunk(2, dim=-1))
        x = self.add(x, self.sources_out(packing.pack(attend(queries, keys, values, source_mask))))
        return self.add(x, self.feed_forward(self.norms[2](x, packing)))


def sinusoids(positions: Tensor, dim: int) -> Tensor:
    rates = 10000 ** (-torch.arange(0, dim, 2, device=positions.device) / dim)
    angles = torch.arange(int(positions.max()) + 1, device=positions.device)[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1)[positions]
