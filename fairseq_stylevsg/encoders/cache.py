"""Features cached by content, in memory-mapped shards. An interrupted run loses at most one shard's work."""

import hashlib
import uuid
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from fairseq_stylevsg.encoders.clip import Clip
from fairseq_stylevsg.errors import InputError
from fairseq_stylevsg.files import cache_folder, replacing

TEXTS_PER_SHARD = 8192
PHOTOS_PER_SHARD = 512


def digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:16]


class FeatureCache:
    """One encoder's fp16 features. Shards are never rewritten, so processes can share the folder."""

    def __init__(self, clip: Clip) -> None:
        self.clip = clip
        self.folder = cache_folder() / "features" / digest(f"{clip.name}|{clip.dtype}|1".encode()).hex()
        self.row_type = np.dtype([("key", "V16"), ("feature", np.float16, clip.dim)])
        self.shards: list[Path] = []  # mapped only while they are read, since each map holds a file open
        self.places: dict[bytes, int] = {}  # key -> shard number * TEXTS_PER_SHARD + row
        for path in sorted(self.folder.glob("*.npy")):
            self._open(path)

    def _open(self, path: Path) -> None:
        shard, first = np.load(path, mmap_mode="r"), len(self.shards) * TEXTS_PER_SHARD
        self.places.update(zip(shard["key"].tolist(), range(first, first + len(shard))))
        self.shards.append(path)

    def _add(self, keys: Sequence[bytes], features: torch.Tensor) -> None:
        rows = np.empty(len(keys), self.row_type)
        rows["key"], rows["feature"] = keys, features.numpy()
        path = self.folder / f"{uuid.uuid4().hex}.npy"
        with replacing(path) as partial, partial.open("wb") as file:
            np.save(file, rows)
        self._open(path)

    def features(self, keys: Iterable[bytes]) -> np.ndarray:
        shard, row = np.divmod(np.fromiter((self.places[key] for key in keys), np.int64), TEXTS_PER_SHARD)
        found = np.empty((len(row), self.clip.dim), np.float16)
        for n in np.unique(shard):
            found[shard == n] = np.load(self.shards[n], mmap_mode="r")["feature"][row[shard == n]]
        return found

    def add_texts(self, texts: Sequence[str], label: str = "sentences") -> list[bytes]:
        """Embeds the texts that are new, each once, and returns every text's key."""
        keys = [digest(b"text:" + text.lower().encode()) for text in texts]  # CLIP ignores case
        new = list({key: text for key, text in zip(keys, texts) if key not in self.places}.items())
        with tqdm(total=len(new), desc=label, unit=" texts", disable=len(new) < 1000) as progress:
            for start in range(0, len(new), TEXTS_PER_SHARD):
                shard_keys, shard_texts = zip(*new[start : start + TEXTS_PER_SHARD])
                self._add(shard_keys, self.clip.embed_texts(shard_texts))
                progress.update(len(shard_keys))
        return keys

    def texts(self, texts: Sequence[str], label: str = "sentences") -> np.ndarray:
        return self.features(self.add_texts(texts, label))

    def add_photos(self, paths: Sequence[Path]) -> tuple[dict[Path, bytes], dict[Path, str]]:
        """Embeds the photos that are new. Returns each readable photo's key, and what is wrong with the others."""
        keys: dict[Path, bytes] = {}
        faults: dict[Path, str] = {}
        progress = tqdm(total=len(paths), desc="photos", unit=" photos", delay=1)
        with progress, ThreadPoolExecutor(torch.get_num_threads()) as readers:
            for start in range(0, len(paths), PHOTOS_PER_SHARD):
                block, crops = paths[start : start + PHOTOS_PER_SHARD], {}
                for path, result in zip(block, readers.map(self._read, block)):
                    if isinstance(result, str):
                        faults[path] = result
                        continue
                    keys[path], crop = result
                    if crop is not None:
                        crops[keys[path]] = crop
                if crops:
                    self._add(list(crops), self.clip.embed_crops(list(crops.values())))
                progress.update(len(block))
        return keys, faults

    def _read(self, path: Path) -> tuple[bytes, np.ndarray | None] | str:
        try:
            key = digest(b"photo:" + path.read_bytes())
            return key, None if key in self.places else self.clip.crop(path)
        except OSError as error:
            return f"{path}: {(error.strerror or 'cannot be read').lower()}"
        except InputError as error:
            return str(error)
