"""A page of random sentences beside the photos mined for them, for a person to judge the mining."""

from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

import numpy as np

from fairseq_stylevsg.corpus.databin import Corpus
from fairseq_stylevsg.pages import image_tag, page

SAMPLES = 24
_STYLE = """section { display: grid; gap: 1.2rem; grid-template-columns: repeat(auto-fill, minmax(180px, 1fr)); }
figcaption { font-size: .85rem; margin-top: .4rem; }"""


def contact_sheet(corpora: Sequence[Corpus], photos: Sequence[Path]) -> str:
    return page("Mined photos", (part for corpus in corpora for part in _section(corpus, photos)), _STYLE)


def _section(corpus: Corpus, photos: Sequence[Path]) -> Iterator[str]:
    mined = np.argwhere(corpus.sentences["mined"])
    if not len(mined):
        return
    yield f"<h2>{escape(corpus.style)}</h2><section>"
    for story, n in np.random.default_rng(0).permutation(mined)[:SAMPLES]:
        image = image_tag(photos[corpus.sentences["photo"][story, n]], 180)
        yield f"<figure>{image}<figcaption>{escape(corpus.stories[story].sentences[n])}</figcaption></figure>"
    yield "</section>"
