"""The memory unit (Eq. 5 and 6 of StyleVSG): one cell, shared by all styles, of the story so far."""

import torch
from torch import Tensor, nn


class PairAttention(nn.Module):
    """Multi-head attention of one query over the one or two vectors given with it."""

    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(dim, dim), nn.Linear(dim, dim, bias=False)
        self.value, self.out = nn.Linear(dim, dim), nn.Linear(dim, dim)
        self.heads = (heads, dim // heads)

    def forward(self, query: Tensor, *items: Tensor) -> Tensor:
        stacked = torch.stack(items)  # items x ... x C
        keys, values = (project(stacked).unflatten(-1, self.heads) for project in (self.key, self.value))
        scores = (self.query(query).unflatten(-1, self.heads) * keys).sum(-1, keepdim=True) * self.heads[1] ** -0.5
        return self.out((scores.softmax(dim=0) * values).sum(dim=0).flatten(-2))


class Memory(nn.Module):
    def __init__(self, dim: int, feature_dim: int, heads: int, visual: bool = True) -> None:
        super().__init__()
        self.start = nn.Parameter(torch.randn(dim) * 0.02)
        self.project_photo, self.project_text = nn.Linear(dim, dim), nn.Linear(feature_dim, dim)
        self.reading = PairAttention(dim, heads)
        self.feed_forward = nn.Sequential(nn.Linear(dim, dim), nn.ReLU(), nn.Linear(dim, dim))
        self.norm = nn.LayerNorm(dim)
        self.writing = PairAttention(dim, heads) if visual else None  # over the sentence alone, attention is moot
        self.gates = nn.Linear(2 * dim, 2 * dim)  # [W_mc W_uc; W_mz W_uz]

    def empty(self, stories: int) -> Tensor:
        return self.start.expand(stories, -1)

    def read(self, cell: Tensor, photo: Tensor) -> Tensor:
        """Eq. 5: H'_n from H_n."""
        h = self.project_photo(photo)
        return self.norm(photo + self.feed_forward(self.reading(h, cell.to(h.dtype), h)))

    def write(self, cell: Tensor, photo: Tensor, sentence: Tensor) -> Tensor:
        """Eq. 6: the cell after a sentence, given as its CLIP feature."""
        update = self.project_text(sentence * sentence.shape[-1] ** 0.5)
        if self.writing:
            update = self.writing(cell, self.project_photo(photo), update)
        content, gate = self.gates(torch.cat([cell, update], dim=-1)).chunk(2, dim=-1)
        return (1 - gate.sigmoid()) * content.tanh() + gate.sigmoid() * cell

    def forward(self, photos: Tensor, sentences: Tensor) -> Tensor:
        """H' of every photo, B x n x C, when the true sentences are known."""
        cells = [self.empty(len(photos))]
        for n in range(photos.shape[1] - 1):
            cells.append(self.write(cells[-1], photos[:, n], sentences[:, n]))
        return self.read(torch.stack(cells, dim=1), photos)
