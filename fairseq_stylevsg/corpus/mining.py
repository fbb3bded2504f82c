"""Finding a photo for each sentence (Eq. 2 of StyleVSG)."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from fairseq_stylevsg.corpus.parsing import Parse
from fairseq_stylevsg.encoders.cache import FeatureCache
from fairseq_stylevsg.encoders.concepts import prompt_for

NEIGHBOURS = 10
BLOCK = 2048  # sentences and photos in one product, which keeps the scores in the processor's cache


def queries(sentences: np.ndarray, parses: Sequence[Parse], cache: FeatureCache) -> np.ndarray:
    """Eq. 2 is linear in the photo, so a sentence's feature and the mean of its noun chunks' add up to one query."""
    keys = cache.add_texts([prompt_for(chunk) for parse in parses for chunk in parse.chunks], "noun chunks")
    ends = np.cumsum([0] + [len(parse.chunks) for parse in parses])
    result = np.empty(sentences.shape, np.float32)
    for start in range(0, len(parses), BLOCK):
        bounds = ends[start : start + BLOCK + 1]
        chunks = torch.from_numpy(cache.features(keys[bounds[0] : bounds[-1]])).float()
        sums = torch.segment_reduce(chunks, "sum", offsets=torch.from_numpy(bounds - bounds[0])).numpy()
        result[start : start + BLOCK] = sentences[start : start + BLOCK] + sums / np.diff(bounds).clip(1)[:, None]
    return result


def nearest_photos(
    queries: np.ndarray, pool: np.ndarray, correct_hubs: bool = True, device: torch.device | None = None
) -> np.ndarray:
    """The row of `pool` that suits each query best.

    Under Eq. 2 alone a few photos, the hubs, win most sentences. The correction is CSLS: twice the score, less the
    photo's mean score with its nearest sentences.
    """
    best = torch.full((len(queries),), -torch.inf, device=device)
    choice = torch.zeros(len(queries), dtype=torch.long, device=device)
    quiet = len(queries) * len(pool) < 10**9
    for first, photos in tqdm(_blocks(pool, device), "mining", -(-len(pool) // BLOCK), unit=" blocks", disable=quiet):
        handicap = _hubness(queries, photos) / 2 if correct_hubs else photos.new_zeros(len(photos))
        for start, block in _blocks(queries, device):
            rows = slice(start, start + BLOCK)
            score, photo = torch.addmm(-handicap, block, photos.T).max(dim=1)
            choice[rows] = torch.where(score > best[rows], first + photo, choice[rows])
            best[rows] = torch.maximum(score, best[rows])
    return choice.cpu().numpy()


def _hubness(queries: np.ndarray, photos: Tensor) -> Tensor:
    top = photos.new_empty(len(photos), 0)
    for _, block in _blocks(queries, photos.device):
        scores = torch.cat([top, photos @ block.T], dim=1)
        top = scores.topk(min(NEIGHBOURS, scores.shape[1]), sorted=False).values
    return top.mean(dim=1)


def _blocks(rows: np.ndarray, device: torch.device | None) -> Iterator[tuple[int, Tensor]]:
    for start in range(0, len(rows), BLOCK):
        yield start, torch.tensor(rows[start : start + BLOCK], device=device).float()
