"""Writing the words of a dataset in fairseq's binarized format, one item for each sentence."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from fairseq.data import Dictionary
from fairseq.data.indexed_dataset import MMapIndexedDatasetBuilder, best_fitting_int_dtype

from fairseq_stylevsg.records import SENTENCES, Story
from fairseq_stylevsg.text import NAMELESS
from fairseq_stylevsg.vocabulary import moses_words


def binarize(parts: Mapping[str, Sequence[Story]], concepts: Sequence[str], min_count: int, out: Path) -> int:
    """`parts` are named SPLIT.STYLE. Returns the size of the dictionary: training words and concepts."""
    lines = {
        name: [" ".join(moses_words(s)) for story in stories for s in story.sentences or [""] * SENTENCES]
        for name, stories in parts.items()
    }
    counts = Counter(
        word for name in lines if name.startswith("train.") for line in lines[name] for word in line.split()
    )
    dictionary = Dictionary()
    for word, count in (counts | Counter(dict.fromkeys([*concepts, *NAMELESS], min_count))).items():
        dictionary.add_symbol(word, count)
    dictionary.finalize(threshold=min_count, padding_factor=8)
    dictionary.save(str(out / "dict.txt"))
    for name, sentences in lines.items():
        builder = MMapIndexedDatasetBuilder(str(out / f"{name}.bin"), best_fitting_int_dtype(len(dictionary)))
        for line in sentences:
            builder.add_item(torch.from_numpy(np.array([*map(dictionary.index, line.split()), dictionary.eos()])))
        builder.finalize(str(out / f"{name}.idx"))
    return len(dictionary)
